"""Comparing what a mask file stores with what the run's own decoder makes of it."""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np

from mmseg_guard.common.values import Value
from mmseg_guard.core.stored import Loaded, Storage, StoredMask
from mmseg_guard.data.decode import ProblemKind, Unreadable, without_bools
from mmseg_guard.data.decoders import Decoder, swap_red_and_blue

# A second copy of a larger mask is not worth its memory, and the prediction stands.
_MOST_PIXELS = 2**28
# Bounds on what is remembered: the values of one kind of file, and the kinds.
_MOST_VALUES = 256
_MOST_KINDS = 64
# By decoder and kind of file: the values that it was seen to load unchanged.
_loaded_as_stored: dict[tuple[Decoder, Storage, tuple[object, ...]], set[Value]] = {}


def needs_asking(mask: StoredMask, decoder: Decoder) -> bool:
    """Most files are read with Pillow here, so its answer for them is already known."""
    storage = mask.storage
    is_deep_color = storage.bits > 8 and storage.channels > 1
    is_known = decoder.backend == 'pillow' and storage.format != 'TIFF' and not is_deep_color
    return not is_known and mask.pixels.size <= _MOST_PIXELS


def load_mask(source: str | bytes, decoder: Decoder) -> np.ndarray:
    """The decoder's pixels, with colours in RGB order. Raises as ``Decoder.decode`` does."""
    pixels = decoder.decode(source)
    if decoder.backend != 'tifffile':
        pixels = swap_red_and_blue(pixels)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    return without_bools(pixels)


def ask_decoder(source: str | bytes, decoder: Decoder, mask: StoredMask, values: Sequence[Value]) -> Loaded:
    """``values`` are the distinct values of ``mask``. Raises ``Unknown`` if the decoder cannot be asked.

    A dataset's masks are saved alike, so most need no second decode.
    """
    as_stored = Loaded(decoder.backend, mask.pixels.shape, tuple(values))
    is_plain = mask.layout and mask.storage.orientation == 1 and len(values) <= _MOST_VALUES
    if not is_plain or mask.palette:
        return _compare(source, decoder, mask, values)
    if len(_loaded_as_stored) > _MOST_KINDS:
        _loaded_as_stored.clear()
    agreed = _loaded_as_stored.setdefault((decoder, mask.storage, mask.layout), set())
    if agreed.issuperset(values):
        return as_stored
    loaded = _compare(source, decoder, mask, values)
    if loaded == as_stored and len(agreed) <= _MOST_VALUES:
        agreed.update(values)
    return loaded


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
    """NaN equals nothing, so None stands for it."""
    return None if value != value else value


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    """A row of bytes per pixel. NaN then equals itself."""
    return np.ascontiguousarray(pixels).view(np.uint8).reshape(pixels.shape[0] * pixels.shape[1], -1)


def _value_table(stored: np.ndarray, loaded: np.ndarray) -> dict[Value | None, Value] | None:
    """What each stored value is loaded as. None if one value is loaded as several."""
    both = np.hstack([_as_bytes(stored), _as_bytes(loaded)])
    # Only the first pixel of each run needs sorting.
    starts = np.flatnonzero(np.r_[True, (both[1:] != both[:-1]).any(axis=1)])
    _, distinct = np.unique(both[starts], axis=0, return_index=True)
    rows, columns = np.divmod(starts[distinct], stored.shape[1])
    table: dict[Value | None, Value] = {}
    for old, new in zip(_values(stored[rows, columns]), _values(loaded[rows, columns])):
        seen_before = table.setdefault(_key(old), new)
        if _key(seen_before) != _key(new):
            return None
    return table


def _values(pixels: np.ndarray) -> list[Value]:
    if pixels.ndim == 1:
        return pixels.tolist()
    return [tuple(color) for color in np.nan_to_num(pixels).tolist()]
