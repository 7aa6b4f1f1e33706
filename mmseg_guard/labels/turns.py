"""The seven ways to flip or turn a picture."""

from __future__ import annotations

import enum

import numpy as np


class Turn(enum.Enum):
    """The value says what is done to the picture."""

    MIRROR = 'flipped left to right'
    FLIP = 'flipped upside down'
    HALF = 'turned by 180 degrees'
    LEFT = 'turned left by 90 degrees'
    RIGHT = 'turned right by 90 degrees'
    TRANSPOSE = 'transposed (rows and columns swapped)'
    ANTI_TRANSPOSE = 'transposed and turned by 180 degrees'

    @property
    def swaps_axes(self) -> bool:
        return _STEPS[self][0]

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """A view of H x W or H x W x C pixels."""
        swap, row_step, column_step = _STEPS[self]
        if swap:
            pixels = pixels.swapaxes(0, 1)
        return pixels[::row_step, ::column_step]


# Whether the axes are swapped first, then the step along the rows and along the columns.
_STEPS = {
    Turn.MIRROR: (False, 1, -1),
    Turn.FLIP: (False, -1, 1),
    Turn.HALF: (False, -1, -1),
    Turn.LEFT: (True, -1, 1),
    Turn.RIGHT: (True, 1, -1),
    Turn.TRANSPOSE: (True, 1, 1),
    Turn.ANTI_TRANSPOSE: (True, -1, -1),
}
