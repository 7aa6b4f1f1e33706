"""Groups of masks that are stored alike and become labels in the same way."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Iterable, NamedTuple

from mmseg_guard.common.values import Value
from mmseg_guard.core.dataset import DatasetSpec, Pair
from mmseg_guard.core.stored import MaskFacts, Storage
from mmseg_guard.data.measure import MAX_VALUES
from mmseg_guard.labels.mapping import Majority, Stored, majority_of, stored_keys
from mmseg_guard.labels.ops import MaskProblem
from mmseg_guard.labels.predict import PredictedLabels


class Tally(NamedTuple):
    """How much there is of one stored value."""

    pixels: int = 0
    masks: int = 0

    def plus(self, other: Tally) -> Tally:
        return Tally(self.pixels + other.pixels, self.masks + other.masks)


class MaskGroup:
    """Masks of one dataset that are stored alike and become labels in the same way. It keeps a bit per value."""

    def __init__(self, dataset: DatasetSpec, storage: Storage, predicted: PredictedLabels, made_by: str) -> None:
        self.dataset, self.storage, self.state = dataset, storage, predicted.state
        self.refusal: MaskProblem | None = predicted.refusal
        # For labels seen after the real pipeline and not in a file: the step that changed them.
        self.made_by = made_by
        self.pixels: collections.Counter[Value] = collections.Counter()
        self.between: collections.Counter[Value] = collections.Counter()
        self.labels: collections.Counter[int] = collections.Counter()
        self.label_of: dict[Value, int] = {}
        self.wrapped: dict[Value, int] = {}
        self.runs = 0
        self.pairs: list[Pair] = []
        # The files by the value that covers most of each. None where no value does.
        self.majorities: dict[Majority | None, list[Pair]] = {}
        # The files with 255 in a corner.
        self.void_corners = 0
        # For palette files: the files that hold each set of indexes and colours.
        self.palettes: dict[tuple[Stored, ...], list[Pair]] = {}
        self._palette_pixels: collections.Counter[Stored] = collections.Counter()
        self._bit_of: dict[Value, int] = {}
        self._holdings: list[int] = []

    def add(self, pair: Pair, facts: MaskFacts, predicted: PredictedLabels) -> None:
        holding = 0
        for value, number, between in zip(facts.values, facts.counts, facts.between):
            if value not in self._bit_of:
                if len(self._bit_of) >= MAX_VALUES:
                    # Past the cap a file stands under the last value listed, which is as foreign as its own.
                    holding |= 1 << MAX_VALUES - 1
                    continue
                self._bit_of[value] = 1 << len(self._bit_of)
            holding |= self._bit_of[value]
            self.pixels[value] += number
            if between:
                self.between[value] += between
        for value, label, number in zip(facts.values, predicted.labels, facts.counts):
            self.labels[label] += number
            if value in self._bit_of:
                self.label_of[value] = label
        self.wrapped.update(item for item in predicted.wrapped if item[0] in self._bit_of)
        self.runs += facts.runs
        self.pairs.append(pair)
        self.majorities.setdefault(majority_of(facts), []).append(pair)
        self._holdings.append(holding)
        self.void_corners += facts.void_corner
        if facts.colors:
            keys = stored_keys(facts)
            self.palettes.setdefault(keys, []).append(pair)
            self._palette_pixels.update(dict(zip(keys, facts.counts)))

    def value_sets(self) -> dict[tuple[Stored, ...], int]:
        """Each set of stored values that a file holds, and how many files hold just that set."""
        if self.palettes:
            return {keys: len(pairs) for keys, pairs in self.palettes.items()}
        bits = [(Stored(value), bit) for value, bit in self._bit_of.items()]
        holdings = collections.Counter(self._holdings)
        return {tuple(key for key, bit in bits if holding & bit): files for holding, files in holdings.items()}

    def tallies(self) -> dict[Stored, Tally]:
        masks: collections.Counter[Stored] = collections.Counter()
        for keys, files in self.value_sets().items():
            masks.update(dict.fromkeys(keys, files))
        return {
            key: Tally(self._palette_pixels[key] if key.color else self.pixels[key.value], files)
            for key, files in masks.items()
        }

    def holding(self, values: Iterable[Value]) -> list[Pair]:
        """The files that hold any of these stored values."""
        wanted = sum(self._bit_of.get(value, 0) for value in set(values))
        return [pair for pair, holding in zip(self.pairs, self._holdings) if holding & wanted]

    def stored_as(self, labels: Iterable[int]) -> list[Value]:
        """The stored values that become any of these labels."""
        wanted = set(labels)
        return [value for value, label in self.label_of.items() if label in wanted]

    def cover(self, limit: int) -> list[Pair]:
        """A few files that between them hold every value, as far as ``limit`` allows."""
        chosen: list[Pair] = []
        seen = 0
        for pair, holding in zip(self.pairs, self._holdings):
            if holding & ~seen and len(chosen) < limit:
                chosen.append(pair)
                seen |= holding
        return chosen


def distinct_groups(groups: Iterable[MaskGroup]) -> Iterable[MaskGroup]:
    """Validation and test are often the same files, which should count once."""
    return {(group.pairs[0], group.pairs[-1], len(group.pairs), group.dataset.path): group for group in groups}.values()


def label_pixels(groups: Iterable[MaskGroup]) -> collections.Counter[int]:
    total: collections.Counter[int] = collections.Counter()
    for group in distinct_groups(groups):
        total.update(group.labels)
    return total


def stored_pixels(groups: Iterable[MaskGroup]) -> collections.Counter[Value]:
    total: collections.Counter[Value] = collections.Counter()
    for group in distinct_groups(groups):
        total.update(group.pixels)
    return total


def is_no_data(value: Value, storage: Storage) -> bool:
    """Whether a GeoTIFF tag declares this value to be no data. The tag is decimal text, and pixels may be float32."""
    try:
        declared = float(storage.nodata)
    except ValueError:
        return False
    if isinstance(value, tuple):
        return False
    return value != value if declared != declared else abs(value - declared) <= 1e-6 * abs(declared)


@dataclass
class StoredValues:
    """What some masks hold, before any loader has read them."""

    # Of the lossless files.
    values: dict[Stored, Tally] = field(default_factory=dict)
    # The pixels of each value in the lossy files.
    lossy: collections.Counter[Value] = field(default_factory=collections.Counter)
    no_data: set[Stored] = field(default_factory=set)
    masks: int = 0

    @property
    def pixels(self) -> int:
        return sum(tally.pixels for tally in self.values.values()) + sum(self.lossy.values())

    def _add(self, key: Stored, tally: Tally, storage: Storage) -> None:
        if storage.lossy:
            if key.value in self.lossy or len(self.lossy) < MAX_VALUES:
                self.lossy[key.value] += tally.pixels
        elif key in self.values or len(self.values) < MAX_VALUES:
            self.values[key] = self.values.get(key, Tally()).plus(tally)
            if storage.nodata and is_no_data(key.value, storage):
                self.no_data.add(key)

    @classmethod
    def of(cls, groups: Iterable[MaskGroup]) -> StoredValues:
        stored = cls()
        for group in distinct_groups(groups):
            stored.masks += len(group.pairs)
            for key, tally in group.tallies().items():
                stored._add(key, tally, group.storage)
        return stored

    @classmethod
    def of_facts(cls, all_facts: Iterable[MaskFacts]) -> StoredValues:
        stored = cls()
        for facts in all_facts:
            stored.masks += 1
            for key, number in zip(stored_keys(facts), facts.counts):
                stored._add(key, Tally(number, 1), facts.storage)
        return stored
