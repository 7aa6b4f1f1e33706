"""Halts an MMSegmentation run on a bad label, and says which file, which value, why, and how to fix it."""

from mmseg_guard.errors import GuardError
from mmseg_guard.version import __version__

__all__ = ['GuardError', '__version__']
