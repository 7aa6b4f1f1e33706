"""Merging the masks of one image, where each shows other objects on a ground of 0."""

from __future__ import annotations

from typing import Sequence

import numpy as np
from PIL import Image

from mmseg_guard.data.decode import Unreadable, read_mask
from mmseg_guard.errors import CannotRun

# Objects seldom overlap, so masks that both mark this much of an image have another ground than 0.
_LARGEST_OVERLAP = 0.5
_WHITE = 255


def _read_layer(path: str) -> np.ndarray:
    """Height x width x bands, with one band for greys. One dataset may save white as a bit, a byte or a colour."""
    try:
        mask = read_mask(path)
    except Unreadable as problem:
        raise CannotRun(f'{path} cannot be merged: {problem}') from problem
    pixels = np.atleast_3d(mask.pixels)
    if mask.storage.bits == 1 and mask.storage.mode != 'P':
        pixels = np.where(pixels, _WHITE, 0).astype(np.uint8)
    if mask.storage.mode in ('LA', 'RGBA'):
        pixels = np.where(pixels[..., -1:], pixels[..., :-1], 0)
    if mask.storage.lossy or pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):
        raise CannotRun(f'{path} cannot be merged: only lossless 8-bit masks of ids or colours can')
    return pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels


def merge_masks(paths: Sequence[str]) -> Image.Image:
    merged = _read_layer(paths[0])
    for path in paths[1:]:
        layer = _read_layer(path)
        problem = f'{path} cannot be merged with {paths[0]}'
        if layer.shape[:2] != merged.shape[:2]:
            raise CannotRun(f'{problem}: their sizes differ')
        marked = layer.max(axis=2) > 0
        overlap = marked & merged.any(axis=2)
        if overlap.mean() > _LARGEST_OVERLAP:
            raise CannotRun(f'{problem}: 0 is not their background')
        if (layer != merged)[overlap].any():
            raise CannotRun(f'{problem}: they give some pixels different values')
        merged = np.where(marked[..., None], layer, merged)
    return Image.fromarray(merged[..., 0] if merged.shape[2] == 1 else merged)
