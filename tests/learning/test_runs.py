"""Real runs that learn and that do not, as the hook sees them, and as `doctor` reads their logs."""

import re
import shlex

import numpy as np
import pytest
import torch

from tests.harness.advice import commands, follow
from tests.harness.guarded import custom_hook, unguarded, weights
from tests.harness.learning import (
    RATE,
    blocks,
    codes,
    doctors_report,
    finished_report,
    learnable,
    logged_ious,
    paint,
    renumber,
    run_for,
    told,
)
from tests.harness.project import MAJOR, SIDE, TEST
from tests.harness.support import assert_snapshot

pytestmark = pytest.mark.each_version


def trained(project, **options):
    finished = project.train(**options)
    return finished_report(project, finished), finished.output


def snapshot(name, text):
    assert_snapshot(f'mmseg{MAJOR}/{name}', re.sub(r'\d+\.\d+', '#', text))


@pytest.mark.every_stack
def test_a_healthy_run_is_quiet_and_unchanged(project):
    learnable(project)
    stock = project.train('--work-dir', 'plain', config=unguarded(project))
    report, output = trained(project)
    assert (codes(report), len(report['history']['scores'])) == ([], 3)
    plain, ours = weights('plain/iter_60.pth'), weights('work/iter_60.pth')
    assert all(torch.equal(plain[name], ours[name]) for name in plain)
    assert logged_ious(output) == logged_ious(stock.output)
    history = report['history']
    assert [100 * iou for scores in history['scores'] for iou in scores['iou']] == pytest.approx(
        logged_ious(output), abs=0.011
    )
    assert [scores['iteration'] for scores in history['scores']] == [20, 40, 60]
    assert np.sum(history['confusion']) == 2 * SIDE * SIDE
    assert len(history['loss']) == 60
    assert history['scores'][-1]['mean_iou'] > 0.8
    from_the_log = doctors_report(project, stock.output)
    assert (codes(from_the_log), from_the_log['history']['state']) == ([], 'finished')
    assert 'shows no fault' in project.command('doctor', 'run.log').output


def small_square(index):
    mask = np.zeros((SIDE, SIDE), np.uint8)
    mask[index % 20 : index % 20 + 10, 7 * index % 20 : 7 * index % 20 + 9] = 1
    return mask


def test_a_foreground_that_is_never_predicted(project):
    learnable(project, 30)
    project.binary()
    project.get(RATE[: -len('.lr')]).update(type='SGD', lr=0.1)
    project.heads(norm_cfg=None)
    paint(project, small_square, contrast=0.1)
    report, output = trained(project)
    assert codes(report) == ['class-never-predicted']
    snapshot('class-never-predicted', told(output, 'class-never-predicted'))
    assert '<h1>No error found, 1 warning' in (project.root / 'work/mmseg_guard/report.html').read_text()
    assert codes(doctors_report(project, output)) == ['class-never-predicted']
    before = report['history']['loss'][-1][1]
    follow(project, report['findings'][0]['help'])
    # With weights, predicting only the background costs more.
    assert trained(project)[0]['history']['loss'][-1][1] > before


def test_all_background_at_first_is_normal(project):
    learnable(project)
    run_for(project, 60, validations=20)
    project.binary()
    paint(project, small_square)
    project.get(RATE[: -len('.lr')]).update(type='SGD', lr=0.02, momentum=0.9)
    project.heads(norm_cfg=None)
    if MAJOR:
        project.get('model.data_preprocessor').update(mean=[128] * 3, std=[64] * 3)
    report, output = trained(project)
    foreground = [scores['iou'][1] for scores in report['history']['scores']]
    assert (0 in foreground[:3], foreground[-1] > 0.5) == (True, True), foreground
    assert (codes(report), 'warning[' in output) == ([], False)
    assert codes(doctors_report(project, output)) == []


def test_two_classes_swapped_in_validation(project):
    # A log shows a swap only once the model fits its training masks.
    learnable(project, 90)
    renumber(project, [0, 2, 1])
    report, output = trained(project)
    assert codes(report) == ['classes-swapped']
    snapshot('classes-swapped', told(output, 'classes-swapped'))
    assert codes(doctors_report(project, output)) == ['classes-swapped']
    for_validation, _ = commands(report['findings'][0]['help'])
    assert 'test:1=2' in for_validation
    assert project.command(*for_validation, '--no-rehearse').status == 0
    report, _ = trained(project, config='fixed/config.py')
    assert (codes(report), report['history']['scores'][-1]['mean_iou'] > 0.8) == ([], True)


