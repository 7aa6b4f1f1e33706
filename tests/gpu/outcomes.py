"""What the tests of training on a GPU look for after a run."""

import re

import torch

from tests.harness.support import KERNEL_ASSERT

TORCH = tuple(int(part) for part in torch.__version__.split('.')[:2])
# Before torch 2.3 the loss has no range check, and cuDNN or cuBLAS may be the first to meet the broken device.
CRASH = re.compile(
    f'illegal memory access|device-side assert|CU(DNN|BLAS)_STATUS|cuDNN algorithm|find an engine|{KERNEL_ASSERT}'
)


def assert_no_crash(output):
    # A finding says under `effect:` what would have happened.
    assert not CRASH.search(re.sub('effect:.*', '', output)), output


def assert_all_was_checked(project):
    """A check that fails on a GPU is skipped, and the run goes on. Only the report shows it."""
    report = project.saved_report()
    assert report['skips'] == []
    # The mmcv beside the simulated GPU was built without CUDA.
    assert {finding['code'] for finding in report['findings']} <= {'mmcv-cuda-mismatch'}
    assert {'torch has code for the GPU', 'the labels of each batch'} <= set(report['checked'])
    assert [line for line in report['checked'] if re.search('validat.* before', line)], report['checked']


def make_repeatable(project):
    """On a GPU, the backward pass of a bilinear resize adds in a random order."""
    del project.config['model']['auxiliary_head']
    project.set('model.backbone.upsample_cfg', dict(type='DeconvModule'))


def add_import(project, module):
    imports = project.config.setdefault('custom_imports', dict(imports=[]))['imports']
    if module not in imports:
        imports.append(module)


def weights(project, iteration=3):
    """As the last run saved them."""
    trust = dict(weights_only=False) if TORCH >= (2, 4) else {}
    path = project.root / project.config['work_dir'] / f'iter_{iteration}.pth'
    state = torch.load(path, map_location='cpu', **trust)['state_dict']
    return {name: weight.numpy().tobytes() for name, weight in state.items()}
