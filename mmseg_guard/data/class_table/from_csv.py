"""Class files whose columns have titles."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from mmseg_guard.data.class_table.cells import color_in, is_comment, is_integer, plain_title, split_cells
from mmseg_guard.data.class_table.columns import ID_TITLES, NAME_TITLES, ClassTable, Columns

_DELIMITERS = ',;\t|'
# Titles and comments may stand above the header, but not more lines than this.
_LATEST_HEADER = 50


class _Header(NamedTuple):
    position: int
    delimiter: str
    titles: list[str]


def _roles_named(titles: Sequence[str]) -> int:
    """For how many of the id, the name and the colour there is a title."""
    plain = set(map(plain_title, titles))
    names_color = 'color' in plain or set('rgb') <= plain
    return names_color + bool(plain.intersection(ID_TITLES)) + bool(plain.intersection(NAME_TITLES))


def _is_data(cell: str) -> bool:
    return is_integer(cell) or color_in(cell) is not None


def _find_header(lines: Sequence[str]) -> _Header | None:
    """The line with the most titles that we know. One such title is enough only above rows of numbers or colours."""
    found = []
    for position, line in enumerate(lines[:_LATEST_HEADER]):
        for delimiter in _DELIMITERS:
            titles = split_cells(line, delimiter)
            roles = _roles_named(titles)
            # pandas gives its first column no title.
            if not roles or not any(titles[1:]) or any(map(_is_data, titles)):
                continue
            below = (cell for row in lines[position + 1 :] for cell in split_cells(row, delimiter))
            if roles > 1 or any(map(_is_data, below)):
                found.append((roles, _Header(position, delimiter, titles)))
    if not found:
        return None
    return max(found, key=lambda item: item[0])[1]


def _empty_columns(titles: Sequence[str]) -> Columns:
    """A title that comes twice gets its column's number, so that neither column is lost."""
    columns: Columns = {}
    for number, title in enumerate(titles, start=1):
        title = title.lstrip('# ') or '#'
        columns[f'{title}-{number}' if title in columns else title] = []
    return columns


def _is_row(cells: Sequence[str], header: _Header) -> bool:
    """For a line that may also be a title or a comment. A class may be called "#1 weld"."""
    return sum(map(bool, cells)) == sum(map(bool, header.titles)) and any(map(_is_data, cells))


def csv_table(lines: Sequence[str]) -> ClassTable | None:
    """None for a file with no header."""
    lines = [line for line in lines if line.strip()]
    header = _find_header(lines)
    if header is None:
        return None
    columns, remarks = _empty_columns(header.titles), []
    for position, line in enumerate(lines):
        cells = split_cells(line, header.delimiter)
        if not any(cells) or list(map(plain_title, cells)) == list(map(plain_title, header.titles)):
            continue
        is_above = position < header.position
        if is_above and not is_comment(line) and _is_row(cells, header):
            raise ValueError(f'the row {line!r} stands above the titles of the columns')
        is_switched_off = line.lstrip().startswith('# ')
        if is_above or is_switched_off or (is_comment(line) and not _is_row(cells, header)):
            remarks.append(line)
            continue
        if any(cells[len(columns) :]):
            raise ValueError(f'in the row {line!r}, there are more cells than columns')
        for column, cell in zip(columns.values(), cells + [''] * len(columns)):
            column.append(cell)
    return ClassTable(columns, remarks)
