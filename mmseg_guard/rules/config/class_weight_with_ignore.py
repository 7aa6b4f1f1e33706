"""The installed mmseg's weighted cross-entropy crashes on ignored pixels.

## What goes wrong

mmseg 1.2.2 looks up a class weight for every pixel, ignored ones too, so a single 255 is an index error. Padding is
255, so clean masks crash as soon as an image is smaller than the crop. The onedl fork does the same with
`avg_non_ignore=True`.

## How it is detected

The installed loss is tried on a few pixels on the CPU, with your arguments. The finding is an error when the masks
hold the ignore value, when a step will fill it in, or when no data was read. After a partial scan it is a
warning. The hook halts whenever such a pixel does arrive.

## How to fix it

Change the loss's `type` to `'IgnoreAwareCrossEntropyLoss'`, as `mmseg-guard fix` does. It takes the same arguments,
keeps your weights, and leaves ignored pixels out of the normaliser. Without ignored pixels it gives the same value.
"""

from __future__ import annotations

import dataclasses
from typing import Iterator

from mmseg_guard.common.wording import count
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding, Severity
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.padding import training_filler
from mmseg_guard.rules.shared.remedies import help_of

REPLACEMENT = 'IgnoreAwareCrossEntropyLoss'


def fragile_losses(spec: RunSpec) -> list[str]:
    """The config keys of the losses that raise on an ignored pixel."""
    return [loss.key for head in spec.heads for loss in head.losses if loss.fails_on_ignore]


def weighted_loss_finding(spec: RunSpec, severity: Severity, found: str) -> Finding:
    """``found`` says where the ignored pixels come from."""
    edits = tuple(SetValue(f'{key}.type', REPLACEMENT) for key in fragile_losses(spec))
    fix = Fix('use a weighted loss that skips ignored pixels', True, edits)
    return Finding(
        'class-weight-with-ignore',
        severity,
        "this mmseg's weighted cross-entropy crashes on ignored pixels",
        f'{help_of(fix)}; it keeps your weights and your other arguments',
        config_keys=tuple(f'{key}.class_weight' for key in fragile_losses(spec)),
        found=found,
        effect='an index error in the loss, or an index assert on a GPU, at the first ignored pixel',
        fix=fix,
    )


@check(MeasuredRun, 'weighted cross-entropy against ignored pixels', needs=Needs.CONFIG)
def find_fragile_losses(run: MeasuredRun) -> Iterator[Finding]:
    spec = run.spec
    if not fragile_losses(spec) or not spec.split(TRAIN):
        return
    ignore = spec.contract().ignore_index
    all_stats = run.stats_of(TRAIN)
    ignored = run.labels(TRAIN)[ignore] if ignore is not None else 0
    filler = training_filler(run)
    if ignored:
        yield weighted_loss_finding(spec, ERROR, f'the training masks hold {count(ignored, "pixel")} of {ignore}')
    elif filler:
        yield weighted_loss_finding(spec, ERROR, f'the masks hold no {ignore}, but {filler}')
    elif not all_stats:
        found = f'class_weight is set, and masks and padding usually hold {ignore} (the masks were not read)'
        yield weighted_loss_finding(spec, WARNING if spec.batches_checked else ERROR, found)
    elif any(stats.dataset.custom_code or not stats.complete for stats in all_stats):
        yield weighted_loss_finding(spec, WARNING, f'no pixel of {ignore} was seen, but one would be enough')


def ignored_pixel_in_a_batch(spec: RunSpec, files: tuple[str, ...]) -> Finding:
    """For the hook, when a sample is about to bring an ignored pixel to such a loss."""
    found = f'this sample holds {spec.contract().ignore_index}, or is about to be padded with it'
    return dataclasses.replace(weighted_loss_finding(spec, ERROR, found), files=files)
