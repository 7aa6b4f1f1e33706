"""The schedule, its resuming and the splits, against what real runs then do."""

import random
import re

import pytest

from mmseg_guard.core.plan import RunPlan
from mmseg_guard.render.html.page import render_html
from mmseg_guard.render.text import render_finding, render_report
from tests.harness.advice import follow
from tests.harness.guarded import custom_hook
from tests.harness.plans import checked, hook_report, named_by_both, pairs, quiet_in_both
from tests.harness.project import MAJOR, TEST, TRAIN, VAL
from tests.harness.support import assert_snapshot

only_1x = pytest.mark.skipif(MAJOR == 0, reason='this setting is of 1.x')
RATE = 'optim_wrapper.optimizer.lr' if MAJOR else 'optimizer.lr'
SAVER = 'default_hooks.checkpoint' if MAJOR else 'checkpoint_config'
BEST = f'{SAVER}.save_best' if MAJOR else 'evaluation.save_best'
INTERVAL = 'train_cfg.val_interval' if MAJOR else 'evaluation.interval'


def run_for(project, iterations):
    project.iterations(iterations)
    project.set(INTERVAL, iterations)
    project.set(f'{SAVER}.interval', iterations)


def warm_up_then_decay(project, warm_up, end):
    if MAJOR:
        project.config['param_scheduler'] = [
            dict(type='LinearLR', start_factor=1e-6, by_epoch=False, begin=0, end=warm_up),
            dict(type='PolyLR', eta_min=0.0, power=1.0, by_epoch=False, begin=warm_up, end=end),
        ]
    else:
        project.config['lr_config'] = dict(policy='poly', warmup='linear', warmup_iters=warm_up, warmup_ratio=1e-6)


def count_epochs(project, epochs):
    if MAJOR:
        project.config['train_cfg'] = dict(type='EpochBasedTrainLoop', max_epochs=epochs, val_interval=1)
    else:
        project.config['runner'] = dict(type='EpochBasedRunner', max_epochs=epochs)
        project.set(INTERVAL, 1)
    project.get(SAVER).update(by_epoch=True, interval=1)


def let_it_resume_on_the_cpu(project):
    if not MAJOR:
        project.plugin("from mmcv.runner import IterBasedRunner\nIterBasedRunner.resume.__defaults__ = (True, 'cpu')")


def log_each_rate(project):
    groups = 'runner.optim_wrapper.param_groups' if MAJOR else 'runner.optimizer.param_groups'
    custom_hook(project, f"def before_train_iter(self, runner, *_, **__): print('RATE', {groups}[-1]['lr'])")


def random_schedule(project, dice):
    by_epoch, length = dice.random() < 0.5, dice.randint(7, 12)
    if by_epoch:
        length = dice.randint(3, 5)
        count_epochs(project, length)
        project.set(
            'train_dataloader.sampler.type' if MAJOR else 'data.workers_per_gpu', 'DefaultSampler' if MAJOR else 1
        )
    else:
        project.iterations(length)
    project.set(INTERVAL, dice.randint(1, length))
    project.get(SAVER).update(interval=dice.randint(1, length), save_last=dice.random() < 0.5)
    if not MAJOR:
        policies = [dict(policy='poly'), dict(policy='step', step=[2]), dict(policy='CosineAnnealing', min_lr=1e-5)]
        project.config['lr_config'] = dict(
            dice.choice(policies), warmup=dice.choice([None, 'linear', 'exp']), warmup_iters=2
        )
        return
    decays = [
        dict(type='PolyLR', eta_min=1e-4),
        dict(type='MultiStepLR', milestones=[1]),
        dict(type='CosineAnnealingLR'),
    ]
    project.config['param_scheduler'] = [
        dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=2),
        dict(dice.choice(decays), by_epoch=by_epoch, begin=dice.randint(0, 1)),
    ]
    project.set('optim_wrapper.paramwise_cfg', dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))
    if not by_epoch:
        project.set('train_cfg.val_begin', dice.randint(1, 4))


