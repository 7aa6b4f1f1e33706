"""Class files in JSON: a list, or an object by name, by id or by colour."""

from __future__ import annotations

import collections
import os
from typing import Any, Sequence

from mmseg_guard.core.questions import Assumptions
from mmseg_guard.data.class_table.cells import cell_text, color_in, is_integer, plain_title
from mmseg_guard.data.class_table.columns import ClassTable, Columns
from mmseg_guard.data.json_files import parse_json

# Its keys are names, whatever they look like.
SUPERVISELY_FILE = 'obj_class_to_machine_color.json'
# The keys under which an object may hold the list of classes.
_LIST_KEYS = ('classes', 'classnames', 'names', 'labels', 'categories')
# What Supervisely and Mapillary keep beside that list.
_HARMLESS_KEYS = ('tags', 'projectsettings', 'version')


def _object_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python would keep only the last of two equal keys."""
    for key, times in collections.Counter(key for key, _ in pairs).items():
        if times > 1:
            raise ValueError(f'it lists {key!r} twice')
    return dict(pairs)


def _record_columns(records: Sequence[dict[str, Any]]) -> Columns:
    """One record may write "ID" where another writes "id"."""
    columns: Columns = {}
    spellings: dict[str, str] = {}
    for position, record in enumerate(records):
        for title, cell in record.items():
            usual = spellings.setdefault(plain_title(title), title)
            key = title if usual in record else usual
            if key not in columns:
                columns[key] = [None] * len(records)
            columns[key][position] = cell
    if {'title', 'shape', 'color'} <= set(columns):
        # Supervisely's ids are those of its database, and its hotkeys may be digits.
        return {'title': columns['title'], 'color': columns['color']}
    return columns


def _item_columns(items: Sequence[Any], title_of_numbers: str) -> Columns:
    if all(isinstance(item, dict) for item in items):
        return _record_columns(items)
    if any(isinstance(item, (list, dict)) or color_in(item) for item in items):
        return {'color': list(items)}
    if all(is_integer(item) or not cell_text(item) for item in items):
        return {title_of_numbers: list(items)}
    return {'name': list(items)}


def _keys_are_ids(keys: Sequence[str], path: str, assumed: Assumptions) -> bool:
    """For keys that stand before colours."""
    numbers = [key for key in keys if is_integer(key)]
    if not numbers or os.path.basename(path).lower() == SUPERVISELY_FILE:
        return False
    if len(numbers) == len(keys):
        return assumed.get('numbers') != 'names'
    conditions = {'names': f'{numbers[0]!r} is the name of a class', 'ids': f'{numbers[0]} is the id of a class'}
    return assumed.choose('numbers', 'some keys have no number, and others have one', conditions) == 'ids'


def _object_columns(content: dict[str, Any], path: str, assumed: Assumptions) -> Columns:
    keys, items = [key.strip() for key in content], list(content.values())
    if any(map(color_in, keys)):
        # As in a filled-in colors.csv, each item is an id or a name.
        title = 'id' if any(map(is_integer, items)) else 'name'
        return {'color': keys, title: items}
    columns = _item_columns(items, 'id')
    if list(columns) == ['color']:
        title = 'id' if _keys_are_ids(keys, path, assumed) else 'name'
        return {title: keys, **columns}
    if list(columns) == ['id'] and all(map(is_integer, keys)):
        return _numbers_on_both_sides(keys, columns['id'], assumed)
    if list(columns) == ['name']:
        return {'id': keys, **columns}
    return {'key': keys, **columns}


def _numbers_on_both_sides(keys: list[str], items: list[Any], assumed: Assumptions) -> Columns:
    conditions = {'values': 'each key is a name, with its id after it', 'keys': 'each key is an id'}
    is_same = keys == list(map(cell_text, items))
    if is_same or assumed.choose('id', 'both the keys and the values are numbers', conditions) == 'keys':
        return {'id': keys, 'name': items}
    return {'id': items, 'name': keys}


def _columns_beside(content: dict[str, Any], list_key: str) -> Columns:
    """Lists as long as the list of classes, such as a palette. Other settings might change what the list means."""
    columns = {}
    for key, item in content.items():
        is_harmless = isinstance(item, str) or plain_title(key) in _HARMLESS_KEYS
        if key == list_key or is_harmless:
            continue
        if not isinstance(item, list) or len(item) != len(content[list_key]):
            raise ValueError(f'we do not know what {key!r} says about the {list_key}; keep only the list')
        columns[key] = item
    return columns


def _list_key(content: dict[str, Any]) -> str | None:
    for key, item in content.items():
        if plain_title(key) in _LIST_KEYS and isinstance(item, (list, dict)) and not color_in(item):
            return key
    return None


def json_table(text: str, path: str, assumed: Assumptions) -> ClassTable:
    content = parse_json(text, object_pairs_hook=_object_of)
    beside: Columns = {}
    remarks: list[str] = []
    list_key = _list_key(content) if isinstance(content, dict) else None
    if list_key:
        beside = _columns_beside(content, list_key)
        remarks = [item for item in content.values() if isinstance(item, str)]
        content = content[list_key]
    if isinstance(content, dict):
        columns = _object_columns(content, path, assumed)
    elif isinstance(content, list):
        columns = _item_columns(content, 'name')
    else:
        raise ValueError('it holds neither a list nor an object')
    return ClassTable({**beside, **columns}, remarks)
