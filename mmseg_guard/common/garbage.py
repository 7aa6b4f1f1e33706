"""Keeping Python's collector from walking all of torch and mmseg again and again, while we make many small objects."""

from __future__ import annotations

import contextlib
import gc
from typing import Iterator

# Passes over the younger objects before one over the oldest.
_NEVER = 1_000_000


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Young objects are still collected, so memory stays bounded. Only the passes over all old ones wait."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)
