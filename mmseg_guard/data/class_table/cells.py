"""What one cell of a class file holds: a number, a colour, a title or a comment."""

from __future__ import annotations

import csv
import re
from typing import Any

HEX_COLOR = r'#[0-9a-fA-F]{6}\b'
_SYNONYMS = {'red': 'r', 'green': 'g', 'blue': 'b', 'colour': 'color', 'rgb': 'color', 'hex': 'color'}


def whole_number(cell: Any) -> int | None:
    """From 0 up. Spreadsheets and pandas write 2 as 2.0 or 2,00."""
    match = re.fullmatch(r'\+?(\d{1,18})([.,]0{1,2})?', str(cell).strip())
    return int(match.group(1)) if match else None


def cell_text(cell: Any) -> str:
    return '' if cell is None else str(cell).strip()


def is_integer(cell: Any) -> bool:
    return whole_number(cell_text(cell).lstrip('-')) is not None


def color_in(cell: Any) -> tuple[int, ...] | None:
    """From #rrggbb, or from three levels in a list or in a text."""
    if isinstance(cell, str):
        if re.fullmatch(HEX_COLOR, cell.strip()):
            return tuple(bytes.fromhex(cell.strip()[1:]))
        cell = re.split(r'[\s,;]+', cell.strip(' ()[]'))
    if not isinstance(cell, list) or len(cell) != 3:
        return None
    levels = tuple(level for level in map(whole_number, cell) if level is not None and level <= 255)
    return levels if len(levels) == 3 else None


def plain_title(title: str) -> str:
    """``Pixel Value`` gives ``pixelvalue``, and ``Red`` gives ``r``."""
    word = re.sub(r'[\W_]', '', title.lower())
    return _SYNONYMS.get(word, word)


def split_cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def is_comment(line: str) -> bool:
    """Not a colour, and not a spreadsheet's error such as #N/A or #DIV/0!."""
    return bool(re.match(r'\s*"?#(?![0-9a-fA-F]{6}\b|N/A|[A-Z/0]+[!?])', line))
