"""The training set has fewer images than one batch.

## What goes wrong

mmseg 0.x drops a batch that is not full. If no batch is full, the loader gives nothing, and the run stops with a bare
`StopIteration`. On several GPUs, each gets only its share of the images.

## How it is detected

From `StopIteration` just after the runner has started its loader again.

## How to fix it

Use a smaller batch, or wrap the dataset in `RepeatDataset`. If you expected more images, check the folder and the
suffix: the log says how many were loaded.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains


@explains('^StopIteration$', r'iter_based_runner\.py train ')
def loader_gives_nothing(run: FailedRun, match: Match[str]) -> Cause:
    key = run.batch_size_key
    advice = (
        f'set {key} to no more than the number of training images per GPU\n'
        f"or wrap {run.dataset()} as dict(type='RepeatDataset', times=100, dataset=...)"
    )
    return Cause('the training set has fewer images than one batch', advice=advice, keys=[key])
