"""Taking the wrappers off a dataset. Built datasets are walked here and nowhere else."""

from __future__ import annotations

from typing import Any, Iterator, Mapping, NamedTuple

from mmseg_guard.openmmlab.read.components import Component, is_list, parts
from mmseg_guard.openmmlab.read.pipeline import pipeline_parts

BUILT_IN_BASES = frozenset(('BaseDataset', 'BaseSegDataset', 'CustomDataset'))
# These hand on the samples of their datasets, after any pipeline of their own.
_BUILT_IN_WRAPPERS = frozenset(
    ('ConcatDataset', 'RepeatDataset', 'MultiImageMixDataset', 'ClassBalancedDataset', 'Subset')
)


class Leaf(NamedTuple):
    """A dataset without its wrappers."""

    part: Component
    # The steps that its wrappers add after its own.
    outer_steps: tuple[Component, ...] = ()
    # The custom wrappers around it, outermost first. They may do anything to its labels.
    custom_wrappers: tuple[Component, ...] = ()


def _is_dataset(value: Any) -> bool:
    kind = type(value)
    if isinstance(value, Mapping) or not (hasattr(kind, '__getitem__') and hasattr(kind, '__len__')):
        return False
    return any('Dataset' in base.__name__ for base in kind.__mro__) or hasattr(kind, 'get_data_info')


def _holds_datasets(value: Any) -> bool:
    if is_list(value):
        return bool(value) and all(map(_is_dataset, value))
    return _is_dataset(value)


def _members(wrapper: Component) -> Iterator[Component]:
    """The datasets that a wrapper holds, each with its config where that can be told."""
    config = wrapper.in_config
    held = {name: value for name, value in getattr(wrapper.built, '__dict__', {}).items() if _holds_datasets(value)}
    in_config = [name for name, value in wrapper.config.items() if _describes_datasets(name, value)]
    for position, (attribute, built) in enumerate(held.items()):
        if is_list(config):
            yield from parts(wrapper.key, config, built, 'DATASETS')
        elif wrapper.config and not in_config and wrapper.is_a('ConcatDataset'):
            # 0.x makes several datasets of one config that lists several folders.
            yield from (Component(wrapper.key, config, member, 'DATASETS') for member in built)
        else:
            is_renamed = attribute not in in_config and len(in_config) == len(held)
            name = in_config[position] if is_renamed else attribute
            yield from parts(f'{wrapper.key}.{name}', wrapper.config.get(name), built, 'DATASETS')


def built_leaves(key: str, config: Any, built: Any) -> Iterator[Leaf]:
    """``config`` gives the keys that the user edits, and may be None."""
    return _leaves(Leaf(Component(key, config, built, 'DATASETS')), ())


def _leaves(node: Leaf, above: tuple[Any, ...]) -> Iterator[Leaf]:
    part, above = node.part, (*above, node.part.built)
    members = [] if part.is_a(*BUILT_IN_BASES) else list(_members(part))
    if not members:
        yield node
        return
    steps, wrappers = node.outer_steps, node.custom_wrappers
    pipeline = vars(part.built).get('pipeline')
    if not part.runs_only(_BUILT_IN_WRAPPERS, '__getitem__', '__len__'):
        wrappers = (*wrappers, part)
    elif pipeline:
        steps = (*pipeline_parts(f'{part.key}.pipeline', part.config.get('pipeline'), pipeline), *steps)
    for member in members:
        if not any(member.built is seen for seen in above):
            yield from _leaves(Leaf(member, steps, wrappers), above)


def _describes_datasets(name: str, value: Any) -> bool:
    """Whether a wrapper's config holds datasets under this name."""
    if is_list(value):
        return bool(value) and all(_describes_datasets(name, member) for member in value)
    if not isinstance(value, Mapping):
        return False
    return name in ('dataset', 'datasets') or (
        'type' in value and bool({'pipeline', 'dataset', 'datasets'} & set(value))
    )


def config_leaves(key: str, config: Any, outer: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
    """The same walk over a config's text, for datasets that are not built.

    Gives each dataset's key and config, and the key and config of each pipeline that its wrappers add.
    """
    if is_list(config):
        for index, member in enumerate(config):
            yield from config_leaves(f'{key}.{index}', member, outer)
    elif isinstance(config, Mapping):
        inner = [name for name, value in config.items() if _describes_datasets(name, value)]
        own = ((f'{key}.pipeline', config['pipeline']),) if config.get('pipeline') else ()
        for name in inner:
            yield from config_leaves(f'{key}.{name}', config[name], own + outer)
        if not inner:
            yield key, config, outer


def built_in_length(dataset: Any) -> int | None:
    """None where asking would call custom code."""
    for leaf in built_leaves('', None, dataset):
        if leaf.custom_wrappers or not leaf.part.runs_built_in('__len__'):
            return None
    return len(dataset)
