"""The quick test of a label map: is every label a class, or ignored?"""

from __future__ import annotations

from typing import Any

import numpy as np

from mmseg_guard.core.model import Contract

# So many labels fit the processor's cache.
_BLOCK = 2**16


def labels_are_valid(labels: np.ndarray, num_classes: int, ignore_index: int | None) -> bool:
    """Whether every integer label is a class or ignored. This runs on every sample, so it only reads and compares."""
    if labels.size == 0:
        return True
    if labels.dtype == np.uint8:
        return _block_is_valid(labels, num_classes, ignore_index)
    if not labels.dtype.isnative or labels.dtype.itemsize == 1:
        return not invalid_pixels(labels, num_classes, ignore_index).any()
    # Seen as unsigned, a negative label is a huge one, so one maximum bounds both ends.
    flat = labels.reshape(-1).view(f'u{labels.dtype.itemsize}')
    limits = np.iinfo(labels.dtype)
    ignored = None
    if ignore_index is not None and limits.min <= ignore_index <= limits.max:
        ignored = ignore_index % 2**limits.bits
    classes = min(num_classes, limits.max + 1)
    # Blocks stay in the processor's cache for their second pass.
    return all(_block_is_valid(flat[start : start + _BLOCK], classes, ignored) for start in range(0, flat.size, _BLOCK))


def _block_is_valid(block: np.ndarray, num_classes: int, ignored: int | None) -> bool:
    highest = int(block.max())
    if highest < num_classes:
        return True
    if highest != ignored:
        return False
    if highest == 255:
        # Adding one wraps the ignore value round to 0.
        return int((block.astype(np.uint8, copy=False) + np.uint8(1)).max()) <= num_classes
    kind = block.dtype.type
    return np.count_nonzero(block >= kind(num_classes)) == np.count_nonzero(block == kind(highest))


def invalid_pixels(labels: np.ndarray, num_classes: int, ignore_index: int | None) -> np.ndarray:
    """True where a label is neither a class nor ignored. Fractions and NaN are neither."""
    wide = labels if labels.dtype.kind == 'f' else labels.astype(np.int64)
    with np.errstate(invalid='ignore'):
        valid = (wide >= 0) & (wide < num_classes)
        if labels.dtype.kind == 'f':
            valid &= wide == np.floor(wide)
    if ignore_index is not None:
        valid = valid | (wide == ignore_index)
    return ~valid


def as_array(labels: Any) -> np.ndarray:
    """A numpy view of an array or a CPU tensor."""
    if hasattr(labels, 'detach'):
        tensor = labels.detach().cpu()
        if 'bfloat' in str(tensor.dtype):
            # numpy has no such type.
            tensor = tensor.float()
        labels = tensor.numpy()
    array = np.asarray(labels)
    if array.dtype.kind not in 'biuf':
        raise ValueError(f'labels must be an array or a tensor of numbers, not {type(labels).__name__} ({array.dtype})')
    return array


def has_channels(labels: np.ndarray) -> bool:
    """Whether the last axis holds colour channels. Volumes and one-hot planes are wider than that."""
    return labels.ndim >= 3 and 2 <= labels.shape[-1] <= 4 and min(labels.shape[-3:-1]) > 1


def labels_pass(labels: np.ndarray, contract: Contract) -> bool:
    """As ``labels_are_valid``, for labels of any type."""
    if labels.dtype.kind in 'iu':
        return labels_are_valid(labels, contract.num_classes, contract.ignore_index)
    return not invalid_pixels(labels, contract.num_classes, contract.ignore_index).any()


def distinct_values(labels: np.ndarray) -> set[float]:
    """Counting is several times quicker than the sort of ``np.unique``."""
    if labels.dtype.kind in 'iu' and labels.size and labels.min() >= 0 and labels.max() < _BLOCK:
        return set(np.flatnonzero(np.bincount(labels.reshape(-1).astype(np.intp, copy=False))).tolist())
    return set(np.unique(labels).tolist())


def bad_values(labels: np.ndarray, contract: Contract) -> dict[float, int]:
    """Pixels per value that is neither a class nor ignored."""
    bad = labels[invalid_pixels(labels, contract.num_classes, contract.ignore_index)]
    values, counts = np.unique(bad[bad == bad], return_counts=True)
    found = dict(zip(values.tolist(), counts.tolist()))
    nans = bad.size - sum(found.values())
    if nans:
        found[float('nan')] = nans
    return found
