"""A validation step changes the size of the labels.

## What goes wrong

mmseg scales each prediction back to the size of the image file, and then compares it with the labels. A `Resize`, crop
or `Pad` that comes after `LoadAnnotations` gives the labels another size, and the metric stops with "The shape of the
mask ... does not match".

## How it is detected

From that error in the metric, together with such a step in the validation or test pipeline.

## How to fix it

Move `LoadAnnotations` after the resize, so that only the image is resized. Remove a crop or a `Pad`. To score large
images in parts, use `model.test_cfg=dict(mode='slide', ...)`. To pad, use the data preprocessor's `test_cfg`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.batch_sizes import CROPS, RESIZES
from mmseg_guard.rules.shared.remedies import move_step_after, own_steps, remove_steps

SHAPES_DIFFER = (
    r'The shape of the mask \[(\d+, \d+)\] at index \d does not match the shape of the indexed tensor \[\d+, \d+\]'
)
_CUTS = (*CROPS, 'Pad', 'SafePad')
_REASON = 'mmseg scales the prediction back to the size of the image file, so the labels must keep that size'


@explains(SHAPES_DIFFER, ' intersect_and_union ', rank=40)
def step_follows_the_labels(run: FailedRun, match: Match[str]) -> Cause | None:
    if not run.framework.validation_loads_labels:
        return None
    if not run.config:
        advice = (
            f'in {run.pipelines()[0]}, move LoadAnnotations after Resize, and remove any crop or Pad\n'
            f'if it is so already, a mask differs in size from its image; to find it:\n  {run.check_command}'
        )
        return Cause('a step likely changes the size of the validation labels', (), advice, run.pipelines(), _REASON)
    changes = [change for key in run.like_pipelines() for change in _changes(run, key)]
    if not changes:
        return None
    step = run.config.part(changes[0].keys[0])
    message = f'{step.name if step else "a step"} changes the size of the labels that the metric compares with'
    return Cause(message, changes, reason=_REASON, safe=bool(step and step.name in RESIZES))


def _changes(run: FailedRun, pipeline: str) -> list[Remedy]:
    steps = own_steps(run.config, pipeline)
    loader = next((step for step in steps if step.name == 'LoadAnnotations'), None)
    if loader is None:
        return []
    later = steps[steps.index(loader) :]
    cuts = [step for step in later if step.name in _CUTS]
    if cuts:
        return remove_steps(run.config, cuts)
    resizes = [step for step in later if step.name in RESIZES]
    if resizes:
        return [move_step_after(run.config, loader, resizes[-1])]
    return []
