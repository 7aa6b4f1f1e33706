"""The config lists a class that the dataset's own class list does not have.

## What goes wrong

A dataset class such as `CityscapesDataset` has its own class list. Class names in the config can only choose from it.
They cannot give other names.

## How it is detected

From "is not a subset of".

## How to fix it

For your own classes, use the plain dataset: `BaseSegDataset` in 1.x, or `CustomDataset` in 0.x. Then set `img_suffix`
and `seg_map_suffix` too. If you meant a subset, correct the spelling.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.common.wording import listing
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains


@explains('is not a subset of (?:classes|CLASSES)')
def names_are_not_a_subset(run: FailedRun, match: Match[str]) -> Cause:
    parts = [part for part in run.datasets() if run.config.get(f'{part.key}.{run.names.classes}')]
    types = listing(f'{part.key}.type' for part in parts) or "the dataset's type"
    advice = (
        f'for your own classes, set {types} to {run.names.plain_dataset!r}, and give img_suffix and seg_map_suffix\n'
        'for a subset of its classes, correct the spelling of the names'
    )
    message = f'the config lists a class that {parts[0].name if parts else "the dataset class"} does not have'
    return Cause(message, advice=advice, keys=[f'{part.key}.{run.names.classes}' for part in parts])
