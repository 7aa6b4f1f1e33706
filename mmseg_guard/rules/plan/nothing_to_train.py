"""The run resumes at or past its end.

## What goes wrong

A checkpoint holds the iteration at which it was saved. If that is the last, a resumed run ends at once, with no error.

## How it is detected

From the iteration of the checkpoint, and the length of the loop. It is a warning, since job scripts restart finished
runs.

## How to fix it

To train on, give the checkpoint as `load_from` and do not resume: the run then has a new schedule.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.schedule import Schedule
from mmseg_guard.rules.catalog import check


@check(Schedule, 'that iterations are left')
def find_finished_run(schedule: Schedule) -> Iterator[Finding]:
    if schedule.resumes_at_its_end:
        yield Finding(
            'nothing-to-train',
            WARNING,
            'the run resumes at its end',
            'to train on, give the checkpoint as load_from, and do not resume\n'
            'if the run is finished, nothing is wrong',
            config_keys=(schedule.length_key,),
            found=f'it goes on after iteration {schedule.start:,}, and has {schedule.iterations:,} in all',
            effect='it ends at once, and learns nothing new',
        )
