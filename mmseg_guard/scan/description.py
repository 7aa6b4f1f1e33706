"""Describing masks to someone who does not yet know how many classes they hold."""

from __future__ import annotations

from typing import Any, NamedTuple

from mmseg_guard.common.wording import count, listing, percent, value_text
from mmseg_guard.core.answers import Answers
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.contents import Contents
from mmseg_guard.init.numbering import are_ids, is_two_level, numbered_classes
from mmseg_guard.labels.mapping import Stored

_ROWS = 40
_MOST_IDS = 255


class Reading(NamedTuple):
    text: str
    # A class count under which no value is out of range only because the count is too small.
    num_classes: int
    # Whether the masks can be trained on as they are, with that count.
    as_ids: bool = False


def reading_of(stored: Contents, ignore_index: int, reduce_zero: bool) -> Reading:
    pixels = stored.exact + stored.lossy
    numbers = {key.number for key in pixels if key.number is not None}
    levels = sorted(numbers - {ignore_index})
    in_color = any(key.number is None for key in pixels)
    if not in_color and numbers <= {0, 255} and len(numbers) == 2:
        return Reading('0 and 255 look like two classes, which mmseg needs as 0 and 1', 2)
    if not in_color and not stored.lossy and are_ids(levels):
        needed = max(2, int(max(levels, default=0)) + (0 if reduce_zero else 1))
        text = f'as class ids, these values need num_classes={needed} or more'
        if levels and levels[0] > 0 and not reduce_zero:
            text += '; no pixel is 0, so the classes may count from 1'
        if ignore_index in numbers:
            text += f'; {ignore_index} is ignored'
        return Reading(text, needed, all(storage.channels == 1 for storage in stored.storages))
    if is_two_level(pixels):
        return Reading('this looks like two classes, with noise or soft edges', 2)
    if not in_color:
        return Reading('these values do not count up from 0, as class ids do', _MOST_IDS)
    try:
        return Reading('mmseg needs one class id per pixel', len(numbered_classes(stored, Answers()).names))
    except CannotRun:
        return Reading('there are too many colours for each to be a class', _MOST_IDS)


def _name(key: Stored) -> str:
    return value_text(key.value) + (f', shown as {value_text(key.color)}' if key.color else '')


def _rows(stored: Contents) -> list[tuple[Stored, int]]:
    """The commonest values, in the order of the values."""
    rows = (stored.exact + stored.lossy).most_common(_ROWS)
    return sorted(rows, key=lambda row: (len(row[0].value) if isinstance(row[0].value, tuple) else 0, row[0].rgb))


def _formats(stored: Contents) -> list[str]:
    names = (f'{item.format} (mode {item.mode}, {item.bits}-bit)' for item, _ in stored.storages.most_common())
    return list(dict.fromkeys(names))


def describe(stored: Contents, reading: Reading) -> str:
    sizes = (f'{width}x{height}' for (height, width), _ in stored.shapes.most_common())
    rows, distinct = _rows(stored), len(stored.masks_with)
    width = max(len(name) for name in ['value', *(_name(key) for key, _ in rows)])
    lines = [
        f'{count(sum(stored.shapes.values()), "mask")}: {listing(_formats(stored), 3)}; {listing(sizes, 3)}',
        f'  {"value":>{width}}   pixels    masks',
        *(
            f'  {_name(key):>{width}}  {percent(pixels / stored.pixels):>7}  {stored.masks_with[key]:>7,}'
            for key, pixels in rows
        ),
    ]
    if distinct > len(rows):
        lines.append(f'  and at least {count(distinct - len(rows), "rarer value")}')
    return '\n'.join([*lines, reading.text])


def description_record(stored: Contents, reading: Reading) -> dict[str, Any]:
    """For the JSON report. A value is text, since it may be a colour or NaN."""
    return {
        'masks': sum(stored.shapes.values()),
        'formats': _formats(stored),
        'values': [
            {'value': value_text(key.value), 'pixels': pixels, 'masks': stored.masks_with[key]}
            for key, pixels in (stored.exact + stored.lossy).most_common()
        ],
        'fewest_classes': reading.num_classes if reading.as_ids else None,
    }
