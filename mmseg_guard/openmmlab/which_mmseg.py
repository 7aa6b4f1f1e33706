"""Which mmseg is in use: its major version, and its folder where a repository has its own."""

from __future__ import annotations

import os
import sys

_OWN = os.path.join('mmseg', '__init__.py')


def _major(version: str) -> int:
    return int(version.split('.')[0])


def mmseg_major() -> int:
    """It imports mmseg."""
    import mmseg

    return _major(mmseg.__version__)


def mmcv_major() -> int:
    """It imports mmcv."""
    import mmcv

    return _major(mmcv.__version__)


def _used() -> str:
    return getattr(sys.modules.get('mmseg'), '__file__', None) or ''


def _passes_over_own() -> bool:
    return os.path.isfile(_OWN) and os.path.isfile(_used()) and not os.path.samefile(_OWN, _used())


def mmseg_in_use() -> str:
    """Its version and folder. Empty for an installed one, unless the working folder has another."""
    folder = os.path.dirname(os.path.abspath(_used()))
    is_installed = os.path.basename(os.path.dirname(folder)) in ('site-packages', 'dist-packages')
    if not _used() or (is_installed and not _passes_over_own()):
        return ''
    return f'mmseg {getattr(sys.modules["mmseg"], "__version__", "of unknown version")} in {folder}'


def other_mmseg_note() -> str:
    """For a script that takes an installed mmseg, though the working folder has its own."""
    if not _passes_over_own():
        return ''
    return (
        f'this folder has its own mmseg/, but the script uses {mmseg_in_use()}, as it does with plain Python.\n'
        'To use the one in this folder, put PYTHONPATH=. before the command, or run:\n'
        '  pip install -e .'
    )
