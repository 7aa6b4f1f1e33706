"""Saying where in a mask the offending pixels are. This runs only after a fault is found."""

from __future__ import annotations

import os
from typing import Sequence

import numpy as np

from mmseg_guard.common.values import Value
from mmseg_guard.common.wording import count
from mmseg_guard.core.findings import Example
from mmseg_guard.data.decode import Unreadable, read_mask


def _span(axis: str, hits: np.ndarray | np.bool_) -> str:
    first, last = np.flatnonzero(hits)[[0, -1]].tolist()
    return f'{axis} {first}' if first == last else f'{axis}s {first}..{last}'


def describe_place(marked: np.ndarray) -> str:
    """ "4 pixels in rows 10..11, columns 3..4", for a boolean array of any rank."""
    number = int(np.count_nonzero(marked))
    if marked.ndim == 2:
        spans = f'{_span("row", marked.any(axis=1))}, {_span("column", marked.any(axis=0))}'
        return f'{count(number, "pixel")} in {spans}'
    first = [int(index) for index in np.unravel_index(int(marked.argmax()), marked.shape or (1,))]
    return f'{count(number, "element")}, the first at index {first}'


def pixels_holding(pixels: np.ndarray, values: Sequence[Value]) -> np.ndarray:
    """H x W, true where the mask has one of these stored values."""
    if pixels.ndim == 3:
        marked = np.zeros(pixels.shape[:2], bool)
        for color in values:
            marked |= (pixels == color).all(axis=2)
        return marked
    if pixels.dtype == np.uint8:
        return np.isin(np.arange(256), values)[pixels]
    marked = np.isin(pixels, values)
    if np.isnan(values).any():
        marked |= np.isnan(pixels)
    return marked


def locate(example: Example) -> str:
    """The file's name, and the place of its offending pixels. Empty if the file can no longer tell."""
    try:
        pixels = read_mask(example.mask).pixels if example.labels is None else example.labels
        marked = pixels_holding(pixels, example.offending)
    except (Unreadable, MemoryError, ValueError):
        return ''
    if not marked.any():
        return ''
    return f'{os.path.basename(example.mask)}: {describe_place(marked)}'
