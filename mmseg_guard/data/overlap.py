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
_LARGEST_STEP = 3
_MEAN_STEP = 0.6
_LEAST_DETAIL = 4


class _Thumbnail(NamedTuple):
    path: str
    levels: np.ndarray


class Copy(NamedTuple):
    """An image of validation or test, and the one in training that it repeats."""

    image: str
    training_image: str
    # False for one that only looks the same.
    identical: bool


class Overlap(NamedTuple):
    """What one dataset of ``total`` images shares with training."""

    dataset: DatasetSpec
    total: int
    copies: tuple[Copy, ...]


class Overlaps(NamedTuple):
    """The datasets that share images with training."""

    found: tuple[Overlap, ...]


def find_overlaps(all_stats: Sequence[DatasetStats], samples: Sequence[ImageSample]) -> Overlaps:
    """Compare by path and by content over all files, and by looks over the decoded ``samples``."""
    training = [stats for stats in all_stats if stats.dataset.split == TRAIN]
    trained_looks = _thumbnails_of(sample for sample in samples if sample.dataset.split == TRAIN)
    found: list[Overlap] = []
    told: set[str] = set()
    for stats in all_stats:
        if stats.dataset.split == TRAIN:
            continue
        looks = _thumbnails_of(sample for sample in samples if sample.stats is stats)
        copies: dict[str, Copy] = {}
        for copy in (*_same_paths(stats, training), *_same_bytes(stats, training), *_same_looks(looks, trained_looks)):
            copies.setdefault(copy.image, copy)
        # A test split that is the validation split has nothing to add.
        if set(copies) - told:
            found.append(Overlap(stats.dataset, len(stats.dataset.pairs or ()), tuple(copies.values())))
            told.update(copies)
    return Overlaps(tuple(found))


def _same_paths(stats: DatasetStats, training: Sequence[DatasetStats]) -> Iterator[Copy]:
    scored = {pair.image for pair in stats.dataset.pairs or ()}
    trained = (pair.image for other in training for pair in other.dataset.pairs or ())
    return (Copy(image, image, True) for image in trained if image and image in scored)


def _same_bytes(stats: DatasetStats, training: Sequence[DatasetStats]) -> Iterator[Copy]:
    wanted = set(stats.fingerprints.values())
    originals: dict[int, list[str]] = collections.defaultdict(list)
    for other in training:
        for path, fingerprint in other.fingerprints.items():
            if fingerprint in wanted:
                originals[fingerprint].append(path)
    confirmed, any_differed = 0, False
    for path, fingerprint in stats.fingerprints.items():
        candidates = originals.get(fingerprint, [])
        if not 0 < len(candidates) <= _MOST_COPIES:
            continue
        is_trusted = confirmed >= _CONFIRMED_ENOUGH and not any_differed
        original = next((other for other in candidates if is_trusted or _are_equal(path, other)), None)
        if original:
            confirmed += 1
            yield Copy(path, original, True)
        else:
            any_differed = True


def _are_equal(one: str, other: str) -> bool:
    """Files in a storage backend cannot be compared here, and their fingerprints must do."""
    are_local = os.path.isfile(one) and os.path.isfile(other)
    return not are_local or filecmp.cmp(one, other, shallow=False)


def _with_detail(measured: Iterable[tuple[str, Pixels]]) -> list[_Thumbnail]:
    """The thumbnails that show enough to be compared."""
    thumbnails = [_Thumbnail(path, np.frombuffer(pixels.thumbnail, np.uint8)) for path, pixels in measured]
    return [thumbnail for thumbnail in thumbnails if thumbnail.levels.std() >= _LEAST_DETAIL]


def _thumbnails_of(samples: Iterable[ImageSample]) -> list[_Thumbnail]:
    measured = []
    for sample in samples:
        for entry, pixels in sample.measured:
            if entry.pair.image and not pixels.is_the_mask:
                measured.append((entry.pair.image, pixels))
    return _with_detail(measured)


def alike_images(measured: Iterable[tuple[str, object]]) -> list[tuple[str, str]]:
    """Pairs of images that look the same, for a new split to keep together. Each path comes with its ``Pixels``."""
    looks = _with_detail((path, item) for path, item in measured if isinstance(item, Pixels))
    return [(one, other) for one, other, _ in _same_looks(looks, looks) if one != other]


def _same_looks(scored: Sequence[_Thumbnail], trained: Sequence[_Thumbnail]) -> Iterator[Copy]:
    if not scored or not trained:
        return
    # Sorted by brightness, each image is compared with a few others only.
    ordered = sorted(trained, key=lambda thumbnail: int(thumbnail.levels.sum()))
    table = np.array([thumbnail.levels for thumbnail in ordered])
    brightness = table.mean(axis=1)
    for path, levels in scored:
        first, last = np.searchsorted(brightness, [levels.mean() - _MEAN_STEP, levels.mean() + _MEAN_STEP])
        steps = np.abs(table[first:last].astype(np.int16) - levels)
        alike = np.flatnonzero((steps.max(axis=1) <= _LARGEST_STEP) & (steps.mean(axis=1) <= _MEAN_STEP))
        if 0 < len(alike) <= _MOST_COPIES:
            yield Copy(path, ordered[first + alike[0]].path, False)
