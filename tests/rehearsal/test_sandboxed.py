"""`check` runs custom code, and leaves no trace of it, with or without a GPU."""

import contextlib
import os
import random
import signal
import sqlite3
import tempfile
import threading

import numpy as np
import pytest
import torch

from mmseg_guard.openmmlab.config import load_config
from mmseg_guard.rehearsal import kernel
from tests.harness.project import MAJOR, REGISTER, TRAIN, stripes, with_stray
from tests.harness.support import KERNEL_ASSERT, codes
from tests.rehearsal import parts
from tests.rehearsal.parts import Outcome, no_error, passed

BOTH = ['training', 'validation']


def files_of(project):
    project.write()
    paths = [path for path in project.root.rglob('*') if '__pycache__' not in path.parts]
    return {path: path.is_file() and path.read_bytes() for path in paths}


def keep_notes(project):
    (project.root / 'notes.txt').write_text('mine')
    with contextlib.closing(sqlite3.connect(str(project.root / 'runs.db'))) as database:
        database.execute('create table runs (name)')


def custom_step(project, init, call, prelude=''):
    project.plugin(
        f'import os, threading\n{prelude}\n@TRANSFORMS.register_module()\nclass Step:\n'
        f'    def __init__(self):\n{parts.indented(init)}'
        f'    def __call__(self, results):\n{parts.indented(call)}        return results\n'
    )
    project.add_step('Step', keys=[TRAIN])


@pytest.mark.each_version
def test_hooks_that_change_files_are_not_checked_and_the_rest_is(project):
    keep_notes(project)
    effects = {
        'Remove': "os.system('rm notes.txt')",
        'Drop': "sqlite3.connect('runs.db').execute('drop table runs')",
        'DropInOpenDatabase': "DATABASE.execute('drop table runs')",
        'Link': "os.symlink('notes.txt', 'latest')",
        'Log': "print('started', file=LOG, flush=True)",
    }
    source = f"import os, sqlite3\n{parts.HOOKS}DATABASE, LOG = sqlite3.connect('runs.db'), open('notes.txt', 'a')\n"
    for name, effect in effects.items():
        source += f'@HOOKS.register_module()\nclass {name}(Hook):\n    def before_run(self, runner): {effect}\n'
    source += "@HOOKS.register_module()\nclass Folder(Hook):\n    def __init__(self): os.makedirs('plots')\n"
    project.plugin(source)
    project.config['custom_hooks'] += [dict(type=name) for name in [*effects, 'Folder']]
    before = files_of(project)
    outcome = no_error(project)
    assert files_of(project) == before
    assert (outcome.findings, outcome.passed) == ([], BOTH)
    for name in [*effects, 'Folder']:
        assert f'the hook {name}: ' in outcome.skipped


@pytest.mark.each_version
def test_without_landlock_no_custom_hook_is_called(project, monkeypatch):
    keep_notes(project)
    parts.own_hook(project, 'before_run', "__import__('ctypes').CDLL(None).unlink(b'notes.txt')")
    project.config['custom_hooks'].append(dict(type='EMAHook'))
    monkeypatch.setattr(kernel, 'refuse_writes_outside', lambda folder: False)
    report = project.check(rehearse=True)
    assert (project.root / 'notes.txt').exists()
    assert (report.findings, passed(report)) == ([], BOTH)
    hooks = [line for line in report.skipped if line.startswith('the hook')]
    assert hooks == ['the hook OwnHook: this system has no Landlock, to keep it from writing files']


@pytest.mark.parametrize(
    'init, call',
    [
        ('pass', "np.save('cache.npy', results['img'])"),
        ('pass', "try: np.save('cache.npy', results['img'])\nexcept OSError: pass"),
        ("os.makedirs('cache', exist_ok=True)", "np.save('cache/image.npy', results['img'])"),
        ("os.system('touch cache 2>/dev/null; true')", "open('cache/image')"),
    ],
)
def test_a_step_that_caches_on_disk_writes_nothing(project, init, call):
    custom_step(project, init, call)
    before = files_of(project)
    outcome = no_error(project)
    assert files_of(project) == before
    assert (outcome.findings, 'training' in outcome.passed) == ([], False)
    assert 'which a trial must not do' in outcome.skipped


def test_a_file_that_is_really_missing_is_not_blamed_on_the_sandbox(project):
    custom_step(project, 'pass', "open('cache/image')")
    [error] = parts.Outcome(project).errors
    assert (error['code'], 'cache/image' in error['found']) == ('run-fails', True)


def test_a_step_that_cannot_be_built_hides_no_fault_of_the_files(project):
    custom_step(project, "open('step.log', 'w')", 'pass')
    (project.root / 'data/ann/train/2.png').unlink()
    assert project.check().errors
    assert not (project.root / 'step.log').exists()


@pytest.mark.each_version
def test_a_dataset_that_writes_its_index_is_not_built(project):
    base = 'BaseSegDataset' if MAJOR else 'CustomDataset'
    project.plugin(
        f'from mmseg.datasets import {base}\n@DATASETS.register_module()\nclass Indexed({base}):\n'
        "    def __init__(self, **named):\n        super().__init__(**named)\n        open('index.txt', 'w')\n"
    )
    project.get(TRAIN)['type'] = 'Indexed'
    before = files_of(project)
    report = project.check()
    assert files_of(project) == before
    assert (report.findings, report.crashed, report.exit_status) == ([], [], 2)
    assert 'it writes to index.txt' in '\n'.join(report.skipped)


