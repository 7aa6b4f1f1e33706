"""A finding: one cause, with its evidence and its help."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Mapping

from mmseg_guard.common.values import TextEnum, Value

if TYPE_CHECKING:
    import numpy as np

    from mmseg_guard.core.edits import Fix


class Severity(TextEnum):
    """Only an error halts a run."""

    # Proven for this run and this data.
    ERROR = 'error'
    # May be intended, or rests on a guess.
    WARNING = 'warning'


ERROR, WARNING = Severity.ERROR, Severity.WARNING


@dataclass(frozen=True)
class Example:
    """A mask worth drawing."""

    mask: str
    image: str | None = None
    # The stored values to mark. Empty when the fault is not in particular pixels.
    offending: tuple[Value, ...] = ()
    # The label that each stored value becomes, where that is known.
    label_of: Mapping[Value, int] = field(default_factory=dict)
    # A 2-D label map to draw in place of the file, when a pipeline step made the fault.
    labels: np.ndarray | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Finding:
    """One cause, with its evidence. Texts may hold line breaks; commands stand on a line of their own."""

    code: str
    severity: Severity
    message: str
    help: str
    files: tuple[str, ...] = ()
    config_keys: tuple[str, ...] = ()
    found: str = ''
    place: str = ''
    origin: str = ''
    expected: str = ''
    effect: str = ''
    # How many files were looked at, to put len(files) in proportion.
    files_checked: int = 0
    examples: tuple[Example, ...] = ()
    fix: Fix | None = None
    # For a finding about no file: the labels that it says will reach the loss.
    labels: tuple[int, ...] = ()
    # Tells apart the causes that share a code. By default it is the name of the check that found it.
    cause: str = ''
    # The codes whose errors would explain this finding. Beside one of them it is left out.
    symptom_of: tuple[str, ...] = ()

    @property
    def identity(self) -> tuple[str, str]:
        """Findings with one identity are one cause, however they are worded."""
        return self.code, self.cause

    def details(self) -> list[tuple[str, str]]:
        """The filled slots, in reading order."""
        slots = ('found', 'place', 'origin', 'expected', 'effect', 'help')
        return [(slot, getattr(self, slot)) for slot in slots if getattr(self, slot)]

    def to_dict(self) -> dict[str, Any]:
        return {
            'code': self.code,
            'severity': str(self.severity),
            'message': self.message,
            **dict(self.details()),
            'help': self.help,
            'files': list(self.files),
            'config_keys': list(self.config_keys),
        }


def urgency(finding: Finding) -> int:
    """A sort key that puts errors first."""
    return list(Severity).index(finding.severity)
