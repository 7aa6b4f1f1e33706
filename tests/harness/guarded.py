"""Comparing a guarded run with mmseg's own, and reading a halt."""

import copy

import torch

from tests.harness.project import IS_ONEDL, MAJOR
from tests.harness.support import KERNEL_ASSERT


def weights(path):
    return torch.load(path, **({'weights_only': False} if IS_ONEDL else {}))['state_dict']


def unguarded(project):
    """The name of a config that lacks our two lines, and is otherwise the same."""
    guarded = copy.deepcopy(project.config)
    project.config['custom_hooks'].pop(0)
    project.config['custom_imports']['imports'].remove('mmseg_guard')
    name = project.write('stock.py')
    project.config = guarded
    return name


def succeeded(finished):
    assert finished.status == 0, finished.output
    return finished.output


def trains_as_stock_does(project):
    """The findings of a guarded run that ends with the same weights as an unguarded one."""
    succeeded(project.train('--work-dir', 'plain', config=unguarded(project)))
    succeeded(project.train())
    assert project.saved_skips('crashed') == [], project.saved_report()['skipped']
    plain, ours = weights('plain/iter_3.pth'), weights('work/iter_3.pth')
    assert all(torch.equal(plain[name], ours[name]) for name in plain)
    # The mmcv beside the simulated GPU was built without CUDA.
    return [finding for finding in project.saved_report()['findings'] if finding['code'] != 'mmcv-cuda-mismatch']


def halted(project, code='label-out-of-range', *flags, **environment):
    """The finding that halts the run, before any kernel has got a bad label."""
    finished = project.train(*flags, **environment)
    assert finished.status == 1, finished.output
    diagnosis = finished.output.rpartition('GuardError')[2]
    assert f'error[{code}]' in diagnosis, finished.output
    assert 'If you are sure that this is wrong' in diagnosis, diagnosis
    assert KERNEL_ASSERT not in finished.output
    assert project.saved_skips('crashed') == [], project.saved_report()['skipped']
    finding = project.saved_report()['findings'][0]
    assert finding['code'] == code
    return finding


def load_in_the_training_process(project):
    project.workers(0)
    if not MAJOR:
        project.set('data.persistent_workers', False)


def custom_hook(project, methods, prelude=''):
    """``methods`` is the body of the hook's class."""
    base = 'mmengine.hooks import Hook\nfrom mmengine.registry import' if MAJOR else 'mmcv.runner import Hook,'
    body = ''.join(f'    {line}\n' for line in methods.split('\n'))
    project.plugin(f'from {base} HOOKS\n{prelude}\n@HOOKS.register_module()\nclass Custom(Hook):\n{body}')
    project.config['custom_hooks'].append(dict(type='Custom', priority='LOWEST'))
