"""Training on one GPU, with and without the guard."""

import re
from pathlib import Path

import pytest

from tests.gpu.outcomes import (
    CRASH,
    TORCH,
    add_import,
    assert_all_was_checked,
    assert_no_crash,
    make_repeatable,
    weights,
)
from tests.harness.project import MAJOR, disc, stripes, with_stray
from tests.harness.runs import TOOLS

pytestmark = pytest.mark.each_version
THEN_USE_THE_DEVICE = Path(__file__).with_name('then_use_the_device.py')


def add_probe(project, name, **arguments):
    add_import(project, 'tests.gpu.probes')
    project.config.setdefault('custom_hooks', []).append(dict(type=name, **arguments))


def a_stray_id(project):
    project.masks(lambda index: with_stray(stripes(3, index), 200), splits=['train'])


def jpeg_masks(project):
    project.binary()
    project.masks(lambda index: disc(index) * 255, format='JPEG')


def bad_padding(project):
    project.images(shape=(24, 24))
    project.masks(lambda index: stripes(3, index, (24, 24)))
    project.pad_value(200)


FAULTS = {a_stray_id: 'label-out-of-range', jpeg_masks: 'lossy-mask', bad_padding: 'pad-value-mismatch'}


@pytest.mark.parametrize('fault', FAULTS)
def test_an_unguarded_run_crashes(project, gpu, fault):
    fault(project)
    project.unguarded()
    finished = project.train()
    if gpu == 'real' and TORCH < (2, 3) and finished.status == 0:
        pytest.xfail('this torch has no range check in the kernel, and trained on memory outside the tensor')
    assert finished.status != 0
    assert CRASH.search(finished.output), finished.output


def assert_halts(project, code):
    finished = project.run(THEN_USE_THE_DEVICE, TOOLS / 'train.py', project.write())
    assert f'error[{code}]' in finished.output, finished.output
    assert 'sum on the device: 3' in finished.output
    assert_no_crash(finished.output)
    assert project.saved_skips('crashed') == []


@pytest.mark.parametrize('fault', FAULTS)
def test_a_guarded_run_halts_first_and_the_device_still_works(project, gpu, fault):
    fault(project)
    assert_halts(project, FAULTS[fault])


@pytest.mark.every_stack
def test_with_no_scan_the_batch_check_halts_first(project, gpu):
    a_stray_id(project)
    project.hook(scan=None)
    assert_halts(project, 'label-out-of-range')


def test_the_hook_halts_on_a_card_that_torch_has_no_code_for(project):
    project.simulate_gpu()
    project.plugin("import simcuda\nvars(simcuda.CARD).update(name='NVIDIA H100', major=9)\n")
    finished = project.train()
    assert (finished.status, 'error[gpu-arch-unsupported]' in finished.output) == (1, True), finished.output
    assert 'the logits have under 2^31 elements' in project.saved_report()['checked']


@pytest.mark.slow
def test_a_run_can_be_started_as_for_a_real_gpu(project):
    project.simulate_gpu()
    project.start_new_processes()
    a_stray_id(project)
    assert_halts(project, 'label-out-of-range')


def train(project):
    finished = project.train()
    assert finished.status == 0, finished.output
    return finished.output


def trained_weights(project, work_dir):
    project.config['work_dir'] = work_dir
    # It makes cuDNN deterministic.
    add_import(project, 'tests.gpu.probes')
    train(project)
    return weights(project)


@pytest.mark.every_stack
def test_the_weights_are_bit_identical(project, gpu):
    make_repeatable(project)
    guarded = trained_weights(project, 'guarded')
    assert_all_was_checked(project)
    project.unguarded()
    stock = trained_weights(project, 'stock')
    if gpu == 'real' and guarded != stock and trained_weights(project, 'again') != stock:
        pytest.skip('two stock runs differ on this device')
    assert guarded == stock


def waits(project):
    return re.search(r'^waits: (\{.+\})$', train(project), re.MULTILINE)[1]


@pytest.mark.skipif(TORCH < (1, 10), reason='torch cannot report synchronisation')
def test_the_guard_adds_no_synchronisation(project, gpu):
    add_probe(project, 'CountWaits')
    guarded = waits(project)
    assert_all_was_checked(project)
    project.unguarded()
    add_probe(project, 'CountWaits')
    assert waits(project) == guarded
    add_probe(project, 'ReadsTheLabels')
    assert waits(project) != guarded


def test_mixed_precision(project, gpu):
    if gpu == 'real' and MAJOR:
        project.get('optim_wrapper').update(type='AmpOptimWrapper', loss_scale='dynamic')
    elif gpu == 'real':
        project.config.update(optimizer_config=dict(type='Fp16OptimizerHook', loss_scale=512.0), fp16={})
    add_probe(project, 'ShowLogits', autocast=gpu == 'simulated')
    output = train(project)
    assert re.search('logits: cuda torch.b?float16', output), output
    assert_all_was_checked(project)
    a_stray_id(project)
    project.hook(scan=None)
    assert_halts(project, 'label-out-of-range')
