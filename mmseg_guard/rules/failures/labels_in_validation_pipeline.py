"""A validation pipeline of mmseg 0.x tries to load or collect the labels.

## What goes wrong

In 0.x the dataset reads the validation labels itself, after the model has run. The pipeline is not told where they are.
`LoadAnnotations` there stops the first validation with `KeyError: 'ann_info'`. So does using the training pipeline.

## How it is detected

From that error, or from `gt_semantic_seg` being asked for during validation.

## How to fix it

Remove `LoadAnnotations` from the validation and test pipelines, and collect only `img`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import remove_steps, set_value


@explains("KeyError: 'ann_info'", r'/loading\.py ', needs_frames=False)
@explains("KeyError: 'gt_semantic_seg'", ' prepare_test_img ')
@explains(r"_test\(\) got an unexpected keyword argument 'gt_semantic_seg'")
def labels_are_asked_for(run: FailedRun, match: Match[str]) -> Cause:
    message = 'the validation pipeline asks for the labels'
    reason = 'in mmseg 0.x the dataset reads the validation labels itself, so the pipeline cannot'
    changes = _changes(run) if run.evaluating else []
    if changes:
        return Cause(message, changes, reason=reason, safe=True)
    advice = "remove LoadAnnotations from data.val.pipeline, and give its Collect keys=['img']"
    return Cause(message, advice=advice, keys=['data.val.pipeline'], reason=reason)


def _changes(run: FailedRun) -> list[Remedy]:
    steps = [step for split in run.like_splits for step in run.steps(split)]
    loaders = [step for step in steps if step.name == 'LoadAnnotations']
    if loaders:
        # An edit of the keys too would rewrite the same list. The next check finds what is left.
        return remove_steps(run.config, loaders)
    changes = []
    for step in steps:
        keys = step.arguments.get('keys', ())
        if 'gt_semantic_seg' in keys:
            changes.append(set_value(f'{step.key}.keys', [name for name in keys if name != 'gt_semantic_seg']))
    return changes
