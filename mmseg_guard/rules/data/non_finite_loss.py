"""The loss became nan or infinite.

## What goes wrong

The weights usually turn to nan with it, and the rest of the run is wasted. Labels can be the cause: Lovasz is nan on a
batch whose pixels are all ignored.

## How it is detected

The hook reads the loss that the runner has already copied to the CPU for its log. It first searches the batch's images,
and reports `non-finite-image` if one holds NaN or infinity. Otherwise the finding is a warning, because mixed precision
recovers from single overflows. It names the batch's files and its share of ignored pixels.

## How to fix it

If nearly all of the batch is ignored, take such masks out of the dataset. Otherwise lower the learning rate, clip the
gradients, or turn mixed precision off.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

from mmseg_guard.common.wording import percent
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.rules.catalog import check

# A head that works at a lower resolution may miss the few pixels that are left.
_NEARLY_ALL_IGNORED = 0.99


class NonFiniteLoss(NamedTuple):
    """A training step whose loss is NaN or infinite."""

    iteration: int
    loss: float
    files: tuple[str, ...]
    ignored_share: float
    images_are_finite: bool = False


@check(NonFiniteLoss, 'that the loss is finite')
def describe_batch(batch: NonFiniteLoss) -> Iterator[Finding]:
    cleared = 'the labels are valid and the images finite' if batch.images_are_finite else 'the labels are valid'
    advice = f'{cleared}, so lower the learning rate, clip the gradients, or turn mixed precision off'
    if batch.ignored_share > _NEARLY_ALL_IGNORED:
        advice = 'some losses are nan when every pixel is ignored: take such masks out, or use a larger crop or batch'
    yield Finding(
        'non-finite-loss',
        WARNING,
        'the loss is not finite',
        advice,
        batch.files,
        found=f'{batch.loss} at iteration {batch.iteration}; {percent(batch.ignored_share)} of the batch is ignored',
        effect='unless mixed precision skips this step, the weights are nan from here on',
    )
