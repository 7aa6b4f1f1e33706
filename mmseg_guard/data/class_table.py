"""Files that list classes: a list of names, CVAT's labelmap.txt, CSV or JSON. Each row is kept as it was written."""

from __future__ import annotations

import csv
import json
import re
import unicodedata
from typing import Any, Iterator, NamedTuple

from mmseg_guard.common.files import text_of
from mmseg_guard.common.wording import listing

_ID_COLUMNS = ('id', 'classid', 'index', 'labelid', 'value', 'pixelvalue')
_NAME_COLUMNS = ('name', 'class', 'label', 'classname', 'classnames', 'labelname', 'title', 'category')
_SYNONYMS = {'red': 'r', 'green': 'g', 'blue': 'b', 'colour': 'color', 'rgb': 'color', 'hex': 'color'}
_DELIMITERS = ',;\t|'
_HEX = r'#([0-9a-fA-F]{6})\b'
_NAME = r'(?P<name>\W*[^\W\d].*?)'
_LEVELS = r'(?P<color>\d+ *[,;\s] *\d+ *[,;\s] *\d+)'
# The forms of a line in a file with no header.
_LABELMAP = re.compile(r'(?P<name>.*?):\s*(?P<color>\d+ *, *\d+ *, *\d+)\s*(:.*)?')
_LINE_FORMS = {
    'name:r,g,b::': _LABELMAP,
    'name,r,g,b': re.compile(rf'{_NAME} *[,;\s] *{_LEVELS}'),
    'r g b name': re.compile(rf'{_LEVELS} *[,;\s] *{_NAME}'),
    'id,name': re.compile(rf'(?P<id>\d+) *[,;:=\s] *{_NAME}'),
    'name,id': re.compile(rf'{_NAME} *[,;:=\t] *(?P<id>\d+)'),
}


class ClassRow(NamedTuple):
    """None is a column that the file does not have, and '' is a cell that was left empty."""

    color: tuple[int, ...] | None = None
    # The cell of a column of ids: a number where it is one, else its text.
    value: int | str | None = None
    name: str | None = None


def whole_number(spelt: Any) -> int | None:
    """Spreadsheets and pandas write 2 as 2.0 or 2,00."""
    match = re.fullmatch(r'\+?(\d+)([.,]0{1,2})?', str(spelt).strip())
    return int(match.group(1)) if match else None


def _color(spelt: Any) -> tuple[int, ...]:
    levels = spelt
    if isinstance(spelt, str):
        hexadecimal = re.fullmatch(_HEX, spelt.strip())
        levels = bytes.fromhex(hexadecimal.group(1)) if hexadecimal else re.split(r'[\s,;]+', spelt.strip(' ()[]'))
    whole = [whole_number(level) for level in levels] if isinstance(levels, (list, bytes)) else []
    color = tuple(level for level in whole if level is not None and level <= 255)
    if len(color) == len(whole) == 3:
        return color
    raise ValueError(f'{spelt!r} is not a colour: three levels from 0 to 255, or #rrggbb')


def _text(cell: Any) -> str:
    return '' if cell is None else str(cell).strip()


def _value(cell: Any) -> int | str:
    number = whole_number(cell)
    return _text(cell) if number is None else number


def _column(title: str) -> str:
    word = re.sub(r'[\W_]', '', title.lower())
    return _SYNONYMS.get(word, word)


def _record_row(cells: dict[str, Any], key: str | None = None) -> ClassRow:
    """From a row of a CSV file, or an object of a JSON file that may stand under a ``key``."""
    color = None
    if 'color' in cells or set('rgb') & set(cells):
        color = _color(cells['color'] if 'color' in cells else [cells.get(channel) for channel in 'rgb'])
    value = next((_value(cells[column]) for column in _ID_COLUMNS if column in cells), None)
    name = next((_text(cells[column]) for column in _NAME_COLUMNS if column in cells), key)
    others = set(cells) - {'color', 'r', 'g', 'b', ''}
    if others and value is None and name is None:
        raise ValueError(f'no column is called id or name; it has {listing(sorted(others))}')
    return ClassRow(color, value, name)


def _json_row(key: str | None, item: Any) -> ClassRow:
    if isinstance(item, dict):
        return _record_row({_column(title): cell for title, cell in item.items()}, key)
    if key is not None and re.fullmatch(_HEX + r'|\D?\d+\D+\d+\D+\d+\D?', key):
        return ClassRow(_color(key), name=_text(item))
    if isinstance(item, list) or re.fullmatch(_HEX + r'|\D?\d+\D+\d+\D+\d+\D?', _text(item)):
        return ClassRow(_color(item), name=key)
    if key is None:
        return ClassRow(name=_text(item))
    if whole_number(item) is not None:
        return ClassRow(value=_value(item), name=key)
    return ClassRow(value=_value(key), name=_text(item))


