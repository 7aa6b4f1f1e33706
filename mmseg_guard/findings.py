"""Results as data: findings, and the report that holds them beside what was and was not checked."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Mapping, Tuple, Union

if TYPE_CHECKING:
    import numpy as np

    from mmseg_guard.edits import Fix

SCHEMA_VERSION = 1
ERROR, WARNING, INFO = 'error', 'warning', 'info'
SEVERITIES = (ERROR, WARNING, INFO)

# What a mask file holds in one pixel: a number, or one number per channel in the file's order (RGB).
Value = Union[float, Tuple[float, ...]]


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
    severity: str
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
    # Codes that would be mere symptoms of this finding, and are left out beside it.
    explains: tuple[str, ...] = ()
    # True for what any error is likely to explain.
    yields_to_errors: bool = False

    def details(self) -> list[tuple[str, str]]:
        """The filled slots, in reading order."""
        slots = ('found', 'place', 'origin', 'expected', 'effect', 'help')
        return [(slot, getattr(self, slot)) for slot in slots if getattr(self, slot)]

    def to_dict(self) -> dict[str, Any]:
        return {
            'code': self.code,
            'severity': self.severity,
            'message': self.message,
            **dict(self.details()),
            'help': self.help,
            'files': list(self.files),
            'config_keys': list(self.config_keys),
        }


def urgency(finding: Finding) -> int:
    """A sort key that puts errors first."""
    return SEVERITIES.index(finding.severity)


@dataclass(frozen=True)
class SplitSummary:
    """How the pixels of one split are shared among the labels that the loss or the metric will see."""

    name: str
    masks: int
    pixels: Mapping[int, int]
    num_classes: int
    ignore_index: int | None
    class_names: tuple[str, ...] = ()
    samples: tuple[Example, ...] = ()

    def name_of(self, label: int) -> str:
        if label == self.ignore_index:
            return 'ignored'
        if not 0 <= label < self.num_classes:
            return 'not a class'
        return self.class_names[label] if label < len(self.class_names) else ''

    def shares(self) -> dict[int, float]:
        """Every class, present or not, and then any other label found."""
        total = sum(self.pixels.values()) or 1
        labels = sorted({*range(self.num_classes), *self.pixels})
        return {label: self.pixels.get(label, 0) / total for label in labels}

    def to_dict(self) -> dict[str, Any]:
        labels = [
            {'label': label, 'name': self.name_of(label), 'pixels': self.pixels.get(label, 0), 'share': share}
            for label, share in self.shares().items()
        ]
        return {'name': self.name, 'masks': self.masks, 'labels': labels}


@dataclass
class Report:
    """What was found, what was checked, and what was not."""

    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    splits: list[SplitSummary] = field(default_factory=list)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == ERROR]

    def note_checked(self, what: str) -> None:
        if what not in self.checked:
            self.checked.append(what)

    def note_skipped(self, what: str, reason: str) -> None:
        line = f'{what}: {reason}'
        if line not in self.skipped:
            self.skipped.append(line)

    def to_dict(self) -> dict[str, Any]:
        return {
            'schema_version': SCHEMA_VERSION,
            'findings': [finding.to_dict() for finding in self.findings],
            'checked': list(self.checked),
            'skipped': list(self.skipped),
            'splits': [split.to_dict() for split in self.splits],
        }
