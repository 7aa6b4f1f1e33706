"""Every label of a scored split is ignored.

## What goes wrong

Benchmarks give out their test split with blank masks, all 255. The metric leaves out every pixel, so each score is nan.

## How it is detected

From the pixel counts of a whole split, after every remapping. It is an error where a score is computed, and is not
reported where predictions are only written. In 0.x the command line decides that for the test split, so `check` only
warns there.

## How to fix it

Score a split that has labels. For a benchmark's test split, write the predictions and do not score them.
"""

from __future__ import annotations

import math
from typing import Iterator

from mmseg_guard.common.wording import count
from mmseg_guard.core.dataset import TEST, VAL, splits_text
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.system.training_log import LoggedRun

# These turn labels that exist into ignored ones.
_CAUSES = ('binary-mask-255', 'reduce-zero-label-mismatch', 'ignored-class')


@check(MeasuredRun, 'that each scored split has labels', needs=Needs.MASKS, symptom_of=_CAUSES)
def find_blank_splits(run: MeasuredRun) -> Iterator[Finding]:
    for split in (VAL, TEST):
        all_stats = run.stats_of(split)
        if not all_stats or not all(stats.complete and not stats.bad_masks for stats in all_stats):
            continue
        dataset = all_stats[0].dataset
        labels = {label for label, pixels in run.labels(split).items() if pixels}
        if dataset.custom_metric or labels != {dataset.metric_ignore}:
            continue
        advice = f'point {dataset.key} at masks that have labels'
        if split == TEST:
            advice += f'\nor only write the predictions: {run.spec.framework.how_to_only_predict}'
        may_only_predict = split == TEST and dataset.bypasses_pipeline and not run.spec.batches_checked
        yield Finding(
            'nothing-to-score',
            WARNING if may_only_predict else ERROR,
            f'every label of the {splits_text([dataset])} split is ignored',
            advice,
            config_keys=(dataset.key,),
            found=f'only {dataset.metric_ignore} in {count(sum(stats.total for stats in all_stats), "mask")}',
            effect='no crash; every score is nan',
            cause=str(split),
        )


@check(LoggedRun, 'that each scored split has labels')
def find_blank_table(run: LoggedRun) -> Iterator[Finding]:
    scores = [score for table in run.tables[-1:] for column in table.columns.values() for score in column]
    if scores and all(map(math.isnan, scores)):
        yield Finding(
            'nothing-to-score',
            ERROR,
            'every label of the scored split is ignored',
            'point that split at masks that have labels',
            found='every score of the last table is nan',
            effect='no crash; the run gives no score',
        )
