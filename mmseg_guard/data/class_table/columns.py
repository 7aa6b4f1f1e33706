"""Which column of a class file holds the ids, which the names, and which the colours. Two that could are a question."""

from __future__ import annotations

import re
from typing import Any, Callable, Dict, List, NamedTuple, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.questions import Assumptions
from mmseg_guard.data.class_table.cells import cell_text, color_in, is_integer, plain_title, whole_number

ID_TITLES = ('id', 'classid', 'index', 'labelid', 'value', 'pixelvalue')
# Columns of these titles hold names even where the names are numbers.
_ONLY_NAME_TITLES = ('name', 'names', 'classname', 'classnames', 'labelname', 'title')
# Beside a better column, these hold a group of classes or a text about each.
_WEAK_NAME_TITLES = ('category', 'key')
NAME_TITLES = (*_ONLY_NAME_TITLES, 'class', 'classes', 'label', 'labels', 'category')
# The answer for a file in which no column holds the stored values.
BY_ORDER = 'order'

_LIKE_AN_ID = re.compile(r'(id|idx|index|value|val|code|gr[ae]y|level|intensity|pixel|label|class|key)\d*$')
_LIKE_A_STORED_VALUE = re.compile('pixel|gr[ae]y|value|mask')
_NO_ID = re.compile('count|freq|weight|area|total|percent|share|ratio|instances|images|pixels|^(is|has|a$|alpha)')
_LIKE_BGR = re.compile(r'(?<![a-z])(b\W*g\W*r|blue\W+green\W+red)(?![a-z])', re.IGNORECASE)
# Many rows may share these ids, which mean "ignored".
_IGNORED_IDS = ('255', '-1')
_CELLS_SHOWN = 4

# The cells of each column, by its title as the file spells it.
Columns = Dict[str, List[Any]]


class ClassTable(NamedTuple):
    columns: Columns
    # The titles and comments around the rows.
    remarks: Sequence[str] = ()


class ClassRow(NamedTuple):
    """None is a column that the file does not have, and '' is a cell that was left empty."""

    color: tuple[int, ...] | None = None
    # The cell of a column of ids: a number where it is one, else its text.
    value: int | str | None = None
    name: str | None = None


def _id_in(cell: Any) -> int | str:
    number = whole_number(cell)
    return cell_text(cell) if number is None else number


def _holds_integers(cells: Sequence[Any]) -> bool:
    filled = [cell for cell in cells if cell_text(cell)]
    return bool(filled) and all(map(is_integer, filled))


def _without_twins(columns: Columns, read: Callable[[Any], object]) -> Columns:
    """Columns that say the same leave nothing to ask."""
    titles: dict[tuple[object, ...], str] = {}
    for title, cells in columns.items():
        titles.setdefault(tuple(map(read, cells)), title)
    return {title: columns[title] for title in titles.values()}


def _conditions(columns: Columns, claim: str) -> dict[str, str]:
    conditions = {}
    for title, cells in columns.items():
        shown = listing(map(cell_text, cells), _CELLS_SHOWN)
        conditions[title] = f'{claim} {title!r} ({shown})'
    return conditions


def _with_joined_levels(columns: Columns) -> Columns:
    """Columns such as r, g and b, or mask_r, mask_g and mask_b, become one."""
    titles = {plain_title(title): title for title in columns}
    joined = dict(columns)
    for plain in titles:
        for red, green, blue in (('r', 'g', 'b'), ('red', 'green', 'blue')):
            start = plain[: -len(red)]
            trio = [start + red, start + green, start + blue]
            if plain == trio[0] and all(name in titles for name in trio):
                levels = [joined.pop(titles[name]) for name in trio]
                joined[','.join(titles[name] for name in trio)] = [list(color) for color in zip(*levels)]
    return joined


def _color_columns(columns: Columns) -> Columns:
    found = {}
    for title, cells in columns.items():
        is_titled = plain_title(title) in ('color', 'palette')
        if is_titled or any(isinstance(cell, list) and len(cell) == 3 for cell in cells) or all(map(color_in, cells)):
            found[title] = cells
    return found


def _is_bgr(title: str, remarks: Sequence[str], assumed: Assumptions) -> bool:
    if assumed.get('channels'):
        return assumed.get('channels') == 'bgr'
    if _LIKE_BGR.search(title):
        return True
    names_its_levels = ',' in title
    hints = [remark for remark in remarks if _LIKE_BGR.search(remark)]
    if names_its_levels or not hints:
        return False
    conditions = {'bgr': 'each colour is written as blue, green, red', 'rgb': 'each is written as red, green, blue'}
    return assumed.choose('channels', f'the line {hints[0]!r} says that blue may come first', conditions) == 'bgr'


