"""The shapes of one image, whichever format they come from: their limits, and drawing them as a mask."""

from __future__ import annotations

import collections
import contextlib
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from mmseg_guard.data.decode import MAX_PIXELS
from mmseg_guard.errors import CannotRun, describe_error

_IGNORED = 255
# Pillow and pycocotools draw with 32-bit numbers, and pycocotools takes memory for each step along an outline.
LARGEST_COORDINATE = 1_000_000
NO_POINTS = np.zeros((0, 2))


class Patch(NamedTuple):
    """The pixels that a shape covers, inside the box around it. An image may have hundreds of small shapes."""

    top: int
    left: int
    covered: np.ndarray


NO_PATCH = Patch(0, 0, np.zeros((0, 0), bool))


class Shape(NamedTuple):
    # None for a region whose class is not known.
    label: str | None
    # A row of x and y for each point. A run-length mask has none.
    points: np.ndarray
    # Gives the patch for these points, and the image's height and width.
    cover: Callable[[np.ndarray, int, int], Patch]


class Drawing(NamedTuple):
    """The shapes of one image, from the bottom to the top."""

    # The file that holds them.
    source: str
    height: int
    width: int
    shapes: Sequence[Shape]

    def patch(self, shape: Shape) -> Patch:
        with reading(self.source):
            return shape.cover(shape.points, self.height, self.width)


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Whatever is wrong with the content of a file is reported with its name."""
    try:
        yield
    except KeyError as error:
        raise CannotRun(f'{path} cannot be used: an entry has no {error}') from error
    except ValueError as error:
        raise CannotRun(f'{path} cannot be used: {error}') from error
    except (OSError, TypeError, AttributeError, IndexError, OverflowError, MemoryError) as error:
        raise CannotRun(f'{path} cannot be used: {describe_error(error)}') from error


def checked_size(height: Any, width: Any) -> tuple[int, int]:
    """Raises ValueError."""
    height, width = int(height), int(width)
    if min(height, width) < 1:
        raise ValueError(f'it gives an image the size {width} x {height}')
    if height * width > MAX_PIXELS or max(height, width) > LARGEST_COORDINATE:
        limit = f'{MAX_PIXELS:,} pixels, and {LARGEST_COORDINATE:,} on a side'
        raise ValueError(f'it gives an image the size {width:,} x {height:,}, past the limit of {limit}')
    return height, width


def checked_points(numbers: Any) -> np.ndarray:
    """From pairs of x and y, flat or nested. Raises ValueError."""
    flat = np.array(numbers, float).ravel()
    if len(flat) % 2:
        raise ValueError(f'it has an outline of {len(flat)} numbers, which are no pairs of x and y')
    wrong = flat[~(np.abs(flat) <= LARGEST_COORDINATE)]
    if len(wrong):
        raise ValueError(f'it has the coordinate {wrong[0]:g}, past the limit of {LARGEST_COORDINATE:,}')
    return flat.reshape(-1, 2)


def cut_out(covered: np.ndarray) -> Patch:
    """From the pixels of the whole image."""
    rows, columns = np.flatnonzero(covered.any(axis=1)), np.flatnonzero(covered.any(axis=0))
    if not len(rows):
        return NO_PATCH
    return Patch(rows[0], columns[0], covered[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy())


class Painter:
    """Draws the masks of one dataset, and counts the pixels that several classes claim."""

    def __init__(self, ids: Mapping[str, int], smaller_on_top: bool, order: Sequence[int] = ()) -> None:
        """``order`` has the ids that lie on top of all others, from the bottom to the top."""
        self._ids, self.smaller_on_top, self.order = ids, smaller_on_top, order
        # What is marked as ignored stays so.
        self._height_of = {label: height for height, label in enumerate([*order, _IGNORED], start=1)} if order else {}
        self.pixels = self.contested = 0
        # By the ids of the lower and the upper class: the pixels that the one loses to the other.
        self.overlaps: collections.Counter[tuple[int, int]] = collections.Counter()

    def _from_the_bottom(self, drawing: Drawing) -> list[tuple[int, Patch]]:
        """Regions of no known class lie under all others."""
        unknown = [(_IGNORED, drawing.patch(shape)) for shape in drawing.shapes if shape.label is None]
        known = [(self._ids[shape.label], drawing.patch(shape)) for shape in drawing.shapes if shape.label is not None]
        if self.smaller_on_top:
            known.sort(key=lambda item: -np.count_nonzero(item[1].covered))
        known.sort(key=lambda item: self._height_of.get(item[0], 0))
        return unknown + known

    def draw(self, drawing: Drawing) -> np.ndarray:
        """Pixels that no shape covers are 0."""
        labels = np.zeros((drawing.height, drawing.width), np.uint8)
        claimed, contested = np.zeros(labels.shape, bool), np.zeros(labels.shape, bool)
        for label, (top, left, covered) in self._from_the_bottom(drawing):
            box = np.s_[top : top + covered.shape[0], left : left + covered.shape[1]]
            if label != _IGNORED:
                lost = covered & claimed[box] & (labels[box] != label)
                contested[box] |= lost
                for lower, pixels in zip(*np.unique(labels[box][lost], return_counts=True)):
                    self.overlaps[int(lower), label] += int(pixels)
            labels[box][covered] = label
            claimed[box][covered] = label != _IGNORED
        self.pixels += labels.size
        self.contested += int(np.count_nonzero(contested))
        return labels
