"""The environment's checks. Each test has its own process, since a CUDA error ends a process's use of the GPU."""

import re

import pytest
import torch

from mmseg_guard.checks.log import rank_causes
from mmseg_guard.system.log import parse_log
from tests.harness.support import codes

pytestmark = pytest.mark.every_stack

PREAMBLE = """
import torch
from mmseg_guard.pytorch.cuda_errors import explain_cuda_errors
from mmseg_guard.pytorch.environment import check_environment, collect_environment
model = torch.nn.Conv2d(3, 2, 1)
"""
# With the default reduction every torch asserts. With reduction='none' an old one may carry on in silence.
BAD_STEP = """
    logits = model(torch.zeros(1, 3, 8, 8).cuda())
    loss = torch.nn.functional.cross_entropy(logits, torch.full((1, 8, 8), 7, dtype=torch.long).cuda())
    loss.item()
"""


def python(project, script):
    (project.root / 'script.py').write_text(PREAMBLE + script)
    return project.run('script.py')


def test_collecting_does_not_start_cuda(project, gpu):
    result = python(project, 'collect_environment(model); print("started:", torch.cuda.is_initialized())')
    assert 'started: False' in result.output, result.output


def test_a_working_gpu_passes(project, gpu):
    result = python(project, 'print(check_environment(model.cuda(), (2, 19, 64, 64)).checked)')
    assert 'torch has code for the GPU' in result.output, result.output
    assert 'the model is on the current GPU' in result.output


@pytest.mark.cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason='needs two CUDA devices')
def test_a_model_off_the_current_device(project):
    project.start_new_processes()
    result = python(project, 'check_environment(model.cuda(1))')
    assert 'warning[device-not-current]' in result.output


def test_a_device_assert_is_explained_and_raised(project, gpu):
    result = python(project, 'with explain_cuda_errors(model.cuda()):' + BAD_STEP)
    assert result.status != 0
    assert 'error[cuda-error]' in result.output
    assert 'unknown: bad labels' in result.output
    assert 'Traceback' in result.output.partition('error[cuda-error]')[2]


def test_doctor_reads_a_device_assert(project, gpu):
    result = python(project, 'if model.cuda():' + BAD_STEP)
    assert codes(rank_causes(parse_log(result.output)))[0] == 'labels-suspected'


@pytest.mark.slow
def test_doctor_sees_the_gpu(project, gpu):
    output = project.command('doctor').output
    assert re.search(r'CUDA [\d.]+ starts', output), output
