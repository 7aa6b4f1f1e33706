"""Facts about one file: small enough to cache, and free of any verdict."""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple, Union

import numpy as np
from PIL import Image

from mmseg_guard.common.values import Value
from mmseg_guard.core.stored import NAN, Loaded, MaskFacts, Storage, StoredMask, restore_facts
from mmseg_guard.data.decode import ProblemKind, Unreadable, can_be_labels, channels_of, read_mask, without_bools
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.image_header import ImageFacts, measure_image
from mmseg_guard.data.loaded import ask_decoder, load_mask, needs_asking
from mmseg_guard.data.pixels import measure_pixels, restore_pixels
from mmseg_guard.errors import Unknown

# Only photos and noise hold more distinct values than this. The commonest are kept.
MAX_VALUES = 1024
# A mask is counted in chunks of rows, which bounds the memory for its runs.
_CHUNK_PIXELS = 2**22
# A block's flags stay in the processor's cache, and in memory that the allocator keeps.
_BLOCK_PIXELS = 2**17
# With shorter runs than this on average, a histogram is quicker than counting by runs.
_SHORTEST_RUNS = 4


class Problem(NamedTuple):
    """Stands in place of the facts of a file that cannot be measured."""

    kind: ProblemKind
    detail: str


Facts = Union[MaskFacts, ImageFacts, Problem]


class Measurement(NamedTuple):
    """Something that a scan can find out, share among workers and cache."""

    # Raise it when the facts change, and those that are cached are measured again.
    version: int
    # Takes a path or bytes, or a tuple of them, and the run's decoder. Gives a named tuple of plain values.
    measure: Callable[[Any, Decoder | None], Any]
    # Makes the facts again from plain tuples.
    restore: Callable[[Any], Any]


def measure_file(kind: str, source: Any, decoder: Decoder | None = None) -> Any:
    """The facts that this measurement finds in a path or bytes, or the ``Problem``. ``decoder`` is the run's."""
    try:
        return MEASUREMENTS[kind].measure(source, decoder)
    except Unreadable as error:
        return Problem(error.kind, str(error))
    except Unknown as reason:
        return Problem(ProblemKind.UNSUPPORTED, str(reason))
    except MemoryError:
        return Problem(ProblemKind.UNSUPPORTED, 'there is not enough memory to measure it')


@functools.lru_cache(maxsize=256)
def _shared_storage(fields: tuple[Any, ...]) -> Storage:
    """One object for the many masks that are stored alike."""
    return Storage._make(fields)


def _restore_mask(fields: Any) -> MaskFacts:
    storage, loaded = _shared_storage(fields[0]), fields[-1]
    if storage.bits <= 8 and not loaded:
        # The usual mask, which can hold no NaN.
        return MaskFacts._make((storage, *fields[1:]))
    return restore_facts(storage, *fields[1:-1], loaded and Loaded(*loaded))


def _measure_header(source: str | bytes, decoder: Decoder | None) -> ImageFacts:
    return measure_image(source, decoder or Decoder())


def _measure_mask_file(source: str | bytes, decoder: Decoder | None) -> MaskFacts:
    try:
        mask = read_mask(source, decoder.backend if decoder else 'pillow')
    except Unreadable as problem:
        if decoder is None or problem.is_final:
            raise
        return _measure_as_loaded(source, decoder, problem)
    facts = measure_mask(mask)
    if decoder is None or not needs_asking(mask, decoder):
        return facts
    try:
        loaded = ask_decoder(source, decoder, mask, facts.values)
    except Unknown:
        return facts
    if loaded.values:
        # The decoder may have turned it.
        facts = facts._replace(height=loaded.shape[0], width=loaded.shape[1])
    return facts._replace(loaded=loaded)


def _measure_as_loaded(source: str | bytes, decoder: Decoder, problem: Unreadable) -> MaskFacts:
    """For a file that we cannot read, and the run's decoder perhaps can."""
    try:
        pixels = load_mask(source, decoder)
        header = measure_image(source, decoder)
    except Unknown:
        raise problem from None
    except Unreadable:
        # The decoder's own failure tells more only where we lacked a codec.
        if problem.kind is ProblemKind.UNSUPPORTED:
            raise
        raise problem from None
    if not can_be_labels(pixels) or not pixels.size:
        raise problem
    facts = measure_array(pixels)
    storage = facts.storage._replace(format=header.format, lossy=header.format == 'JPEG', pillow_opens=False)
    loaded = Loaded(decoder.backend, pixels.shape, facts.values, damage=header.damage)
    return facts._replace(storage=storage, loaded=loaded)


MEASUREMENTS = {
    'mask': Measurement(2, _measure_mask_file, _restore_mask),
    'image': Measurement(1, _measure_header, ImageFacts._make),
    'pixels': Measurement(1, measure_pixels, restore_pixels),
}


class _Counted(NamedTuple):
    """What one chunk holds. The three lists have an entry per value."""

    values: list[Value]
    counts: list[int]
    between: list[int]
    runs: int


