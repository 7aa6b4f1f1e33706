"""Tables that say which colour is which class: CVAT's labelmap.txt, CSV or JSON."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

from mmseg_guard.core.answers import folded, position_of
from mmseg_guard.core.questions import NO_ASSUMPTIONS, Assumptions
from mmseg_guard.data.class_table import ClassRow, read_rows, whole_number
from mmseg_guard.errors import CannotRun
from mmseg_guard.relabel.names import may_be_ignored


def blank_table(colors: Sequence[Sequence[float]], class_names: Sequence[str]) -> str:
    """The text of a CSV file for the user to fill in."""
    lines = ['# Fill in the id of each colour, commonest first: a class id, or 255 for unlabelled.']
    if class_names:
        legend = [f'{index} = {" ".join(name.split())}' for index, name in enumerate(class_names)]
        lines.append('# ' + ', '.join(legend))
    lines.append('r,g,b,id')
    lines += [','.join(map(str, color)) + ',' for color in colors]
    return '\n'.join(lines) + '\n'


@dataclass
class _RowReader:
    """Finds the class id that a row of a table states."""

    class_names: Sequence[str]
    left_out: Sequence[str]
    assumed: Assumptions

    def class_id(self, row: ClassRow, place: int) -> int | None:
        """None where only the table's order can tell."""
        # The ids of a table may be those of the whole dataset, and the class list may be a subset or in another order.
        if row.name:
            by_name = position_of(row.name, self.class_names)
            if by_name is not None:
                return by_name
            if position_of(row.name, self.left_out) is not None:
                return 255
        cell = row.name if row.value is None else row.value
        if cell is None:
            return None
        text = str(cell).strip()
        if not text.strip('?'):
            raise ValueError(f'the colour {row.color} has no id yet')
        if row.value is None and not self.class_names:
            return self._for_a_folder(text, place)
        return self._as_an_id(text, row)

    def _as_an_id(self, text: str, row: ClassRow) -> int:
        number = whole_number(text)
        # Where classes are named with numbers, a number in place of a name is a name too.
        is_a_name = row.value is None and any(whole_number(name) is not None for name in self.class_names)
        if number is not None and number <= 255 and not is_a_name:
            return number
        by_name = position_of(text, self.class_names)
        if by_name is not None:
            return by_name
        if may_be_ignored(text):
            return 255
        nor_a_class = " nor one of the dataset's classes" if self.class_names else ''
        raise ValueError(f'{text!r}, for the colour {row.color}, is not an id from 0 to 255{nor_a_class}')

    def _for_a_folder(self, name: str, place: int) -> int | None:
        """There is no class list to look the name up in."""
        if may_be_ignored(name):
            conditions = {'ignored': 'its pixels are unlabelled', 'class': 'it is a class to learn'}
            problem = f'{name!r} may be a class, or may mean "ignore these pixels"'
            return 255 if self.assumed.choose('void', problem, conditions) == 'ignored' else None
        number = whole_number(name)
        if number is None or (number == place and not self.assumed.get('numbers')):
            return None
        conditions = {'ids': 'the numbers are class ids', 'names': 'they are names, and the order gives the ids'}
        problem = f'the name {name!r} of the colour table may be a class id'
        return number if self.assumed.choose('numbers', problem, conditions) == 'ids' else None


def _table(rows: list[ClassRow], reader: _RowReader) -> dict[tuple[int, ...], int]:
    if not any(row.color for row in rows):
        raise ValueError('it lists no colour; a CSV file must name the columns, such as r,g,b,id')
    stated = [reader.class_id(row, place) for place, row in enumerate(rows)]
    if None in stated and set(stated) - {None, 255}:
        raise ValueError(f'the colour {rows[stated.index(None)].color} has no id, and others have one')
    table: dict[tuple[int, ...], int] = {}
    order: dict[str, int] = {}
    for row, class_id in zip(rows, stated):
        if row.color is None:
            raise ValueError(f'{row.name or row.value!r} has no colour')
        if class_id is None:
            class_id = order.setdefault(folded(str(row.name or row.color)), len(order))
        if table.setdefault(row.color, class_id) != class_id:
            raise ValueError(f'the colour {row.color} is given two classes')
    return table


def read_color_table(
    path: str, class_names: Sequence[str] = (), left_out: Sequence[str] = (), assumed: Assumptions = NO_ASSUMPTIONS
) -> tuple[tuple[tuple[int, ...], int], ...]:
    """Names are looked up in ``class_names``. Where there are none, the table's order gives the ids.

    ``left_out`` has the names that a class subset drops. Their colours are unlabelled. Raises ``CannotRun``.
    """
    try:
        return tuple(_table(read_rows(path, assumed), _RowReader(class_names, left_out, assumed)).items())
    except (OSError, ValueError) as error:
        raise CannotRun(f'the colour table {path} cannot be used: {error}') from error
