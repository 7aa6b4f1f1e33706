"""One training step of the user's model on the CPU, in a child process, with labels of our choice."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Collection
from unittest import mock

import numpy as np

from mmseg_guard.common.isolation import CAN_FORK, in_child
from mmseg_guard.core.model import LossInput, LossTrial
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.label_maps import label_maps, paint
from mmseg_guard.openmmlab.loss_spy import watching_losses
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.tracing import borrowed_randomness
from mmseg_guard.openmmlab.read.walk import built_leaves

_SECONDS = 180


class LossTrials:
    """``dataset`` is the whole training set, with its wrappers."""

    def __init__(self, config: Any, model: Component, dataset: Any) -> None:
        self._config, self._model, self._dataset = config, model, dataset
        self._known: dict[object, LossTrial] = {}

    def __call__(self, values: Collection[int], map_name: str) -> LossTrial:
        """The other label maps of the sample hold only 0. With no values, the sample keeps its own labels."""
        key = tuple(sorted(values)), map_name
        if key not in self._known:
            try:
                self._known[key] = in_child(functools.partial(self._step, *key), _SECONDS)
            except Unknown:
                raise
            except Exception as error:
                raise Unknown(f'it raised {describe_error(error)}') from error
        return self._known[key]

    def _cpu_model(self) -> Any:
        built = self._model.built
        if built is not None and CAN_FORK and all(weight.device.type == 'cpu' for weight in built.parameters()):
            return built
        model = installed().build_model(self._config)
        if built is not None and type(model) is not type(built):
            raise Unknown(f'the config alone does not build {self._model.name}')
        return model

    def _sample(self, values: tuple[int, ...], map_name: str) -> Any:
        """The user's steps get the values too, since they may make other targets of the map, as Mask2Former's do."""
        with contextlib.suppress(Exception), contextlib.ExitStack() as stack:
            for leaf in built_leaves('', None, self._dataset) if values else ():
                pipeline = leaf.part.built.pipeline
                steps = [_after_painting(step, values, map_name) for step in pipeline.transforms]
                stack.enter_context(mock.patch.object(pipeline, 'transforms', steps))
            return self._dataset[0]
        return self._dataset[0]

    def _step(self, values: tuple[int, ...], map_name: str) -> LossTrial:
        import torch

        inputs: list[LossInput] = []
        with borrowed_randomness(0), installed().scope(self._config):
            model, sample = self._cpu_model(), self._sample(values, map_name)
            with contextlib.ExitStack() as stack:
                _plant(model, sample, functools.partial(_paint_all, values, map_name), stack)
                stack.enter_context(torch.no_grad())
                stack.enter_context(watching_losses(model, inputs.append))
                _calm_batch_norms(model, stack)
                try:
                    installed().train_step(model, installed().collate([sample]), mock.MagicMock())
                except Unknown:
                    raise
                except Exception as error:
                    return LossTrial(tuple(inputs), describe_error(error))
        return LossTrial(tuple(inputs))


def _after_painting(step: Any, values: tuple[int, ...], map_name: str) -> Any:
    def painting(results: Any) -> Any:
        for found in label_maps(results):
            if found.name == map_name:
                paint(found, _patches(values))
        return step(results)

    return step if Component('', built=step).is_built_in else painting


def _plant(model: Any, sample: Any, paint_all: Callable[[Any], Any], stack: contextlib.ExitStack) -> None:
    """The values are those that the model gets, so they go in after any preprocessor."""
    preprocessor = getattr(model, 'data_preprocessor', None)
    if preprocessor is None:
        paint_all(sample)
    else:
        forward = preprocessor.forward
        stack.enter_context(mock.patch.object(preprocessor, 'forward', lambda *a, **k: paint_all(forward(*a, **k))))


def _paint_all(values: tuple[int, ...], map_name: str, packed: Any) -> Any:
    maps = label_maps(packed)
    if not any(found.name == map_name for found in maps):
        raise Unknown('its training sample holds no label map that mmseg_guard can find')
    for found in maps if values else ():
        paint(found, _patches(values if found.name == map_name else (0,)))
    return packed


def _patches(values: tuple[int, ...]) -> np.ndarray:
    """A square of equal patches, which survive a head that shrinks its labels."""
    side = int(np.ceil(np.sqrt(len(values))))
    return np.resize(np.array(values), (side, side))


def _calm_batch_norms(model: Any, stack: contextlib.ExitStack) -> None:
    """In training they refuse a batch of one, and SyncBN refuses the CPU."""
    from torch.nn import SyncBatchNorm
    from torch.nn.modules.batchnorm import _BatchNorm

    stack.enter_context(mock.patch.object(SyncBatchNorm, 'forward', _BatchNorm.forward))
    for module in model.modules():
        module.training = not isinstance(module, _BatchNorm)
