"""Finding the segmentor inside wrappers, and its heads inside containers."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator, Mapping, NamedTuple

from mmseg_guard.openmmlab.read.components import Component, is_list
from mmseg_guard.openmmlab.read.tracing import borrowed_randomness

_STEP_METHODS = (
    *('train_step', 'forward', 'loss', 'forward_train'),
    *('_run_forward', '_decode_head_forward_train', '_auxiliary_head_forward_train'),
)
_BUILT_IN_SEGMENTORS = (
    *('BaseModel', 'BaseSegmentor', 'EncoderDecoder', 'CascadeEncoderDecoder'),
    *('MultimodalEncoderDecoder', 'DepthEstimator', 'Module'),
)
_PARALLEL_WRAPPERS = ('DataParallel', 'DistributedDataParallel', 'FullyShardedDataParallel', 'SegTTAModel')


class Model(NamedTuple):
    """What the runner trains, and the part of it that has the heads. Mostly they are one."""

    whole: Component
    segmentor: Component | None

    @property
    def own_classes(self) -> tuple[str, ...]:
        """The user's classes that run the training step."""
        parts = [self.whole, self.segmentor or self.whole]
        return tuple(
            dict.fromkeys(part.name for part in parts if not part.runs_only(_BUILT_IN_SEGMENTORS, *_STEP_METHODS))
        )


def find_model(config: Any, built: Any = None) -> Model:
    """Of several segmentors the first is taken: a teacher is a copy of its student."""
    while Component('', built=built).is_a(*_PARALLEL_WRAPPERS) or _holds_only_module(built):
        built = built.module
    key, spelt = next(_nested_configs('model', config, lambda entry: 'decode_head' in entry), ('model', None))
    if built is None:
        return Model(Component('model', config), Component(key, spelt) if spelt else None)
    inner = next((module for _, module in _nested_modules(built, lambda m: hasattr(m, 'decode_head'))), None)
    return Model(Component('model', config, built), None if inner is None else Component(key, spelt, inner))


def _holds_only_module(built: Any) -> bool:
    """The wrappers of other distributed back ends are told by their shape."""
    return 'Parallel' in type(built).__name__ and hasattr(built, 'module')


def _nested_configs(key: str, config: Any, wanted: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    if isinstance(config, Mapping) and wanted(config):
        yield key, config
    elif isinstance(config, Mapping) or is_list(config):
        for name, value in config.items() if isinstance(config, Mapping) else enumerate(config):
            yield from _nested_configs(f'{key}.{name}', value, wanted)


def _nested_modules(module: Any, wanted: Callable[[Any], bool], path: str = '') -> Iterator[tuple[str, Any]]:
    if wanted(module):
        yield path, module
    elif hasattr(module, 'named_children'):
        for name, child in module.named_children():
            yield from _nested_modules(child, wanted, f'{path}.{name}')


def built_if_custom(part: Component) -> Component:
    """A user's head may compute its class count, and a head alone is cheap to build."""
    if part.built is None and part.cls and not part.is_built_in:
        with contextlib.suppress(Exception), borrowed_randomness(0):
            arguments = {name: value for name, value in part.config.items() if name != 'type'}
            return Component(part.key, part.config, part.cls(**arguments))
    return part


def heads_inside(container: Component) -> list[Component]:
    """The heads that a head of the user's own holds. Empty for an ordinary head."""

    def spells_a_head(entry: Any) -> bool:
        return entry is not container.config and 'type' in entry and {'num_classes', 'in_channels'} <= set(entry)

    def is_a_head(module: Any) -> bool:
        return module is not container.built and Component('', built=module).is_a('BaseDecodeHead')

    spelt = dict(_nested_configs(container.key, container.config, spells_a_head))
    if container.built is None:
        return [built_if_custom(Component(key, config)) for key, config in spelt.items()]
    built = dict(_nested_modules(container.built, is_a_head, container.key))
    if len(built) == len(spelt) and set(built) != set(spelt):
        built = dict(zip(spelt, built.values()))
    return [Component(key, spelt.get(key), module) for key, module in built.items()]
