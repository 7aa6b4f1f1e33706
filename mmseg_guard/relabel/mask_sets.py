"""The masks of one dataset that are stored in one way, and the labels that their values have so far."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Iterable, Mapping

from mmseg_guard.data.groups import MaskGroup, StoredValues, Tally
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.dataset import DatasetMasks

# With two classes, more values than this that are no class are blended edges.
_MOST_HARD_VALUES = 16
# So are a few, if this share of their pixels lies in thin lines between a lower and a higher value.
_FEWEST_SOFT_VALUES, _SOFT_SHARE = 3, 0.3


class MaskKind(enum.Enum):
    """How masks store their labels."""

    NUMBERS = enum.auto()
    # 2- and 4-bit grey, whose white is not 255.
    FEW_BITS = enum.auto()
    PALETTE = enum.auto()
    CHANNELS = enum.auto()
    BANDS = enum.auto()
    LOSSY = enum.auto()
    # Two classes, with blended edges or probabilities.
    SOFT = enum.auto()


@dataclass(eq=False)
class MaskSet:
    """The masks of one dataset that are of one kind."""

    dataset: DatasetMasks
    kind: MaskKind
    groups: list[MaskGroup]
    # The labels that are settled so far.
    labels: dict[Stored, int] = field(default_factory=dict)
    # The values whose labels the user gave.
    stated: set[Stored] = field(default_factory=set)
    # The user's colour table speaks of these masks.
    by_table: bool = False
    # For noisy masks: the values that they held before the noise.
    anchors: list[Stored] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.stored = StoredValues.of(self.groups)
        self.tallies = {Stored(value): Tally(pixels) for value, pixels in self.stored.lossy.items()}
        self.tallies.update(self.stored.values)
        self.is_noisy = self.kind in (MaskKind.LOSSY, MaskKind.SOFT)

    @property
    def open_keys(self) -> list[Stored]:
        """The values that have no label yet, the commonest first."""
        keys = [key for key in self.tallies if key not in self.labels]
        return sorted(keys, key=lambda key: -self.tallies[key].pixels)

    @property
    def transparent(self) -> set[Stored]:
        """The values with an alpha of 0. Where all pixels have one alpha, it says nothing."""
        alphas = {key.alpha for key in self.tallies if key.alpha is not None}
        if self.kind == MaskKind.BANDS or len(alphas) < 2:
            return set()
        return {key for key in self.tallies if key.alpha == 0}

    @property
    def is_in_color(self) -> bool:
        """Whether a value that shows is no grey."""
        return any(key.number is None for key in self.opaque(self.tallies))

    @property
    def has_moved_colors(self) -> bool:
        """Whether one index has several colours, as in palette files that disagree."""
        return len(self.labels) > len({key.value for key in self.labels})

    def opaque(self, keys: Iterable[Stored]) -> list[Stored]:
        transparent = self.transparent
        return [key for key in keys if key not in transparent]

    def share(self, keys: Iterable[Stored]) -> float:
        """Of all pixels of these masks."""
        return sum(self.tallies[key].pixels for key in keys) / self.stored.pixels

    def state(self, labels: Mapping[Stored, int]) -> None:
        """Take these labels as the user's word. What was stated earlier outranks them."""
        for key, label in labels.items():
            self.labels.setdefault(key, label)
        self.stated.update(labels)


def has_bands(group: MaskGroup) -> bool:
    """Whether the channels of these files are not those of a picture."""
    storage = group.storage
    has_alpha = storage.mode == 'RGBA' and any(Stored(value).alpha == 255 for value in group.pixels)
    is_picture = storage.mode in ('RGB', 'LA') or has_alpha
    return storage.channels > 1 and storage.format == 'TIFF' and not is_picture


def _is_soft(group: MaskGroup, dataset: DatasetMasks) -> bool:
    numbers = [Stored(value).number for value in group.pixels]
    if dataset.num_classes != 2 or None in numbers or group.palettes:
        return False
    strays = [number for number in numbers if number is not None and number >= 0 and dataset.label(number) is None]
    are_probabilities = bool(strays) and max(strays) < 1
    if are_probabilities or len(strays) > _MOST_HARD_VALUES:
        return True
    pixels = sum(group.pixels[value] for value in set(strays))
    in_thin_lines = sum(group.between[value] for value in set(strays))
    return len(strays) >= _FEWEST_SOFT_VALUES and in_thin_lines > _SOFT_SHARE * pixels


def _kind(group: MaskGroup, dataset: DatasetMasks) -> MaskKind:
    storage = group.storage
    if storage.lossy:
        return MaskKind.LOSSY
    if has_bands(group):
        return MaskKind.BANDS
    if _is_soft(group, dataset):
        return MaskKind.SOFT
    if group.palettes:
        return MaskKind.PALETTE
    if storage.channels > 1:
        return MaskKind.CHANNELS
    return MaskKind.FEW_BITS if storage.bits in (2, 4) else MaskKind.NUMBERS


def mask_sets_of(dataset: DatasetMasks) -> list[MaskSet]:
    kinds: dict[MaskKind, list[MaskGroup]] = {}
    for group in dataset.groups:
        kinds.setdefault(_kind(group, dataset), []).append(group)
    return [MaskSet(dataset, kind, groups) for kind, groups in kinds.items()]
