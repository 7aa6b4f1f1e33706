"""The file that names a dataset's classes."""

from __future__ import annotations

import os
from typing import NamedTuple, Sequence

from mmseg_guard.core.answers import folded
from mmseg_guard.data.class_table import ClassRow, read_rows, whole_number
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import DataFolder

MOST_CLASSES = 255
# Roboflow, CVAT, labelme, Supervisely, labelme again, and CamVid twice. The first that is there is used.
_OF_TOOLS = (
    '_classes.csv',
    'labelmap.txt',
    'class_names.txt',
    'obj_class_to_machine_color.json',
    'label_names.txt',
    'class_dict.csv',
    'label_colors.txt',
)
# Files of these names may hold something else, such as a label for each image.
_MAYBE = ('classes.txt', 'labels.txt', 'classes.csv', 'classes.json')
_VOID = ('void', 'ignore', 'ignored', '__ignore__')
_UNLABELLED = ('unlabelled', 'unlabeled', 'unknown')


class ListedClass(NamedTuple):
    name: str
    # None where only the file's order tells.
    value: int | None
    color: tuple[int, ...] | None

    @property
    def is_void(self) -> bool:
        """At 0, Roboflow's "unlabeled" is the background."""
        name = folded(self.name)
        return name in _VOID or (self.value == 255 and (name in _UNLABELLED or name == 'class_255'))


class ClassFile(NamedTuple):
    path: str
    entries: Sequence[ListedClass]


def _entry(row: ClassRow, position: int) -> ListedClass:
    """A column of ids may hold names, as in a filled-in colors.csv, and a column of names may hold ids."""
    cells = [cell for cell in (row.value, row.name) if cell is not None]
    if any(not str(cell).strip('?') for cell in cells):
        raise ValueError(f'row {position + 1} has an empty cell; each class needs its id or name')
    if isinstance(row.value, str) and row.name is not None:
        raise ValueError(f'the id of {row.name!r} is {row.value!r}, and not a whole number from 0 up')
    if len(cells) == 2:
        return ListedClass(str(row.name), whole_number(row.value), row.color)
    value = whole_number(cells[0]) if cells and row.color else None
    if cells and value is None:
        return ListedClass(str(cells[0]), None, row.color)
    return ListedClass(f'class_{position if value is None else value}', value, row.color)


def _refuse_conflicts(entries: Sequence[ListedClass]) -> None:
    classes = [entry for entry in entries if not entry.is_void]
    if not 0 < len({entry.name for entry in classes}) <= MOST_CLASSES:
        raise ValueError(f'it lists {len(classes):,} classes; mmseg can train 1 to {MOST_CLASSES}')
    if len({entry.value is None for entry in classes}) > 1:
        raise ValueError('some of its classes have an id and others have none')
    owners: dict[object, str] = {}
    for entry in entries:
        for key in (entry.value, entry.color if entry.value is None else None):
            if key is not None and owners.setdefault(key, entry.name) != entry.name:
                raise ValueError(f'it gives {key} to both {owners[key]!r} and {entry.name!r}')
        if entry.value is None and entry.color is None and entries.count(entry) > 1:
            raise ValueError(f'it lists {entry.name!r} twice')


def read_class_file(path: str) -> ClassFile:
    try:
        entries = [_entry(row, position) for position, row in enumerate(read_rows(path))]
        _refuse_conflicts(entries)
    except (OSError, ValueError) as error:
        raise CannotRun(f'the class file {path} cannot be used: {error}') from error
    return ClassFile(path, entries)


def _read_all(paths: Sequence[str]) -> ClassFile:
    """Roboflow puts a copy in each split."""
    first, *others = map(read_class_file, paths)
    for other in others:
        if other.entries != first.entries:
            raise CannotRun(
                f'{first.path} and {other.path} list different classes, so one value may have two meanings\n'
                'If one of them is right for all the masks, give it with --classes. For labelme, give its JSON files.'
            )
    return first


def _find_class_file(data: DataFolder, notes: list[str]) -> ClassFile | None:
    by_name: dict[str, list[str]] = {}
    for name in data.names:
        by_name.setdefault(os.path.basename(name).lower(), []).append(name)
    for file_name in (*_OF_TOOLS, *_MAYBE):
        try:
            if file_name in by_name:
                return _read_all([data.path(name) for name in by_name[file_name]])
        except CannotRun as error:
            if file_name in _OF_TOOLS:
                raise
            notes.append(str(error).splitlines()[0])
    return None


def choose_class_file(data: DataFolder, classes: str | None, colors: str | None, notes: list[str]) -> ClassFile | None:
    """``classes`` and ``colors`` are the user's files. A colour table with ids alone leaves the names to the data."""
    if classes:
        return read_class_file(classes)
    table = read_class_file(colors) if colors else None
    if table and any(entry.name != f'class_{entry.value}' for entry in table.entries):
        return table
    return _find_class_file(data, notes) or table
