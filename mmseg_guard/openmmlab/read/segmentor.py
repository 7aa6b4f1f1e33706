"""Finding the segmentor inside wrappers, and its heads inside containers."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator, NamedTuple

from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.core.config_tree import walk_dicts
from mmseg_guard.openmmlab.read.components import Component

_TRAINING_METHODS = (
    *('train_step', 'forward', 'loss', 'forward_train'),
    *('_run_forward', '_decode_head_forward_train', '_auxiliary_head_forward_train'),
)
# In 1.x these hold the labels on their way to the metric.
_PREDICTING_METHODS = ('val_step', 'test_step', '_run_forward', 'forward', 'predict', 'postprocess_result')
_BUILT_IN_SEGMENTORS = (
    *('BaseModel', 'BaseSegmentor', 'EncoderDecoder', 'CascadeEncoderDecoder'),
    *('MultimodalEncoderDecoder', 'DepthEstimator', 'Module'),
)
_PARALLEL_WRAPPERS = ('DataParallel', 'DistributedDataParallel', 'FullyShardedDataParallel', 'SegTTAModel')


class Model(NamedTuple):
    """What the runner trains, and the part of it that has a ``decode_head``. Mostly they are one."""

    whole: Component
    segmentor: Component | None

    @property
    def custom_in_training(self) -> tuple[str, ...]:
        """The custom classes that run the training step."""
        return self._custom_in(_TRAINING_METHODS)

    @property
    def custom_in_prediction(self) -> tuple[str, ...]:
        """The custom classes that run a validation step."""
        return self._custom_in(_PREDICTING_METHODS)

    def _custom_in(self, methods: tuple[str, ...]) -> tuple[str, ...]:
        parts = [self.whole, self.segmentor or self.whole]
        custom = [part.name for part in parts if not part.runs_only(_BUILT_IN_SEGMENTORS, *methods)]
        return tuple(dict.fromkeys(custom))


def find_model(config: Any, built: Any = None) -> Model:
    """Of several segmentors the first is taken: a teacher is a copy of its student."""
    segmentors = _outermost_configs('model', config, lambda entry: 'decode_head' in entry)
    key, in_config = next(segmentors, ('model', None))
    if built is None:
        return Model(Component('model', config), Component(key, in_config) if in_config else None)
    while _is_parallel_wrapper(built):
        built = built.module
    whole = Component('model', config, built)
    for _, segmentor in _outermost_modules('', built, lambda module: hasattr(module, 'decode_head')):
        return Model(whole, Component(key, in_config, segmentor))
    return Model(whole, None)


def _is_parallel_wrapper(built: Any) -> bool:
    """The wrappers of other distributed back ends are told by their shape."""
    has_the_shape = 'Parallel' in type(built).__name__ and hasattr(built, 'module')
    return has_the_shape or Component('', built=built).is_a(*_PARALLEL_WRAPPERS)


def _outermost_configs(key: str, config: Any, is_wanted: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    last = None
    for inner_key, entry in walk_dicts(config, key):
        is_inside_last = last is not None and inner_key.startswith(f'{last}.')
        if is_wanted(entry) and not is_inside_last:
            last = inner_key
            yield inner_key, entry


def _outermost_modules(key: str, module: Any, is_wanted: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    if is_wanted(module):
        yield key, module
    elif hasattr(module, 'named_children'):
        for name, child in module.named_children():
            yield from _outermost_modules(f'{key}.{name}', child, is_wanted)


def built_if_custom(part: Component) -> Component:
    """A custom head may compute its class count, and a head alone is cheap to build. The hook has only built ones."""
    if part.built is None and part.cls and not part.is_built_in:
        arguments = {name: value for name, value in part.config.items() if name != 'type'}
        with contextlib.suppress(Exception), borrowed_randomness(0):
            return Component(part.key, part.config, part.cls(**arguments))
    return part


def heads_inside(container: Component) -> list[Component]:
    """The heads that a custom head or segmentor holds under any name. They are told by their type."""

    def describes_a_head(entry: Any) -> bool:
        return entry is not container.config and {'type', 'num_classes', 'in_channels'} <= set(entry)

    def is_a_head(module: Any) -> bool:
        return module is not container.built and Component('', built=module).is_a('BaseDecodeHead')

    configs = dict(_outermost_configs(container.key, container.config, describes_a_head))
    if container.built is None:
        return [built_if_custom(Component(key, config)) for key, config in configs.items()]
    built = dict(_outermost_modules(container.key, container.built, is_a_head))
    if len(built) == len(configs) and set(built) != set(configs):
        # The config's keys are those that the user edits.
        built = dict(zip(configs, built.values()))
    return [Component(key, configs.get(key), module) for key, module in built.items()]
