"""The mapping from stored value to class, which `fix` plans once per dataset."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from mmseg_guard.common.values import Value
from mmseg_guard.core.stored import NAN, MaskFacts, Storage, StoredMask

# What a repaired mask is stored as.
PLAIN_PNG = Storage('PNG', 'L')
# How far noise moves a value, as a share of the highest one. It stays short of a middle grey.
_NOISE_REACH = 1 / 3


class Stored(NamedTuple):
    """What a file holds for one pixel: a number, or one number per channel."""

    value: Value
    # For an index of a palette file: its colour in that file.
    color: tuple[int, ...] = ()

    @property
    def rgb(self) -> tuple[float, ...]:
        """The colour that it shows."""
        if not isinstance(self.value, tuple):
            return self.color or (self.value,) * 3
        is_grey_with_alpha = len(self.value) < 3
        return self.value[:1] * 3 if is_grey_with_alpha else self.value[:3]

    @property
    def number(self) -> float | None:
        """The id, the index or the grey level. None for a colour."""
        if not isinstance(self.value, tuple):
            return self.value
        is_grey = len(self.value) <= 4 and len(set(self.rgb)) == 1
        return self.value[0] if is_grey else None

    @property
    def plain(self) -> Value:
        """The number, or else the colour."""
        return self.rgb if self.number is None else self.number

    @property
    def alpha(self) -> float | None:
        return self.value[-1] if isinstance(self.value, tuple) and len(self.value) in (2, 4) else None


def stored_keys(facts: MaskFacts) -> tuple[Stored, ...]:
    """The values of one file, each with its palette colour."""
    return tuple(map(Stored, facts.values, facts.colors or [()] * len(facts.values)))


class Majority(NamedTuple):
    """The value that covers most of one mask."""

    key: Stored
    # 100 only where it covers all.
    percent: int


def majority_of(facts: MaskFacts) -> Majority | None:
    """None if no value covers more than half of the mask. In a lossy file, a value's noise counts with it."""
    pixels = max(facts.counts, default=0)
    if not pixels:
        return None
    place = facts.counts.index(pixels)
    if facts.storage.lossy:
        levels = np.array(facts.values, float).reshape(len(facts.values), -1)
        is_near = np.abs(levels - levels[place]).max(axis=1) <= _NOISE_REACH * levels.max()
        pixels = int(np.dot(is_near, facts.counts))
    total = sum(facts.counts)
    if 2 * pixels <= total:
        return None
    color = facts.colors[place] if facts.colors else ()
    percent = 100 if pixels == total else min(99, round(100 * pixels / total))
    return Majority(Stored(facts.values[place], color), percent)


def _distinct(mask: StoredMask) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pixels, and for each pixel its place among them."""
    pixels = mask.pixels
    flat = pixels.reshape(pixels.shape[0] * pixels.shape[1], -1)
    # A mask has long runs of one value, so only the first pixel of each run is sorted.
    starts = np.flatnonzero(np.concatenate([[True], (flat[1:] != flat[:-1]).any(axis=1)]))
    if pixels.ndim == 2:
        heads = sortable = flat[starts, 0]
    else:
        heads = sortable = np.nan_to_num(flat[starts])
        if heads.dtype == np.uint8 and heads.shape[1] <= 4:
            # One number per colour sorts far more quickly than rows.
            sortable = heads @ 256 ** np.arange(heads.shape[1], dtype=np.int64)
    axis = 0 if sortable.ndim == 2 else None
    _, first, places = np.unique(sortable, axis=axis, return_index=True, return_inverse=True)
    places = places.reshape(-1).astype(np.min_scalar_type(len(first)))
    run_lengths = np.diff(starts, append=len(flat))
    return heads[first], np.repeat(places, run_lengths).reshape(pixels.shape[:2])


def _key_of(value: Any, palette: tuple[int, ...]) -> Stored:
    """For one pixel as ``tolist`` gives it."""
    if isinstance(value, list):
        return Stored(tuple(value))
    if palette:
        # An index past the end of the palette shows as black.
        color = palette[3 * value : 3 * value + 3]
        return Stored(value, (*color, 0, 0, 0)[:3])
    return Stored(NAN if value != value else value)


@dataclass(frozen=True)
class LabelMap:
    """The label of each stored value of one dataset."""

    table: Mapping[Stored, int]
    # For lossy files and soft edges: each pixel gets the label of the nearest of these (r, g, b).
    anchors: Mapping[tuple[float, ...], int] = field(default_factory=dict)

    def then(self, new_labels: Mapping[int, int]) -> LabelMap:
        """This mapping, followed by another from label to label."""
        return LabelMap(
            {key: new_labels[label] for key, label in self.table.items()},
            {color: new_labels[label] for color, label in self.anchors.items()},
        )

    @property
    def labels(self) -> set[int]:
        return {*self.table.values(), *self.anchors.values()}

    def nearest(self, keys: Sequence[Stored]) -> list[tuple[float, ...]]:
        """The anchor that is nearest to each of these values."""
        anchors = sorted(self.anchors)
        found = np.array([key.rgb for key in keys], float)
        distances = np.stack([((found - anchor) ** 2).sum(axis=1) for anchor in anchors])
        return [anchors[index] for index in distances.argmin(axis=0)]

    def labels_of(self, keys: Sequence[Stored], lossy: bool) -> list[int] | None:
        """For the values of one file. None if one of them has no label."""
        if not lossy and all(key in self.table for key in keys):
            return [self.table[key] for key in keys]
        if not self.anchors:
            return None
        highest = max(map(max, self.anchors))
        labels = []
        for key, anchor in zip(keys, self.nearest(keys)):
            # Blending stays between its ends. A value outside them, such as no-data, is no noise.
            is_noise = lossy or all(0 <= level <= highest for level in key.rgb)
            if not is_noise and key not in self.table:
                return None
            labels.append(self.anchors[anchor] if is_noise else self.table[key])
        return labels

    def apply(self, mask: StoredMask) -> np.ndarray | None:
        """The labels of a whole mask."""
        values, places = _distinct(mask)
        keys = [_key_of(value, mask.palette) for value in values.tolist()]
        labels = self.labels_of(keys, mask.storage.lossy)
        if labels is None:
            return None
        fit_a_byte = self.labels <= set(range(256))
        return np.array(labels, np.uint8 if fit_a_byte else np.int32)[places]

    def facts_after(self, facts: MaskFacts) -> MaskFacts:
        """The facts of the PNG that holds these labels. A file with a value that has no label stays as it is."""
        labels = self.labels_of(stored_keys(facts), facts.storage.lossy)
        if labels is None:
            return facts
        values = tuple(sorted(set(labels)))
        counts = dict.fromkeys(values, 0)
        for label, number in zip(labels, facts.counts):
            counts[label] += number
        between = (0,) * len(values)
        return MaskFacts(PLAIN_PNG, facts.width, facts.height, values, tuple(counts.values()), between, facts.runs)
