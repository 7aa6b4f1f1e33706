"""The types of the values that our records hold."""

from __future__ import annotations

import enum
from typing import Tuple, Union

# What a mask file holds in one pixel: a number, or one number per channel in the file's order (RGB).
Value = Union[float, Tuple[float, ...]]


class TextEnum(str, enum.Enum):
    """A member equals its text, and prints as it, on every Python that we support."""

    def __str__(self) -> str:
        return str(self.value)

    def __format__(self, format_spec: str) -> str:
        return format(self.value, format_spec)
