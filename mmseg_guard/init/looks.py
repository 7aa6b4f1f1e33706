"""Telling labels from photos by their pixels, where no name does."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from mmseg_guard.common.sampling import even_sample, spread
from mmseg_guard.data.decode import Unreadable, read_mask
from mmseg_guard.init.files import DataFolder

# This runs for each folder whose name leaves a doubt, so it reads little.
_FILES_TRIED, _ROWS_TRIED = 3, 32
# No photo has as few values as this.
_FEW_VALUES = 16
# Labels with more values, or with soft edges, are flat nearly everywhere, and their commonest values cover nearly all.
_LEAST_FLAT_SHARE = 0.75
_COMMON_VALUES, _LEAST_COMMON_SHARE = 40, 0.95
# Even the noise of JPEG leaves a mask flatter than this.
_FLATTEST_PHOTO = 0.3


class _Look(NamedTuple):
    values: int
    # The share of pixels that equal their neighbour, and of those that have one of the commonest values.
    flat_share: float
    common_share: float

    @property
    def is_label_map(self) -> bool:
        is_flat = self.flat_share >= _LEAST_FLAT_SHARE and self.common_share >= _LEAST_COMMON_SHARE
        return self.values <= _FEW_VALUES or is_flat

    @property
    def is_photo(self) -> bool:
        return self.values > _FEW_VALUES and self.flat_share < _FLATTEST_PHOTO


def _looks(data: DataFolder, names: Iterable[str]) -> Iterator[_Look]:
    """Of those that can be read."""
    for name in names:
        try:
            pixels = read_mask(data.path(name)).pixels
        except Unreadable:
            continue
        rows = np.atleast_3d(pixels)[list(spread(len(pixels), _ROWS_TRIED))]
        whole_pixels = np.ascontiguousarray(rows).view(f'V{rows.shape[2] * rows.itemsize}')
        _, counts = np.unique(whole_pixels, return_counts=True)
        flat = (rows[:, 1:] == rows[:, :-1]).all(axis=2)
        common = np.sort(counts)[-_COMMON_VALUES:]
        yield _Look(len(counts), float(flat.sum() / counts.sum()), float(common.sum() / counts.sum()))


def look_like_labels(data: DataFolder, names: Sequence[str]) -> bool | None:
    """By most of a few of these pictures. None if none of those can be read."""
    votes = [look.is_label_map for look in _looks(data, even_sample(names, _FILES_TRIED))]
    return 2 * sum(votes) > len(votes) if votes else None


def holds_photos(data: DataFolder, names: Sequence[str]) -> bool:
    """By a run of neighbours, since images and masks may take turns."""
    middle = max(0, (len(names) - _FILES_TRIED) // 2)
    return any(look.is_photo for look in _looks(data, names[middle : middle + _FILES_TRIED]))
