"""A pipeline step returns nothing.

## What goes wrong

A transform must return its `results`. If it returns None, mmseg 1.x takes that as "skip this sample" and tries 1,000
others before it gives up. In 0.x, and in validation, the None reaches the loader at once.

## How it is detected

From "Cannot find valid image", or from None where a batch is put together.

## How to fix it

End your own transform with `return results`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains


@explains('Cannot find valid image after|Test time pipl?e?line should not get `None`')
@explains("batch must contain .* found <class 'NoneType'>", r'/collate\.py ')
def nothing_is_returned(run: FailedRun, match: Match[str]) -> Cause:
    advice = 'end each of your own transforms with: return results'
    return Cause('a step of the pipeline returns None', advice=advice, keys=run.pipelines())
