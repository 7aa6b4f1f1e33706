"""The GPU has too little free memory for this batch.

## What goes wrong

In training, memory grows with the batch and the crop. In validation it grows with the whole image and the number of
classes, so a run that trains can still fail at its first validation. Another process may also hold the memory.

## How it is detected

From torch's "out of memory". The rehearsal has no GPU, so only the hook and `doctor` see this.

## How to fix it

In training, use a smaller batch or crop, or `with_cp=True` in the backbone. In validation, use a sliding window, or
resize the images. See with `nvidia-smi` whether another process uses the GPU.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains


@explains('CUDA (?:error: )?out of memory', rank=40)
def gpu_is_full(run: FailedRun, match: Match[str]) -> Cause:
    if run.evaluating:
        key = 'model.test_cfg'
        advice = f"score each image in parts: give {key} mode='slide', a crop_size and a stride; or use smaller images"
    else:
        key = run.batch_size_key
        advice = f'use a smaller {key} or a smaller crop'
    advice += '\nto see whether another process uses the GPU, run:\n  nvidia-smi'
    return Cause('the GPU has too little free memory', advice=advice, keys=[key])
