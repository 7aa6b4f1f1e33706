"""Array functions on label maps. The transforms, the prediction of labels and `fix` all use these.

What each does to a pixel depends only on the set of values in the mask, so running one on that set predicts it.
"""

from __future__ import annotations

from typing import Any, Iterable, Mapping, NamedTuple, Sequence

import numpy as np

from mmseg_guard.common.values import TextEnum
from mmseg_guard.labels.validity import invalid_pixels

# Lossy codecs move the channels of a grey pixel apart by a few levels.
GREY_TOLERANCE = 8
# The threshold between black and white.
MIDDLE_GREY = 127


class RefusalKind(TextEnum):
    COLORS_MERGED = 'colors-merged'
    COLOR_UNLISTED = 'color-unlisted'
    FOREGROUND_ERASED = 'foreground-erased'


class MaskProblem(NamedTuple):
    """Why an operation would destroy labels, and the values that it met."""

    kind: RefusalKind
    values: tuple[Any, ...]
    threshold: float | None = None


class UnfitMask(ValueError):
    """An operation refuses a mask whose labels it would destroy."""

    def __init__(self, refusal: MaskProblem) -> None:
        super().__init__(refusal)
        self.refusal = refusal


def widened_for(labels: np.ndarray, values: Iterable[int]) -> np.ndarray:
    """A copy whose dtype holds ``values`` exactly. OpenCV's resizes and warps take int16 and int32."""
    listed = list(values)
    if labels.dtype.kind == 'f':
        return labels.copy()
    own = np.dtype(np.uint8) if labels.dtype == bool else labels.dtype
    for dtype in (own, np.promote_types(own, np.int16), np.promote_types(own, np.int32)):
        if dtype.kind != 'f' and all(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max for value in listed):
            return labels.astype(dtype)
    return labels.astype(np.int64)


def ignore_invalid(labels: np.ndarray, num_classes: int, ignore_index: int) -> np.ndarray:
    """A copy in which every label that is no class is ignored."""
    result = widened_for(labels, [ignore_index])
    result[invalid_pixels(labels, num_classes, ignore_index)] = ignore_index
    return result


def reduce_zero(labels: np.ndarray) -> np.ndarray:
    """mmseg's ``reduce_zero_label`` on uint8: 0 and 255 become 255, the rest drop by one."""
    return np.where(labels == 255, labels, labels - np.uint8(1))


def remap(labels: np.ndarray, mapping: Mapping[int, int] | Mapping[float, int]) -> np.ndarray:
    """Apply every pair at once. Values not listed are kept."""
    result = widened_for(labels, mapping.values())
    if labels.dtype == np.uint8:
        table = np.arange(256).astype(result.dtype)
        for old, new in mapping.items():
            if old in range(256):
                table[int(old)] = new
        return table[labels]
    for old, new in mapping.items():
        is_old = np.isnan(labels) if old != old else labels == old
        result[is_old] = new
    return result


def is_grey(pixels: np.ndarray, tolerance: int = 0) -> bool:
    """Whether the colour channels of an H x W x C mask agree, and any alpha channel adds nothing to them."""
    channels = pixels.shape[2]
    if channels > 4:
        return False
    if channels >= 3:
        colour = pixels[..., :3]
        if (colour.max(axis=2) - colour.min(axis=2)).max() > tolerance:
            return False
    if channels in (1, 3):
        return True
    alpha, grey = pixels[..., -1], pixels[..., 0]
    if alpha.min() == alpha.max():
        return True
    only_background_is_transparent = not grey[alpha == 0].any()
    return bool(alpha.max() >= 255 and only_background_is_transparent and grey.any())


def distinct_colors(pixels: np.ndarray) -> list[tuple[int, ...]]:
    flat = pixels.reshape(-1, pixels.shape[-1])
    heads = flat[np.concatenate([[True], (flat[1:] != flat[:-1]).any(axis=1)])]
    return [tuple(color) for color in np.unique(heads, axis=0).tolist()]


def merge_channels(pixels: np.ndarray, tolerance: int = 0) -> np.ndarray:
    """One channel out of several that say the same. Channels are in RGB order."""
    if pixels.ndim == 2:
        return pixels
    if not is_grey(pixels, tolerance):
        raise UnfitMask(MaskProblem(RefusalKind.COLORS_MERGED, tuple(distinct_colors(pixels))))
    # Green has the least JPEG noise.
    channel = 1 if pixels.shape[2] >= 3 else 0
    return pixels[..., channel]


def binarize(pixels: np.ndarray, threshold: float = MIDDLE_GREY, invert: bool = False) -> np.ndarray:
    """0 and 1 from a black and white mask. A mask that holds 1 beside only 0 and 255 is in ids already."""
    grey = merge_channels(pixels, GREY_TOLERANCE)
    highest = grey.max() if grey.size else 0
    if highest <= 1:
        result = (grey > 0.5).astype(np.uint8)
    elif highest <= threshold:
        raise UnfitMask(MaskProblem(RefusalKind.FOREGROUND_ERASED, tuple(np.unique(grey).tolist()), threshold))
    elif highest == 255 and (grey == 1).any() and not ((grey > 1) & (grey < 255)).any():
        return remap(grey.astype(np.uint8), {0: 1, 1: 0} if invert else {})
    else:
        result = (grey > threshold).astype(np.uint8)
    return result ^ np.uint8(1) if invert else result


def colors_to_ids(pixels: np.ndarray, colors: Mapping[tuple[int, ...], int]) -> np.ndarray:
    """The id of each RGB pixel. Alpha is not looked at."""
    rgb = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]]
    rgb = rgb.astype(np.int32)
    packed = rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2]
    listed = sorted(colors)
    ids = np.array([colors[color] for color in listed])
    ids = ids.astype(widened_for(np.zeros(0, np.uint8), ids.tolist()).dtype)
    keys = np.array([red << 16 | green << 8 | blue for red, green, blue in listed], np.int32)
    slots = np.searchsorted(keys, packed).clip(max=len(keys) - 1)
    unlisted = keys[slots] != packed
    if unlisted.any():
        raise UnfitMask(MaskProblem(RefusalKind.COLOR_UNLISTED, tuple(distinct_colors(rgb[unlisted]))))
    return ids[slots]


def pad(array: np.ndarray, size: Sequence[int], value: float) -> np.ndarray:
    """Grow to at least ``size``, as (height, width), below and to the right."""
    shape = (max(size[0], array.shape[0]), max(size[1], array.shape[1]), *array.shape[2:])
    if shape == array.shape:
        return array
    result = np.full(shape, value, array.dtype)
    result[: array.shape[0], : array.shape[1]] = array
    return result
