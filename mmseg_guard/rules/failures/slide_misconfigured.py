"""The sliding window has no proper size or stride.

## What goes wrong

`mode='slide'` needs `crop_size` and `stride`, each as (height, width). A stride that is larger than the window leaves
gaps. Training does not read these settings, so the run stops only at its first validation.

## How it is detected

From an error in `slide_inference` itself, on the lines that read these settings or count the gaps.

## How to fix it

Use the training crop as `crop_size`, and about two thirds of it as `stride`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.dataset import Split
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.batch_sizes import USUAL_CROP, pair, window_stride
from mmseg_guard.rules.shared.remedies import set_value


@explains(
    '^(?:Attribute|Type|Value|Assertion)Error', r' slide_inference (?:[hw_\w, ]+= self\.test_cfg\.|assert \(count_mat)'
)
def window_is_wrong(run: FailedRun, match: Match[str]) -> Cause:
    crops = [step.arguments['crop_size'] for step in run.steps(Split.TRAIN) if step.name == 'RandomCrop']
    training_crop = crops[0] if crops else USUAL_CROP
    window = pair(run.config.get('model.test_cfg.crop_size', training_crop))
    stride = pair(run.config.get('model.test_cfg.stride', ()))
    if not stride or any(step > side for step, side in zip(stride, window)):
        stride = window_stride(window)
    change = set_value('model.test_cfg', {'mode': 'slide', 'crop_size': window, 'stride': stride})
    reason = 'crop_size and stride must each be (height, width), and the stride must not be larger than the window'
    return Cause('the sliding window has no proper size or stride', [change], reason=reason)
