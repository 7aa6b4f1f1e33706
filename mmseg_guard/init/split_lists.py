"""Text files that say which images are in which split, as VOC's and CVAT's ImageSets do."""

from __future__ import annotations

import os
import re

from mmseg_guard.common.files import text_of
from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import Split
from mmseg_guard.data.names import split_of, stem_of, words_of
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import DataFolder, Export


def _list_files(data: DataFolder) -> dict[Split, str]:
    """The lists of one folder. VOC has them for several tasks, and only those for segmentation count."""
    folders: dict[str, dict[Split, str]] = {}
    for name in data.ending_with('.txt'):
        folder, file_name = os.path.split(name)
        split = split_of(file_name)
        if split and len(set(words_of(stem_of(file_name))) - {'list', 'set', 'split'}) == 1:
            folders.setdefault(folder, {})[split] = data.path(name)
    other_tasks = ('Main', 'Layout', 'Action')
    usable = [folder for folder in folders if os.path.basename(folder) not in other_tasks]
    return folders[max(usable, key=lambda folder: os.path.basename(folder) == 'Segmentation')] if usable else {}


def _keys(path: str) -> list[str]:
    """The ways in which a list may name this image, the fullest first."""
    parts = path.replace(os.sep, '/').split('/')
    tails = ['/'.join(parts[start:]) for start in range(len(parts))]
    return [key for tail in tails for key in (tail, stem_of(tail))]


def _listed(path: str, known: dict[str, list[int]]) -> tuple[list[int], list[str]]:
    """The samples that a list names, and its lines that name none. A line may go on with the mask's path."""
    try:
        with open(path, 'rb') as stream:
            lines = text_of(stream.read()).replace('\\', '/').splitlines()
    except UnicodeDecodeError as error:
        raise CannotRun(f'the split file {path} is not saved as UTF-8; save it as UTF-8') from error
    except OSError as error:
        raise CannotRun(f'the split file {path} cannot be read: {error}') from error
    found, unknown = [], []
    for line in filter(None, map(str.strip, lines)):
        names = [key for text in (line, re.split(r'[\s,]', line)[0]) for key in _keys(text)]
        samples = next((known[name] for name in names if name in known), [])
        if len(samples) == 1:
            found += samples
        else:
            unknown.append(line)
    return found, unknown


def apply_split_lists(data: DataFolder, export: Export) -> None:
    files = _list_files(data)
    known: dict[str, list[int]] = {}
    for index, sample in enumerate(export.samples if files else ()):
        for key in _keys(sample.image):
            known.setdefault(key, []).append(index)
    listed: dict[Split, list[int]] = {}
    for split, path in files.items():
        found, unknown = _listed(path, known)
        if found:
            listed[split] = list(dict.fromkeys(found))
        if unknown:
            export.notes.append(f'{path} has {count(len(unknown), "name")} with no mask: {listing(unknown, 2)}')
    if not listed:
        return
    taken = {index for indices in listed.values() for index in indices}
    rest = [index for index in range(len(export.samples)) if index not in taken]
    if Split.TRAIN not in listed:
        listed[Split.TRAIN] = rest
    elif rest:
        paths = (export.samples[index].image for index in rest)
        export.notes.append(f'left out {count(len(rest), "image")} that no split file lists: {listing(paths, 2)}')
    export.samples = [export.samples[index]._replace(split=split) for split in listed for index in listed[split]]
