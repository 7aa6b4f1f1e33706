"""What a rehearsal tells its parent."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple, Union

from mmseg_guard.core.failure import Failure, Stage
from mmseg_guard.core.findings import Finding
from mmseg_guard.errors import GuardError, exception_chain
from mmseg_guard.openmmlab.capture import capture_failure
from mmseg_guard.openmmlab.user_modules import missing_import
from mmseg_guard.rehearsal.inconclusive import why_inconclusive


class Passed(NamedTuple):
    """A line for the report's list of what was checked."""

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
    proof: Proof


# A finding comes from one of our own transforms.
Event = Union[Passed, NotChecked, Failed, Finding]


def judge(error: BaseException, what: str, stage: Stage, proof: Proof, **facts: Any) -> list[Event]:
    """What ``error`` says of the real run. ``facts`` are for ``capture_failure``."""
    findings: list[Event] = []
    for link in exception_chain(error):
        if isinstance(link, GuardError):
            findings += link.findings
    if findings:
        return findings
    reason = why_inconclusive(error)
    if reason:
        return [NotChecked(what, reason)]
    failure = capture_failure(error, stage, **facts)
    # A custom train script may import what the config does not.
    if failure.building and failure.building.registered:
        reason = missing_import(failure.building.type_name)
    return [NotChecked(what, reason) if reason else Failed(failure, proof)]
