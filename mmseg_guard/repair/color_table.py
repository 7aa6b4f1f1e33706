"""Tables that say which colour is which class: CVAT's labelmap.txt, CSV or JSON."""

from __future__ import annotations

import codecs
import contextlib
import csv
import json
import re
from typing import Any, Iterator, NamedTuple, Sequence

from mmseg_guard.errors import CannotRun

_UNLABELLED = ('void', 'ignore', 'ignored', 'unlabelled', 'unlabeled')
_ID_COLUMNS = ('id', 'class_id', 'index', 'label_id', 'value', 'pixel value')
_NAME_COLUMNS = ('name', 'class', 'label', 'class_name', 'class name')


class _Entry(NamedTuple):
    color: tuple[int, ...]
    # A class id, a class name, or None where only the order tells.
    meaning: Any = None


def blank_table(colors: Sequence[tuple[int, ...]], class_names: Sequence[str]) -> str:
    names = ', '.join(f'{index} = {" ".join(name.split())}' for index, name in enumerate(class_names))
    lines = ['# Fill in the id of each colour, commonest first: a class id, or 255 for unlabelled.']
    lines += [f'# {names}'] * bool(names) + ['r,g,b,id'] + [','.join(map(str, color)) + ',' for color in colors]
    return '\n'.join(lines) + '\n'


def _color(spelt: Any) -> tuple[int, ...]:
    if isinstance(spelt, str):
        hexadecimal = re.fullmatch(r'#([0-9a-fA-F]{6})', spelt.strip())
        spelt = bytes.fromhex(hexadecimal.group(1)) if hexadecimal else re.split(r'[\s,]+', spelt.strip(' ()[]'))
    with contextlib.suppress(TypeError, ValueError):
        color = tuple(int(level) for level in spelt)
        if len(color) == 3 and all(0 <= level <= 255 for level in color):
            return color
    raise ValueError(f'{spelt!r} is not a colour: three levels from 0 to 255, or #rrggbb')


def _json_entries(data: Any) -> Iterator[_Entry]:
    for key, value in data.items() if isinstance(data, dict) else ((None, item) for item in data):
        if isinstance(value, dict):
            yield _Entry(_color(value.get('color', value.get('rgb'))), value.get('id', value.get('name', key)))
        elif key is not None and re.fullmatch(r'#[0-9a-fA-F]{6}|\D?\d+\D+\d+\D+\d+\D?', key):
            yield _Entry(_color(key), value)
        else:
            yield _Entry(_color(value), key)


def _csv_entries(lines: list[str]) -> Iterator[_Entry]:
    delimiter = max(',;\t', key=lines[0].count)
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter) if any(row)]
    header = [
        {'red': 'r', 'green': 'g', 'blue': 'b', 'colour': 'color'}.get(cell.lower(), cell.lower()) for cell in rows[0]
    ]
    if 'color' in header or {'r', 'g', 'b'} <= set(header):
        rows = rows[1:]
    elif not rows[0][0].isdigit():
        header = ['name', 'r', 'g', 'b']
    else:
        raise ValueError('its first line must name the columns, such as r,g,b,id')
    meaning = next((name for name in (*_ID_COLUMNS, *_NAME_COLUMNS) if name in header), None)
    for row in rows:
        cells = dict(zip(header, row))
        color = _color(cells['color'] if 'color' in cells else [cells.get(channel) for channel in 'rgb'])
        yield _Entry(color, cells.get(meaning, '') if meaning else None)


def _entries(text: str) -> list[_Entry]:
    if text.lstrip().startswith(('{', '[')):
        return list(_json_entries(json.loads(text)))
    lines = [line for line in text.splitlines() if line.strip() and not re.match(r'"?#(?![0-9a-fA-F]{6}\b)', line)]
    if not lines:
        raise ValueError('it lists no colour')
    labelmap = [re.match(r'(.*?):(\d+,\d+,\d+)(:|\s*$)', line) for line in lines]
    if all(labelmap):
        return [_Entry(_color(match.group(2)), match.group(1).strip()) for match in labelmap if match]
    return list(_csv_entries(lines))


def _class_id(entry: _Entry, position: int, class_names: Sequence[str]) -> int:
    meaning = '' if entry.meaning is None else str(entry.meaning).strip()
    folded = [name.strip().lower() for name in class_names]
    if entry.meaning is not None and not meaning:
        raise ValueError(f'the colour {entry.color} has no id yet')
    if meaning.isdigit() and int(meaning) <= 255:
        return int(meaning)
    if meaning.lower() in folded:
        return folded.index(meaning.lower())
    if meaning.lower() in _UNLABELLED:
        return 255
    if meaning and (class_names or meaning.lstrip('-').isdigit()):
        raise ValueError(f"{meaning!r} is neither an id from 0 to 255 nor one of the dataset's classes")
    return position


def read_color_table(path: str, class_names: Sequence[str] = ()) -> tuple[tuple[tuple[int, ...], int], ...]:
    """Names are looked up in ``class_names``. Where there are none, the table's order gives the ids."""
    try:
        with open(path, 'rb') as stream:
            content = stream.read()
        utf16 = content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        table: dict[tuple[int, ...], int] = {}
        for position, entry in enumerate(_entries(content.decode('utf-16' if utf16 else 'utf-8-sig', 'replace'))):
            class_id = _class_id(entry, position, class_names)
            if table.setdefault(entry.color, class_id) != class_id:
                raise ValueError(f'the colour {entry.color} is given two classes')
        if not table:
            raise ValueError('it lists no colour')
    except (OSError, ValueError, IndexError, csv.Error) as error:
        raise CannotRun(f'the colour table {path} cannot be used: {error}') from error
    return tuple(table.items())
