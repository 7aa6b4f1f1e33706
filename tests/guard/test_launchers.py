"""`mmseg-guard train`, tools/train.py and tools/dist_train.sh, and upstream's own distributed script."""

import json
import re
import subprocess
import sys

import pytest

from tests.harness.project import IS_ONEDL, MAJOR, disc, stripes, with_stray
from tests.harness.runs import TOOLS, free_port, run_script
from tests.harness.support import REPO, child_environment, run

# A gloo thread that outlives Python now and then aborts a good run.
SAY_IF_GLOO_ENDED = """
import atexit, pathlib, torch
@atexit.register
def look():
    threads = [path.read_text() for path in pathlib.Path('/proc/self/task').glob('*/comm')]
    if not torch.distributed.is_initialized() and 'gloo' not in ''.join(threads):
        print('gloo has ended')
"""


def ranks(project, script, *flags):
    return subprocess.run(
        ['bash', str(script), project.write(), '2', *flags],
        env=child_environment(PORT=free_port(), PYTHONPATH=f'{REPO}:{project.root}'),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding='utf-8',
        timeout=240,
    )


def use_shim(project):
    project.config.setdefault('custom_imports', dict(imports=[]))['imports'].append('tests.harness.cpu_ranks')
    if MAJOR:
        project.config['model_wrapper_cfg'] = dict(type='MMDistributedDataParallel', device_ids=None)
    else:
        project.get('data').update(workers_per_gpu=0, persistent_workers=False)
        project.get('evaluation')['interval'] = 100


def test_an_unedited_config_keeps_its_hooks_imports_and_flags(project):
    project.unguarded()
    package = (
        'mmengine.hooks import Hook\nfrom mmengine.registry import HOOKS' if MAJOR else 'mmcv.runner import HOOKS, Hook'
    )
    project.plugin(
        f'from {package}\n@HOOKS.register_module()\nclass Own(Hook):\n'
        '    def after_run(self, runner): print("own hook ran")'
    )
    project.config['custom_hooks'] = [dict(type='Own')]
    flags = ['--work-dir', 'elsewhere', '--cfg-options', 'model.decode_head.channels=2']
    clean = run(sys.executable, REPO / 'tools/train.py', project.write(), *flags, PYTHONPATH='')
    assert clean.returncode == 0, clean.stderr
    assert 'own hook ran' in clean.stdout
    assert json.loads((project.root / 'elsewhere/mmseg_guard/report.json').read_text())['findings'] == []
    assert 'mmseg_guard' not in (project.root / 'elsewhere/my_config.py').read_text()
    bad = project.command('train', project.write(), '--cfg-options', 'model.auxiliary_head.num_classes=2')
    assert bad.status == 1
    assert 'Traceback' not in bad.output
    assert 'fix my_config.py --cfg-options model.auxiliary_head.num_classes=2 --out fixed' in bad.output


def test_an_unrelated_crash_keeps_its_traceback(project):
    project.pad_value(7)
    project.set('model.backbone.type', 'Misspelt')
    finished = project.command('train', project.write())
    assert finished.status == 1
    assert 'Misspelt is not in the' in finished.output.rpartition('Traceback')[2]


def test_the_configs_own_guard_settings_win(project):
    project.hook(on_error='warn')
    project.binary()
    project.masks(lambda index: 255 * disc(index))
    finished = project.command('train', project.write())
    assert finished.status == 0, finished.output
    assert finished.output.count('error[binary-mask-255]') == 1


@pytest.mark.parametrize('command', [['train'], ['check'], ['fix', '--out', 'fixed']])
@pytest.mark.parametrize(
    'text', [None, 'model = dict(', "_base_ = ['gone.py']", "custom_imports = dict(imports=['gone'])"]
)
def test_a_config_that_does_not_load_is_a_clear_message(project, command, text):
    if text:
        (project.root / 'broken.py').write_text(text)
    finished = project.command(command[0], 'broken.py', *command[1:])
    assert finished.status == 2
    assert 'mmseg-guard: the config broken.py does not' in finished.output
    assert 'Traceback' not in finished.output


