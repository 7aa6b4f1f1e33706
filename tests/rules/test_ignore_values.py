"""Unusual ignore values that stock mmseg trains with. None of them may halt the run."""

import numpy as np
import pytest

from mmseg_guard.render.text import render_findings
from tests.harness.faults.table import stack_marks
from tests.harness.project import IS_OLD, MAJOR, NAMES, TEST, TRAIN, VAL, disc, stripes
from tests.harness.support import assert_snapshot, codes

METRICS = ('val_evaluator', 'test_evaluator') if MAJOR else (VAL, TEST)


def metric_ignores_zero(project):
    for key in METRICS:
        project.get(key)['ignore_index'] = 0


def heads_at_minus_100_and_no_ignored_pixel_in_validation(project):
    project.heads(ignore_index=-100)
    if MAJOR:
        project.pad_value(-100)
    else:
        project.get(f'{TRAIN}.pipeline').remove(project.step('Pad'))


def dice_alone_ignores_minus_one(project):
    del project.config['model']['auxiliary_head']
    project.set('model.decode_head.loss_decode', dict(type='DiceLoss', ignore_index=-1))
    project.get(f'{TRAIN}.pipeline').remove(project.step('Pad'))
    body = 'results[LABELS] = results[LABELS].astype(np.int64)\nresults[LABELS][:4] = -1'
    project.transform('Unlabel', body, after='RandomFlip', keys=[TRAIN])


def own_rotation_pads_sparse_masks_with_255(project):
    project.binary()
    project.masks(lambda index: disc() * (index == 1))
    body = "for key in ('img', LABELS): results[key] = np.rot90(results[key]).copy()\nresults[LABELS][:5, :9] = 255"
    project.transform('Turn', body, keys=[TRAIN])


def one_of_three_classes_is_ignored_everywhere(project):
    project.ignore_everywhere(0)


def class_subset(project):
    project.dataset_class((*NAMES, 'car', 'sky'))
    project.masks(lambda index: np.where(stripes(5, index) == 4, 0, stripes(5, index)).astype(np.uint8))


CASES = [
    (metric_ignores_zero, ['ignore-index-mismatch'], None),
    (heads_at_minus_100_and_no_ignored_pixel_in_validation, ['ignore-index-mismatch'], None),
    (dice_alone_ignores_minus_one, ['ignore-index-mismatch'], MAJOR == 0 and not IS_OLD),
    (own_rotation_pads_sparse_masks_with_255, [], None),
    (one_of_three_classes_is_ignored_everywhere, ['ignored-class'], None),
    (class_subset, ['ignored-class'], None),
]


@pytest.mark.parametrize(
    'make, warnings',
    [
        pytest.param(make, warnings, id=make.__name__, marks=stack_marks(make, when))
        for make, warnings, when in CASES
        if when is not False
    ],
)
def test_stock_mmseg_trains_it_and_so_does_the_guard(project, make, warnings):
    make(project)
    hooks = project.config.pop('custom_hooks')
    stock = project.train()
    assert stock.status == 0 and 'mIoU' in stock.output, stock.output
    project.config['custom_hooks'] = hooks
    report = project.check()
    assert not report.errors, render_findings(report.errors)
    ours = [code for code in codes(report) if code.startswith(('ignore', 'binary'))]
    assert ours == warnings
    guarded = project.train()
    assert guarded.status == 0, guarded.output


def test_a_class_subset_gives_its_share_and_listing_the_class_ends_the_warning(project):
    class_subset(project)
    (finding,) = project.check().findings
    assert_snapshot(f'mmseg{MAJOR}/class_subset', render_findings([finding]))
    project.classes((*NAMES, 'car'))
    assert project.check().findings == []


def test_a_class_that_is_named_void_may_be_the_ignore_value(project):
    project.classes(('unlabeled', 'road', 'tree'))
    project.ignore_everywhere(0)
    assert project.check().findings == []


def test_padding_proves_that_a_head_gets_the_other_ignore_value(project):
    project.ignore_everywhere(254)
    project.set('model.auxiliary_head.ignore_index', 255)
    assert codes(project.check(), 'warning') == codes(project.check()) == ['ignore-index-mismatch']
    (project.get('model.data_preprocessor') if MAJOR else project.step('Pad'))['size'] = (48, 48)
    assert codes(project.check(), 'error') == ['ignore-index-mismatch']


def test_the_share_of_zeros_counts_the_white_pixels_too(project):
    project.binary()
    project.reduce_zero()
    project.masks(lambda index: np.repeat(np.array([[0, 0, 0, 255]], np.uint8), 8, axis=1).repeat(32, axis=0))
    (finding,) = project.check().errors
    assert '75.0% of the pixels are 0' in finding.found
