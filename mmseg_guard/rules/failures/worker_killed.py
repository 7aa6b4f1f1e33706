"""A loader worker was killed from outside.

## What goes wrong

Workers hand their batches over in shared memory. Docker gives a container only 64 MB of it by default, and a worker
that runs out dies of a "Bus error". A worker that is "Killed" was most likely stopped by the system, because the
machine ran out of memory.

## How it is detected

From torch's "DataLoader worker is killed by signal". It depends on the machine, so only the hook and
`doctor` see it.

## How to fix it

Use fewer workers. For a bus error, start Docker with `--shm-size=8g` or `--ipc=host`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains


@explains(r'DataLoader worker \(pid \d+\) is killed by signal: (Bus error|Killed)')
@explains(r'unable to (?:write to file|allocate shared memory).{0,20}</torch_')
def by_the_system(run: FailedRun, match: Match[str]) -> Cause:
    key = run.names.workers.format(split=run.split)
    if 'Killed' in match.groups():
        advice = f'use a smaller {key}, or give the job more memory'
        return Cause('a loader worker was killed, likely because memory ran out', advice=advice, keys=[key])
    advice = f'in Docker, start the container with --shm-size=8g\nor use a smaller {key}'
    return Cause('the loader workers ran out of shared memory', advice=advice, keys=[key])