def test_check_prints_only_json_and_takes_overrides(project):
    (project.root / 'noisy.py').write_text(f"_base_ = ['{project.write()}']\nprint('hello')")
    overrides = ['--cfg-options', 'model.auxiliary_head.num_classes=2', 'work_dir=x']
    finished = run(
        sys.executable, '-m', 'mmseg_guard', 'check', 'noisy.py', *overrides, '--format', 'json', '--html', 'r.html'
    )
    assert finished.returncode == 1
    assert json.loads(finished.stdout)['findings'][0]['config_keys'][0] == 'model.auxiliary_head.num_classes'
    assert 'num-classes-mismatch' in (project.root / 'r.html').read_text(encoding='utf-8')


def test_no_data_opens_no_data_file(project):
    (project.root / 'data').rename(project.root / 'moved')
    finished = run_script('mmseg_guard', 'check', project.write(), '--no-data', cwd=project.root)
    assert finished.status == 0
    assert 'the mask files: no data was asked for' in finished.output


@pytest.mark.each_version
def test_two_ranks_share_the_scan_and_pass(project):
    project.unguarded()
    project.plugin(
        'import os\nfrom mmseg_guard.data import workers\nmeasure = workers.measure_file\n'
        'def logged(kind, path, *more):\n'
        '    if kind == "mask": open("read_by_" + os.environ["RANK"], "a").write(path + "\\n")\n'
        '    return measure(kind, path, *more)\n'
        'workers.measure_file = logged\n'
    )
    if MAJOR:
        project.heads(norm_cfg=dict(type='SyncBN'))
        project.plugin(SAY_IF_GLOO_ENDED)
    else:
        use_shim(project)
    finished = ranks(project, REPO / 'tools/dist_train.sh')
    assert finished.returncode == 0, finished.stdout
    # In 0.x the shim leaves validation out, which is a warning.
    assert re.search('no error found.* in the config and 6 train and 2 val masks', finished.stdout)
    first, second = ((project.root / f'read_by_{rank}').read_text().split() for rank in (0, 1))
    assert (len(first), len(second), len({*first, *second})) == (4, 4, 8)
    assert finished.stdout.count('gloo has ended') == 2 * MAJOR


@pytest.mark.slow
@pytest.mark.skipif(MAJOR == 0 or IS_ONEDL, reason='slow, and the same code in every stack')
def test_no_rank_times_out_while_another_scans(project):
    project.plugin(
        'import datetime, os, time, torch\nfrom mmseg_guard.data import workers\nmeasure = workers.measure_file\n'
        "torch.distributed.init_process_group('gloo', timeout=datetime.timedelta(seconds=15))\n"
        'def slow(kind, path, *more):\n'
        '    time.sleep(18 * (kind == "mask" and path.endswith("train/1.png")))\n'
        '    return measure(kind, path, *more)\n'
        'workers.measure_file = slow\n'
    )
    finished = ranks(project, REPO / 'tools/dist_train.sh')
    assert finished.returncode == 0, finished.stdout
    assert 'no error found in the config and 6 train and 2 val masks' in finished.stdout


@pytest.mark.parametrize('scan', [pytest.param('full', marks=pytest.mark.slow), None])
def test_one_bad_file_ends_the_job_with_the_diagnosis_last(project, scan):
    project.hook(scan=scan)
    if not MAJOR:
        use_shim(project)
    project.iterations(1000)
    project.save('ann/train/3.png', with_stray(stripes(3), 7))
    finished = ranks(project, REPO / 'tools/dist_train.sh')
    assert finished.returncode != 0
    ending = finished.stdout.rpartition('=' * 20)[2]
    assert 'error[label-out-of-range]' in ending, finished.stdout
    assert 'data/ann/train/3.png' in ending
    assert project.saved_report()['findings'][0]['files'] == ['data/ann/train/3.png']


@pytest.mark.slow
def test_upstreams_distributed_script_halts_with_the_two_lines(project):
    project.hook(scan=None)
    use_shim(project)
    project.iterations(1000)
    project.add_step(dict(type='RemapLabels', mapping={200: 0}))
    # Our steps must survive spawned workers.
    project.workers(1)
    project.set('env_cfg.mp_cfg.mp_start_method' if MAJOR else 'mp_start_method', 'spawn')
    project.save('ann/train/3.png', with_stray(stripes(3), 7))
    finished = ranks(project, TOOLS / 'dist_train.sh')
    assert finished.returncode != 0
    assert 'data/ann/train/3.png' in finished.stdout.rpartition('Root Cause')[2], finished.stdout
    assert project.saved_report()['findings'][0]['files'] == ['data/ann/train/3.png']
