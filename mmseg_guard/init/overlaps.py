"""Which class is on top where polygons overlap: reading `--order`, and telling how much that decides."""

from __future__ import annotations

import csv
from typing import Sequence

from mmseg_guard.common.wording import command_line, listing, percent
from mmseg_guard.core.answers import position_of
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.formats.shapes import Painter


def drawing_order(text: str | None, names: Sequence[str]) -> list[int]:
    """The ids that ``--order`` names, from the bottom to the top. A name with a comma stands in double quotes."""
    if text is None:
        return []
    order: list[int] = []
    for name in next(csv.reader([' '.join(text.splitlines())], skipinitialspace=True)) or ['']:
        label = position_of(name, names)
        if label is None:
            raise CannotRun(f'--order names {name!r}, which is no class. The classes are {listing(names, 20)}')
        if label in order:
            raise CannotRun(f'--order names {name!r} twice')
        order.append(label)
    return order


def _cell(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""')) if {',', '"'} & set(name) else name


def overlap_note(painter: Painter, names: Sequence[str]) -> str:
    """Once all masks are drawn."""
    if not painter.contested:
        return 'no pixel is contested: polygons of different classes never overlap'
    note = f'{percent(painter.contested / painter.pixels)} of the pixels are contested by polygons of different classes'
    lower, upper = (names[label] for label in painter.overlaps.most_common(1)[0][0])
    if painter.order:
        return f'{note}; as you asked, mostly {upper} is drawn on {lower}'
    rule = 'the smaller one' if painter.smaller_on_top else 'the one that was drawn later'
    other_way = command_line('--order', f'{_cell(upper)},{_cell(lower)}')
    return f'{note}. On top is {rule}, mostly {upper} on {lower}; for the other way, add {other_way}'
