"""A loss that is not finite, and what it has really done to the weights."""

import re

import numpy as np
import pytest
import torch

from tests.harness.advice import follow
from tests.harness.guarded import custom_hook, halted, weights
from tests.harness.learning import RATE, codes, doctors_report, finished_report, learnable, run_for, told
from tests.harness.project import MAJOR, SIDE, stripes
from tests.harness.support import assert_snapshot

pytestmark = pytest.mark.each_version


def add_term(project, value):
    """``value`` is an expression of ``logits``, ``labels``, and the number of the ``step``."""
    project.plugin(
        'import torch\n@MODELS.register_module()\nclass Extra(torch.nn.Module):\n'
        "    loss_name, step = 'loss_extra', 0\n"
        '    def forward(self, logits, labels, **_):\n'
        '        step = self.step = self.step + 1\n'
        f'        return {value}\n'
    )
    project.set('model.decode_head.loss_decode', [dict(type='CrossEntropyLoss'), dict(type='Extra')])


def with_a_loss_scaler(project):
    """The CPU has no mixed precision. This skips a step as torch's GradScaler does."""
    holder, optimizer = (
        ('runner.optim_wrapper', 'runner.optim_wrapper.optimizer') if MAJOR else ('self', 'runner.optimizer')
    )
    custom_hook(
        project,
        f'def before_run(self, runner):\n    {holder}.loss_scaler, step = None, {optimizer}.step\n'
        '    finite = lambda: all(p.grad is None or p.grad.isfinite().all() for p in runner.model.parameters())\n'
        f'    {optimizer}.step = lambda **_: finite() and step()',
    )


def test_a_run_that_diverges_halts_and_names_the_last_good_checkpoint(project):
    learnable(project)
    run_for(project, 20, validations=10)
    project.heads(norm_cfg=None)
    project.get(RATE[: -len('.lr')]).update(type='SGD', lr=1e4, momentum=0.9)
    project.set('model.backbone.norm_cfg', None)
    finding = halted(project, 'non-finite-loss')
    assert project.saved_report()['history']['state'] == 'halted'
    good = re.search("load_from = '(.*)'", finding['help'])[1]
    assert all(weight.isfinite().all() for weight in weights(good).values())
    assert finding['message'] == 'the weights are no longer finite'
    follow(project, finding['help'])
    assert 'non-finite-loss' not in codes(finished_report(project, project.train()))


def test_a_checkpoint_with_nan_is_not_called_good(project):
    learnable(project)
    run_for(project, 10, validations=5)
    # The loss of step 4 is finite, and its gradient is not.
    add_term(project, '(logits.sum() * 0).sqrt() if step == 4 else logits.sum() * 0')
    finding = halted(project, 'non-finite-loss')
    assert not all(weight.isfinite().all() for weight in weights('work/iter_4.pth').values())
    assert finding['help'].endswith("iter_2.pth'")


def test_weights_that_the_last_step_spoils(project):
    add_term(project, '(logits.sum() * 0).sqrt() if step == 3 else logits.sum() * 0')
    assert 'no checkpoint with finite weights' in halted(project, 'non-finite-loss')['help']


def test_doctor_reads_a_run_that_diverged(project):
    learnable(project, 12)
    add_term(project, "logits.sum() * (float('nan') if step == 4 else 0)")
    project.hook(ignore=['non-finite-loss'])
    (finding,) = doctors_report(project, project.train().output)['findings']
    assert (finding['code'], finding['message']) == ('non-finite-loss', 'the loss is not finite')


def test_a_term_that_does_no_harm_is_said_once_to_be_harmless(project):
    learnable(project)
    add_term(project, "logits.sum() * 0 + float('nan')")
    finished = project.train()
    report = finished_report(project, finished)
    assert (codes(report), report['history']['scores'][-1]['mean_iou'] > 0.8) == (['non-finite-loss'], True)
    assert_snapshot('non-finite-loss', re.sub(r'\d\.png', '#.png', told(finished.output, 'non-finite-loss')))
    (finding,) = doctors_report(project, finished.output)['findings']
    assert 'likely harmless' in finding['effect']


def test_a_batch_that_is_all_ignored_and_its_help(project):
    project.masks(lambda index: np.full((SIDE, SIDE), 255, np.uint8), splits=['train'])
    project.hook(ignore=['class-never-seen'])
    add_term(project, 'logits.sum() * 0 + logits[:, 0][labels != 255].mean()')
    (finding,) = finished_report(project, project.train())['findings']
    assert (finding['severity'], finding['help'].startswith('take such masks out')) == ('warning', True)
    project.masks(lambda index: stripes(3, index))
    assert codes(finished_report(project, project.train())) == []


def test_a_step_that_a_loss_scaler_skips_is_normal(project):
    learnable(project)
    with_a_loss_scaler(project)
    add_term(project, "logits.sum() * (float('inf') if step in (3, 4, 9) else 0)")
    finished = project.train()
    assert codes(finished_report(project, finished)) == []
    assert codes(doctors_report(project, finished.output)) == []
    assert all(torch.isfinite(weight).all() for weight in weights('work/iter_60.pth').values())


@pytest.mark.slow
def test_a_loss_scaler_that_skips_every_step(project):
    learnable(project)
    with_a_loss_scaler(project)
    add_term(project, "logits.sum() * (float('nan') if step > 30 else 0)")
    (finding,) = finished_report(project, project.train())['findings']
    assert finding['message'] == 'mixed precision skips every step'


@pytest.mark.skipif(MAJOR == 0, reason='these settings are of 1.x')
def test_a_nan_in_gradients_that_are_being_accumulated_is_not_called_harmless(project):
    project.iterations(6)
    project.set('optim_wrapper.accumulative_counts', 3)
    add_term(project, "logits.sum() * (float('nan') if step == 1 else 0)")
    halted(project, 'non-finite-loss')
    assert codes(project.saved_report()) == ['non-finite-loss']
