"""The report: findings, beside what was and was not checked."""

from __future__ import annotations

import traceback
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mmseg_guard.common.values import TextEnum
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.history import History
from mmseg_guard.core.plan import RunPlan
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.errors import debugging, describe_error

SCHEMA_VERSION = 1


class SkipKind(TextEnum):
    """Why something was not checked."""

    # A fact that the check needs is missing.
    UNKNOWN = 'unknown'
    SILENCED = 'silenced'
    # A bug of ours.
    CRASHED = 'crashed'


class Skip(NamedTuple):
    """Something that was not checked."""

    what: str
    reason: str
    kind: SkipKind

    def __str__(self) -> str:
        return f'{self.what}: {self.reason}'


@dataclass
class Report:
    """What was found, what was checked, and what was not."""

    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    splits: list[SplitSummary] = field(default_factory=list)
    plan: RunPlan = field(default_factory=RunPlan)
    # None where no run was watched.
    history: History | None = None
    # Its version and folder, where it is a repository's own mmseg or the repository has another.
    mmseg: str = ''
    # The MeasuredRun that was judged, for whatever checks more after the rules. It is not in the JSON.
    run: Any = field(default=None, repr=False, compare=False)
    # True where labels were to be read and none could be.
    read_no_label: bool = False

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == ERROR]

    @property
    def skipped(self) -> list[str]:
        """What was not checked and why, in words."""
        return list(map(str, self.skips))

    @property
    def crashed(self) -> list[Skip]:
        return [skip for skip in self.skips if skip.kind is SkipKind.CRASHED]

    @property
    def exit_status(self) -> int:
        """There is no verdict where a check crashed or no label was read, since an error may have been missed."""
        if self.errors:
            return 1
        if self.crashed or self.read_no_label:
            return 2
        return 0

    def note_checked(self, what: str) -> None:
        if what not in self.checked:
            self.checked.append(what)

    def note_skipped(self, what: str, reason: str, kind: SkipKind = SkipKind.UNKNOWN) -> None:
        skip = Skip(what, reason, kind)
        if skip not in self.skips:
            self.skips.append(skip)

    def note_crash(self, what: str, error: BaseException) -> None:
        """For an exception that is a bug of ours."""
        if debugging():
            traceback.print_exception(type(error), error, error.__traceback__)
        self.note_skipped(what, f'a bug in mmseg_guard stopped this check ({describe_error(error)})', SkipKind.CRASHED)

    def to_dict(self) -> dict[str, Any]:
        """The JSON report."""
        return {
            'schema_version': SCHEMA_VERSION,
            'mmseg': self.mmseg,
            'findings': [finding.to_dict() for finding in self.findings],
            'checked': list(self.checked),
            'skipped': self.skipped,
            'skips': [{'what': skip.what, 'reason': skip.reason, 'kind': str(skip.kind)} for skip in self.skips],
            'splits': [split.to_dict() for split in self.splits],
            'plan': self.plan.to_dict(),
            'history': self.history.to_dict() if self.history else {},
        }
