"""Finding the images of validation and test that are also trained on."""

from __future__ import annotations

import collections
import filecmp
import os
from typing import Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from mmseg_guard.core.dataset import TRAIN, DatasetSpec
from mmseg_guard.data.image_stats import ImageSample
from mmseg_guard.data.pixels import Pixels
from mmseg_guard.data.stats import DatasetStats

# An image that training itself holds more often than this is a blank tile or a placeholder.
_MOST_COPIES = 2
# If this many files with equal fingerprints are equal in every byte, the others are taken to be.
_CONFIRMED_ENOUGH = 16
# In grey levels of a thumbnail: the most that a copy differs anywhere and on average, and the least detail that tells.
_LARGEST_STEP, _MEAN_STEP, _LEAST_DETAIL = 3, 0.6, 4


class Copy(NamedTuple):
    image: str
    training_image: str
    # False for one that only looks the same.
    identical: bool


class Overlap(NamedTuple):
    dataset: DatasetSpec
    total: int
    copies: tuple[Copy, ...]


class Overlaps(NamedTuple):
    """The datasets that share images with training."""

    found: tuple[Overlap, ...]


def find_overlaps(all_stats: Sequence[DatasetStats], samples: Sequence[ImageSample]) -> Overlaps:
    training = [stats for stats in all_stats if stats.dataset.split == TRAIN]
    looks = [entry for sample in samples if sample.dataset.split == TRAIN for entry in _thumbnails(sample)]
    found: list[Overlap] = []
    told: set[str] = set()
    for stats in (stats for stats in all_stats if stats.dataset.split != TRAIN):
        own_looks = [entry for sample in samples if sample.stats is stats for entry in _thumbnails(sample)]
        copies: dict[str, Copy] = {}
        for copy in (*_same_paths(stats, training), *_same_bytes(stats, training), *_same_looks(own_looks, looks)):
            copies.setdefault(copy.image, copy)
        # A test split that is the validation split has nothing to add.
        if set(copies) - told:
            found.append(Overlap(stats.dataset, len(stats.dataset.pairs or ()), tuple(copies.values())))
            told.update(copies)
    return Overlaps(tuple(found))


def _same_paths(stats: DatasetStats, training: Sequence[DatasetStats]) -> Iterator[Copy]:
    own = {pair.image for pair in stats.dataset.pairs or ()}
    trained = (pair.image for other in training for pair in other.dataset.pairs or ())
    return (Copy(image, image, True) for image in trained if image and image in own)


def _same_bytes(stats: DatasetStats, training: Sequence[DatasetStats]) -> Iterator[Copy]:
    wanted = set(stats.fingerprints.values())
    originals: dict[int, list[str]] = collections.defaultdict(list)
    for other in training:
        for path, fingerprint in other.fingerprints.items():
            if fingerprint in wanted:
                originals[fingerprint].append(path)
    in_a_row, all_equal = 0, True
    for path, fingerprint in stats.fingerprints.items():
        candidates = originals.get(fingerprint, [])
        if 0 < len(candidates) <= _MOST_COPIES:
            trusted = all_equal and in_a_row >= _CONFIRMED_ENOUGH
            original = next((other for other in candidates if trusted or _are_equal(path, other)), None)
            in_a_row, all_equal = in_a_row + 1, all_equal and original is not None
            if original:
                yield Copy(path, original, True)


def _are_equal(one: str, other: str) -> bool:
    """Files in a storage backend cannot be compared here, and their fingerprints must do."""
    return not (os.path.isfile(one) and os.path.isfile(other)) or filecmp.cmp(one, other, shallow=False)


def _thumbnails(sample: ImageSample) -> Iterator[tuple[str, np.ndarray]]:
    for entry, pixels in sample.measured:
        levels = np.frombuffer(pixels.thumbnail, np.uint8)
        if entry.pair.image and not pixels.is_the_mask and levels.std() >= _LEAST_DETAIL:
            yield entry.pair.image, levels


def alike_images(measured: Iterable[tuple[str, object]]) -> list[tuple[str, str]]:
    """Pairs of images that look the same, for a new split to keep together. Each path comes with its ``Pixels``."""
    looks = [(path, np.frombuffer(item.thumbnail, np.uint8)) for path, item in measured if isinstance(item, Pixels)]
    looks = [entry for entry in looks if entry[1].std() >= _LEAST_DETAIL]
    return [(one, other) for one, other, _ in _same_looks(looks, looks) if one != other]


def _same_looks(own: Sequence[tuple[str, np.ndarray]], trained: Sequence[tuple[str, np.ndarray]]) -> Iterator[Copy]:
    if not own or not trained:
        return
    # Sorted by brightness, each image is compared with a few others only.
    ordered = sorted(trained, key=lambda entry: int(entry[1].sum()))
    table = np.array([levels for _, levels in ordered])
    brightness = table.mean(axis=1)
    for path, levels in own:
        first, last = np.searchsorted(brightness, [levels.mean() - _MEAN_STEP, levels.mean() + _MEAN_STEP])
        steps = np.abs(table[first:last].astype(np.int16) - levels)
        alike = np.flatnonzero((steps.max(axis=1) <= _LARGEST_STEP) & (steps.mean(axis=1) <= _MEAN_STEP))
        if 0 < len(alike) <= _MOST_COPIES:
            yield Copy(path, ordered[first + alike[0]][0], False)
