"""The classes of a new config: their names, their colours, and what each stored value or polygon label is."""

from __future__ import annotations

import colorsys
from typing import NamedTuple, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.answers import Answers, position_of
from mmseg_guard.core.questions import NO_ASSUMPTIONS, Assumptions, Question, Suggestion
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.class_files import (
    IGNORED,
    LABELME_IGNORE,
    MOST_CLASSES,
    WITHOUT_NAMES,
    ClassFile,
    ListedClass,
    ordered,
)
from mmseg_guard.relabel.names import BACKGROUND, is_background, is_void

_DARK_BLUE = (21, 23, 43)
# Steps of this share of the colour wheel keep any number of neighbours apart.
_GOLDEN_RATIO = 0.618034
# Colours with no level this high all look black, as Supervisely's (1, 1, 1) does.
_DIMMEST_VISIBLE = 64


class Classes(NamedTuple):
    names: Sequence[str]
    palette: Sequence[tuple[int, ...]]
    # Where the names come from, and anything that we added or ignore.
    origin: str
    # For the planner. The user's own answers outrank these.
    stated: Answers = Answers()


def display_color(index: int) -> tuple[int, ...]:
    """Never black, white or grey: the planner takes a palette colour that a mask holds as that class."""
    if not index:
        return _DARK_BLUE
    hue = (index - 1) * _GOLDEN_RATIO % 1
    saturation = 0.83 - 0.2 * (index % 3)
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(hue, saturation, 0.93))


def palette_of(names: Sequence[str], entries: Sequence[ListedClass]) -> list[tuple[int, ...]]:
    """The file's colours, unless the eye cannot tell them apart."""
    colors = {entry.name: entry.color for entry in entries if entry.color}
    if all(max(color) < _DIMMEST_VISIBLE for color in colors.values()):
        colors = {}
    return [colors.get(name) or display_color(index) for index, name in enumerate(names)]


def may_be_a_class(name: str) -> bool:
    """For a name that we would ignore. A void is a defect of welds and castings, and "ignore" is never a thing."""
    return 'ignore' not in name.lower()


def is_really_ignored(name: str, source: str, assumed: Assumptions) -> bool:
    """Asks the user."""
    conditions = {'ignored': 'its pixels are unlabelled', 'class': 'it is a class to learn, as a void in a weld is'}
    problem = f'{name!r}, in {source}, may be a class or may mean "ignore these pixels"'
    return assumed.choose('void', problem, conditions) == 'ignored'


def ignored_text(names: Sequence[str]) -> str:
    """The end of ``Classes.origin``."""
    return f'; ignored: {listing(dict.fromkeys(names), 4)}' if names else ''


def _unlisted_label(label: str, file: ClassFile, kind: str) -> CannotRun:
    problem = (
        f'the {kind} files use the label {label!r}, and {file.path} does not list it\n'
        'Add it there, or correct the label.'
    )
    if not file.was_found:
        return CannotRun(problem)
    return Question(problem, [WITHOUT_NAMES._replace(condition=f'each label of the {kind} files is a class')])


def polygon_classes(
    labels: Sequence[str], file: ClassFile | None, kind: str, assumed: Assumptions = NO_ASSUMPTIONS
) -> tuple[Classes, dict[str, int]]:
    """The classes, and the value that each label is drawn with. What no polygon covers is the background."""
    source = f'the {kind} files'
    entries = ordered(file.entries) if file else [ListedClass(label) for label in labels]
    void_names = [entry.name for entry in entries if entry.is_ignored or is_void(entry.name)]
    ignored, kept = [], []
    for label in labels:
        if not is_void(label) and position_of(label, void_names) is None:
            continue
        if may_be_a_class(label) and not is_really_ignored(label, source, assumed):
            kept.append(label)
        else:
            ignored.append(label)
    all_names = dict.fromkeys([*(entry.name for entry in entries), *kept])
    listed = [name for name in all_names if name in kept or name not in void_names]
    background = next(filter(is_background, listed), BACKGROUND)
    names = [background, *(name for name in listed if name != background)]
    if len(names) > MOST_CLASSES:
        raise CannotRun(f'{source} have {len(names):,} labels; mmseg can train at most {MOST_CLASSES} classes')
    ids = dict.fromkeys(ignored, IGNORED)
    for label in labels:
        position = position_of(label, names)
        if file and position is None and label not in ids and not is_background(label):
            raise _unlisted_label(label, file, kind)
        ids.setdefault(label, position or 0)
    origin = f'from {file.path if file else source}'
    if background not in listed:
        origin += ', and a background where there is no polygon'
    return Classes(names, palette_of(names, entries), origin + ignored_text(ignored)), ids


def yolo_classes(
    labels: Sequence[str], names_file: str, file: ClassFile | None, assumed: Assumptions
) -> tuple[Classes, dict[str, int]]:
    """As ``polygon_classes``. YOLO's polygons have only ids, which a class file names in its order."""
    if file is None:
        classes, ids = polygon_classes(labels, None, 'YOLO', assumed)
        origin = f'from {names_file}' if names_file else 'numbered (to name them, add --classes FILE)'
        return classes._replace(origin=classes.origin.replace('from the YOLO files', origin)), ids
    names = [entry.name for entry in ordered(file.entries) if entry.name != LABELME_IGNORE]
    if names_file and [name for name in names if name in labels or not is_background(name)] == list(labels):
        names = list(labels)
    elif names_file and file.was_found:
        problem = f'{names_file} lists {listing(labels)}, and {file.path} lists {listing(names)}'
        by_file = Suggestion(f'{file.path} names the ids', ['--classes', file.path])
        raise Question(problem, [WITHOUT_NAMES._replace(condition=f'{names_file} names the ids'), by_file])
    elif is_background(names[0]) and len(names) == len(labels) + 1:
        problem = f'{file.path} starts with {names[0]!r}, which the polygons of YOLO seldom have'
        conditions = {'first-class': f'the id 0 is {names[1]!r}', 'background': f'the id 0 is {names[0]!r}'}
        names = names[1:] if assumed.choose('zero', problem, conditions) == 'first-class' else names
    if len(names) < len(labels):
        raise CannotRun(f'the YOLO labels have {len(labels)} ids, and {file.path} lists only {listing(names)}')
    classes, ids = polygon_classes(names, file, 'YOLO', assumed)
    return classes, {label: ids[name] for label, name in zip(labels, names)}
