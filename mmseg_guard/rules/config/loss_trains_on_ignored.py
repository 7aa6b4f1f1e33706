"""A loss learns from pixels that should be ignored.

## What goes wrong

mmseg's `DiceLoss` does not leave out ignored pixels: it teaches the model to give them no class. Its Hausdorff loss
takes them for class 0. Padding is ignored too, so this also happens with clean masks. Nothing crashes. The more pixels
are ignored, the more it matters.

## How it is detected

The loss is tried on a few pixels on the CPU, with your arguments. Its value must not change when only the predictions
at ignored pixels change. Your own losses are tried too. The warning comes only if the training masks have ignored
pixels, or a step is sure to add some.

## How to fix it

`TverskyLoss` with `alpha=0.5` and `beta=0.5` is a Dice loss that leaves out ignored pixels. In your own loss, multiply
each pixel's term by `target != ignore_index`.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import listing, percent
from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.model import Head, Loss, LossKind
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.padding import training_filler
from mmseg_guard.rules.shared.remedies import set_value

_CAUSES = ('ignore-index-mismatch', 'pad-value-mismatch', 'binary-mask-255', 'binary-head-misconfigured')


def _ignored_pixels(run: MeasuredRun, ignore: int) -> str:
    """Where training meets ignored pixels, in words. Empty if it is not known to."""
    pixels = run.labels(TRAIN)
    if pixels[ignore]:
        return f'{percent(pixels[ignore] / sum(pixels.values()))} of the training pixels are ignored ({ignore})'
    filler = training_filler(run)
    if filler:
        return f'the masks hold no {ignore}, but {filler}'
    return ''


def _advice(config: ConfigTree, head: Head, loss: Loss) -> str:
    if loss.kind == LossKind.OTHER:
        return f"in {loss.name}, multiply each pixel's term by (target != ignore_index)"
    if head.out_channels == 1:
        other = {'type': 'CrossEntropyLoss', 'use_sigmoid': True}
    else:
        other = {'type': 'TverskyLoss', 'alpha': 0.5, 'beta': 0.5, 'ignore_index': head.ignore_index}
    weight = config.get(f'{loss.key}.loss_weight')
    if weight is not None:
        other['loss_weight'] = weight
    return set_value(loss.key, other).words


@check(MeasuredRun, 'that the losses leave out ignored pixels', needs=Needs.MASKS, symptom_of=_CAUSES)
def find_leaking_losses(run: MeasuredRun) -> Iterator[Finding]:
    leaking = [(head, loss) for head in run.spec.heads for loss in head.losses if loss.trains_on_ignored]
    ignore = run.spec.contract().ignore_index
    if not leaking or ignore is None:
        return
    found = _ignored_pixels(run, ignore)
    if found:
        config = ConfigTree.of(run.spec.config)
        yield Finding(
            'loss-trains-on-ignored',
            WARNING,
            f'{listing(dict.fromkeys(loss.name for _, loss in leaking))} learns from pixels that should be ignored',
            '\nand '.join(dict.fromkeys(_advice(config, head, loss) for head, loss in leaking)),
            config_keys=tuple(loss.key for _, loss in leaking),
            found=found,
            effect='no crash; the model is trained on pixels that have no label',
        )