@pytest.mark.each_version
@pytest.mark.parametrize('seed', [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 8))])
def test_the_plan_is_what_the_run_then_does(project, seed):
    random_schedule(project, random.Random(seed))
    log_each_rate(project)
    foreseen = checked(project).to_dict()['plan']
    finished = project.train()
    plan = hook_report(project, finished)['plan']
    real = [float(rate) for rate in re.findall(r'RATE (\S+)', finished.output)]
    assert [rate for _, rate in plan['rate']['curve']] == pytest.approx(real)
    assert plan['iterations'] == len(real)
    assert plan['validations'] == finished.output.count('per class results')
    assert plan['checkpoints'] == finished.output.count('Saving checkpoint at')
    assert foreseen == {key: plan[key] for key in foreseen}


@pytest.mark.every_stack
def test_a_warm_up_and_a_decay_to_zero_are_normal(project):
    run_for(project, 10)
    warm_up_then_decay(project, 2, 10)
    plan = quiet_in_both(project, rehearse=False)
    assert (plan['total_batch'], plan['passes'], plan['validations'], plan['checkpoints']) == (2, 20 / 6, 1, 1)


def test_the_plan_is_five_lines_and_a_curve(project):
    run_for(project, 160000)
    warm_up_then_decay(project, 1500, 160000)
    project.write('base_8xb2-160k.py')
    (project.root / 'child.py').write_text("_base_ = ['base_8xb2-160k.py']")
    report = project.check('child.py', rehearse=True)
    lines = next(block for block in render_report(report).split('\n\n') if block.startswith('weights:'))
    assert_snapshot(f'mmseg{MAJOR}/plan', lines)
    points = re.search(r'<polyline points="(.*?)"', render_html(report))[1].split()
    assert len(points) == 201 and points[0] == '0.0,100.0'
    report.plan = RunPlan()
    assert 'The plan' not in render_html(report)


@only_1x
def test_a_warm_up_that_counts_epochs(project):
    run_for(project, 10)
    warm_up_then_decay(project, 2, 10)
    del project.get('param_scheduler.0')['by_epoch']
    follow(project, named_by_both(project, 'warning', 'schedule-mismatch', 'warm_up_by_epoch', rehearse=False).help)
    assert quiet_in_both(project, rehearse=False)['rate']['peak'] == pytest.approx(0.001)


@pytest.mark.each_version
def test_a_warm_up_that_is_longer_than_the_run(project):
    run_for(project, 10)
    warm_up_then_decay(project, 1500, 160000)
    follow(project, named_by_both(project, 'warning', 'schedule-mismatch', 'long_warm_up', rehearse=False).help)
    assert quiet_in_both(project, rehearse=False)['rate']['peak'] > 0.0007


@only_1x
@pytest.mark.parametrize('floor', [0, 1e-5])
def test_a_run_that_outlasts_its_schedule(project, floor):
    run_for(project, 12)
    warm_up_then_decay(project, 2, 6)
    project.set('param_scheduler.1.eta_min', floor)
    finding = named_by_both(project, 'warning', 'schedule-mismatch', rehearse=False)
    assert finding.help.startswith('set param_scheduler.1.end to 12')
    follow(project, finding.help)
    quiet_in_both(project, rehearse=False)


@pytest.mark.each_version
def test_a_rate_of_zero_halts(project):
    project.set(RATE, 0.0)
    named_by_both(project, 'error', 'schedule-mismatch', rehearse=False)


