"""The run raised an error, and no rule knows the cause.

## What goes wrong

The rehearsal of `mmseg-guard check`, or the real run, ended in an exception that is not in the table of failures.

## How it is detected

The finding gives all that is known: the stage, the files and their sizes, the config key of the object that raised, the
line of code, and the error itself. A log shows less than a live run.

## How to fix it

Start at that config key and that line. `mmseg-guard check CONFIG` repeats most failures on the CPU, in seconds. If your
own train script prepares something that the rehearsal lacks, leave the rehearsal out with `--no-rehearse`.
"""

from __future__ import annotations

import re

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.core.failure import FIRST_VALIDATION, Failure
from mmseg_guard.core.findings import Finding
from mmseg_guard.rules.failure_table import Cause, failure_finding

RUN_FAILS = 'run-fails'
# The code that raised is seldom the one at fault, if it is torch's or Python's own.
_PLUMBING = (
    r'/(?:torch|numpy|PIL|addict|mmseg_guard|mmengine/registry)/|/registry\.py |^<'
    r'|/python[\d.]+/(?!site-packages|dist-packages)'
)
_AFTERMATH = re.compile(
    r'^(?:ChildFailedError|CalledProcessError|SignalException|KeyboardInterrupt|GuardError)'
    r'|Connection (?:closed|reset) by peer|NCCL communicator was aborted'
)


def is_aftermath(failure: Failure) -> bool:
    """Whether the process only learnt that another has failed, or was stopped on purpose."""
    return bool(_AFTERMATH.search(failure.error))


def unexplained(run: FailedRun) -> Finding:
    """All that is known of a failure that the table has no entry for."""
    failure = run.failure
    frames = [frame for frame in failure.frames if not frame.matches(_PLUMBING)] or failure.frames
    message = f'{failure.stage.value} failed with {failure.error_type}, and the cause is not known'
    advice = 'start at the line under "origin"'
    if run.key:
        advice += f', and at {run.key}'
    was_rehearsed = failure.case not in ('', FIRST_VALIDATION)
    if was_rehearsed:
        advice += '\nif your real run does not fail here: give check --no-rehearse'
    elif not failure.files:
        advice += f'\nto repeat it on the CPU, and to learn the file:\n  {run.check_command}'
    line = str(frames[-1]) if frames else ''
    cause = Cause(message, advice=advice, reason=line, in_sample=True)
    return failure_finding(RUN_FAILS, f'{failure.error_type} {frames[-1:]}', run, cause)
