"""Small generated datasets that the example configs train on."""

from __future__ import annotations

import os
from typing import Callable

import numpy as np
from PIL import Image, ImageDraw

_SPLITS = {'train': 120, 'val': 8}
_SIDE = 96
_SHAPE_SIDE = 24


def _crack(random: np.random.RandomState) -> np.ndarray:
    """A wandering line, saved as 0 and 255 as drawing tools do."""
    mask = Image.new('L', (_SIDE, _SIDE))
    start = random.randint(20, _SIDE - 20)
    turns = random.randint(-12, 13, 7)
    across = np.clip(start + np.cumsum(turns), 4, _SIDE - 4)
    along = np.linspace(0, _SIDE, len(turns))
    points = list(zip(along.tolist(), across.tolist()))
    ImageDraw.Draw(mask).line(points, fill=255, width=random.randint(4, 8), joint='curve')
    return np.array(mask).T if random.rand() < 0.5 else np.array(mask)


def _shapes(random: np.random.RandomState) -> np.ndarray:
    """Three classes on a background, in images of varied size, so that some need padding."""
    width, height = random.randint(48, _SIDE, 2).tolist()
    mask = Image.new('L', (width, height))
    draw = ImageDraw.Draw(mask)
    circle, square, oval = (draw.ellipse, _SHAPE_SIDE), (draw.rectangle, _SHAPE_SIDE), (draw.ellipse, _SHAPE_SIDE // 2)
    for label, (draw_shape, shape_height) in enumerate((circle, square, oval), start=1):
        left = random.randint(0, width - _SHAPE_SIDE)
        top = random.randint(0, height - _SHAPE_SIDE)
        draw_shape((left, top, left + _SHAPE_SIDE, top + shape_height), fill=label)
    return np.array(mask)


def _write(
    folder: str, draw_mask: Callable[[np.random.RandomState], np.ndarray], tints: dict[int, tuple[int, int, int]]
) -> None:
    random = np.random.RandomState(0)
    table = np.zeros((256, 3))
    table[list(tints)] = list(tints.values())
    for split, number in _SPLITS.items():
        for kind in ('img', 'ann'):
            os.makedirs(os.path.join(folder, kind, split), exist_ok=True)
        for index in range(number):
            mask = np.ascontiguousarray(draw_mask(random))
            grain = random.normal(0, 14, (*mask.shape, 1))
            exposure = random.normal(0, 10)
            photo = (table[mask] + grain + exposure).clip(0, 255).astype(np.uint8)
            Image.fromarray(photo).save(os.path.join(folder, 'img', split, f'{index:04}.jpg'))
            Image.fromarray(mask).save(os.path.join(folder, 'ann', split, f'{index:04}.png'))


def write_datasets(folder: str) -> None:
    """``data/cracks`` and ``data/shapes`` below ``folder``."""
    _write(os.path.join(folder, 'data', 'cracks'), _crack, {0: (168, 164, 156), 255: (70, 62, 58)})
    tints = {0: (120, 120, 120), 1: (200, 70, 70), 2: (70, 180, 90), 3: (70, 100, 210)}
    _write(os.path.join(folder, 'data', 'shapes'), _shapes, tints)
