"""The masks hold ids 1..N for N classes, where mmseg counts from 0.

## What goes wrong

Id N is out of range and crashes the loss. Every other class would be trained under its neighbour's name.

## How it is detected

No mask of a split holds 0, the only id out of range is N, and at least half of the ids 1..N occur. Each split is judged
by itself.

## How to fix it

Shift the ids down with `RemapLabels`, as `mmseg-guard fix --unsafe` does. If instead 0 is a class that never occurs,
raise `num_classes` by one on every head and name that class.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import shares_text
from mmseg_guard.core.dataset import splits_text
from mmseg_guard.core.edits import RELABEL
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.data.groups import label_pixels
from mmseg_guard.data.run_stats import MaskPool
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.masks import CRASH, about_masks, expected_text, illegal_labels, origin_text


def _counts_from_one(pool: MaskPool, stats: DatasetStats) -> bool:
    groups = [group for group in pool.labelled if group.dataset is stats.dataset]
    last, pixels = pool.contract.num_classes, label_pixels(groups)
    # One sampled file without a 0 says nothing about the others.
    enough = stats.total > 1 or stats.complete
    one_too_high = list(illegal_labels(pool, groups)) == [last]
    most_ids_occur = len(pixels) > last / 2
    return enough and one_too_high and most_ids_occur and 0 not in pixels


@check(MaskPool, 'ids that start at 1', rank=45, symptom_of=['reduce-zero-label-mismatch'])
def find_one_based_ids(pool: MaskPool) -> Iterator[Finding]:
    datasets = [stats.dataset for stats in pool.stats if _counts_from_one(pool, stats)]
    if not datasets:
        return
    contract, groups = pool.contract, [group for group in pool.labelled if group.dataset in datasets]
    last, pixels = contract.num_classes, label_pixels(groups)
    where = '' if len(datasets) == len(pool.stats) else f' for {splits_text(datasets)}'
    finding = Finding(
        'one-based-labels',
        ERROR,
        f'the ids run from 1 to {last}, where mmseg counts classes from 0',
        '',
        config_keys=(contract.num_classes_key,),
        found=f'no 0 in any mask{where}; {shares_text(pixels)}',
        origin=origin_text(groups, [last]),
        expected=expected_text(contract),
        effect=CRASH,
        fix=RELABEL,
    )
    yield about_masks(finding, pool, groups, lambda group: group.stored_as([last]), all_files=True)
