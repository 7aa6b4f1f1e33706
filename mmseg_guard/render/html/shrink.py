"""Shrinking a mask of any size, type and channel count, without losing its offending pixels."""

from __future__ import annotations

import contextlib
from typing import Callable, NamedTuple, Sequence

import numpy as np

from mmseg_guard.common.values import Value

# Up to this many values, comparing with each is faster than a table or a search.
_FEW_VALUES = 4
# Enough specimens for the legend, however wide the mask is.
_VALUES_KEPT_PER_BAND = 64


class Marks(NamedTuple):
    """Where the offending pixels are."""

    pixels: int
    # One flag per thumbnail pixel, set if any pixel that it stands for offends.
    cells: np.ndarray
    # The (row, column) of one offending pixel, on an edge where there is one: the place to zoom in on.
    focus: tuple[int, int]
    # Some offending pixels from every part of the mask, so that the legend can name values that shrinking drops.
    specimens: np.ndarray


def fit(height: int, width: int, side: int) -> tuple[int, int]:
    """The shape, shrunk in proportion until neither side exceeds ``side``."""
    scale = min(1.0, side / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def shrink(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Nearest neighbour, so that no value is invented. Only the pixels that are kept are read."""
    return pixels[np.ix_(_starts(pixels.shape[0], shape[0]), _starts(pixels.shape[1], shape[1]))]


def span(start: int, length: int, limit: int) -> slice:
    """``length`` places from ``start`` on, moved or cut to lie between 0 and ``limit``."""
    start = max(0, min(start, limit - length))
    return slice(start, min(start + length, limit))


def _starts(length: int, parts: int) -> np.ndarray:
    return np.arange(parts, dtype=np.int64) * length // parts


def keys_of(pixels: np.ndarray) -> np.ndarray:
    """One comparable key per pixel: its bytes. NaN then equals NaN, and a colour is a single item."""
    if pixels.dtype.kind == 'f':
        with np.errstate(invalid='ignore'):
            # Adding zero turns -0.0 into 0.0.
            pixels = np.where(np.isnan(pixels), np.nan, pixels + 0).astype(pixels.dtype)
    raw = np.ascontiguousarray(pixels).reshape(*pixels.shape[:2], -1).view(np.uint8)
    used = raw.shape[2]
    if used > 8:
        return raw.view(f'V{used}')[..., 0]
    size = next(size for size in (1, 2, 4, 8) if size >= used)
    if size > used:
        raw = np.concatenate([raw, np.zeros((*raw.shape[:2], size - used), np.uint8)], axis=2)
    return raw.view(f'u{size}')[..., 0]


def value_of(pixel: np.ndarray) -> Value:
    """One pixel as a Python number, or a tuple of them."""
    return tuple(pixel.tolist()) if pixel.ndim else pixel.item()


def matcher(pixels: np.ndarray, values: Sequence[Value]) -> Callable[[np.ndarray], np.ndarray]:
    """A function that flags ``values`` in any part of ``pixels``."""
    storable = _storable(pixels, values)
    if not storable:
        return lambda part: np.zeros(part.shape[:2], bool)
    wanted = keys_of(np.array([storable], pixels.dtype))[0]
    if len(wanted) <= _FEW_VALUES:
        return lambda part: (keys_of(part) == wanted[:, None, None]).any(axis=0)
    if wanted.itemsize <= 2:
        table = np.zeros(2**16, bool)
        table[wanted] = True
        return lambda part: table.take(keys_of(part))
    ordered = np.sort(wanted)

    def search(part: np.ndarray) -> np.ndarray:
        keys = keys_of(part)
        return ordered.take(np.searchsorted(ordered, keys), mode='clip') == keys

    return search


def _storable(pixels: np.ndarray, values: Sequence[Value]) -> list[Value]:
    """The values that this mask could hold. A cast would turn 256 into 0, and mark innocent pixels."""
    kept = []
    for value in values:
        with contextlib.suppress(ValueError, OverflowError), np.errstate(all='ignore'):
            cast = np.array(value).astype(pixels.dtype)
            survives_the_cast = pixels.dtype.kind == 'f' or value_of(cast) == value
            if cast.shape == pixels.shape[2:] and survives_the_cast:
                kept.append(value)
    return kept


def find_marks(pixels: np.ndarray, flag: Callable[[np.ndarray], np.ndarray], shape: tuple[int, int]) -> Marks | None:
    """Look at every pixel, one band of rows at a time, so that a huge tile is never copied."""
    tops = _starts(pixels.shape[0], shape[0]).tolist()
    lefts = _starts(pixels.shape[1], shape[1])
    cells = np.zeros(shape, bool)
    bottoms = [*tops[1:], pixels.shape[0]]
    total = 0
    most_edges, focus = -1, (0, 0)
    specimens = []
    for index, (top, bottom) in enumerate(zip(tops, bottoms)):
        band = pixels[top:bottom]
        hits = flag(band)
        columns = hits.any(axis=0)
        if not columns.any():
            continue
        total += int(np.count_nonzero(hits))
        cells[index] = np.logical_or.reduceat(columns, lefts)
        chosen = np.flatnonzero(columns)
        chosen = chosen[:: 1 + len(chosen) // _VALUES_KEPT_PER_BAND]
        specimens.append(band[hits[:, chosen].argmax(axis=0), chosen])
        edges = hits[:, 1:] != hits[:, :-1]
        edge_count = int(np.count_nonzero(edges))
        if edge_count > most_edges:
            most_edges = edge_count
            row, column = _focus_in(hits, edges)
            focus = (top + row, column)
    if not total:
        return None
    return Marks(total, cells, focus, np.concatenate(specimens))


def _focus_in(hits: np.ndarray, edges: np.ndarray) -> tuple[int, int]:
    """The offending pixel at a band's middle edge. With no edge whole rows offend, and the first is taken."""
    places = np.argwhere(edges)
    if not len(places):
        return int(hits[:, 0].argmax()), 0
    row, left = places[len(places) // 2].tolist()
    column = left if hits[row, left] else left + 1
    return row, column
