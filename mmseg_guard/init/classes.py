"""The classes of a new config, and what the dataset's own files say that each stored value is."""

from __future__ import annotations

import colorsys
from typing import NamedTuple, Sequence

from mmseg_guard.common.wording import listing, percent
from mmseg_guard.core.answers import IGNORE, Answer, Answers, folded, position_of
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.class_files import MOST_CLASSES, ClassFile, ListedClass
from mmseg_guard.init.contents import Contents
from mmseg_guard.labels.mapping import Stored

BACKGROUND = 'background'
_BLACK = (0, 0, 0)
_BACKGROUND_NAMES = ('background', 'bg', 'backgroud', 'unlabeled', 'unlabelled', '背景')


class Classes(NamedTuple):
    names: Sequence[str]
    palette: Sequence[tuple[int, ...]]
    # Where the names come from, and anything that we added.
    origin: str
    # For the planner. The user's own answers outrank these.
    stated: Answers = Answers()
    # The flag for another reading of the file, where it has one.
    doubt: str = ''


def display_color(index: int) -> tuple[int, ...]:
    """Never black, white or grey: the planner takes a palette colour that a mask holds as that class."""
    if not index:
        return (21, 23, 43)
    color = colorsys.hsv_to_rgb((index - 1) * 0.618034 % 1, 0.83 - 0.2 * (index % 3), 0.93)
    return tuple(round(255 * level) for level in color)


def is_background(name: str) -> bool:
    return folded(name).strip('_') in _BACKGROUND_NAMES


def unanswered(stored: Contents, answers: Answers) -> dict[Stored, int]:
    """The pixels of each value that the user has not spoken about, in all splits."""
    named = {answer.value for answer in answers.values if not answer.scope} | ({0} if answers.reduce_zero else set())
    return {key: pixels for key, pixels in stored.exact.items() if not named & {key.value, key.rgb, key.number}}


def _holds_colors(entries: Sequence[ListedClass], stored: Contents) -> bool:
    """Whether the masks hold the file's colours. If not, they hold ids, and the colours are only for display."""
    listed = {entry.color for entry in entries if entry.color}
    held = {key.rgb for key in stored.exact} - {_BLACK}
    in_color = any(key.number is None for key in [*stored.exact, *stored.lossy])
    return bool(listed) and (in_color or bool(held & listed))


def _leaves_out_zero(names: Sequence[str], stored: Contents, answers: Answers) -> bool:
    """For a list of bare names. A value past the list may as well mean "void", so 0 must also cover most pixels."""
    pixels = unanswered(stored, answers)
    levels = {key.number for key in pixels if key.number is not None and 0 <= key.number < 255}
    one_more = max(levels, default=0) == len(names) or len(levels) == len(names) + 1
    zeros = sum(number for key, number in pixels.items() if key.number == 0)
    return len(names) == 1 or (one_more and 2 * zeros > sum(pixels.values()))


def _with_values(entries: Sequence[ListedClass], stored: Contents, answers: Answers) -> list[ListedClass]:
    """For masks of ids: the order of a file with no ids gives them. labelme's first line, __ignore__, has none."""
    if any(entry.value is not None for entry in entries):
        return list(entries)
    entries = [entry for entry in entries if entry.name != '__ignore__']
    names = [entry.name for entry in entries]
    from_one = not any(map(is_background, names)) and (
        answers.reduce_zero or (answers.num_classes != len(names) and _leaves_out_zero(names, stored, answers))
    )
    return [entry._replace(value=value) for value, entry in enumerate(entries, start=1 if from_one else 0)]


def _ordered(entries: Sequence[ListedClass]) -> list[ListedClass]:
    """By id. Supervisely's greys are ids too, and other colours keep the order of the file."""
    if all(entry.value is not None for entry in entries):
        return sorted(entries, key=lambda entry: entry.value or 0)
    if all(entry.color and len(set(entry.color)) == 1 for entry in entries):
        return sorted(entries, key=lambda entry: entry.color or ())
    return list(entries)


def _palette(names: Sequence[str], entries: Sequence[ListedClass]) -> list[tuple[int, ...]]:
    """The file's colours, unless the eye cannot tell them apart."""
    colors = {entry.name: entry.color for entry in entries if entry.color}
    visible = any(max(color) >= 64 for color in colors.values())
    return [colors[name] if visible and name in colors else display_color(at) for at, name in enumerate(names)]


def named_classes(file: ClassFile, stored: Contents, answers: Answers) -> Classes:
    by_color = _holds_colors(file.entries, stored)
    entries = list(file.entries) if by_color else _with_values(file.entries, stored, answers)

    def is_zero(entry: ListedClass) -> bool:
        return entry.color == _BLACK if by_color else entry.value == 0

    origin, doubt = f'from {file.path}', ''
    zeros = sum(number for key, number in unanswered(stored, answers).items() if key.rgb == _BLACK and key.alpha != 0)
    classes = _ordered([entry for entry in entries if not (entry.is_void or (answers.reduce_zero and is_zero(entry)))])
    lacks_zero = not any(is_zero(entry) or is_background(entry.name) for entry in entries)
    if lacks_zero and (zeros or len(classes) == 1):
        classes.insert(0, ListedClass(BACKGROUND, 0, _BLACK if by_color else None))
        entries.append(classes[0])
        origin += f', and a background for the value 0 ({percent(zeros / max(1, stored.pixels))} of the pixels)'
        if not by_color and file.entries[0].value is None and len(classes) > 2:
            last = len(classes) - 1
            doubt = f'if 0 is {classes[1].name!r}, and {last} is unlabelled, add --map {last}=ignore'
    names = list(dict.fromkeys(entry.name for entry in classes))
    if len(names) < 2:
        raise CannotRun(f'{file.path} lists only {listing(names) or "ignored values"}; two classes are needed')
    targets: dict[ListedClass, int | str] = {e: names.index(e.name) if e in classes else IGNORE for e in entries}
    if by_color:
        stated = Answers(table=tuple((entry.color, target) for entry, target in targets.items() if entry.color))
    else:
        shift = int(bool(answers.reduce_zero))
        moved = {e.value: target for e, target in targets.items() if e.value is not None and target != e.value - shift}
        stated = Answers(tuple(Answer(value, target, optional=True) for value, target in moved.items()))
    return Classes(names, _palette(names, classes), origin, stated, doubt)


def polygon_classes(labels: Sequence[str], file: ClassFile | None, kind: str) -> tuple[Classes, dict[str, int]]:
    """The classes, and the value that each label is drawn with. What no polygon covers is the background."""
    entries = _ordered(file.entries) if file else [ListedClass(label, None, None) for label in labels]
    listed = list(dict.fromkeys(entry.name for entry in entries if not entry.is_void))
    background = next(filter(is_background, listed), BACKGROUND)
    names = [background, *(name for name in listed if name != background)]
    if len(names) > MOST_CLASSES:
        raise CannotRun(f'the {kind} files have {len(names):,} labels; mmseg can train at most {MOST_CLASSES} classes')
    ids = {}
    for label in labels:
        position = 255 if ListedClass(label, None, None).is_void else position_of(label, names)
        if position is None and not is_background(label):
            raise CannotRun(
                f'the {kind} files use the label {label!r}, and {file and file.path} does not list it\n'
                'Add it there, or correct the label.'
            )
        ids[label] = position or 0
    origin = f'from {file.path}' if file else f'from the {kind} files'
    if background not in listed:
        origin += ', and a background where there is no polygon'
    return Classes(names, _palette(names, entries), origin), ids
