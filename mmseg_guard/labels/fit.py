"""How well the outlines of a mask lie on the edges of an image."""

from __future__ import annotations

import numpy as np

# Images and masks are compared as squares of this side, whatever their shape.
SIDE = 160
# An outline is compared with itself, moved by this many pixels in eight directions.
_SHIFT = 4
# A shorter outline fits somewhere by chance, and one that covers more of the square is noise.
_FEWEST_OUTLINE_PIXELS, _MOST_OUTLINE_SHARE = 24, 0.9


def _steps(square: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
    """Each pixel's neighbours above and below, and left and right. Unlike a one-sided step, this survives a flip."""
    return (square[:-2, 1:-1], square[2:, 1:-1]), (square[1:-1, :-2], square[1:-1, 2:])


def outline_of(mask: np.ndarray) -> np.ndarray:
    """Where the value changes, for a mask of H x W or H x W x C."""
    rows, columns = ((2 * np.arange(SIDE) + 1) * length // (2 * SIDE) for length in mask.shape[:2])
    square = np.nan_to_num(mask[np.ix_(rows, columns)]).reshape(SIDE, SIDE, -1)
    down, across = ((one != other).any(axis=2) for one, other in _steps(square))
    return down | across


def contrast_of(square: np.ndarray) -> np.ndarray:
    """Per pixel of a SIDE x SIDE x C image: its edge strength less that nearby, in standard deviations."""
    edges = sum(np.square(one - other).sum(axis=2) for one, other in _steps(square)) ** 0.25
    padded, side = np.pad(edges, _SHIFT, mode='reflect'), len(edges)
    offsets = (0, _SHIFT, 2 * _SHIFT)
    nearby = sum(padded[top : top + side, left : left + side] for top in offsets for left in offsets) - edges
    return (edges - nearby / 8) / (edges.std() or 1)


def can_be_judged(outline: np.ndarray) -> bool:
    return _FEWEST_OUTLINE_PIXELS <= int(np.count_nonzero(outline)) < _MOST_OUTLINE_SHARE * outline.size


def score(contrast: np.ndarray, outline: np.ndarray) -> float:
    """Near 0 for an outline that has nothing to do with the image."""
    return float(contrast[outline].mean()) if can_be_judged(outline) else 0.0


def chance(contrast: np.ndarray, outline: np.ndarray) -> float:
    """The standard deviation of the score over every place where the outline could lie. It is large for small ones."""
    shape = SIDE, SIDE
    everywhere = np.fft.irfft2(np.fft.rfft2(contrast, shape) * np.fft.rfft2(outline, shape).conj(), shape)
    return float(everywhere.std() / max(1, np.count_nonzero(outline)))
