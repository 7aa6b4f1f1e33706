"""Files that list classes: a list of names, CVAT's labelmap.txt, CSV or JSON.

Each form is first turned into columns. ``columns.py`` then says which holds the ids, the names and the colours.
"""

from __future__ import annotations

import csv
import unicodedata

from mmseg_guard.common.files import text_of
from mmseg_guard.core.questions import NO_ASSUMPTIONS, Assumptions, Question
from mmseg_guard.data.class_table.cells import whole_number
from mmseg_guard.data.class_table.columns import ClassRow, ClassTable, rows_of
from mmseg_guard.data.class_table.from_csv import csv_table
from mmseg_guard.data.class_table.from_json import json_table
from mmseg_guard.data.class_table.from_lines import lines_table

__all__ = ['ClassRow', 'read_rows', 'whole_number']

# The longest lists in use, of some thousand classes, have a tenth of this.
_MOST_BYTES = 2**22
_SPREADSHEET_STARTS = (b'PK\x03\x04', b'\xd0\xcf\x11\xe0')


def _read_text(path: str) -> str:
    with open(path, 'rb') as stream:
        content = stream.read(_MOST_BYTES + 1)
    if content.startswith(_SPREADSHEET_STARTS):
        raise ValueError('it is a spreadsheet; save it as CSV')
    if len(content) > _MOST_BYTES:
        raise ValueError(f'it is past the limit of {_MOST_BYTES // 2**20} MB')
    try:
        return unicodedata.normalize('NFC', text_of(content))
    except UnicodeDecodeError as error:
        raise ValueError('it is not saved as UTF-8; save it as UTF-8') from error


def _read_table(path: str, assumed: Assumptions) -> ClassTable:
    text = _read_text(path)
    if text.lstrip().startswith(('{', '[')) or path.lower().endswith('.json'):
        return json_table(text, path, assumed)
    lines = text.splitlines()
    try:
        return csv_table(lines) or lines_table(lines, path, assumed)
    except csv.Error as error:
        raise ValueError(str(error)) from error


def read_rows(path: str, assumed: Assumptions = NO_ASSUMPTIONS) -> list[ClassRow]:
    """Raises OSError, a ValueError that says what is wrong with the file, or a ``Question`` if it has two readings."""
    try:
        return rows_of(_read_table(path, assumed), assumed)
    except Question as question:
        raise Question(f'in {path}, {question.problem}', question.suggestions) from None
