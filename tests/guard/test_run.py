"""`mmseg-guard run` and `test`: a repository's own scripts, started as Python would start them."""

import json
import re
import sys

import pytest

from tests.guard.test_launchers import use_shim
from tests.harness.project import IS_OLD, MAJOR, TEST, skip_if_old, stripes, with_stray
from tests.harness.repository import LOAD_CONFIG, own_head, train_script, vendor_mmseg, write
from tests.harness.runs import TOOLS, free_port, run_script
from tests.harness.support import REPO, run

CHECKPOINT = 'work/iter_3.pth'
ANY_CHECKPOINT = dict(TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD='1')
only_1x = pytest.mark.skipif(MAJOR == 0, reason="this is mmengine's")


def weights(project):
    import torch

    loaded = torch.load(project.root / CHECKPOINT, **({} if IS_OLD else dict(weights_only=False)))
    return {name: value.tolist() for name, value in loaded['state_dict'].items()}


@pytest.mark.every_stack
def test_a_script_with_its_own_imports_trains_the_same_and_halts_on_a_bad_label(project):
    project.unguarded()
    package, _ = own_head(project)
    script = train_script(project, f'import {package}')
    stock = run_script(script, project.write(), cwd=project.root)
    assert stock.status == 0, stock.output
    unguarded = weights(project)
    clean = project.command('run', script, project.write())
    assert clean.status == 0, clean.output
    assert 'NOT checked' not in clean.output
    assert project.saved_report()['findings'] == []
    assert weights(project) == unguarded
    project.save('ann/train/3.png', with_stray(stripes(3), 7))
    bad = project.command('run', script, project.write())
    assert (bad.status, 'Traceback' in bad.output) == (1, False), bad.output
    assert re.search(r'error\[label-out-of-range\].*\n.*data/ann/train/3.png', bad.output)


@pytest.mark.skipif(MAJOR == 1, reason='every 1.x reads custom_hooks')
def test_a_fork_that_ignores_custom_hooks_is_guarded_with_the_settings_there(project):
    project.hook(on_error='warn')
    project.save('ann/val/1.png', with_stray(stripes(3), 7))
    script = train_script(project)
    # Without the import, nothing reads the list of hooks.
    project.config['custom_imports']['imports'].remove('mmseg_guard')
    guarded = project.command('run', script, project.write())
    assert guarded.status == 0, guarded.output
    assert project.saved_report()['findings'][0]['files'] == ['data/ann/val/1.png']


@only_1x
@pytest.mark.parametrize('listed', [False, True])
def test_the_flexible_runner_is_checked_and_not_said_to_be_unchecked(project, listed):
    if not listed:
        project.unguarded()
    project.config.update(runner_type='FlexibleRunner', env_cfg={})
    finished = project.command('train', project.write())
    assert finished.status == 0, finished.output
    assert finished.output.count('mmseg_guard: no error found') == 1
    assert 'NOT checked' not in finished.output


@only_1x
def test_a_runner_that_calls_its_hooks_itself_is_unchecked_unless_the_config_lists_ours(project):
    script = write(
        project,
        'train.py',
        f'{LOAD_CONFIG}from mmengine.runner import Runner\nclass Own(Runner):\n'
        '    def call_hook(self, name, **given):\n'
        '        for hook in self.hooks: getattr(hook, name, lambda *_, **__: None)(self, **given)\n'
        'Own.from_cfg(config).train()\n',
    )
    listed = project.command('run', script, project.write())
    assert (listed.status, 'NOT checked' in listed.output) == (0, False), listed.output
    project.unguarded()
    assert 'NOT checked' in project.command('run', script, project.write()).output


SAY_HOW_STARTED = """
import json, os, sys, beside
print(json.dumps([__name__, os.path.basename(sys.argv[0]), sys.argv[1:], 'torch' in sys.modules]))
sys.exit(int(sys.argv[1]))
"""


