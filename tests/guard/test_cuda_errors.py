"""A CUDA error, raised by hand in a real run."""

import pytest

from tests.harness.project import MAJOR, stripes, with_stray

# It is no part of the model, so every label still meets built-in code alone.
CRASH_IN_THE_SECOND_STEP = """
import torch
steps = []
def backward(self, *arguments, real=torch.Tensor.backward, **keywords):
    steps.append(1)
    if len(steps) == 2:
        raise RuntimeError('CUDA error: an illegal memory access was encountered')
    real(self, *arguments, **keywords)
torch.Tensor.backward = backward
"""


def a_clean_run(project):
    project.hook(ignore='tensor-too-large')


def an_error_at_the_start_that_did_not_halt(project):
    project.hook(on_error='warn')
    project.masks(lambda index: with_stray(stripes(3, index), 200), splits=['val'])


def a_silenced_code(project):
    project.hook(ignore='color-mask')


def padding_after_the_batch_check(project):
    project.pad_value(200)


@pytest.mark.parametrize(
    'setting',
    [a_clean_run, an_error_at_the_start_that_did_not_halt, a_silenced_code]
    + [pytest.param(padding_after_the_batch_check, marks=pytest.mark.skipif(not MAJOR, reason='0.x pads before it'))],
)
def test_labels_are_ruled_out_only_where_they_were(project, setting):
    setting(project)
    project.plugin(CRASH_IN_THE_SECOND_STEP)
    finished = project.train()
    finding = project.saved_report()['findings'][0]
    assert finding['code'] == 'cuda-error', finished.output
    assert ('ruled out: bad labels' in finding['found']) == (setting is a_clean_run)
    assert ('check the labels' in finding['help']) == (setting is not a_clean_run)
