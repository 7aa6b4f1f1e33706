"""The steps of a pipeline, and what they do to labels."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping

from mmseg_guard.common.values import TextEnum


class Role(TextEnum):
    """What a step does, as far as labels go."""

    LOAD_IMAGE = 'load-image'
    LOAD_LABELS = 'load-labels'
    RESIZE = 'resize'
    CROP = 'crop'
    # Flips, turns and pads.
    GEOMETRY = 'geometry'
    # Leaves the labels where they are.
    PHOTOMETRIC = 'photometric'
    # One of our own transforms that check or change labels.
    GUARD = 'guard'
    PACK = 'pack'
    # A step that we do not know.
    CUSTOM = 'custom'


class Overflow(TextEnum):
    """What becomes of a fill value that uint8 cannot hold."""

    CLAMP = 'clamp'
    WRAP = 'wrap'
    EXACT = 'exact'


class OpKind(TextEnum):
    """The changes to label values that we know."""

    REDUCE = 'reduce'
    REMAP = 'remap'
    RECOLOR = 'recolor'
    BINARIZE = 'binarize'
    IGNORE_INVALID = 'ignore-invalid'


@dataclass(frozen=True)
class Fill:
    """A value that a step writes into label maps."""

    key: str
    value: int
    overflow: Overflow
    # False for a library's default that the config never mentions.
    certain: bool = True
    # The other entries of the dict that holds the value, where the config may not have that dict.
    siblings: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class LabelOp:
    """One known change to label values."""

    operation: OpKind
    arguments: tuple[Any, ...] = ()
    name: str = field(default='', compare=False)


@dataclass(frozen=True)
class TransformSpec:
    """One transform of a pipeline."""

    key: str
    name: str
    role: Role
    arguments: Mapping[str, Any] = field(default_factory=dict)
    fills: tuple[Fill, ...] = ()
    op: LabelOp | None = None

    def __str__(self) -> str:
        return f'{self.name} ({self.key})'


@dataclass(frozen=True)
class LabelPath:
    """How a stored value becomes the label that the loss or the metric sees."""

    decoder: str = 'pillow'
    ops: tuple[LabelOp, ...] = ()

    def has(self, operation: OpKind) -> bool:
        return any(op.operation == operation for op in self.ops)