@pytest.mark.parametrize(
    'prelude, call',
    [
        (
            'from concurrent import futures\nPOOL = futures.ThreadPoolExecutor(1)\nPOOL.submit(int).result()',
            'POOL.submit(int).result()',
        ),
        (
            'LOCK = threading.Lock()\nholder = threading.Thread(target=LOCK.acquire)\nholder.start()\nholder.join()',
            'with LOCK: pass',
        ),
    ],
    ids=['pool', 'lock'],
)
def test_a_step_that_waits_for_another_thread_is_given_up(project, monkeypatch, prelude, call):
    monkeypatch.setattr('mmseg_guard.rehearsal.stalls._SECONDS_ON_LOCKS', 0.1)
    custom_step(project, 'pass', call, prelude)
    report = project.check(rehearse=True)
    assert (report.findings, report.crashed) == ([], [])
    assert 'the rehearsal: it waits for a lock or a thread that the trial does not have' in report.skipped


def test_with_a_full_temporary_folder_the_rehearsal_is_not_checked(project, monkeypatch):
    def full(**_):
        raise OSError(28, os.strerror(28))

    config = load_config(project.write())
    monkeypatch.setattr(tempfile, 'mkdtemp', full)
    report = project.check(config, rehearse=True)
    assert (report.findings, report.crashed) == ([], [])
    assert 'the rehearsal: no temporary folder can be made (No space left on device)' in '\n'.join(report.skipped)


@pytest.mark.each_version
def test_the_process_of_the_caller_is_left_as_it_was(project):
    def state():
        return {
            'config': repr(dict(config.items())),
            'environment': dict(os.environ),
            'streams': (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
            'patches': (torch.Tensor.cuda, torch.cuda.is_available, torch.save, open, os.system, tempfile.gettempdir()),
            'handlers': [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT, signal.SIGPROF)],
            'threads': (threading.active_count(), torch.get_num_threads()),
            'open files': len(os.listdir('/proc/self/fd')),
        }

    parts.own_head(project, 'scores = scores.cuda()')
    project.transform('Draw', 'np.random.rand()')
    project.set('model.pretrained', 'absent.pth')
    config = load_config(project.write())
    before = state()
    assert passed(project.check(config, rehearse=True)) == BOTH
    assert state() == before
    (project.root / 'afterwards').write_text('it may still write')


@pytest.mark.every_stack
@pytest.mark.parametrize('gpu', [False, True], ids=['cpu', 'simulated gpu'])
def test_code_that_names_the_gpu_is_judged_alike_everywhere(project, gpu):
    (project.root / 'plug.py').write_text(
        f'import torch\n{REGISTER}'
        'WEIGHTS = torch.ones(3).cuda()\n'
        '@MODELS.register_module()\nclass Gathers(torch.nn.Module):\n'
        "    loss_name = 'loss_gathers'\n"
        '    def forward(self, scores, labels, **_):\n'
        "        scores = scores.to('cuda') * WEIGHTS[:, None, None] + torch.zeros(1, device='cuda')\n"
        '        return -scores.log_softmax(1).gather(1, labels.masked_fill(labels == 255, 0)[:, None]).mean()\n'
    )
    project.heads(loss_decode=dict(type='Gathers'))
    project.set('model.pretrained', 'https://example.invalid/weights.pth')
    if gpu:
        project.simulate_gpu()
    clean = Outcome(project, '--import', 'plug.py')
    assert (clean.status, clean.passed) == (0, BOTH), str(clean)
    project.save('ann/train/3.png', with_stray(stripes(3), 7))
    bad = Outcome(project, '--import', 'plug.py')
    assert (bad.status, [finding['code'] for finding in bad.errors]) == (1, ['label-out-of-range']), str(bad)
    assert KERNEL_ASSERT not in bad.output


@pytest.mark.skipif(MAJOR == 0, reason='0.x has no loops')
@pytest.mark.parametrize(
    'body, stages',
    [
        ('super().__init__(runner, runner.build_dataloader(dict(dataloader, batch_size=3)), **named)', BOTH),
        (
            'super().__init__(runner, dataloader, **named)\n'
            'second = runner.build_dataloader(dict(dataloader))\n'
            'self.dataloader_iterator = (batch for batch, _ in zip(self.dataloader, second))',
            [],
        ),
    ],
    ids=['another loader', 'other batches'],
)
def test_a_loop_that_builds_its_own_loader_is_not_blamed(project, body, stages):
    project.plugin(
        'from mmengine.registry import LOOPS\nfrom mmengine.runner import IterBasedTrainLoop\n'
        '@LOOPS.register_module()\nclass OwnLoop(IterBasedTrainLoop):\n'
        f'    def __init__(self, runner, dataloader, **named):\n{parts.indented(body)}'
    )
    project.set('train_cfg.type', 'OwnLoop')
    project.workers(1)
    report = project.check(rehearse=True)
    assert (codes(report), passed(report)) == ([], stages), report.skipped
    assert stages or 'the rehearsal: OwnLoop fetches its batches in its own way' in report.skipped
