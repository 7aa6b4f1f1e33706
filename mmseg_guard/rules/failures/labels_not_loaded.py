"""The loss or the metric needs labels, and the sample has none.

## What goes wrong

The pipeline has no `LoadAnnotations`, the dataset has no mask folder, or `Collect` (mmseg 0.x) leaves the labels out.
The error names a missing key, such as `gt_sem_seg`. In a validation pipeline it comes only at the first validation.

## How it is detected

From the missing key, and the place that asked for it.

## How to fix it

Add `LoadAnnotations`: in training just after the image is loaded, and in validation (1.x) just before `PackSegInputs`.
For a test set that has no labels, set `format_only=True` and `output_dir` in the evaluator.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.common.wording import listing
from mmseg_guard.core.dataset import Split
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import add_step, set_value

_STEP = {'type': 'LoadAnnotations'}
_NO_TEST_LABELS = "if the test set has no labels, set format_only=True and output_dir='out' in test_evaluator"


@explains(r"KeyError: 'gt_(?:sem_seg|seg_map|semantic_seg)'|has no attribute '_gt_sem_seg'", rank=55)
def step_is_missing(run: FailedRun, match: Match[str]) -> Cause | None:
    if run.step('LoadAnnotations') or run.passes(' inference_model |show_result'):
        return None
    changes = [_add_loader(run, key) for key in run.like_pipelines() if not run.is_of_a_wrapper(key)]
    advice = _NO_TEST_LABELS if run.split is Split.TEST else ''
    return Cause('the pipeline does not load the labels', changes, advice, safe=not advice)


def _add_loader(run: FailedRun, pipeline: str) -> Remedy:
    if run.evaluating:
        return add_step(run.config, pipeline, _STEP, 'before PackSegInputs', -1)
    return add_step(run.config, pipeline, _STEP, 'after LoadImageFromFile', 1)


@explains(r"forward_train\(\) missing 1 required positional argument: 'gt_semantic_seg'")
def labels_are_not_collected(run: FailedRun, match: Match[str]) -> Cause:
    collects = [step for step in run.steps() if step.name == 'Collect']
    changes = [set_value(f'{step.key}.keys', [*step.arguments['keys'], 'gt_semantic_seg']) for step in collects]
    advice = '' if changes else f"add 'gt_semantic_seg' to the keys of Collect in {run.pipelines()[0]}"
    return Cause('Collect does not pass the labels to the model', changes, advice, safe=True)


@explains(r"KeyError: '(?:seg_map_path|ann)'", r' _load_seg_map | get_ann_info |/loading\.py ')
def dataset_has_no_masks(run: FailedRun, match: Match[str]) -> Cause:
    keys = [f'{part.key}.{run.names.mask_folder}' for part in run.datasets(run.split)]
    missing = [key for key in keys if not run.config.get(key)] or [f'{run.dataset()}.{run.names.mask_folder}']
    advice = f'set {listing(missing)} to the folder of the masks'
    if run.split is Split.TEST and run.framework.validation_loads_labels:
        advice += f'\n{_NO_TEST_LABELS}, and remove LoadAnnotations'
    return Cause('the dataset has no mask folder', advice=advice, keys=missing)
