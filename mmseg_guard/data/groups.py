"""Groups of masks that are stored alike and become labels in the same way."""

from __future__ import annotations

import collections
import math
import operator
from dataclasses import dataclass, field
from typing import Iterable, NamedTuple

from mmseg_guard.common.values import Value
from mmseg_guard.core.dataset import DatasetSpec, Pair
from mmseg_guard.core.stored import MaskFacts, Storage
from mmseg_guard.data.measure import MAX_VALUES
from mmseg_guard.labels.mapping import Majority, Stored, majority_of, stored_keys
from mmseg_guard.labels.ops import MaskProblem
from mmseg_guard.labels.predict import PredictedLabels

# A bound on the memory of the sums that wait to be counted.
_MOST_UNCOUNTED = 4096
# float32 keeps about seven digits.
_FLOAT32_TOLERANCE = 1e-6


class Tally(NamedTuple):
    """How much there is of one stored value."""

    pixels: int = 0
    masks: int = 0

    def plus(self, other: Tally) -> Tally:
        return Tally(self.pixels + other.pixels, self.masks + other.masks)


class AlikeMasks:
    """The masks of a group that hold exactly the same values. Their pixels are summed by position, which is quick."""

    def __init__(self, facts: MaskFacts, labels: tuple[int, ...], holding: int) -> None:
        self.values, self.labels = facts.values, labels
        # The group's bits for these values.
        self.holding = holding
        # For palette files: each index with its colour.
        self.palette_keys = stored_keys(facts) if facts.colors else ()
        # Per value, the sums that the group has not counted yet. Empty if there are none.
        self.counts: tuple[int, ...] = ()
        self.between: tuple[int, ...] = ()


class MaskGroup:
    """Masks of one dataset that are stored alike and become labels in the same way. It keeps a bit per value."""

    def __init__(self, dataset: DatasetSpec, storage: Storage, predicted: PredictedLabels, made_by: str) -> None:
        self.dataset, self.storage, self.state = dataset, storage, predicted.state
        self.refusal: MaskProblem | None = predicted.refusal
        # For labels seen after the real pipeline and not in a file: the step that changed them.
        self.made_by = made_by
        self.label_of: dict[Value, int] = {}
        # The stored values that the cast to 8 bits changes, and what it makes of them.
        self.wrapped: dict[Value, int] = {}
        self.runs = 0
        self.pairs: list[Pair] = []
        # The files by the value that covers most of each. None where no value does.
        self.majorities: dict[Majority | None, list[Pair]] = {}
        # The files with 255 in a corner.
        self.void_corners = 0
        # For palette files: the files that hold each set of indexes and colours.
        self.palettes: dict[tuple[Stored, ...], list[Pair]] = {}
        self._pixels: collections.Counter[Value] = collections.Counter()
        self._between: collections.Counter[Value] = collections.Counter()
        self._labels: collections.Counter[int] = collections.Counter()
        self._palette_pixels: collections.Counter[Stored] = collections.Counter()
        self._uncounted: list[AlikeMasks] = []
        self._bit_of: dict[Value, int] = {}
        # Per file: the bits of its values.
        self._holdings: list[int] = []

    @property
    def pixels(self) -> collections.Counter[Value]:
        """Pixels per stored value."""
        self._count()
        return self._pixels

    @property
    def between(self) -> collections.Counter[Value]:
        """Per stored value: the pixels that lie between a lower and a higher neighbour, as blended edges do."""
        self._count()
        return self._between

    @property
    def labels(self) -> collections.Counter[int]:
        """Pixels per label."""
        self._count()
        return self._labels

    def admit(self, facts: MaskFacts, predicted: PredictedLabels) -> AlikeMasks:
        """Note the values of this mask. The result serves to ``add`` it, and every other that holds the same."""
        holding = 0
        for value in facts.values:
            if value not in self._bit_of and len(self._bit_of) < MAX_VALUES:
                self._bit_of[value] = 1 << len(self._bit_of)
            # Past the cap a file stands under the last value listed, which is as foreign as its own.
            holding |= self._bit_of.get(value) or 1 << (MAX_VALUES - 1)
        for value, label in zip(facts.values, predicted.labels):
            if value in self._bit_of:
                self.label_of[value] = label
        for value, cast in predicted.wrapped:
            if value in self._bit_of:
                self.wrapped[value] = cast
        return AlikeMasks(facts, predicted.labels, holding)

    def add(self, pair: Pair, facts: MaskFacts, alike: AlikeMasks) -> None:
        """This runs for every mask at every start, so it does nothing per value."""
        self.pairs.append(pair)
        self._holdings.append(alike.holding)
        self.majorities.setdefault(majority_of(facts), []).append(pair)
        self.runs += facts.runs
        self.void_corners += facts.void_corner
        if alike.palette_keys:
            self.palettes.setdefault(alike.palette_keys, []).append(pair)
        if alike.counts:
            alike.counts = tuple(map(operator.add, alike.counts, facts.counts))
            alike.between = tuple(map(operator.add, alike.between, facts.between))
        else:
            alike.counts, alike.between = facts.counts, facts.between
            self._uncounted.append(alike)
            if len(self._uncounted) >= _MOST_UNCOUNTED:
                self._count()

    def _count(self) -> None:
        """Move the waiting sums into the counters."""
        for alike in self._uncounted:
            for value, number, between in zip(alike.values, alike.counts, alike.between):
                if value in self._bit_of:
                    self._pixels[value] += number
                    if between:
                        self._between[value] += between
            for label, number in zip(alike.labels, alike.counts):
                self._labels[label] += number
            for key, number in zip(alike.palette_keys, alike.counts):
                self._palette_pixels[key] += number
            alike.counts = alike.between = ()
        self._uncounted.clear()

    def value_sets(self) -> dict[tuple[Stored, ...], int]:
        """Each set of stored values that a file holds, and how many files hold just that set."""
        if self.palettes:
            return {keys: len(pairs) for keys, pairs in self.palettes.items()}
        bits = [(Stored(value), bit) for value, bit in self._bit_of.items()]
        holdings = collections.Counter(self._holdings)
        return {tuple(key for key, bit in bits if holding & bit): files for holding, files in holdings.items()}

    def tallies(self) -> dict[Stored, Tally]:
        """How much there is of each stored value. In palette files, an index counts once for each of its colours."""
        self._count()
        masks: collections.Counter[Stored] = collections.Counter()
        for keys, files in self.value_sets().items():
            masks.update(dict.fromkeys(keys, files))
        tallies = {}
        for key, files in masks.items():
            pixels = self._palette_pixels[key] if key.color else self._pixels[key.value]
            tallies[key] = Tally(pixels, files)
        return tallies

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
    by_files = {(group.pairs[0], group.pairs[-1], len(group.pairs), group.dataset.path): group for group in groups}
    return by_files.values()


def label_pixels(groups: Iterable[MaskGroup]) -> collections.Counter[int]:
    """Pixels per label, over these groups."""
    total: collections.Counter[int] = collections.Counter()
    for group in distinct_groups(groups):
        total.update(group.labels)
    return total


def stored_pixels(groups: Iterable[MaskGroup]) -> collections.Counter[Value]:
    """Pixels per stored value, over these groups."""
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
    if math.isnan(declared):
        return math.isnan(value)
    return abs(value - declared) <= _FLOAT32_TOLERANCE * abs(declared)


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
