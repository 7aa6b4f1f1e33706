"""A loader's workers cannot start.

## What goes wrong

`persistent_workers=True` needs at least one worker. mmseg's configs set it (and 0.x does so by default), so setting the
workers to 0, as is usual on Windows or to debug, stops the run.

On Windows and macOS each worker imports your script again. A script that trains at its top level then starts workers
inside a worker.

## How it is detected

From "persistent_workers option needs num_workers > 0", or from Python's advice about `freeze_support()`.

## How to fix it

Set `persistent_workers=False` too. In a script, put the training under `if __name__ == '__main__':`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.dataset import Split
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import set_value


@explains('persistent_workers option needs num_workers > 0')
def persistent_without_workers(run: FailedRun, match: Match[str]) -> Cause:
    keys = []
    for split in (Split.TRAIN, Split.VAL, Split.TEST):
        key = f'{run.loader(split)}.persistent_workers'
        top_level = key.partition('.')[0]
        if run.config.get(key) and not run.config.get(f'{top_level}.num_workers'):
            keys.append(key)
    changes = [set_value(key, False) for key in keys or [run.names.persistent_workers]]
    return Cause('persistent_workers is on, and the loader has no workers', changes, safe=True)


@explains('An attempt has been made to start a new process before the current process has finished')
def script_runs_again(run: FailedRun, match: Match[str]) -> Cause:
    advice = "in your script, put the code that builds and trains under this line:\n  if __name__ == '__main__':"
    reason = 'where workers are spawned, as on Windows and macOS, each one imports the script again'
    return Cause('a loader worker ran your whole script again', advice=advice, reason=reason)
