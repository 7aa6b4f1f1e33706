"""Tables that say which colour is which class: CVAT's labelmap.txt, CSV or JSON."""

from __future__ import annotations

from typing import Sequence

from mmseg_guard.core.answers import folded, position_of
from mmseg_guard.data.class_table import ClassRow, read_rows, whole_number
from mmseg_guard.errors import CannotRun
from mmseg_guard.relabel.names import may_be_ignored


def blank_table(colors: Sequence[Sequence[float]], class_names: Sequence[str]) -> str:
    names = ', '.join(f'{index} = {" ".join(name.split())}' for index, name in enumerate(class_names))
    lines = ['# Fill in the id of each colour, commonest first: a class id, or 255 for unlabelled.']
    lines += ([f'# {names}'] if names else []) + ['r,g,b,id'] + [','.join(map(str, color)) + ',' for color in colors]
    return '\n'.join(lines) + '\n'


def _stated_id(row: ClassRow, class_names: Sequence[str], left_out: Sequence[str]) -> int | None:
    """None where only the table's order can tell."""
    by_name = position_of(row.name, class_names) if row.name else None
    if row.name and by_name is None and position_of(row.name, left_out) is not None:
        return 255
    # The ids of a table may be those of the whole dataset, and the class list may be a subset or in another order.
    if by_name is not None:
        return by_name
    cell = row.name if row.value is None else row.value
    if cell is None:
        return None
    text, number = str(cell).strip(), whole_number(cell)
    if not text.strip('?'):
        raise ValueError(f'the colour {row.color} has no id yet')
    if number is not None and number <= 255:
        return number
    if position_of(text, class_names) is not None:
        return position_of(text, class_names)
    if may_be_ignored(text):
        return 255
    if class_names or row.value is not None or not text.strip('-+.,0123456789'):
        names = " nor one of the dataset's classes" if class_names else ''
        raise ValueError(f'{text!r}, for the colour {row.color}, is not an id from 0 to 255{names}')
    return None


def _table(rows: list[ClassRow], class_names: Sequence[str], left_out: Sequence[str]) -> dict[tuple[int, ...], int]:
    if not any(row.color for row in rows):
        raise ValueError('it lists no colour; a CSV file must name the columns, such as r,g,b,id')
    stated = [_stated_id(row, class_names, left_out) for row in rows]
    if None in stated and set(stated) - {None, 255}:
        raise ValueError(f'the colour {rows[stated.index(None)].color} has no id, and others have one')
    table: dict[tuple[int, ...], int] = {}
    order: dict[object, int] = {}
    for row, class_id in zip(rows, stated):
        if row.color is None:
            raise ValueError(f'{row.name or row.value!r} has no colour')
        if class_id is None:
            class_id = order.setdefault(folded(str(row.name or row.color)), len(order))
        if table.setdefault(row.color, class_id) != class_id:
            raise ValueError(f'the colour {row.color} is given two classes')
    return table


def read_color_table(
    path: str, class_names: Sequence[str] = (), left_out: Sequence[str] = ()
) -> tuple[tuple[tuple[int, ...], int], ...]:
    """Names are looked up in ``class_names``. Where there are none, the table's order gives the ids.

    ``left_out`` has the names that a class subset drops. Their colours are unlabelled.
    """
    try:
        return tuple(_table(read_rows(path), class_names, left_out).items())
    except (OSError, ValueError) as error:
        raise CannotRun(f'the colour table {path} cannot be used: {error}') from error
