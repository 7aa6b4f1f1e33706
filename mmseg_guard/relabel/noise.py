"""Finding the true values under JPEG noise and blended edges."""

from __future__ import annotations

import collections
from typing import Collection, Sequence

import numpy as np

from mmseg_guard.labels.mapping import Stored
from mmseg_guard.labels.ops import GREY_TOLERANCE
from mmseg_guard.relabel.mask_sets import MaskKind, MaskSet

Color = Sequence[float]
# How far noise moves most pixels, and how far apart two colours must be to survive it.
_NEAR, _APART = 48, 24


def _noisy_keys(part: MaskSet) -> list[Stored]:
    return [key for key in part.tallies if key.rgb[0] >= 0 and key not in part.stored.no_data]


def two_levels(part: MaskSet) -> tuple[float, float] | None:
    """The dark and the bright level, if these masks are grey and hold just two."""
    keys = _noisy_keys(part)
    if part.transparent or any(max(key.rgb) - min(key.rgb) > GREY_TOLERANCE for key in keys):
        return None
    pixels: collections.Counter[float] = collections.Counter()
    for key in keys:
        pixels[key.rgb[1]] += part.tallies[key].pixels
    highest = max(pixels, default=0)
    if highest <= 1:
        return 0, 1
    if highest <= 3:
        return (0, 1) if part.kind == MaskKind.LOSSY and pixels[2] + pixels[3] < pixels[1] / 3 else None
    bright = max((level for level in pixels if 2 * level > highest), key=pixels.__getitem__)
    bright = 255 if 223 < highest <= 255 and (bright > 223 or part.kind == MaskKind.SOFT) else bright
    lit = sum(number for level, number in pixels.items() if 8 * level > bright)
    # Noise spreads over many levels. A third class piles up on one.
    middle = max((number for level, number in pixels.items() if bright < 8 * level < 7 * bright), default=0)
    is_flat = middle < (0.25 if part.kind == MaskKind.SOFT else 0.08) * lit
    # A file of 0 and 1 among files of 0 and 255 would lose its foreground.
    faint = any(
        0 < max(key.rgb[1] for key in held) <= 3 for group in part.groups for held in group.value_sets() if held
    )
    return (0, bright) if is_flat and not faint and bright > 8 else None


def explains(colors: Collection[Color], part: MaskSet) -> bool:
    """Whether nearly all pixels lie close to one of these colours, and no other colour is common."""
    if len(colors) < 2:
        return False
    anchors, keys = np.array(list(colors), float), _noisy_keys(part)
    gaps = np.abs(anchors[:, None] - anchors[None]).max(axis=2) + np.eye(len(anchors)) * 255
    distances = np.abs(np.array([key.rgb for key in keys], float)[:, None] - anchors[None]).max(axis=2)
    shares = np.array([part.tallies[key].pixels for key in keys]) / part.stored.pixels
    shown = np.unique(distances.argmin(axis=1)[distances.min(axis=1) <= _APART / 2])
    if not len(shown) or gaps[shown].min() < _APART:
        return False
    far = distances.min(axis=1) > min(_NEAR, gaps[shown].min() / 2)
    return shares[~far].sum() >= 0.75 and not (shares[far] > 0.01).any()
