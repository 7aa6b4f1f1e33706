"""Listing the distributions that are installed in this Python."""

from __future__ import annotations

import os
import re
from typing import Iterable, Iterator

from mmseg_guard.system.install import Distribution

_METADATA_FOLDER = re.compile(r'([A-Za-z0-9_.]+)-(\d[^-]*?)(?:-py.*)?\.(?:dist|egg)-info')
_CONDA = b'conda'


def list_distributions(search_path: Iterable[str]) -> tuple[Distribution, ...]:
    """Read from folder names, so that two wheels that overwrote each other both show."""
    folders = dict.fromkeys(map(os.path.realpath, search_path))
    return tuple(found for folder in folders for found in _in_folder(folder))


def _in_folder(folder: str) -> Iterator[Distribution]:
    try:
        entries = sorted(os.listdir(folder))
    except OSError:
        return
    for entry in entries:
        match = _METADATA_FOLDER.fullmatch(entry)
        if match:
            name = match[1].lower().replace('_', '-')
            yield Distribution(name, match[2], folder, _from_conda(os.path.join(folder, entry)))


def _from_conda(metadata_folder: str) -> bool:
    try:
        with open(os.path.join(metadata_folder, 'INSTALLER'), 'rb') as stream:
            return stream.read(len(_CONDA)) == _CONDA
    except OSError:
        return False
