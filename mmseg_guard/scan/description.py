"""Describing masks to someone who does not yet know how many classes they hold."""

from __future__ import annotations

from typing import Any, Collection, NamedTuple

import numpy as np

from mmseg_guard.common.wording import count, listing, percent, value_text
from mmseg_guard.core.answers import Answers
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.class_files import MOST_CLASSES
from mmseg_guard.init.contents import Contents
from mmseg_guard.init.numbering import numbered_classes
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.guesses import are_ids, is_two_level

# More rows than this would not fit on a screen.
_ROWS = 40


class ValueKind(NamedTuple):
    """What the stored values look like: ids, black and white, display values or colours."""

    text: str
    # A class count under which no value is out of range only because the count is too small.
    num_classes: int
    # Whether the masks can be trained on as they are, with that count.
    as_ids: bool = False


def _as_ids(stored: Contents, numbers: Collection[float], ignore_index: int, reduce_zero: bool) -> ValueKind:
    levels = sorted(set(numbers) - {ignore_index})
    first_id = 1 if reduce_zero else 0
    needed = max(2, int(max(levels, default=0)) - first_id + 1)
    text = f'as class ids, these values need num_classes={needed} or more'
    if levels and levels[0] > 0 and not reduce_zero:
        text += '; no pixel is 0, so the classes may count from 1'
    if ignore_index in numbers:
        text += f'; {ignore_index} is ignored'
    return ValueKind(text, needed, all(storage.channels == 1 for storage in stored.storages))


def kind_of_values(stored: Contents, ignore_index: int, reduce_zero: bool) -> ValueKind:
    pixels = stored.exact + stored.lossy
    numbers = {key.number for key in pixels if key.number is not None}
    in_color = any(key.number is None for key in pixels)
    if not in_color and numbers == {0, 255}:
        return ValueKind('0 and 255 look like two classes, which mmseg needs as 0 and 1', 2)
    if not in_color and not stored.lossy and are_ids(sorted(numbers - {ignore_index})):
        return _as_ids(stored, numbers, ignore_index, reduce_zero)
    if is_two_level(pixels):
        return ValueKind('this looks like two classes, with noise or soft edges', 2)
    if not in_color:
        return ValueKind('these values do not count up from 0, as class ids do', MOST_CLASSES)
    try:
        return ValueKind('mmseg needs one class id per pixel', len(numbered_classes(stored, Answers()).names))
    except CannotRun:
        return ValueKind('there are too many colours for each to be a class', MOST_CLASSES)


def _name(key: Stored) -> str:
    if key.color:
        return f'{value_text(key.value)}, shown as {value_text(key.color)}'
    return value_text(key.value)


def _rows(stored: Contents) -> list[tuple[Stored, int]]:
    """The commonest values with their pixels: numbers first, then colours, each from dark to light."""
    rows = (stored.exact + stored.lossy).most_common(_ROWS)
    return sorted(rows, key=lambda row: (np.size(row[0].value), row[0].rgb))


def _formats(stored: Contents) -> list[str]:
    names = (f'{item.format} (mode {item.mode}, {item.bits}-bit)' for item, _ in stored.storages.most_common())
    return list(dict.fromkeys(names))


def describe(stored: Contents, kind: ValueKind) -> str:
    sizes = (f'{width}x{height}' for (height, width), _ in stored.shapes.most_common())
    rows, distinct = _rows(stored), len(stored.masks_with)
    width = max([len('value'), *(len(_name(key)) for key, _ in rows)])
    lines = [
        f'{count(sum(stored.shapes.values()), "mask")}: {listing(_formats(stored), 3)}; {listing(sizes, 3)}',
        f'  {"value":>{width}}   pixels    masks',
    ]
    for key, pixels in rows:
        lines.append(f'  {_name(key):>{width}}  {percent(pixels / stored.pixels):>7}  {stored.masks_with[key]:>7,}')
    if distinct > len(rows):
        lines.append(f'  and at least {count(distinct - len(rows), "rarer value")}')
    return '\n'.join([*lines, kind.text])


def description_record(stored: Contents, kind: ValueKind) -> dict[str, Any]:
    """For the JSON report. A value is text, since it may be a colour or NaN."""
    return {
        'masks': sum(stored.shapes.values()),
        'formats': _formats(stored),
        'values': [
            {'value': value_text(key.value), 'pixels': pixels, 'masks': stored.masks_with[key]}
            for key, pixels in (stored.exact + stored.lossy).most_common()
        ],
        'fewest_classes': kind.num_classes if kind.as_ids else None,
    }
