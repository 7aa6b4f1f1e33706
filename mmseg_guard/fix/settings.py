"""A config as plain dicts and lists that can be edited by dotted key."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.openmmlab.read.components import is_list
from mmseg_guard.relabel.dataset import CORRECTIONS


def unshared(value: Any) -> Any:
    """Plain dicts and lists, with no part shared: validation and test often are one object."""
    if isinstance(value, Mapping):
        return {key: unshared(item) for key, item in value.items()}
    return type(value)(map(unshared, value)) if type(value) in (list, tuple) else value


def value_at(settings: Any, key: str) -> Any:
    for name in key.split('.'):
        settings = settings[int(name)] if is_list(settings) else (settings or {}).get(name)
    return settings


def with_value(settings: Any, key: str, value: Any) -> Any:
    """``settings`` with ``value`` at ``key``. Missing dicts are made on the way."""
    if not key:
        return unshared(value)
    name, _, rest = key.partition('.')
    if is_list(settings):
        return [with_value(item, rest, value) if index == int(name) else item for index, item in enumerate(settings)]
    settings = settings if isinstance(settings, dict) else {}
    return {**settings, name: with_value(settings.get(name), rest, value)}


def corrections_in(pipeline: Sequence[Any]) -> list[Any]:
    return [step for step in pipeline if type_name(step) in CORRECTIONS]


def with_corrections(pipeline: Sequence[Any], steps: Sequence[Any]) -> list[Any]:
    """``steps`` follow the loader, in place of any that changed labels before.

    They are never first: inference drops the first step of a 0.x pipeline.
    """
    kept = [step for step in pipeline if type_name(step) not in CORRECTIONS]
    position = next((index for index, step in enumerate(kept) if type_name(step) == 'LoadAnnotations'), 0) + 1
    return [*kept[:position], *steps, *kept[position:]]
