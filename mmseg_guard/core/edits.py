"""Fixes as data: what a rule proposes and what `fix` carries out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Union


@dataclass(frozen=True)
class SetValue:
    """Set the dotted config ``key``. List items are addressed by number."""

    key: str
    value: Any


@dataclass(frozen=True)
class Relabel:
    """Give each stored value its class. What the values mean is planned once, for all findings that propose this."""

    # The rule's own advice, once the plan's has been added to the help.
    advice: str | None = None


@dataclass(frozen=True)
class TurnMasks:
    """Write mirrored or turned copies of the masks of the dataset with this key. ``turn`` has ``apply(pixels)``."""

    dataset: str
    turn: Any


@dataclass(frozen=True)
class WriteSplit:
    """Write a plain copy of a split file, and point the config ``key`` at it."""

    key: str
    names: tuple[str, ...]
    # By default the copies are numbered.
    file_name: str = ''


Edit = Union[SetValue, Relabel, TurnMasks, WriteSplit]


@dataclass(frozen=True)
class Fix:
    """``safe`` fixes have one possible reading. The others are lossy or inferred, and need ``--unsafe``."""

    summary: str
    safe: bool
    edits: tuple[Edit, ...]

    @property
    def relabels(self) -> bool:
        """Whether the planner decides what this fix does."""
        return any(isinstance(edit, Relabel) for edit in self.edits)


# A rule proposes this for a fault in the labels. Its summary, its grade and its help come from the plan.
RELABEL = Fix('', False, (Relabel(),))


@dataclass(frozen=True)
class Remedy:
    """What to do about a fault: in words for the help, and as a ``fix`` where `mmseg-guard fix` can do it."""

    words: str
    # The config settings to point at.
    keys: tuple[str, ...] = ()
    fix: Fix | None = None
