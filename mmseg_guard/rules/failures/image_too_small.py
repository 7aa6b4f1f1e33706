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

from typing import Iterable, Match, Sequence

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.batch_sizes import pad_for_evaluation, training_sizes
from mmseg_guard.rules.shared.remedies import set_value

# The side that a model needs is not known, so the advice is the next of these.
_USUAL_SIDES = (32, 64, 128, 256)


@explains(
    "Kernel size can't be greater than actual input size|Output size is too small",
    r' extract_feat |/(?:backbones|necks|decode_heads)/',
    in_sample=True,
)
def map_is_smaller_than_a_kernel(run: FailedRun, match: Match[str]) -> Cause:
    message = 'an image is too small for the model'
    if run.evaluating:
        return Cause(message, pad_for_evaluation(run, _larger_side(run.failure.image_shapes)))
    sizes = training_sizes(run)
    if not sizes:
        return Cause(message, advice='crop and pad the training images to a larger size')
    least = _larger_side(sizes.values())
    changes = []
    for key, size in sizes.items():
        changes.append(set_value(key, tuple(max(least, side) for side in size)))
    return Cause(message, changes)


def _larger_side(shapes: Iterable[Sequence[int]]) -> int:
    """A step up from the shortest side."""
    shortest = min((side for shape in shapes for side in shape), default=0)
    return next((side for side in _USUAL_SIDES if side > shortest), 2 * shortest)
