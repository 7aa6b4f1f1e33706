"""The height or width of an image does not fit the model's stride.

## What goes wrong

UNet, PIDNet and some other models halve the image several times, and then join maps of different depths. That works
only if both sides are a multiple of the stride. Training crops often are, and whole validation images often are not,
so the run stops at its first validation.

## How it is detected

From UNet's "should be divisible by the whole downsample rate", or from two feature maps whose sizes differ by a few
pixels.

## How to fix it

For validation, pad with `size_divisor` (mmseg 1.x), or add `ResizeToMultiple` (0.x). The scores still use the labels at
their full size. For training and for sliding windows, make the crop size a multiple of the stride.
"""

from __future__ import annotations

import math
from typing import Mapping, Match, Sequence

from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.batch_sizes import (
    CROPS,
    add_crops,
    pad_for_evaluation,
    pair,
    training_size,
    training_sizes,
)
from mmseg_guard.rules.shared.remedies import set_value

SIDES_DIFFER = (
    r'size of tensor a \((\d+)\) must match the size of tensor b \((\d+)\) at non-singleton dimension [23]'
    r'|Sizes of tensors must match except in dimension \d\. (?:Expected size|Got) (\d+) (?:but got size|and) (\d+)'
)
_USUAL_STRIDES = (32, 64, 128)
# Rounding at each halving moves a side by a few pixels, or by up to an eighth once it is enlarged again.
_ROUNDING_PIXELS, _ROUNDING_PARTS = 3, 8


@explains(r'should be divisible by the whole downsample rate (\d+)', in_sample=True)
def stride_is_named(run: FailedRun, match: Match[str]) -> Cause:
    return _cause(run, int(match[1]), f'the model needs a height and a width that are multiples of {match[1]}')


@explains(SIDES_DIFFER, r' extract_feat |/(?:backbones|necks|decode_heads)/\w+\.py forward ', rank=60, in_sample=True)
def maps_differ_a_little(run: FailedRun, match: Match[str]) -> Cause | None:
    smaller, larger = sorted(int(side) for side in match.groups() if side)
    stride = _first_unfit_stride(run)
    if stride is None:
        return None
    # Where even a multiple of 32 fails, a gap of more than one pixel has another cause.
    widest_gap = max(_ROUNDING_PIXELS, larger // _ROUNDING_PARTS) if stride == _USUAL_STRIDES[0] else 1
    if larger - smaller > widest_gap:
        return None
    return _cause(run, stride, 'two feature maps differ in size, because a side was rounded when it was halved')


def _first_unfit_stride(run: FailedRun) -> int | None:
    """The smallest usual stride that a side of the images is no multiple of, or may not be."""
    shapes = list(run.failure.image_shapes)
    if not run.evaluating:
        shapes = list(training_sizes(run).values()) or shapes
    sides = [side for shape in shapes for side in shape]
    for stride in _USUAL_STRIDES:
        if not sides or any(side % stride for side in sides):
            return stride
    return None


def _cause(run: FailedRun, stride: int, reason: str) -> Cause:
    message = "the size of an image does not fit the model's stride"
    if not run.evaluating:
        changes = _rounded_up(training_sizes(run), stride)
        if run.config and not run.step(*CROPS):
            size = training_size(run)
            changes += add_crops(run, _multiple(size, stride) if size else None)
        advice = '' if changes else f'crop and pad the training images to a multiple of {stride}'
        return Cause(message, changes, advice, reason=reason)
    window = 'model.test_cfg.crop_size'
    if run.config.get('model.test_cfg.mode') == 'slide':
        changes = _rounded_up({window: pair(run.config.get(window))}, stride)
        if changes:
            return Cause(message, changes, reason=reason)
    return Cause(message, pad_for_evaluation(run, stride), reason=reason, safe=True)


def _multiple(size: Sequence[int], stride: int) -> tuple[int, ...]:
    """Each side rounded up to a multiple of the stride."""
    return tuple(math.ceil(side / stride) * stride for side in size)


def _rounded_up(sizes: Mapping[str, tuple[int, ...]], stride: int) -> list[Remedy]:
    return [set_value(key, _multiple(size, stride)) for key, size in sizes.items() if _multiple(size, stride) != size]
