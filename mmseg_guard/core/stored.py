"""How a mask is stored and what it holds, as plain data."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

from mmseg_guard.common.values import Value


class Storage(NamedTuple):
    """How a mask is stored, told by its content."""

    format: str
    # Pillow's name for the layout (1, L, P, LA, RGB, RGBA, I;16, I, F), or "bands" where it has none.
    mode: str
    bits: int = 8
    channels: int = 1
    lossy: bool = False
    pages: int = 1
    orientation: int = 1
    geo: bool = False
    nodata: str = ''
    pillow_opens: bool = True


class StoredMask(NamedTuple):
    # H x W, or H x W x C in the file's channel order. Palette files give indices, 2- and 4-bit greys their ids.
    pixels: np.ndarray
    storage: Storage
    palette: tuple[int, ...] = ()
    # A decoder treats files of one storage and one layout alike. Empty where that is not known.
    layout: tuple[Any, ...] = ()


NAN = float('nan')


class Loaded(NamedTuple):
    """What the run's own decoder made of a mask."""

    decoder: str
    shape: tuple[int, ...] = ()
    # Per stored value, with colours in RGB order. Empty where one stored value is loaded as several.
    values: tuple[Value, ...] = ()
    # Why it failed.
    error: str = ''
    # What is wrong with a file that it still loads.
    damage: str = ''


class MaskFacts(NamedTuple):
    storage: Storage
    width: int
    height: int
    values: tuple[Value, ...]
    counts: tuple[int, ...]
    # Per value: the pixels that lie strictly between their two neighbours, as blended edges do.
    between: tuple[int, ...]
    # Runs of equal pixels along the rows: a measure of how much edge there is.
    runs: int
    # Per value, for a palette file: its colour.
    colors: tuple[tuple[int, ...], ...] = ()
    # A corner pixel is 255, as with a no-data border or the fill of a turned tile.
    void_corner: bool = False
    # None where the decoder was not asked.
    loaded: Loaded | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_facts, tuple(self)


def restore_facts(storage: Storage, width: int, height: int, values: Sequence[Value], *rest: Any) -> MaskFacts:
    """Facts back from a worker, a rank or the cache. NaN equals no other NaN, so all must be one object to be a key."""
    return MaskFacts(storage, width, height, tuple(NAN if value != value else value for value in values), *rest)