@pytest.mark.parametrize('status', [0, 3])
def test_the_script_gets_its_own_arguments_folder_and_exit_status(project, status):
    write(project, 'tools/beside.py', '')
    arguments = [str(status), '--import', 'x', '-m', '--', 'a b']
    finished = run(
        sys.executable, '-m', 'mmseg_guard', 'run', write(project, 'tools/go.py', SAY_HOW_STARTED), *arguments
    )
    assert finished.returncode == status, finished.stderr
    assert json.loads(finished.stdout) == ['__main__', 'go.py', arguments, False]
    assert ('NOT checked' in finished.stderr) == (status == 0)


def test_a_module_runs_as_with_python_dash_m(project):
    train_script(project, name='paper/train.py')
    project.unguarded()
    project.save('ann/train/3.png', with_stray(stripes(3), 7))
    finished = project.command('run', '-m', 'paper.train', project.write())
    assert (finished.status, 'error[label-out-of-range]' in finished.output) == (1, True), finished.output


@pytest.mark.parametrize(
    'words, message',
    [
        (['gone.py'], 'the script gone.py does not exist'),
        (['-m', 'gone.train'], 'there is no module named gone.train'),
        (['python', 'train.py'], 'in the place of `python`'),
        (['tools/dist_train.sh', 'my_config.py', '2'], 'torchrun --nproc_per_node 2 -m mmseg_guard run'),
        (['--import', 'gone', 'my_config.py'], '--import gone failed: ModuleNotFoundError'),
    ],
)
def test_what_cannot_be_started_is_a_clear_message(project, words, message):
    project.write()
    finished = project.command('run', *words)
    assert (finished.status, message in finished.output, 'Traceback' in finished.output) == (2, True, False)


def test_a_crash_of_the_script_keeps_its_traceback(project):
    finished = project.command('run', write(project, 'train.py', f'{LOAD_CONFIG}1 / 0'), project.write())
    assert finished.status == 1
    assert finished.output.strip().endswith('ZeroDivisionError: division by zero')
    assert re.findall(r'File "(.*)"', finished.output) == [str(project.root / 'train.py')]


@pytest.mark.parametrize(
    'launcher', ['torch.distributed.run', pytest.param('torch.distributed.launch', marks=pytest.mark.slow)]
)
def test_two_ranks_of_a_script_halt_with_the_diagnosis_last(project, launcher):
    project.unguarded()
    if not MAJOR:
        use_shim(project)
    project.save('ann/train/3.png', with_stray(stripes(3), 7))
    ranks = ['--nproc_per_node=2', '--master_addr=127.0.0.1', f'--master_port={free_port()}', '-m', 'mmseg_guard']
    finished = run(
        sys.executable, '-m', launcher, *ranks, 'run', TOOLS / 'train.py', project.write(), '--launcher', 'pytorch'
    )
    assert finished.returncode != 0
    assert 'data/ann/train/3.png' in finished.stderr.rpartition('Root Cause')[2], finished.stderr


@skip_if_old('old tools/test.py needs a GPU')
def test_testing_scores_the_same_and_halts_on_a_bad_label(project):
    def tested(*command):
        flags = ['--work-dir', 'work'] if MAJOR else ['--work-dir', 'work', '--eval', 'mIoU']
        return run_script(*command, project.write(), CHECKPOINT, *flags, cwd=project.root, **ANY_CHECKPOINT)

    project.unguarded()
    assert project.train().status == 0
    # Testing never loads this one.
    project.save('ann/train/0.png', with_stray(stripes(3), 7))
    stock, clean = tested(TOOLS / 'test.py'), tested('mmseg_guard', 'test')
    assert (stock.status, clean.status) == (0, 0), clean.output
    scores = [re.findall(r'\| +(?:background|road|tree) +\|.*', finished.output) for finished in (stock, clean)]
    assert scores[0] == scores[1] != []
    assert 'mmseg_guard: no error found' in clean.output
    project.save('ann/val/1.png', with_stray(stripes(3), 7))
    for hooks in ([], [dict(type='SegGuardHook', scan=None)]):
        project.config['custom_hooks'] = hooks
        bad = tested('mmseg_guard', 'test')
        assert (bad.status, 'Traceback' in bad.output) == (1, False), bad.output
        assert project.saved_report()['findings'][0]['files'] == ['data/ann/val/1.png']