@pytest.mark.each_version
def test_a_custom_scheduler_is_watched_and_is_stepped_only_by_the_run(project):
    run_for(project, 12)
    if MAJOR:
        project.plugin(
            'from mmengine.optim import ConstantLR\nfrom mmengine.registry import PARAM_SCHEDULERS\n'
            '@PARAM_SCHEDULERS.register_module()\nclass Sudden(ConstantLR):\n    def _get_value(self):\n'
            "        print('STEPPED')\n        return [0.001 * (self.last_step < 4)]\n"
        )
        project.config['param_scheduler'] = dict(type='Sudden', factor=1, by_epoch=False, end=100)
    else:
        project.plugin(
            'from mmcv.runner import HOOKS, LrUpdaterHook\n@HOOKS.register_module()\n'
            'class SuddenLrUpdaterHook(LrUpdaterHook):\n    def get_lr(self, runner, base_lr):\n'
            "        print('STEPPED')\n        return base_lr * (runner.iter < 4)\n"
        )
        project.config['lr_config'] = dict(policy='sudden')
    assert pairs(checked(project).to_dict()['findings']) == [('warning', 'schedule-mismatch')]
    finished = project.train()
    assert finished.status == 0 and finished.output.count('warning[schedule-mismatch]') == 1, finished.output
    assert finished.output.count('STEPPED') == 12 + MAJOR


@only_1x
def test_epochs_that_never_end(project):
    count_epochs(project, 2)
    follow(project, named_by_both(project, 'error', 'endless-epoch', 'endless_epoch').help)
    assert quiet_in_both(project, rehearse=False)['validations'] == 2


@pytest.mark.each_version
def test_intervals_past_the_end(project):
    project.set(INTERVAL, 100)
    project.set(f'{SAVER}.interval', 100)
    if MAJOR:
        # mmengine validates and saves at the end in any case.
        assert quiet_in_both(project, rehearse=False)['validations'] == 1
        project.set('train_cfg.val_begin', 100)
    follow(project, named_by_both(project, 'warning', 'schedule-mismatch', 'no_validation', rehearse=False).help)
    project.set(f'{SAVER}.save_last', False)
    follow(project, named_by_both(project, 'warning', 'schedule-mismatch', rehearse=False).help)
    plan = quiet_in_both(project, rehearse=False)
    assert (plan['validations'], plan['checkpoints']) == (1, 1)


@only_1x
def test_an_optimizer_that_the_wrapper_does_not_follow(project):
    project.config['optimizer'] = project.get('optim_wrapper.optimizer')
    project.write('base.py')
    child = project.root / 'child.py'
    child.write_text("_base_ = ['base.py']\noptimizer = dict(lr=0.05)")
    (finding,) = project.check('child.py').findings
    assert finding.help.startswith('set optim_wrapper.optimizer.lr to 0.05')
    assert pairs(hook_report(project, project.train(config='child.py'))['findings']) == [('warning', 'unused-variable')]
    child.write_text("_base_ = ['base.py']\noptim_wrapper = dict(optimizer=dict(lr=0.05))")
    report = project.check('child.py')
    assert (report.findings, report.plan.schedule.rates.peak) == ([], 0.05)


@pytest.mark.each_version
@pytest.mark.parametrize(
    ('best', 'severity', 'code'), [('mDice', 'error', 'unknown-metric'), ('auto', 'warning', 'best-by-accuracy')]
)
def test_the_score_of_the_best_checkpoint(project, best, severity, code):
    project.set(BEST, best)
    follow(project, named_by_both(project, severity, code, f'best_by_{best}', rehearse=False).help)
    quiet_in_both(project, rehearse=False)
    assert list((project.root / 'work').glob('best_m*.pth'))


@pytest.mark.each_version
@pytest.mark.parametrize('of_this_version', [True, False])
def test_resuming_that_does_not_resume(project, of_this_version):
    let_it_resume_on_the_cpu(project)
    assert project.train().status == 0
    project.iterations(6)
    key = ['auto_resume', 'resume'][MAJOR] if of_this_version else ['resume', 'resume_from'][MAJOR]
    project.config[key] = 'work/iter_3.pth' if key == 'resume_from' else True
    (finding,) = checked(project).findings
    assert_snapshot(f'mmseg{MAJOR}/ignored_{key}', render_finding(finding))
    (told,) = hook_report(project, project.train('--work-dir', 'work'))['findings']
    assert (told['code'], told['help']) == ('resume-ignored', finding.help)
    del project.config[key]
    project.iterations(9)
    report = hook_report(project, project.train(*finding.help.split('\n')[1].split()))
    assert report['findings'] == [] and report['plan']['start'] == (3 if key == 'resume_from' else 5 + MAJOR)


