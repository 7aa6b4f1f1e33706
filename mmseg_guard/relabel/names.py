"""What a class name says about its pixels."""

from __future__ import annotations

from typing import Sequence

from mmseg_guard.core.answers import folded

# The name of a background class that we add.
BACKGROUND = 'background'
# With the misspellings that public datasets have.
_BACKGROUND = ('background', 'bg', 'backg', 'back_ground', 'backgroud', '背景')
_VOID = ('void', 'ignore', 'ignored')
# Either of the two: Roboflow calls its background so, and Cityscapes its ignored pixels.
_UNLABELLED = ('unlabelled', 'unlabeled')


def _plain(name: str) -> str:
    """labelme writes ``_background_`` and ``__ignore__``."""
    return folded(name).strip('_')


def is_background(name: str) -> bool:
    """Whether a class of this name, if it is trained, holds the pixels that nobody drew."""
    return _plain(name) in _BACKGROUND + _UNLABELLED


def is_void(name: str) -> bool:
    """Whether the name itself says that its pixels are to be ignored."""
    return _plain(name) in _VOID


def may_be_ignored(name: str) -> bool:
    """Whether it is no surprise that pixels of this name are ignored."""
    return _plain(name) in _VOID + _UNLABELLED


def starts_with_background(names: Sequence[str]) -> bool:
    return bool(names) and is_background(names[0])
