"""Facts about whole datasets, merged as a stream. These are what the data rules read."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Iterable, NamedTuple

from mmseg_guard.contract import Contract, LabelPath, Pair, Setup, Source
from mmseg_guard.facts.decode import Storage
from mmseg_guard.facts.measure import MAX_VALUES, Facts, ImageFacts, MaskFacts, Problem
from mmseg_guard.facts.pairing import Hints
from mmseg_guard.findings import Finding, Value
from mmseg_guard.labelpath import Fate, predict

_FATES_REMEMBERED = 4096


class Cohort:
    """Masks of one source that are stored alike and meet the same fate. Per file it keeps one bit per value."""

    def __init__(self, source: Source, storage: Storage, fate: Fate, made_by: str) -> None:
        self.source, self.storage, self.state = source, storage, fate.state
        self.refusal: Finding | None = fate.refusal
        # For labels seen after the real pipeline and not in a file: the step that changed them.
        self.made_by = made_by
        self.pixels: collections.Counter[Value] = collections.Counter()
        self.between: collections.Counter[Value] = collections.Counter()
        self.labels: collections.Counter[int] = collections.Counter()
        self.label_of: dict[Value, int] = {}
        self.wrapped: dict[Value, int] = {}
        self.runs = 0
        self.pairs: list[Pair] = []
        self._bit_of: dict[Value, int] = {}
        self._holdings: list[int] = []

    def add(self, pair: Pair, facts: MaskFacts, fate: Fate) -> None:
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
        for value, label, number in zip(facts.values, fate.labels, facts.counts):
            self.labels[label] += number
            if value in self._bit_of:
                self.label_of[value] = label
        self.wrapped.update(item for item in fate.wrapped if item[0] in self._bit_of)
        self.runs += facts.runs
        self.pairs.append(pair)
        self._holdings.append(holding)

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


class Misfit(NamedTuple):
    """A pair whose sizes differ, or whose image carries an orientation."""

    pair: Pair
    mask_size: tuple[int, int]
    image: ImageFacts


@dataclass(eq=False)
class SourceSurvey:
    """Everything measured in one source."""

    setup: Setup
    source: Source
    # How many pairs were looked at, and whether the labels of all of them are known.
    total: int = 0
    complete: bool = True
    # True when a step that we do not know changes labels, so that sizes and values on disk prove little.
    opaque: bool = False
    # For an opaque source: the labels that the files would have given without that step.
    predicted_labels: frozenset[int] = frozenset()
    cohorts: dict[object, Cohort] = field(default_factory=dict)
    bad_masks: list[tuple[Pair, Problem]] = field(default_factory=list)
    bad_images: list[tuple[Pair, Problem]] = field(default_factory=list)
    misfits: list[Misfit] = field(default_factory=list)
    images_read: int = 0
    left_behind_by: str = ''
    sizes: set[tuple[int, int]] = field(default_factory=set)
    hints: Hints = field(default_factory=Hints)
    _fates: dict[object, tuple[Fate, bool]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.contract = self.setup.contract(self.source)

    def add(self, pair: Pair, mask: Facts, image: Facts | None) -> None:
        self.total += 1
        self.images_read += image is not None
        if isinstance(image, Problem):
            self.bad_images.append((pair, image))
        if isinstance(mask, Problem):
            self.bad_masks.append((pair, mask))
        elif isinstance(mask, MaskFacts):
            size = mask.width, mask.height
            self.sizes.add(size)
            self.add_labels(pair, mask, self.source.path)
            # Whether a turned TIFF is honoured depends on the decoder's version, so its sizes prove nothing.
            comparable = mask.storage.orientation < 5
            if comparable and isinstance(image, ImageFacts) and (image[1:3] != size or image.orientation > 1):
                self.misfits.append(Misfit(pair, size, image))

    def add_labels(self, pair: Pair, facts: MaskFacts, path: LabelPath, made_by: str = '') -> None:
        signature = facts.storage, facts.values, facts.colors, made_by
        if signature not in self._fates:
            if len(self._fates) >= _FATES_REMEMBERED:
                self._fates.clear()
            fate = predict(facts, path)
            self._fates[signature] = fate, all(map(self.contract.allows, fate.labels))
        fate, legal = self._fates[signature]
        key = facts.storage, fate.state, bool(fate.wrapped), legal, fate.refusal and fate.refusal.message, made_by
        if key not in self.cohorts:
            self.cohorts[key] = Cohort(self.source, facts.storage, fate, made_by)
        self.cohorts[key].add(pair, facts, fate)


@dataclass(eq=False)
class MaskPool:
    """The masks of all sources that share a label path and a contract, less those already explained."""

    setup: Setup
    contract: Contract
    surveys: list[SourceSurvey]
    cohorts: list[Cohort]
    # A table of colours that the user named.
    color_table: tuple[tuple[tuple[int, ...], int], ...] = ()

    @property
    def sources(self) -> list[Source]:
        return [survey.source for survey in self.surveys]

    @property
    def path(self) -> LabelPath:
        return self.surveys[0].source.path

    @property
    def total(self) -> int:
        return len(
            {pair.mask for survey in self.surveys for cohort in survey.cohorts.values() for pair in cohort.pairs}
        )

    @property
    def labelled(self) -> list[Cohort]:
        """The cohorts that give one label per pixel."""
        return [cohort for cohort in self.cohorts if cohort.state == 'labels']

    @property
    def offenders(self) -> list[Cohort]:
        """The cohorts with a label that is neither a class nor ignored."""
        return [cohort for cohort in self.labelled if not all(map(self.contract.allows, cohort.labels))]


@dataclass(frozen=True, eq=False)
class Run:
    """The setup, beside whatever was measured. Config rules read this, and work with no survey at all."""

    setup: Setup
    surveys: tuple[SourceSurvey, ...] = ()

    def labels(self, split: str) -> collections.Counter[int]:
        """Pixels per label in one split, as far as it was measured."""
        surveys = [survey for survey in self.surveys if survey.source.split == split]
        return label_pixels(cohort for survey in surveys for cohort in survey.cohorts.values())


class MeasuredRun(Run):
    """For rules that compare datasets. They run only where masks were read, and need no config."""


def _distinct(cohorts: Iterable[Cohort]) -> Iterable[Cohort]:
    """Validation and test are often the same files, which should count once."""
    return {(c.pairs[0], c.pairs[-1], len(c.pairs), c.source.path): c for c in cohorts}.values()


def label_pixels(cohorts: Iterable[Cohort]) -> collections.Counter[int]:
    total: collections.Counter[int] = collections.Counter()
    for cohort in _distinct(cohorts):
        total.update(cohort.labels)
    return total


def stored_pixels(cohorts: Iterable[Cohort]) -> collections.Counter[Value]:
    total: collections.Counter[Value] = collections.Counter()
    for cohort in _distinct(cohorts):
        total.update(cohort.pixels)
    return total
