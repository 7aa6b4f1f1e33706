"""Small generated datasets that the example configs train on."""

from __future__ import annotations

import os
from typing import Callable

import numpy as np
from PIL import Image, ImageDraw

_SPLITS = {'train': 120, 'val': 8}
_SIDE = 96


def _crack(random: np.random.RandomState) -> np.ndarray:
    """A wandering line, saved as 0 and 255 as drawing tools do."""
    mask = Image.new('L', (_SIDE, _SIDE))
    across = np.clip(random.randint(20, _SIDE - 20) + np.cumsum(random.randint(-12, 13, 7)), 4, _SIDE - 4)
    points = list(zip(np.linspace(0, _SIDE, 7).tolist(), across.tolist()))
    ImageDraw.Draw(mask).line(points, fill=255, width=random.randint(4, 8), joint='curve')
    return np.array(mask).T if random.rand() < 0.5 else np.array(mask)


def _shapes(random: np.random.RandomState) -> np.ndarray:
    """Three classes on a background, in images of varied size, so that some need padding."""
    width, height = random.randint(48, _SIDE, 2).tolist()
    mask = Image.new('L', (width, height))
    draw = ImageDraw.Draw(mask)
    for label, shape in enumerate((draw.ellipse, draw.rectangle, draw.ellipse), start=1):
        left, top = random.randint(0, width - 24), random.randint(0, height - 24)
        shape((left, top, left + 24, top + 24 // (1 + (label == 3))), fill=label)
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
            photo = table[mask] + random.normal(0, 14, (*mask.shape, 1)) + random.normal(0, 10)
            Image.fromarray(photo.clip(0, 255).astype(np.uint8)).save(
                os.path.join(folder, 'img', split, f'{index:04}.jpg')
            )
            Image.fromarray(mask).save(os.path.join(folder, 'ann', split, f'{index:04}.png'))


def write_datasets(folder: str) -> None:
    """``data/cracks`` and ``data/shapes`` below ``folder``."""
    _write(os.path.join(folder, 'data', 'cracks'), _crack, {0: (168, 164, 156), 255: (70, 62, 58)})
    tints = {0: (120, 120, 120), 1: (200, 70, 70), 2: (70, 180, 90), 3: (70, 100, 210)}
    _write(os.path.join(folder, 'data', 'shapes'), _shapes, tints)
