"""A dataset finds no sample.

## What goes wrong

1.x stops with "need at least one array to concatenate", or waits for ever. 0.x stops with "num_samples should be a
positive integer". A split file that is not UTF-8 gives a `UnicodeDecodeError`. All this happens before any hook runs,
so only the commands of `mmseg-guard` can explain it.

## How it is detected

The dataset is built, and its folder is then searched for the likely reason: another suffix (the default is `.jpg`), a
folder that does not exist, or a split file that is empty or not UTF-8. An empty test split is a warning.
So is an empty folder beside other training data in 0.x, which trains without it.

## How to fix it

Follow the reason. `mmseg-guard fix` corrects the suffix, and copies a UTF-16 split file to UTF-8. It does not guess
any other encoding, such as GBK.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.core.dataset import TEST, TRAIN, Layout
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.layout import likely_reason


def _nothing_there(layout: Layout) -> tuple[str, Remedy]:
    if layout.image_suffix:
        found = f'no file that ends in {layout.image_suffix!r} in {layout.image_folder}'
    else:
        found = f'no mask in {layout.mask_folder} or below it'
    key = layout.keys.get('image_folder')
    return found, Remedy('point at the folder that holds the files', (key,) if key else ())


@check(DatasetStats, 'that each dataset has samples', rank=1)
def find_empty_dataset(stats: DatasetStats) -> Iterator[Finding]:
    dataset, spec = stats.dataset, stats.spec
    if dataset.pairs:
        return
    found, remedy = likely_reason(stats) or _nothing_there(dataset.layout)
    others_train = dataset.split == TRAIN and any(other.pairs for other in spec.split(TRAIN))
    is_left_out = others_train and spec.framework.builds_empty_datasets and not stats.hints.is_fatal
    effect = 'mmseg stops at start-up, with an error that does not name the cause'
    if is_left_out:
        effect = 'the run trains on its other datasets alone'
    keys = remedy.keys or (dataset.key,)
    yield Finding(
        'empty-dataset',
        WARNING if dataset.split == TEST or is_left_out else ERROR,
        'a dataset finds no sample',
        remedy.words,
        config_keys=keys if spec.framework.has_config else (),
        found=found,
        effect=effect,
        fix=remedy.fix,
    )