@pytest.mark.slow
def test_training_masks_that_are_shifted_by_one(project):
    learnable(project)
    renumber(project, [1, 2, 0], 'train')
    (finding,) = trained(project)[0]['findings']
    assert 'label 0 "background" is predicted as 1 "road"' in finding['found']
    _, for_training = commands(finding['help'])
    assert project.command(*for_training, '--no-rehearse').status == 0
    assert codes(trained(project, config='fixed/config.py')[0]) == []


def test_a_stalled_run_names_its_rate(project):
    learnable(project, 30)
    project.set(RATE, 1e-9)
    report, output = trained(project)
    assert codes(report) == ['not-learning']
    snapshot('not-learning', told(output, 'not-learning'))
    assert codes(doctors_report(project, output)) == ['not-learning']
    follow(project, report['findings'][0]['help'])
    assert trained(project)[0]['history']['loss'][-1][1] < report['history']['loss'][-1][1]


@pytest.mark.slow
def test_a_long_run_is_warned_once_and_before_its_end(project):
    learnable(project)
    run_for(project, 200, validations=10)
    project.set(RATE, 1e-9)
    _, output = trained(project)
    assert output.index(told(output, 'not-learning')) < output.index('[150/200]')


@pytest.mark.slow
def test_an_earlier_finding_is_given_as_the_cause(project):
    learnable(project, 30)
    if MAJOR:
        project.config['param_scheduler'] = [dict(type='LinearLR', start_factor=1e-6, end=500)]
    else:
        project.config['lr_config'].update(warmup='linear', warmup_iters=10**7, warmup_ratio=1e-6)
    report, output = trained(project)
    assert codes(report) == ['not-learning', 'schedule-mismatch']
    assert 'warning[schedule-mismatch] of this run' in report['findings'][0]['origin']
    assert codes(doctors_report(project, output)) == ['schedule-mismatch', 'not-learning']


def test_the_test_command_ranks_the_doubtful_masks_of_the_training_split(project):
    learnable(project)
    trained(project)
    dropped = blocks(4)
    dropped[dropped == 2] = 0
    project.save('ann/train/4.png', dropped)
    key = f'{TEST}.data_prefix' if MAJOR else TEST
    folders = ('img_path', 'seg_map_path') if MAJOR else ('img_dir', 'ann_dir')
    options = shlex.split(f'--cfg-options {key}.{folders[0]}=img/train {key}.{folders[1]}=ann/train')
    scoring = () if MAJOR else ('--eval', 'mIoU')
    finished = project.command('test', project.write(), 'work/iter_60.pth', '--work-dir', 'work', *scoring, *options)
    worst = finished_report(project, finished)['history']['doubtful_masks'][0]
    assert (worst['mask'], worst['image']) == ('data/ann/train/4.png', 'data/img/train/4.jpg')
    assert (worst['label'], worst['predicted']) == (0, 2)
    assert 'finished after 60 iterations' in (project.root / 'work/mmseg_guard/earlier_training.html').read_text()
    page = (project.root / 'work/mmseg_guard/report.html').read_text()
    assert all(f'alt="{title}"' in page for title in ('Image', 'Label', 'Prediction', 'Difference'))


@pytest.mark.skipif(MAJOR == 1, reason='these settings are of 0.x')
def test_without_pre_eval_and_with_reduce_zero_label(project):
    learnable(project)
    project.set('evaluation.pre_eval', False)
    project.masks(lambda index: blocks(index) + 1, splits=['train'])
    project.masks(lambda index: blocks(index + 100) + 1, splits=['val'])
    project.reduce_zero()
    report, output = trained(project)
    assert (codes(report), len(report['history']['scores'])) == ([], 3)
    assert [100 * iou for iou in report['history']['scores'][-1]['iou']] == pytest.approx(
        logged_ious(output)[-3:], abs=0.011
    )


def test_a_run_that_crashes_has_no_green_report(project):
    learnable(project)
    custom_hook(project, "def after_train_iter(self, runner, *_, **__): assert runner.iter < 25, 'the disk is full'")
    assert project.train().status == 1
    history = project.saved_report()['history']
    assert (history['state'], len(history['scores'])) == ('crashed', 1)
    assert 'The run: crashed after 26 iterations' in (project.root / 'work/mmseg_guard/report.html').read_text()
