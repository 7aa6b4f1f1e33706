"""A config as plain dicts and lists that can be edited by dotted key."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from mmseg_guard.core.config_tree import ConfigTree, type_name
from mmseg_guard.openmmlab.read.components import is_list
from mmseg_guard.relabel.dataset import CORRECTIONS

# Our steps that do nothing to the image.
LABEL_STEPS = (*CORRECTIONS, 'LabelCheck')


def unshared(value: Any) -> Any:
    """A copy in plain dicts and lists, with no part shared: validation and test often are one object."""
    if isinstance(value, Mapping):
        return {key: unshared(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(unshared, value))
    return value


def value_at(settings: Mapping[str, Any], key: str) -> Any:
    """None where there is none."""
    return ConfigTree(settings).get(key)


def with_value(settings: Any, key: str, value: Any) -> Any:
    """``settings`` with ``value`` at ``key``. Missing dicts are made on the way."""
    if not key:
        return unshared(value)
    name, _, rest = key.partition('.')
    if is_list(settings):
        items = list(settings)
        items[int(name)] = with_value(items[int(name)], rest, value)
        return items
    if not isinstance(settings, dict):
        settings = {}
    return {**settings, name: with_value(settings.get(name), rest, value)}


def corrections_in(pipeline: Sequence[Any]) -> list[Any]:
    """Our steps that change labels."""
    return [step for step in pipeline if type_name(step) in CORRECTIONS]


def with_corrections(pipeline: Sequence[Any], steps: Sequence[Any]) -> list[Any]:
    """``steps`` follow the loader, in place of any that changed labels before.

    They are never first: inference drops the first step of a 0.x pipeline.
    """
    kept = [step for step in pipeline if type_name(step) not in CORRECTIONS]
    names = [type_name(step) for step in kept]
    loader = names.index('LoadAnnotations') if 'LoadAnnotations' in names else 0
    return [*kept[: loader + 1], *steps, *kept[loader + 1 :]]


def with_corrections_in(settings: Any, dataset_key: str, steps: Sequence[Any]) -> Any:
    """``settings`` with these corrections in the pipeline of one dataset."""
    key = f'{dataset_key}.pipeline'
    return with_value(settings, key, with_corrections(value_at(settings, key), steps))
