"""What a decoder makes of a mask's stored values: its own answer where it was asked, and else a prediction."""

from __future__ import annotations

import numpy as np

from mmseg_guard.common.values import TextEnum
from mmseg_guard.core.stored import Loaded, MaskFacts, Storage


class MaskState(TextEnum):
    """What the pipeline makes of a mask."""

    # One label per pixel.
    LABELS = 'labels'
    CHANNELS = 'channels'
    # One of our transforms stops at it.
    REFUSED = 'refused'
    UNDECODABLE = 'undecodable'
    # The decoder gives other numbers than the file stores.
    MISREAD = 'misread'


def decoded_values(facts: MaskFacts, decoder: str) -> np.ndarray | MaskState:
    """One row with an entry per stored value, or the state of a mask that gives no such row."""
    if facts.loaded and facts.loaded.decoder == decoder:
        return _by_the_decoder(facts, facts.loaded)
    return _by_prediction(facts, decoder)


def _can_decode(storage: Storage, decoder: str) -> bool:
    if decoder == 'tifffile':
        return storage.format == 'TIFF'
    if decoder == 'cv2':
        return storage.format != 'GIF' and storage.mode not in ('int64', 'uint64')
    return storage.pillow_opens


def grey_scale(storage: Storage) -> int:
    """Pillow and cv2 stretch 2- and 4-bit grey to 0..255."""
    return 255 // (2**storage.bits - 1) if storage.mode == 'L' and storage.bits in (2, 4) else 1


def _decoded(facts: MaskFacts, decoder: str) -> np.ndarray:
    storage = facts.storage
    if decoder == 'cv2' and storage.mode == 'P':
        return np.array([facts.colors])
    row = np.array([facts.values])
    if decoder == 'tifffile':
        return row
    if decoder == 'cv2' and storage.mode == '1':
        return row * 255
    if decoder == 'cv2' and storage.mode == 'LA':
        return row[..., [0, 0, 0, 1]]
    return row * grey_scale(storage)


def cast_to_bytes(decoded: np.ndarray) -> np.ndarray:
    """As LoadAnnotations does."""
    with np.errstate(invalid='ignore'):
        return decoded.astype(np.int64).astype(np.uint8)


def _is_one_hot(facts: MaskFacts) -> bool:
    return facts.storage.channels > 1 and np.count_nonzero(facts.values, axis=1).max() <= 1


def _by_prediction(facts: MaskFacts, decoder: str) -> np.ndarray | MaskState:
    storage = facts.storage
    if not _can_decode(storage, decoder):
        return MaskState.CHANNELS if storage.mode == 'bands' and decoder == 'pillow' else MaskState.UNDECODABLE
    if storage.pages > 1 and decoder == 'tifffile':
        return MaskState.CHANNELS
    return _decoded(facts, decoder)


def _by_the_decoder(facts: MaskFacts, loaded: Loaded) -> np.ndarray | MaskState:
    storage = facts.storage
    if loaded.error:
        return MaskState.CHANNELS if storage.mode == 'bands' else MaskState.UNDECODABLE
    if not loaded.values and storage.lossy:
        # Two JPEG libraries differ in their noise.
        return _decoded(facts, loaded.decoder)
    if not loaded.values:
        return MaskState.MISREAD if len(loaded.shape) == 2 else MaskState.CHANNELS
    row = np.array([loaded.values])
    if row.ndim == 2 and _is_one_hot(facts):
        # With a band per class, the one band that is loaded is no label map.
        return MaskState.CHANNELS
    holds_plain_numbers = storage.channels == 1 and storage.bits >= 8 and storage.mode != 'P' and not storage.lossy
    if row.ndim == 2 and holds_plain_numbers:
        stored = np.array([facts.values])
        return stored if np.array_equal(cast_to_bytes(row), cast_to_bytes(stored)) else MaskState.MISREAD
    return row