@skip_if_old('old tools/test.py needs a GPU')
def test_a_test_set_without_masks_may_be_predicted(project):
    project.unguarded()
    assert project.train().status == 0
    for mask in (project.root / 'data/ann/val').iterdir():
        mask.unlink()
    if MAJOR:
        project.get(f'{TEST}.pipeline').remove(dict(type='LoadAnnotations'))
        project.get('test_evaluator').update(format_only=True, output_dir='predicted')
    flags = [] if MAJOR else ['--show-dir', 'predicted']
    finished = run_script(
        'mmseg_guard', 'test', project.write(), CHECKPOINT, *flags, cwd=project.root, **ANY_CHECKPOINT
    )
    assert finished.status == 0, finished.output
    assert len(list((project.root / 'predicted').iterdir())) == 2


@only_1x
@pytest.mark.parametrize('device, on_cpu', [('cpu', True), ('npu', False), ('mlu', False), ('musa', False)])
def test_only_ranks_without_a_device_get_gloo_and_lose_sync_batch_norm(project, device, on_cpu):
    """The device is faked, and so is what mmengine would do on it."""
    script = write(
        project,
        'ranks.py',
        'import types, torch, mmengine.device\nfrom mmengine.runner import Runner\n'
        f'mmengine.device.get_device = lambda: {device!r}\n'
        "runner = types.SimpleNamespace(distributed=True, launcher='pytorch', cfg={})\n"
        "Runner.setup_env(runner, dict(dist_cfg=dict(backend='own')))\n"
        'Runner.wrap_model(runner, None, torch.nn.SyncBatchNorm(2))\n',
    )
    write(
        project,
        'faked.py',
        'import torch\nfrom mmengine.runner import Runner\n'
        "Runner.setup_env = lambda *_: print('gloo started:', torch.distributed.is_initialized())\n"
        "Runner.wrap_model = lambda *given: print('SyncBN kept:', isinstance(given[2], torch.nn.SyncBatchNorm))\n",
    )
    rank = dict(RANK='0', WORLD_SIZE='1', MASTER_ADDR='127.0.0.1', MASTER_PORT=free_port())
    finished = run_script('mmseg_guard', 'run', '--import', 'faked', script, cwd=project.root, **rank)
    assert f'gloo started: {on_cpu}\nSyncBN kept: {not on_cpu}' in finished.output


@pytest.mark.slow
@pytest.mark.parametrize('spelling', ['script', 'module'])
def test_a_vendored_mmseg_is_used_and_named(project, spelling):
    named = vendor_mmseg(project)
    installed = write(project, 'bin/mmseg-guard', 'from mmseg_guard.cli import main\nmain()\n')
    command = [sys.executable, *([installed] if spelling == 'script' else ['-m', 'mmseg_guard'])]
    checked = run(*command, 'check', project.write(), '--no-rehearse')
    assert checked.returncode == 0, checked.stderr
    assert named in checked.stdout
    trained = run(*command, 'run', train_script(project), project.write())
    assert trained.returncode == 0, trained.stderr
    assert project.saved_report()['mmseg'] == named


@pytest.mark.slow
def test_a_script_that_passes_over_the_vendored_mmseg_is_told_how_to_take_it(project):
    named = vendor_mmseg(project)
    command = [
        sys.executable,
        '-m',
        'mmseg_guard',
        'run',
        train_script(project, name='tools/train.py'),
        project.write(),
    ]
    failed = run(*command)
    assert failed.returncode == 1
    assert 'put PYTHONPATH=. before the command' in failed.stderr.rpartition('KeyError')[2]
    followed = run(*command, PYTHONPATH=f'.:{REPO}')
    assert (followed.returncode, f'using {named}' in followed.stderr) == (0, True), followed.stderr
