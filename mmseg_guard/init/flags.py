"""The shortest --images and --masks flags that select some files, for a command that the user pastes."""

from __future__ import annotations

import collections
import os
from typing import Iterable, Sequence

from mmseg_guard.init.files import DataFolder, by_folder, path_parts
from mmseg_guard.init.matching import Match


def flags_for(data: DataFolder, flag: str, names: Iterable[str], by_extension: bool = False) -> list[str]:
    """They select the folders of these files, and no other. ``by_extension`` narrows that to the files' own types."""
    wanted = by_folder(names)
    json_folders = set(by_folder(data.ending_with('.json'))) if flag == '--masks' else set()
    # A name or a path is too wide if it also takes in another folder, or JSON files, which would be read first.
    wide_names: set[str] = set()
    wide_paths: set[str] = set()
    for folder in (by_folder(data.pictures).keys() - wanted.keys()) | json_folders:
        parts = path_parts(folder)
        wide_names.update(parts)
        wide_paths.update(os.sep.join(parts[:end]) for end in range(len(parts) + 1))
    uses = collections.Counter(part for folder in wanted for part in set(path_parts(folder)))
    patterns = []
    for folder, files in wanted.items():
        fitting = [part for part in path_parts(folder) if part not in wide_names and _is_only_a_name(data, part)]
        if by_extension or folder in wide_paths:
            extensions = sorted({os.path.splitext(name)[1] for name in files})
            patterns += [os.path.join(_as_path(data, folder), '*' + extension) for extension in extensions]
        elif fitting:
            patterns.append(max(reversed(fitting), key=uses.__getitem__))
        else:
            patterns.append(_as_path(data, folder))
    return [word for pattern in dict.fromkeys(patterns) for word in (flag, pattern)]


def both_flags_for(data: DataFolder, matches: Sequence[Match]) -> list[str]:
    images = flags_for(data, '--images', (match.image for match in matches))
    return images + flags_for(data, '--masks', (match.mask for match in matches))


def _is_only_a_name(data: DataFolder, name: str) -> bool:
    """False if a flag would read it as the path of the dataset itself."""
    return os.path.abspath(name) != os.path.abspath(data.root)


def _as_path(data: DataFolder, folder: str) -> str:
    path = data.path(folder)
    return path if os.path.dirname(path) or not folder else os.path.join(os.curdir, path)