def _json_rows(text: str) -> list[ClassRow]:
    try:
        data = json.loads(text)
    except ValueError as error:
        raise ValueError(f'it is not valid JSON: {error}') from error
    if not isinstance(data, (dict, list)):
        raise ValueError('it holds neither a list nor an object')
    if isinstance(data, dict):
        return [_json_row(key.strip(), item) for key, item in data.items()]
    return [_json_row(None, item) for item in data]


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _is_comment(line: str) -> bool:
    """Not a colour, and not a spreadsheet's error such as #N/A or #DIV/0!."""
    return bool(re.match(r'\s*"?#(?![0-9a-fA-F]{6}\b|N/A|[A-Z/0]+[!?])', line))


def _is_header(columns: list[str]) -> bool:
    named = set(columns)
    if 'color' in named or set('rgb') <= named:
        return len(columns) > 1
    return bool(named.intersection(_ID_COLUMNS) and named.intersection(_NAME_COLUMNS))


def _csv_rows(lines: list[str], header: list[str], delimiter: str) -> Iterator[ClassRow]:
    for line in lines:
        cells = _cells(line, delimiter)
        if not any(cells) or list(map(_column, cells)) == header:
            continue
        try:
            if any(cells[len(header) :]):
                raise ValueError('there are more cells than columns')
            row = _record_row(dict(zip(header, cells + [''] * len(header))))
        except ValueError as error:
            if _is_comment(line):
                continue
            raise ValueError(f'in the row {line!r}, {error}') from None
        # A row may start with #, as the class "#1 weld" does. A comment has no colour and no id.
        if not _is_comment(line) or row.color or isinstance(row.value, int):
            yield row


def _rows_under_header(lines: list[str]) -> list[ClassRow] | None:
    """The header is the first line that names the columns. Titles may stand above it."""
    for start, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            header = [_column(cell) for cell in _cells(line, delimiter)]
            if _is_header(header):
                return list(_csv_rows(lines[start + 1 :], header, delimiter))
    return None


def _matched_row(match: re.Match[str]) -> ClassRow:
    cells = {column: cell.strip('" ') for column, cell in match.groupdict().items()}
    return _record_row(cells)


def _without_title(lines: list[str], is_csv: bool) -> list[str]:
    """A single column may have a title. In a plain list, "label" and "title" are classes."""
    title = _column(lines[0]) if lines else ''
    if title in _ID_COLUMNS and all(whole_number(line) is not None for line in lines[1:]):
        raise ValueError(f'it has only the column {lines[0]!r}, and no names')
    return lines[1:] if title in _NAME_COLUMNS and (is_csv or title.startswith(('class', 'name'))) else lines


def _bare_rows(lines: list[str]) -> list[ClassRow]:
    """A file with no header: all its lines have one form, or each is a name."""
    data = [line for line in lines if not _is_comment(line)]
    from_cvat = any('label:color_rgb' in line for line in lines)
    for form, pattern in _LINE_FORMS.items():
        misfits = [line for line in data if not pattern.fullmatch(line)]
        # Among plain names, a few may look like something else: "3 wheeler".
        if from_cvat or (len(misfits) < len(data) and (pattern is _LABELMAP or 2 * len(misfits) < len(data))):
            if misfits:
                raise ValueError(f'the line {misfits[0]!r} is not of the form {form}')
            return [_matched_row(match) for match in map(pattern.fullmatch, lines) if match]
    if len(data) == 1:
        return [ClassRow(name=name) for name in _cells(data[0], ',') if name]
    if data and all(re.search(r'[,;\t|]\s*\S', line) for line in data):
        raise ValueError('a CSV file must name the columns in its first line, such as id,name or r,g,b,id')
    unclear = next((line for line in lines if re.match(r'#\w', line)), None)
    if unclear:
        raise ValueError(f'the line {unclear!r} may be a class or a comment; remove it, or remove its #')
    return [ClassRow(name=line) for line in data]


def read_rows(path: str) -> list[ClassRow]:
    """Raises OSError, or a ValueError that says what is wrong with the file."""
    with open(path, 'rb') as stream:
        content = stream.read()
    if content.startswith((b'PK\x03\x04', b'\xd0\xcf\x11\xe0')):
        raise ValueError('it is a spreadsheet; save it as CSV')
    try:
        text = unicodedata.normalize('NFC', text_of(content))
    except UnicodeDecodeError as error:
        raise ValueError('it is not saved as UTF-8; save it as UTF-8') from error
    if text.lstrip().startswith(('{', '[')) or path.lower().endswith('.json'):
        return _json_rows(text)
    lines = [line for line in text.splitlines() if line.strip()]
    try:
        rows = _rows_under_header(lines)
        if rows is None:
            rows = _bare_rows(_without_title([line.strip() for line in lines], path.lower().endswith('.csv')))
        return rows
    except csv.Error as error:
        raise ValueError(str(error)) from error
