"""Finding masks in which two classes have swapped values, from the class that covers most of each mask."""

from __future__ import annotations

import collections
import itertools
import math
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from mmseg_guard.labels.mapping import LabelMap
from mmseg_guard.relabel.dataset import DatasetMasks

# Shares that are closer than this are no sign of a swap, however many masks agree on them.
_LEAST_DIFFERENCE = 0.25
# A few masks may have nearly the same share by chance, so their spread is never taken as smaller than this.
_LEAST_SPREAD = 0.05
# Two splits differ if their mean shares are this many standard errors apart.
_LEAST_STANDARD_ERRORS = 3.5
# Masks fall into two heaps if the gap between them is this many spreads wide. One mask alone needs twice that.
_LEAST_GAP_IN_SPREADS = 4
# How often evenly drawn shares may leave such a gap.
_MOST_CHANCE = 0.02


class Cover(NamedTuple):
    """Masks of which one class covers the same share."""

    # None where no class covers more than half.
    label: int | None
    share: float
    paths: list[str]


class InvertedSplits(NamedTuple):
    # The two classes, the lower first.
    labels: tuple[int, int]
    # The datasets that are mostly the lower class, and those that are mostly the higher.
    low_side: list[DatasetMasks]
    high_side: list[DatasetMasks]
    # That of the higher class, in the first dataset of each side.
    shares: tuple[float, float]


class InvertedMasks(NamedTuple):
    # No mask has a share of class 1 between these two.
    gap: tuple[float, float]
    # The masks on the side of the gap that has fewer.
    fewer: list[str]


def _covers(dataset: DatasetMasks, label_map: LabelMap) -> list[Cover]:
    covers = []
    for group in dataset.groups:
        for majority, pairs in group.majorities.items():
            paths = [pair.mask for pair in pairs]
            labels = majority and label_map.labels_of([majority.key], group.storage.lossy)
            if majority and labels and labels[0] != dataset.ignore:
                covers.append(Cover(labels[0], majority.percent / 100, paths))
            else:
                covers.append(Cover(None, 0.5, paths))
    return covers


def _usual_label(covers: Sequence[Cover]) -> int | None:
    masks: collections.Counter[int | None] = collections.Counter()
    for cover in covers:
        masks[cover.label] += len(cover.paths)
    return max(masks, key=masks.__getitem__, default=None)


def _shares(covers: Sequence[Cover], low: int, high: int) -> np.ndarray:
    """Per mask, the share of ``high`` if the rest is ``low``. A mask that is mostly neither counts as one half."""
    shares = []
    for cover in covers:
        share = 0.5
        if cover.label == high:
            share = cover.share
        elif cover.label == low:
            share = 1 - cover.share
        shares += [share] * len(cover.paths)
    return np.array(shares)


def _spread(*samples: np.ndarray) -> float:
    """The pooled standard deviation."""
    squares = sum(sample.var() * len(sample) for sample in samples)
    freedom = sum(len(sample) - 1 for sample in samples)
    return max(_LEAST_SPREAD, math.sqrt(squares / freedom)) if freedom else math.inf


def _mirror_each_other(low: np.ndarray, high: np.ndarray) -> bool:
    """Whether the two are far apart, and a swap would remove most of their difference."""
    difference = high.mean() - low.mean()
    after_a_swap = abs(1 - high.mean() - low.mean())
    return bool(difference >= _LEAST_DIFFERENCE and after_a_swap < difference / 2)


def _is_beyond_chance(low: np.ndarray, high: np.ndarray) -> bool:
    standard_error = _spread(low, high) * math.sqrt(1 / len(low) + 1 / len(high))
    return bool(high.mean() - low.mean() >= _LEAST_STANDARD_ERRORS * standard_error)


def _white_is_a_large_object(datasets: Sequence[DatasetMasks]) -> bool:
    """Whether the masks that are mostly 255 have other corners. An inverted background reaches a corner."""
    mostly_white = white_corners = 0
    for group in (group for dataset in datasets for group in dataset.groups if not group.storage.lossy):
        white_corners += group.void_corners
        for majority, pairs in group.majorities.items():
            # Corners are measured only in files of one channel.
            if majority and majority.key.value == 255:
                mostly_white += len(pairs)
    return 2 * white_corners < mostly_white


def find_inverted_splits(datasets: Sequence[DatasetMasks], maps: Mapping[str, LabelMap]) -> InvertedSplits | None:
    """Datasets that are mostly one class, beside others that are just as much another."""
    covers = {dataset: _covers(dataset, maps[dataset.key]) for dataset in datasets}
    usual = {dataset: _usual_label(covers[dataset]) for dataset in datasets}
    for low, high in itertools.combinations(sorted({label for label in usual.values() if label is not None}), 2):
        shares = {dataset: _shares(covers[dataset], low, high) for dataset in datasets}
        lows = [dataset for dataset in datasets if usual[dataset] == low]
        highs = [dataset for dataset in datasets if usual[dataset] == high]
        for one, other in itertools.product(lows, highs):
            differ = _mirror_each_other(shares[one], shares[other]) and _is_beyond_chance(shares[one], shares[other])
            if differ and not (_white_is_a_large_object([one]) or _white_is_a_large_object([other])):
                low_side = [dataset for dataset in lows if _mirror_each_other(shares[dataset], shares[other])]
                high_side = [dataset for dataset in highs if _mirror_each_other(shares[one], shares[dataset])]
                means = float(shares[low_side[0]].mean()), float(shares[high_side[0]].mean())
                return InvertedSplits((low, high), low_side, high_side, means)
    return None


def find_inverted_masks(datasets: Sequence[DatasetMasks], maps: Mapping[str, LabelMap]) -> InvertedMasks | None:
    """With two classes: masks that are mostly one, masks that are just as much the other, and none between."""
    if datasets[0].num_classes != 2:
        return None
    # A mask of one value is an empty tile or a full one, whichever way it is stored.
    covers = [cover for dataset in datasets for cover in _covers(dataset, maps[dataset.key]) if cover.share < 1]
    if {cover.label for cover in covers} != {0, 1}:
        return None
    shares = _shares(covers, 0, 1)
    low, high = shares[shares < 0.5], shares[shares >= 0.5]
    if not len(low) or not _mirror_each_other(low, high) or _white_is_a_large_object(datasets):
        return None
    gap = high.min() - low.max()
    least_gap = _LEAST_GAP_IN_SPREADS * _spread(low, high)
    if min(len(low), len(high)) == 1:
        least_gap *= 2
    if gap < max(least_gap, _LEAST_DIFFERENCE) or (1 - gap) ** len(shares) > _MOST_CHANCE:
        return None
    rarer_label = 1 if len(high) <= len(low) else 0
    fewer = sorted(path for cover in covers if cover.label == rarer_label for path in cover.paths)
    return InvertedMasks((float(low.max()), float(high.min())), fewer)
