"""What a model expects of its labels. Every value keeps the config key that it came from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Sequence

from mmseg_guard.common.values import TextEnum

# What torch's own losses ignore unless they are told otherwise.
TORCH_IGNORE = -100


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
    # False for a custom class, which may do anything with its labels.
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
    # The custom classes that get the labels before this head's loss does, or that are its only losses.
    custom_code: tuple[str, ...] = ()

    @property
    def num_labels(self) -> int:
        """One output channel separates two labels, even where ``num_classes`` is 1."""
        return 2 if self.out_channels == 1 and self.num_classes <= 2 else self.num_classes

    def contract(self, class_names: tuple[str, ...] = ()) -> Contract:
        """The labels that this head takes."""
        keys = f'{self.key}.num_classes', f'{self.key}.ignore_index'
        stated = None if self.num_classes == self.num_labels else self.num_classes
        return Contract(self.num_labels, self.ignore_index, *keys, class_names, stated)

    def behind(self, custom_code: Sequence[str]) -> Head:
        """The same head, with more custom code that gets its labels first."""
        return replace(self, custom_code=(*custom_code, *self.custom_code))


@dataclass(frozen=True)
class Contract:
    """The labels that are legal in one place."""

    num_classes: int
    ignore_index: int | None
    num_classes_key: str = 'num_classes'
    ignore_key: str = field(default='ignore_index', compare=False)
    class_names: tuple[str, ...] = ()
    # What the config has under ``num_classes_key``, where that is not the number of labels: one channel has two.
    stated_classes: int | None = field(default=None, compare=False)

    def allows(self, label: float) -> bool:
        return 0 <= label < self.num_classes or label == self.ignore_index


class LossInput(NamedTuple):
    """What one loss, or one operation that indexes with labels, really received."""

    name: str
    # From the channels of its scores, and the ignore value that it was given.
    contract: Contract
    labels: frozenset[float]

    @property
    def illegal(self) -> list[float]:
        return sorted(label for label in self.labels if not self.contract.allows(label))


class PlantedLabels(NamedTuple):
    """The labels to try a training step with."""

    map_name: str = ''
    # Class ids for that map. The sample's other maps then hold only 0.
    values: tuple[int, ...] = ()
    # Or a mask with several channels, as a `DatasetSpec` and an index into it.
    mask: tuple[Any, int] | None = None
    # Puts a plain map of class 0 in that mask's place, to see whether its channels are what fails.
    as_one_channel: bool = False


class LossTrial(NamedTuple):
    """One training step on the CPU, with labels of our choice."""

    inputs: tuple[LossInput, ...]
    # The exception that ended the step, in words.
    error: str = ''
