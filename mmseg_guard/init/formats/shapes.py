"""The shapes of one image, whichever format they come from: their limits, and drawing them as a mask."""

from __future__ import annotations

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

    # The JSON file that holds them.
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


def draw(drawing: Drawing, ids: Mapping[str, int], smaller_on_top: bool) -> np.ndarray:
    """Pixels that no shape covers are 0. With ``smaller_on_top``, regions of no known class lie under all others."""
    patches = [(shape.label, drawing.patch(shape)) for shape in drawing.shapes]
    if smaller_on_top:
        patches.sort(key=lambda item: (item[0] is not None, -np.count_nonzero(item[1].covered)))
    labels = np.zeros((drawing.height, drawing.width), np.uint8)
    for label, (top, left, covered) in patches:
        box = labels[top : top + covered.shape[0], left : left + covered.shape[1]]
        box[covered] = _IGNORED if label is None else ids[label]
    return labels
