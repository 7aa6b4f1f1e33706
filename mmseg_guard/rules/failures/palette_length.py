"""The palette and the class list differ in length.

## What goes wrong

mmseg 1.x needs one colour per class, and does not build the dataset otherwise.

## How it is detected

From "palette does not match classes", or "The length of classes should be equal to palette".

## How to fix it

Give one colour per class, the background too. With one class name, write a comma after it: `('water',)`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.common.wording import listing
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains


@explains('palette does not match classes|length of classes should be equal to palette', rank=55)
def lengths_differ(run: FailedRun, match: Match[str]) -> Cause:
    keys = [f'{part.key}.{run.names.palette}' for part in run.datasets()]
    in_config = [key for key in keys if run.config.get(key)]
    place = listing(in_config) or "the palette in your dataset class's METAINFO"
    advice = f'give {place} one colour for each class, the background too'
    return Cause('the palette and the class list differ in length', advice=advice, keys=in_config)