def measure_mask(mask: StoredMask) -> MaskFacts:
    """Count the pixels of each value, and those that lie on blended edges."""
    pixels = mask.pixels
    height, width = pixels.shape[:2]
    counts: dict[Value, int] = {}
    between: dict[Value, int] = {}
    runs = 0
    rows = max(1, _CHUNK_PIXELS // max(width, 1))
    for top in range(0, height, rows):
        chunk = np.ascontiguousarray(pixels[top : top + rows])
        counted = _colors(chunk) if chunk.ndim == 3 else _levels(chunk)
        runs += counted.runs
        for value, number, blended in zip(counted.values, counted.counts, counted.between):
            key = NAN if value != value else value
            counts[key] = counts.get(key, 0) + number
            between[key] = between.get(key, 0) + blended
    commonest = sorted(counts, key=counts.__getitem__, reverse=True)[:MAX_VALUES]
    values = tuple(sorted(commonest, key=lambda value: (value is NAN, value)))
    return MaskFacts(
        mask.storage,
        width,
        height,
        values,
        tuple(counts[value] for value in values),
        tuple(between[value] for value in values),
        runs,
        _palette_colors(mask.palette, values),
        void_corner=255 in counts and _has_255_in_a_corner(pixels),
    )


def _palette_colors(palette: tuple[int, ...], indexes: tuple[Value, ...]) -> tuple[tuple[int, ...], ...]:
    """Empty for a file with no palette. An index past the palette's end is black."""
    if not palette:
        return ()
    full = palette + (0, 0, 0) * 256
    return tuple(full[3 * index : 3 * index + 3] for index in indexes if isinstance(index, int))


def _has_255_in_a_corner(pixels: np.ndarray) -> bool:
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
    return bool((corners == 255).any())


def _run_starts(flat: np.ndarray) -> np.ndarray:
    """Where each run of equal pixels starts. ``flat`` has one row per pixel, and may have a column per channel."""
    starts = [np.zeros(1, np.intp)]
    for first in range(1, len(flat), _BLOCK_PIXELS):
        block = flat[first - 1 : first + _BLOCK_PIXELS]
        changes = block[1:] != block[:-1]
        if changes.ndim == 2:
            changes = functools.reduce(np.logical_or, changes.T)
        starts.append(changes.nonzero()[0] + first)
    return np.concatenate(starts)


def _is_between(one: np.ndarray, middle: np.ndarray, other: np.ndarray) -> np.ndarray:
    with np.errstate(invalid='ignore'):
        return ((one < middle) & (middle < other)) | ((one > middle) & (middle > other))


def _blended_runs(flat: np.ndarray, width: int, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indexes of the runs that are one pixel thick, with a lower value on one side and a higher on the other."""
    # Left and right: the runs of one pixel, unless it is the first or the last of its row.
    dots = np.flatnonzero(lengths == 1)
    dots = dots[(starts[dots] + 1) % width > 1]
    places = starts[dots]
    across = dots[_is_between(flat[places - 1], flat[places], flat[places + 1])]
    # Above and below: the runs that do not touch the top or the bottom row.
    first = np.searchsorted(starts, width)
    last = np.searchsorted(starts + lengths, flat.size - width, 'right')
    lines = np.arange(first, last)
    # Both ends and the middle: where three classes meet, one end of a thick region is between the other two.
    for halves in (0, 2, 1):
        probes = starts[lines] + (lengths[lines] - 1) * halves // 2
        lines = lines[_is_between(flat[probes - width], flat[probes], flat[probes + width])]
    return np.union1d(across, lines)


def _levels(chunk: np.ndarray) -> _Counted:
    """Count by runs: a mask has few, so this is far quicker than sorting or binning every pixel."""
    flat = chunk.reshape(-1)
    starts = _run_starts(flat)
    if flat.dtype == np.uint8 and len(starts) > flat.size // _SHORTEST_RUNS:
        bins = np.array(Image.fromarray(chunk).histogram())
        present = np.flatnonzero(bins)
        return _Counted(list(present.tolist()), bins[present].tolist(), [0] * len(present), len(starts))
    heads, lengths = flat[starts], np.diff(starts, append=flat.size)
    blended = _blended_runs(flat, chunk.shape[1], starts, lengths)
    levels: np.ndarray
    slots: np.ndarray
    if flat.dtype == np.uint8:
        levels, slots = np.arange(256), heads
    else:
        levels, slots = np.unique(heads, return_inverse=True)
    counts = np.bincount(slots, lengths).astype(np.int64)
    between = np.bincount(slots[blended], lengths[blended], len(counts)).astype(np.int64)
    present = _commonest(counts)
    return _Counted(levels[present].tolist(), counts[present].tolist(), between[present].tolist(), len(starts))


def _colors(chunk: np.ndarray) -> _Counted:
    flat = chunk.reshape(-1, chunk.shape[2])
    starts = _run_starts(flat)
    lengths = np.diff(starts, append=len(flat))
    heads = np.nan_to_num(flat[starts])
    if heads.dtype == np.uint8 and heads.shape[1] <= 4:
        # One number per colour sorts far quicker than rows do.
        numbers = heads @ 256 ** np.arange(heads.shape[1])
        _, first, slots = np.unique(numbers, return_index=True, return_inverse=True)
    else:
        _, first, slots = np.unique(heads, axis=0, return_index=True, return_inverse=True)
    counts = np.bincount(slots.reshape(-1), lengths).astype(np.int64)
    present = _commonest(counts)
    colors: list[Value] = [tuple(color) for color in heads[first[present]].tolist()]
    return _Counted(colors, counts[present].tolist(), [0] * len(present), len(starts))


def _commonest(counts: np.ndarray) -> np.ndarray:
    """The positions of the counts that are not 0, or of the largest if there are too many."""
    present = np.flatnonzero(counts)
    if len(present) <= MAX_VALUES:
        return present
    return np.argsort(-counts, kind='stable')[:MAX_VALUES]


def measure_array(labels: np.ndarray) -> MaskFacts:
    """Facts about labels held in memory, as if they were a lossless file."""
    pixels = np.atleast_2d(without_bools(labels))
    channels = channels_of(pixels)
    plain = Storage('array', 'L' if channels == 1 else 'bands', pixels.dtype.itemsize * 8, channels)
    return measure_mask(StoredMask(pixels, plain))
