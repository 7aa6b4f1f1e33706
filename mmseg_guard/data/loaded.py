"""Comparing what a mask file stores with what the run's own decoder makes of it."""

from __future__ import annotations

import functools
from typing import Iterator, Sequence

import numpy as np

from mmseg_guard.common.values import Value
from mmseg_guard.core.stored import Loaded, Storage, StoredMask
from mmseg_guard.data.decode import ProblemKind, Unreadable
from mmseg_guard.data.decoders import Decoder, swap_red_and_blue

# A second copy of a larger mask is not worth its memory, and the prediction stands.
_MOST_PIXELS = 2**28
_MOST_VALUES = 256


def needs_asking(mask: StoredMask, decoder: Decoder) -> bool:
    """Most files are read with Pillow here, so its answer for them is already known."""
    storage = mask.storage
    is_deep_color = storage.bits > 8 and storage.channels > 1
    is_known = decoder.backend == 'pillow' and storage.format != 'TIFF' and not is_deep_color
    return not is_known and mask.pixels.size <= _MOST_PIXELS


def load_mask(source: str | bytes, decoder: Decoder) -> np.ndarray:
    """The decoder's pixels, with colours in RGB order. Raises as ``Decoder.decode`` does."""
    pixels = decoder.decode(source)
    pixels = pixels if decoder.backend == 'tifffile' else swap_red_and_blue(pixels)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    return pixels.astype(np.uint8) if pixels.dtype == bool else pixels


def ask_decoder(source: str | bytes, decoder: Decoder, mask: StoredMask, values: Sequence[Value]) -> Loaded:
    """``values`` are the distinct values of ``mask``. Raises ``Unknown`` if the decoder cannot be asked.

    A dataset's masks are saved alike, so most need no second decode.
    """
    as_stored = Loaded(decoder.backend, mask.pixels.shape, tuple(values))
    is_plain = mask.layout and mask.storage.orientation == 1 and len(values) <= _MOST_VALUES
    agreed = _loaded_as_stored(decoder, mask.storage, mask.layout) if is_plain and not mask.palette else set()
    if agreed.issuperset(values):
        return as_stored
    loaded = _compare(source, decoder, mask, values)
    if loaded == as_stored and len(agreed) <= _MOST_VALUES:
        agreed.update(values)
    return loaded


@functools.lru_cache(maxsize=64)
def _loaded_as_stored(decoder: Decoder, storage: Storage, layout: tuple[object, ...]) -> set[Value]:
    """The values that this decoder was seen to load unchanged from such files."""
    return set()


def _compare(source: str | bytes, decoder: Decoder, mask: StoredMask, values: Sequence[Value]) -> Loaded:
    try:
        pixels = load_mask(source, decoder)
    except Unreadable as failure:
        if failure.kind is not ProblemKind.REFUSED:
            raise
        return Loaded(decoder.backend, error=str(failure))
    aligned = [stored for stored in _turns(mask) if stored.shape[:2] == pixels.shape[:2] and pixels.ndim in (2, 3)]
    if any(np.array_equal(stored, pixels) for stored in aligned):
        return Loaded(decoder.backend, pixels.shape, tuple(values))
    for stored in aligned:
        table = _value_table(stored, pixels)
        if table is not None:
            return Loaded(decoder.backend, pixels.shape, tuple(table[_key(value)] for value in values))
    return Loaded(decoder.backend, pixels.shape)


def _turns(mask: StoredMask) -> Iterator[np.ndarray]:
    """Decoders disagree on a TIFF's orientation tag, and some apply it twice."""
    if mask.storage.orientation == 1:
        yield mask.pixels
        return
    for pixels in (mask.pixels, mask.pixels.swapaxes(0, 1)):
        yield from (np.rot90(pixels, quarters) for quarters in range(4))


def _key(value: Value) -> Value | None:
    return None if value != value else value


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    """A row of bytes per pixel. NaN then equals itself."""
    return np.ascontiguousarray(pixels).view(np.uint8).reshape(pixels.shape[0] * pixels.shape[1], -1)


def _value_table(stored: np.ndarray, loaded: np.ndarray) -> dict[Value | None, Value] | None:
    """What each stored value is loaded as. None if one value is loaded as several."""
    both = np.hstack([_as_bytes(stored), _as_bytes(loaded)])
    # Only the first pixel of each run needs sorting.
    starts = np.flatnonzero(np.r_[True, (both[1:] != both[:-1]).any(axis=1)])
    distinct = starts[np.unique(both[starts], axis=0, return_index=True)[1]]
    rows, columns = np.divmod(distinct, stored.shape[1])
    table: dict[Value | None, Value] = {}
    for old, new in zip(_values(stored[rows, columns]), _values(loaded[rows, columns])):
        if _key(table.setdefault(_key(old), new)) != _key(new):
            return None
    return table


def _values(pixels: np.ndarray) -> list[Value]:
    return pixels.tolist() if pixels.ndim == 1 else [tuple(color) for color in np.nan_to_num(pixels).tolist()]
