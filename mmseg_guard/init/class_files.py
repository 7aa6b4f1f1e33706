"""The files that name a dataset's classes: finding them, reading them, and asking where they disagree."""

from __future__ import annotations

import collections
import os
from typing import Iterable, NamedTuple, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.answers import folded
from mmseg_guard.core.questions import NO_ASSUMPTIONS, Assumptions, Question, Suggestion
from mmseg_guard.data.class_table import ClassRow, read_rows
from mmseg_guard.data.pairing import has_image_extension
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import DataFolder
from mmseg_guard.relabel.names import is_background, is_void, may_be_ignored

MOST_CLASSES = 255
IGNORED = 255
# labelme's list starts with this line, which takes no id.
LABELME_IGNORE = '__ignore__'
# Of files that agree, the first is used: Roboflow, CVAT, labelme, Supervisely, labelme again, CamVid twice, anyone.
_FILE_NAMES = (
    '_classes.csv',
    'labelmap.txt',
    'class_names.txt',
    'obj_class_to_machine_color.json',
    'label_names.txt',
    'class_dict.csv',
    'label_colors.txt',
    'classes.txt',
    'labels.txt',
    'classes.csv',
    'classes.json',
)
_GLANCE_CHARACTERS = 1000
_MOST_FILES_OFFERED = 4
WITHOUT_NAMES = Suggestion('the classes need no names', ['--assume', 'class-files=unused'])


class ListedClass(NamedTuple):
    name: str
    # None where only the file's order tells.
    value: int | None = None
    color: tuple[int, ...] | None = None
    is_ignored: bool = False


class ClassFile(NamedTuple):
    path: str
    entries: Sequence[ListedClass]
    # Whether it is the user's --colors, which the planner reads too.
    is_color_table: bool = False
    # Whether the user gave neither --classes nor --colors.
    was_found: bool = False


def _entry(row: ClassRow, position: int) -> ListedClass:
    """A column of ids may hold names, as in a filled-in colors.csv."""
    cells = [cell for cell in (row.value, row.name) if cell is not None]
    if any(not str(cell).strip('?') for cell in cells):
        raise ValueError(f'row {position + 1} has an empty cell; each class needs its id or name')
    if row.value == '-1':
        return ListedClass(row.name or 'class_-1', -1, row.color, is_ignored=True)
    if isinstance(row.value, str):
        if row.name is not None:
            raise ValueError(f'the id of {row.name!r} is {row.value!r}, and not a whole number from 0 up')
        return ListedClass(row.value, None, row.color, is_void(row.value))
    if row.name is None:
        number = position if row.value is None else row.value
        return ListedClass(f'class_{number}', row.value, row.color, row.value == IGNORED)
    # Elsewhere, "unlabeled" is Roboflow's background, and "unknown" is a class of DeepGlobe.
    is_unlabelled = row.value == IGNORED and (may_be_ignored(row.name) or folded(row.name) == 'unknown')
    return ListedClass(row.name, row.value, row.color, is_void(row.name) or is_unlabelled)


def _entries(rows: Sequence[ClassRow]) -> list[ListedClass]:
    entries = [_entry(row, position) for position, row in enumerate(rows)]
    if len({entry.name for entry in entries if entry.value == IGNORED}) < 2:
        return entries
    # As in the column trainId of Cityscapes.
    return [entry._replace(is_ignored=True) if entry.value == IGNORED else entry for entry in entries]


def _refuse_conflicts(entries: Sequence[ListedClass]) -> None:
    names = {entry.name for entry in entries}
    classes = [entry for entry in entries if not entry.is_ignored]
    if not names or len({entry.name for entry in classes}) > MOST_CLASSES:
        raise ValueError(f'it lists {len(classes):,} classes; mmseg can train 1 to {MOST_CLASSES}')
    if len({entry.value is None for entry in classes}) > 1:
        raise ValueError('some of its classes have an id and others have none')
    owners: dict[object, ListedClass] = {}
    for entry in entries:
        key = entry.color if entry.value is None else entry.value
        owner = owners.setdefault(key, entry)
        are_both_ignored = owner.is_ignored and entry.is_ignored
        if key is not None and owner.name != entry.name and not are_both_ignored:
            raise ValueError(f'it gives {key} to both {owner.name!r} and {entry.name!r}')


def read_class_file(path: str, assumed: Assumptions = NO_ASSUMPTIONS) -> ClassFile:
    try:
        entries = _entries(read_rows(path, assumed))
        _refuse_conflicts(entries)
    except (OSError, ValueError) as error:
        raise CannotRun(f'the class file {path} cannot be used: {error}') from error
    return ClassFile(path, entries)


def _labels_whole_images(path: str) -> bool:
    """A labels.txt or a _classes.csv may have a line for each image."""
    if not os.path.isfile(path):
        return False
    with open(path, encoding='utf-8', errors='replace') as stream:
        start = stream.read(_GLANCE_CHARACTERS)
    return any(map(has_image_extension, start.translate(str.maketrans(',;:"', '    ')).split()))


