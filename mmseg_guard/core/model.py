"""What a model expects of its labels. Every value keeps the config key that it came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from mmseg_guard.common.values import TextEnum


class LossKind(TextEnum):
    """Losses that treat labels alike are of one kind."""

    SOFTMAX = 'softmax'
    SIGMOID = 'sigmoid'
    DICE = 'dice'
    TVERSKY = 'tversky'
    FOCAL = 'focal'
    LOVASZ = 'lovasz'
    LOVASZ_BINARY = 'lovasz-binary'
    OHEM = 'ohem'
    HAUSDORFF = 'hausdorff'
    # The class loss of MaskFormer and its like.
    QUERY = 'query'
    OTHER = 'other'


@dataclass(frozen=True)
class Loss:
    key: str
    name: str
    kind: LossKind
    weights: tuple[float, ...] | None = None
    # The ignore value that the loss uses in place of its head's, and the argument that sets it, if any does.
    own_ignore: int | None = None
    own_ignore_argument: str = ''
    # Measured on the installed mmseg: with these arguments the loss raises on an ignored pixel.
    fails_on_ignore: bool = False
    # Measured too: its value depends on the predictions at ignored pixels.
    trains_on_ignored: bool = False
    # False for the user's own class, which may do anything with its labels.
    is_built_in: bool = True


@dataclass(frozen=True)
class Head:
    key: str
    name: str
    num_classes: int
    out_channels: int
    ignore_index: int | None
    losses: tuple[Loss, ...] = ()
    # The key of an OHEM sampler that has a threshold.
    threshold_sampler: str = ''
    # Whether this mmseg has the argument at all, and whether the config spells it.
    has_out_channels: bool = True
    spells_out_channels: bool = False
    # A query head (Mask2Former) reads label N as "no object" and does not crash on it.
    uses_queries: bool = False
    # The user's own classes that get the labels before this head's loss does, or that are its only losses.
    custom_code: tuple[str, ...] = ()

    @property
    def num_labels(self) -> int:
        """One output channel separates two labels, even where ``num_classes`` is 1."""
        return 2 if self.out_channels == 1 and self.num_classes <= 2 else self.num_classes


@dataclass(frozen=True)
class Contract:
    """The labels that are legal in one place."""

    num_classes: int
    ignore_index: int | None
    num_classes_key: str = 'num_classes'
    ignore_key: str = field(default='ignore_index', compare=False)
    class_names: tuple[str, ...] = ()

    def allows(self, label: float) -> bool:
        return 0 <= label < self.num_classes or label == self.ignore_index


class LossInput(NamedTuple):
    """What one loss really received."""

    name: str
    # From the channels of its scores, and the ignore value that it was given.
    contract: Contract
    labels: frozenset[float]

    @property
    def illegal(self) -> list[float]:
        return sorted(label for label in self.labels if not self.contract.allows(label))


class LossTrial(NamedTuple):
    """One training step on the CPU, with labels of our choice."""

    inputs: tuple[LossInput, ...]
    # The exception that ended the step, in words.
    error: str = ''
