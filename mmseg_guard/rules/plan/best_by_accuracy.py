"""The best checkpoint is chosen by pixel accuracy.

## What goes wrong

`save_best='auto'` takes the first score of validation, and in mmseg that is `aAcc`: the share of all pixels that are
right. Large classes decide it. Where the foreground is small, a model that predicts only background can be the best.

## How it is detected

From `save_best`, and the order of the built-in metric's scores.

## How to fix it

Name the score: `save_best='mIoU'`. If you do want pixel accuracy, write `save_best='aAcc'`.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.schedule import Schedule
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.remedies import set_value


@check(Schedule, 'the score that chooses the best checkpoint')
def find_automatic_best(schedule: Schedule) -> Iterator[Finding]:
    if 'auto' in schedule.best_by and schedule.scores:
        accuracy, meant = schedule.scores[:2]
        remedy = set_value(schedule.best_key, meant)
        yield Finding(
            'best-by-accuracy',
            WARNING,
            'the best checkpoint is chosen by pixel accuracy',
            remedy.words,
            config_keys=remedy.keys,
            found=f"save_best='auto' takes the first score, which is {accuracy}",
            effect='large classes decide, so the best checkpoint may miss the small ones',
            fix=remedy.fix,
        )
