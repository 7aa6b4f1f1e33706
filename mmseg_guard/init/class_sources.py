"""Joining sources that each number their classes in their own way: their masks are written anew, with shared ids."""

from __future__ import annotations

import os
import pathlib
from typing import Callable, Mapping, Sequence

from PIL import Image

from mmseg_guard.common.wording import values_text
from mmseg_guard.core.answers import IGNORE, Answers
from mmseg_guard.core.questions import Assumptions
from mmseg_guard.data.decode import Unreadable, read_mask
from mmseg_guard.data.measure import measure_file
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.class_files import IGNORED, MOST_CLASSES, ClassFile, ListedClass
from mmseg_guard.init.classes import Classes
from mmseg_guard.init.contents import Contents
from mmseg_guard.init.files import Sample
from mmseg_guard.init.naming import named_classes
from mmseg_guard.labels.mapping import LabelMap, Stored
from mmseg_guard.relabel.names import is_background


def _file_above(path: str, in_folder: Mapping[str, str]) -> str | None:
    folders = map(str, pathlib.Path(os.path.abspath(path)).parents)
    return next((in_folder[folder] for folder in folders if folder in in_folder), None)


def _masks_of_each(files: Sequence[ClassFile], samples: Sequence[Sample]) -> dict[str, list[int]]:
    """By a class file's path, the samples for which it is the nearest above the mask, or else above the image."""
    in_folder = {os.path.dirname(os.path.abspath(file.path)): file.path for file in files}
    owned: dict[str, list[int]] = {}
    for index, sample in enumerate(samples):
        path = _file_above(sample.mask, in_folder) or _file_above(sample.image, in_folder)
        if path is None:
            raise CannotRun(f'no folder above {sample.mask} has a class file; put the right one beside its masks')
        owned.setdefault(path, []).append(index)
    return owned


def _own_label(key: Stored, classes: Classes) -> int | str | None:
    """The class or IGNORE that a source's own file gives a value. None if it gives none."""
    if classes.stated.table:
        return dict(classes.stated.table).get(key.rgb)  # type: ignore[arg-type]
    for answer in classes.stated.values:
        if answer.value == key.number:
            return answer.target
    if key.number in range(len(classes.names)):
        return int(key.number or 0)
    return IGNORE if key.number == IGNORED and len(classes.names) > 2 else None


def _shared_id(name: str, names: list[str]) -> int:
    """Adds a new name to ``names``. Each tool spells its background in its own way."""
    for index, known in enumerate(names):
        if known == name or (is_background(known) and is_background(name)):
            return index
    names.append(name)
    return len(names) - 1


def _label_map(file: ClassFile, masks: Sequence[str], names: list[str], assumed: Assumptions) -> LabelMap:
    stored = Contents(measure_file('mask', path) for path in masks)
    classes = named_classes(file, stored, Answers(), assumed)
    shared = [_shared_id(name, names) for name in classes.names]
    if len(names) > MOST_CLASSES:
        raise CannotRun(f'the class files have {len(names):,} names; mmseg can train at most {MOST_CLASSES} classes')
    own = {key: _own_label(key, classes) for key in stored.exact}
    unlisted = [key.value for key, label in own.items() if label is None]
    if unlisted:
        raise CannotRun(f'the masks beside {file.path} hold {values_text(unlisted)}, which it does not list')
    return LabelMap({key: shared[label] if isinstance(label, int) else IGNORED for key, label in own.items()})


def _write_mask(path: str, label_map: LabelMap, new_path: str) -> None:
    try:
        labels = label_map.apply(read_mask(path))
    except Unreadable as problem:
        raise CannotRun(f'{path} cannot be read: {problem}') from None
    if labels is None:
        raise CannotRun(f'{path} is lossy, so it cannot be given new ids; run `mmseg-guard fix` on its folder first')
    Image.fromarray(labels).save(new_path)


def join_sources(
    files: Sequence[ClassFile], samples: list[Sample], assumed: Assumptions, new_mask: Callable[[int], str]
) -> ClassFile:
    """Gives each sample a new mask, at the path that ``new_mask`` has for its index, and the classes of those masks."""
    owned = _masks_of_each(files, samples)
    used = [file for file in files if file.path in owned]
    names: list[str] = []
    for file in used:
        label_map = _label_map(file, [samples[index].mask for index in owned[file.path]], names, assumed)
        for index in owned[file.path]:
            path = new_mask(index)
            _write_mask(samples[index].mask, label_map, path)
            samples[index] = samples[index]._replace(mask=path)
    entries = [ListedClass(name, value) for value, name in enumerate(names)]
    return ClassFile(f'{used[0].path} and the class files of the other folders', entries)
