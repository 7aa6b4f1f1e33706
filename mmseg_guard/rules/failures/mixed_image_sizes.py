"""The images of one batch differ in size.

## What goes wrong

A batch is one tensor, so its images need one size. In training, mmseg pads small images to the crop size, but never
cuts large ones: a random resize with no crop after it gives several sizes. In validation, mmseg does not pad a batch to
one size at all.

## How it is detected

From "The image size in a batch should be the same", or from "stack expects each tensor to be equal size" where the
images are put together.

## How to fix it

In validation and testing, use a batch of 1. In training, add `RandomCrop` after the last resize, and pad to the size of
the crop.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.dataset import Split
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.batch_sizes import add_crops, training_size, training_sizes
from mmseg_guard.rules.shared.remedies import set_value

_STACKING = 'stack expects each tensor to be equal size|Trying to resize storage that is not resizable'
_MESSAGE = 'the images of one batch differ in size'


@explains('image size in a batch should be the same|image size might be different in a batch', in_sample=True)
@explains('^AssertionError$', r' forward_test assert all\(shape ==', in_sample=True)
def in_evaluation(run: FailedRun, match: Match[str]) -> Cause:
    failing = Split.TEST if run.split is Split.TEST else Split.VAL
    changes = []
    for split in (Split.VAL, Split.TEST):
        key = f'{run.loader(split)}.{run.names.batch_size_argument}'
        if split is failing or run.config.get(key, 1) != 1:
            changes.append(set_value(key, 1))
    return Cause(_MESSAGE, changes, reason='validation and testing do not bring a batch to one size', safe=True)


@explains(_STACKING, r' stack_batch |/collate\.py |data_preprocessor\.py ', needs_frames=False, in_sample=True)
def when_stacked(run: FailedRun, match: Match[str]) -> Cause | None:
    if run.evaluating:
        return in_evaluation(run, match)
    crops = add_crops(run)
    if crops:
        return Cause(_MESSAGE, crops, reason='padding makes small images larger, but nothing cuts the large ones')
    crop = training_size(run)
    changes = [set_value(key, crop) for key, size in training_sizes(run).items() if size != crop]
    if not changes:
        return Cause(_MESSAGE, advice='crop every training image to one size, and pad the smaller ones to that size')
    reason = 'an image that is smaller than the crop is not padded to the size of the crop'
    return Cause(_MESSAGE, changes, reason=reason, safe=True)