@pytest.mark.each_version
def test_resuming_a_finished_run(project):
    let_it_resume_on_the_cpu(project)
    assert project.train().status == 0
    project.config.update(
        dict(load_from='work/iter_3.pth', resume=True) if MAJOR else dict(resume_from='work/iter_3.pth')
    )
    finding = next(finding for finding in checked(project).findings if finding.code == 'nothing-to-train')
    assert_snapshot(f'mmseg{MAJOR}/finished_run', render_finding(finding))
    assert hook_report(project, project.train(*['--resume'] * MAJOR))['findings'] == [finding.to_dict()]
    project.config.update(load_from='work/iter_3.pth', resume=False, resume_from=None)
    assert quiet_in_both(project)['start'] == 0


def resize_in_training(project, side, **more):
    step = dict(type='Resize', keep_ratio=True, **{'scale' if MAJOR else 'img_scale': (side, side)})
    project.add_step({**step, **more}, keys=[TRAIN])


@pytest.mark.each_version
def test_only_training_resizes(project):
    resize_in_training(project, 96)
    (of_both_splits,) = checked(project).findings
    assert 'and validation by 1' in of_both_splits.found and 'and test by 1' in of_both_splits.found
    if MAJOR:
        project.config.update(test_dataloader=None, test_cfg=None, test_evaluator=None)
    else:
        del project.config['data']['test']
    follow(project, named_by_both(project, 'warning', 'scale-mismatch', 'only_training_resizes', rehearse=False).help)
    quiet_in_both(project, rehearse=False)


@pytest.mark.each_version
def test_a_range_of_scales_that_holds_that_of_validation(project):
    resize_in_training(project, 64, type='RandomResize' if MAJOR else 'Resize', ratio_range=(0.5, 2))
    assert checked(project).findings == []


@pytest.mark.each_version
def test_channels_that_only_validation_swaps(project):
    if MAJOR:
        swap = dict(type='Normalize', mean=[0] * 3, std=[1] * 3, to_rgb=True)
        project.add_step(swap, after='LoadImageFromFile', keys=[VAL])
    else:
        project.set(f'{VAL}.pipeline.1.transforms.2.to_rgb', False)
    finding = named_by_both(project, 'warning', 'preprocessing-mismatch', 'swapped_in_validation', rehearse=False)
    if MAJOR:
        project.set(f'{VAL}.pipeline', project.get(f'{TEST}.pipeline'))
    else:
        follow(project, finding.help)
    quiet_in_both(project, rehearse=False)


def assert_only_the_install_is_blamed(project, command):
    finished = project.command('check', project.write())
    assert re.findall(r'error\[(.*?)\]', finished.output) == ['broken-install'], finished.output
    assert finished.status == 1 and command in finished.output


@pytest.mark.skipif(MAJOR == 1, reason='mmengine works with a new yapf')
def test_check_names_a_yapf_that_would_end_training(project):
    project.plugin('import mmcv\ndef FormatCode(text, style_config): pass\nmmcv.utils.config.FormatCode = FormatCode')
    assert_only_the_install_is_blamed(project, 'pip install yapf==0.40.1')


def test_check_names_a_numpy_that_torch_cannot_use(project):
    project.plugin("import torch\ndef no(_): raise RuntimeError('Numpy is not available')\ntorch.from_numpy = no")
    assert_only_the_install_is_blamed(project, 'pip install "numpy<2"')
