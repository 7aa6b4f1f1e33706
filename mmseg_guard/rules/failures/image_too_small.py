"""An image is too small for the model.

## What goes wrong

The model makes the image smaller several times. If it was small to begin with, a later layer gets fewer pixels than its
kernel covers. One thin validation image is enough.

## How it is detected

From "Kernel size can't be greater than actual input size", or "Output size is too small".

## How to fix it

In training, crop and pad to a larger size. In validation, pad with `size_divisor` (mmseg 1.x), or add
`ResizeToMultiple` (0.x).
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.batch_sizes import pad_for_evaluation, training_sizes
from mmseg_guard.rules.shared.remedies import set_value

_USUAL_SIDES = (32, 64, 128, 256)


@explains(
    "Kernel size can't be greater than actual input size|Output size is too small",
    r' extract_feat |/(?:backbones|necks|decode_heads)/',
    in_sample=True,
)
def map_is_smaller_than_a_kernel(run: FailedRun, match: Match[str]) -> Cause:
    message, sizes = 'an image is too small for the model', training_sizes(run)
    shapes = run.failure.image_shapes if run.evaluating else sizes.values()
    shortest = min((side for shape in shapes for side in shape), default=0)
    side = next((side for side in _USUAL_SIDES if side > shortest), 2 * shortest)
    if run.evaluating:
        return Cause(message, pad_for_evaluation(run, side))
    changes = [set_value(key, tuple(max(side, given) for given in size)) for key, size in sizes.items()]
    return Cause(message, changes, '' if changes else 'crop and pad the training images to a larger size')
