"""A step that changes the image comes after the step that packs it.

## What goes wrong

`PackSegInputs` (mmseg 1.x) and `DefaultFormatBundle` (0.x) turn the image into a tensor for the model. A resize, crop
or colour step that was added at the end of the list no longer finds an image that it can work on.

## How it is detected

One of mmseg's steps raises, and the pipeline has such a step after the one that packs.

## How to fix it

Move the step before the one that packs, as `mmseg-guard fix` does.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.config_tree import ConfigPart
from mmseg_guard.core.edits import Remedy, SetValue
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import config_change, own_steps, position

_PACKING = ('PackSegInputs', 'DefaultFormatBundle', 'Collect')


@explains(
    "^KeyError: 'img'|'DataContainer' object (?:has no attribute|is not subscriptable)",
    r'/(?:pipelines|transforms)/(?:transforms|processing)\.py ',
    rank=45,
)
def image_is_packed_already(run: FailedRun, match: Match[str]) -> Cause | None:
    for pipeline in run.pipelines():
        packing = None
        for step in own_steps(run.config, pipeline):
            if step.name in _PACKING:
                packing = packing or step
            elif packing:
                change = _move_before(run, step, packing)
                return Cause(f'{step.name} comes after {packing.name}', [change], safe=True)
    return None


def _move_before(run: FailedRun, step: ConfigPart, packing: ConfigPart) -> Remedy:
    steps = list(run.config.get(step.holder))
    moved = steps.pop(position(step))
    steps.insert(position(packing), moved)
    words = f'move {step.name} before {packing.name} in {step.holder}'
    return config_change(step.key, words, SetValue(step.holder, steps))
