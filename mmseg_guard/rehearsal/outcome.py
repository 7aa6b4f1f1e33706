"""What a child process tells its parent."""

from __future__ import annotations

import enum
import os
from typing import Any, Iterator, NamedTuple

from mmseg_guard.common.wording import command_line
from mmseg_guard.core.failure import Failure, Stage
from mmseg_guard.errors import GuardError, Unknown, describe_error, exception_chain
from mmseg_guard.openmmlab.capture import capture_failure
from mmseg_guard.rehearsal import excuses
from mmseg_guard.rehearsal.budget import OutOfTime
from mmseg_guard.rehearsal.runs import CannotRehearse
from mmseg_guard.system.definitions import find_definitions


class CannotFork:
    """The parent has run a backward pass, after which torch allows none in a fork."""


class Passed(NamedTuple):
    stage: Stage
    what: str


class NotChecked(NamedTuple):
    what: str
    reason: str


class Proof(enum.Enum):
    """Whether the real run must fail too. If not, the finding is a warning."""

    FULL = enum.auto()
    # The trial differed from the real run, in a way that explains no failure of a known cause.
    IF_CAUSE_IS_KNOWN = enum.auto()
    NONE = enum.auto()


class Failed(NamedTuple):
    failure: Failure
    proof: Proof = Proof.FULL


def is_over_budget(error: BaseException) -> bool:
    return isinstance(error, OutOfTime) or excuses.is_out_of_memory(error)


def _excuse(error: BaseException) -> str:
    if isinstance(error, OutOfTime):
        return 'it did not fit in the time allowed; see --rehearse-seconds'
    if excuses.is_out_of_memory(error):
        return 'it did not fit in the memory allowed; see --rehearse-gb'
    if isinstance(error, (CannotRehearse, Unknown)):
        return str(error)
    if excuses.is_our_call(error):
        return f'this version of mmseg is not known ({describe_error(error)})'
    if excuses.is_about_weights(error):
        return f'it may need the weights, which the rehearsal does not load ({describe_error(error)})'
    return excuses.why_not_proven(error)


def _lacks_an_import(failure: Failure) -> str:
    """The user's own train script may import what the config does not."""
    name = failure.building.type_name if failure.building and failure.building.registered else ''
    for definition in find_definitions([name] if name else [], os.getcwd()).get(name, ()):
        flag = command_line('--import', definition.module)
        return f'{name} is in {definition.path}, which was not imported; add {flag} to the command'
    return ''


def judge(error: BaseException, what: str, stage: Stage, **facts: Any) -> Iterator[Any]:
    """A NotChecked, a Failed, or the findings of one of our own transforms. ``facts`` are for ``capture_failure``."""
    findings = [item for link in exception_chain(error) if isinstance(link, GuardError) for item in link.findings]
    if findings:
        yield from findings
    elif _excuse(error):
        yield NotChecked(what, _excuse(error))
    else:
        failure = capture_failure(error, stage, **facts)
        reason = _lacks_an_import(failure)
        yield NotChecked(what, reason) if reason else Failed(failure)