def _read_found(path: str, assumed: Assumptions) -> ClassFile:
    try:
        return read_class_file(path, assumed)
    except Question:
        raise
    except CannotRun as error:
        raise Question(f'{error}\nCorrect it, or give another with --classes.', [WITHOUT_NAMES]) from error


def _find_class_files(data: DataFolder, assumed: Assumptions) -> list[ClassFile]:
    by_name = collections.defaultdict(list)
    for name in data.names:
        by_name[os.path.basename(name).lower()].append(name)
    files = []
    for name in (name for file_name in _FILE_NAMES for name in by_name[file_name]):
        if assumed.get('class-files') == 'unused':
            data.leave_out([name], 'you chose --assume class-files=unused')
        elif _labels_whole_images(data.path(name)):
            data.leave_out([name], 'it lists images, not classes')
        else:
            files.append(_read_found(data.path(name), assumed))
    return files


def ordered(entries: Sequence[ListedClass]) -> list[ListedClass]:
    """By id. Supervisely's greys are ids too, and other colours keep the order of the file."""
    if all(entry.value is not None for entry in entries):
        return sorted(entries, key=lambda entry: entry.value or 0)
    if all(entry.color and len(set(entry.color)) == 1 for entry in entries):
        return sorted(entries, key=lambda entry: entry.color or ())
    return list(entries)


def _objects(file: ClassFile) -> list[ListedClass]:
    """The classes that are no background, each with its id where the file leaves no doubt about it."""
    entries = [entry for entry in ordered(file.entries) if entry.name != LABELME_IGNORE]
    if any(is_background(entry.name) for entry in entries) and entries[0].value is None:
        entries = [entry._replace(value=position) for position, entry in enumerate(entries)]
    return [entry for entry in entries if not entry.is_ignored and not is_background(entry.name)]


def _agree(one: ClassFile, other: ClassFile) -> bool:
    """One tool may list the colours of its masks in one file, and those for display in another."""
    ours, theirs = _objects(one), _objects(other)
    if [folded(entry.name) for entry in ours] != [folded(entry.name) for entry in theirs]:
        return False
    is_same_kind = os.path.basename(one.path) == os.path.basename(other.path)
    their_colors = {entry.color for entry in theirs if entry.color}
    for our, their in zip(ours, theirs):
        if None not in (our.value, their.value) and our.value != their.value:
            return False
        if our.color != their.color and (is_same_kind or our.color in their_colors):
            return False
    return True


def _distinct(files: Iterable[ClassFile]) -> list[ClassFile]:
    kept: list[ClassFile] = []
    for file in files:
        if len(kept) < _MOST_FILES_OFFERED and all(not _agree(file, earlier) for earlier in kept):
            kept.append(file)
    return kept


def _disagreement(files: Sequence[ClassFile], in_several_folders: bool) -> Question:
    lines = ['the class files disagree, so one value may have two meanings']
    suggestions = []
    if in_several_folders:
        condition = 'each file is right for the masks in its own folder'
        suggestions.append(Suggestion(condition, ['--assume', 'class-files=per-folder']))
    for file in files:
        lines.append(f'  {file.path}: {listing(entry.name for entry in ordered(file.entries))}')
        suggestions.append(Suggestion(f'{file.path} is right for all the masks', ['--classes', file.path]))
    return Question('\n'.join(lines), suggestions)


def _settle_disagreement(files: Sequence[ClassFile], assumed: Assumptions) -> list[ClassFile]:
    """The one file for all masks, or else the file of each folder."""
    distinct = _distinct(files)
    if len(distinct) < 2:
        return distinct
    by_folder: dict[str, ClassFile] = {}
    for file in files:
        by_folder.setdefault(os.path.dirname(file.path), file)
    has_one_for_each = all(_agree(by_folder[os.path.dirname(file.path)], file) for file in files)
    if has_one_for_each and assumed.get('class-files') == 'per-folder':
        return list(by_folder.values())
    raise _disagreement(distinct, has_one_for_each)


def choose_class_files(
    data: DataFolder, classes: str | None, colors: str | None, assumed: Assumptions, for_polygons: bool
) -> list[ClassFile]:
    """None, one, or one for each folder. ``classes`` and ``colors`` are the user's files.

    A colour table with ids alone leaves the names to the data.
    """
    if classes:
        return [read_class_file(classes, assumed)]
    tables = [read_class_file(colors, assumed)._replace(is_color_table=True)] if colors else []
    if any(entry.name != f'class_{entry.value}' for table in tables for entry in table.entries):
        return tables
    found = [file._replace(was_found=not colors) for file in _find_class_files(data, assumed)]
    if for_polygons and len(_distinct(found)) > 1:
        # Each polygon has its name, so no list is needed.
        return []
    return _settle_disagreement(found, assumed) or tables
