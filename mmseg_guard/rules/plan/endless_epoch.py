"""The loop counts epochs, and its sampler never ends one.

## What goes wrong

Most of mmseg's configs have `InfiniteSampler`, which suits a loop of iterations. Under `EpochBasedTrainLoop` the first
epoch then never ends. The run never validates, and saves nothing that is due by epoch.

## How it is detected

From the types of the loop and the sampler. It is an error unless checkpoints are saved by iteration.

## How to fix it

Use `DefaultSampler` in `train_dataloader`.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.schedule import Schedule
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.remedies import all_of, set_value


@check(Schedule, 'that an epoch ends', rank=10)
def find_endless_epoch(schedule: Schedule) -> Iterator[Finding]:
    key, checkpoints = schedule.endless_sampler, schedule.checkpoints
    if not key:
        return
    saves = checkpoints is not None and not checkpoints.by_epoch and (checkpoints.interval > 0 or checkpoints.times > 0)
    remedy = all_of([set_value(f'{key}.type', 'DefaultSampler')], 'let each epoch end', safe=True)
    yield Finding(
        'endless-epoch',
        WARNING if saves else ERROR,
        'the first epoch never ends',
        remedy.words,
        config_keys=(key, schedule.length_key),
        found='the loop counts epochs, and InfiniteSampler gives samples for ever',
        effect='the run never validates and never ends' + ('' if saves else ', and saves no checkpoint'),
        fix=remedy.fix,
    )
