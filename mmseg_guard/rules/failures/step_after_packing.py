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

from mmseg_guard.core.edits import SetValue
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
        steps = own_steps(run.config, pipeline)
        packing = [step for step in steps if step.name in _PACKING]
        late = [step for step in steps if packing and step not in packing and position(step) > position(packing[0])]
        if late:
            entries = list(run.config.get(pipeline))
            entries.insert(position(packing[0]), entries.pop(position(late[0])))
            words = f'move {late[0].name} before {packing[0].name} in {pipeline}'
            reordered = config_change(late[0].key, words, SetValue(pipeline, entries))
            return Cause(f'{late[0].name} comes after {packing[0].name}', [reordered], safe=True)
    return None