def _colors(candidates: Columns, remarks: Sequence[str], assumed: Assumptions) -> list[tuple[int, ...]]:
    candidates = _without_twins(candidates, color_in)
    title = next(iter(candidates))
    if len(candidates) > 1:
        conditions = _conditions(candidates, 'the masks hold the colours of')
        title = assumed.choose('color', f'{listing(map(repr, candidates))} give different colours', conditions)
    is_bgr = _is_bgr(title, remarks, assumed)
    colors = []
    for number, cell in enumerate(candidates[title], start=1):
        color = color_in(cell)
        if color is None:
            raise ValueError(f'in row {number}, {cell!r:.60} is not a colour: three levels from 0 to 255, or #rrggbb')
        colors.append(color[::-1] if is_bgr else color)
    return colors


def _name_title(columns: Columns, assumed: Assumptions) -> str | None:
    texts = {title: cells for title, cells in columns.items() if not _holds_integers(cells)}
    named = {}
    for title, cells in columns.items():
        plain = plain_title(title)
        if plain in _ONLY_NAME_TITLES or (plain in NAME_TITLES and title in texts):
            named[title] = cells
    strong = {title: cells for title, cells in named.items() if plain_title(title) not in _WEAK_NAME_TITLES}
    others = {title: cells for title, cells in texts.items() if plain_title(title) not in ID_TITLES and any(cells)}
    candidates = _without_twins(strong or named or others, cell_text)
    if assumed.get('name') in columns:
        return assumed.get('name')
    if not candidates:
        return _numbers_as_names(columns)
    first = next(iter(candidates))
    if len(candidates) == 1 and (named or plain_title(first) in _WEAK_NAME_TITLES):
        return first
    problem = f'the class names may be in {" or ".join(map(repr, candidates))}'
    return assumed.choose('name', problem, _conditions(candidates, 'the names are in'))


def _numbers_as_names(columns: Columns) -> str | None:
    """A column "class" that holds numbers has the ids, unless another column has them."""
    if not any(plain_title(title) in ID_TITLES for title in columns):
        return None
    return next((title for title in columns if plain_title(title) in NAME_TITLES), None)


def _may_hold_ids(title: str, cells: Sequence[Any], has_id_column: bool) -> bool:
    """Beside a column of ids, one of an unknown title whose numbers repeat is taken for a property."""
    plain = plain_title(title)
    if plain in ID_TITLES:
        return True
    if not _holds_integers(cells):
        return False
    if _LIKE_AN_ID.search(plain):
        return True
    is_row_number = not plain and list(map(whole_number, cells)) == list(range(len(cells)))
    ids = [text for text in map(cell_text, cells) if text not in _IGNORED_IDS]
    if is_row_number or _NO_ID.search(plain):
        return False
    return not has_id_column or len(set(ids)) == len(ids) > 0


def _id_title(columns: Columns, assumed: Assumptions) -> str | None:
    if assumed.get('id') in columns:
        return assumed.get('id')
    if assumed.get('id') == BY_ORDER:
        return None
    likeliest_first = sorted(columns, key=lambda title: not _LIKE_A_STORED_VALUE.search(plain_title(title)))
    has_ids = any(plain_title(title) in ID_TITLES for title in columns)
    possible = {title: columns[title] for title in likeliest_first if _may_hold_ids(title, columns[title], has_ids)}
    candidates = _without_twins(possible, _id_in)
    is_titled = any(_LIKE_AN_ID.search(plain_title(title)) for title in possible)
    if not candidates or (len(candidates) == 1 and is_titled):
        return next(iter(candidates), None)
    conditions = _conditions(candidates, 'the ids are in')
    if not is_titled:
        conditions[BY_ORDER] = 'the order of the rows gives the ids'
    problem = f'the id of each class may be in {" or ".join(map(repr, candidates))}'
    title = assumed.choose('id', problem, conditions)
    return None if title == BY_ORDER else title


def rows_of(table: ClassTable, assumed: Assumptions) -> list[ClassRow]:
    """Raises ValueError or ``Question``."""
    if not any(table.columns.values()):
        return []
    columns = _with_joined_levels(table.columns)
    rows = [ClassRow()] * len(next(iter(columns.values())))
    color_columns = _color_columns(columns)
    if color_columns:
        rows = [ClassRow(color) for color in _colors(color_columns, table.remarks, assumed)]
    rest = {title: cells for title, cells in columns.items() if title not in color_columns}
    name_title = _name_title(rest, assumed)
    if name_title is not None:
        rows = [row._replace(name=cell_text(cell)) for row, cell in zip(rows, rest.pop(name_title))]
    id_title = _id_title(rest, assumed)
    if id_title is not None:
        rows = [row._replace(value=_id_in(cell)) for row, cell in zip(rows, rest[id_title])]
    if rows[0] == ClassRow():
        raise ValueError(f'no column is called id or name; it has {listing(columns)}')
    return rows
