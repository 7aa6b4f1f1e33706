"""One training step of the user's model on the CPU, with labels of our choice. All of it is for the sandbox."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable
from unittest import mock

import numpy as np

from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.model import LossInput, LossTrial, PlantedLabels
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.labels.validity import has_channels
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.label_maps import label_maps
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.walk import built_leaves
from mmseg_guard.rehearsal.handover import paint


def try_step(config: Any, training_set: Any, planted: PlantedLabels) -> LossTrial:
    """``training_set`` is the whole one, with its wrappers."""
    import torch

    from mmseg_guard.guard.index_watch import watching_indexes

    framework = installed()
    inputs: list[LossInput] = []
    with borrowed_randomness(0), framework.scope(config):
        model = framework.build_model(config)
        _calm_batch_norms(model)
        if planted.mask:
            sample = _sample_of_mask(*planted.mask, planted.as_one_channel)
        else:
            sample = _sample_with_values(training_set, planted)
            _plant_after_preprocessor(model, sample, functools.partial(_paint_all, planted))
        try:
            with torch.no_grad(), watching_indexes(model, inputs.append):
                framework.train_step(model, framework.collate([sample]), mock.MagicMock())
        except Unknown:
            raise
        except Exception as error:
            return LossTrial(tuple(inputs), describe_error(error))
    return LossTrial(tuple(inputs))


def _sample_with_values(training_set: Any, planted: PlantedLabels) -> Any:
    """Custom steps get the values too, since they may make other targets of the map, as Mask2Former's do."""
    with contextlib.suppress(Exception), contextlib.ExitStack() as stack:
        for leaf in built_leaves('', None, training_set):
            pipeline = leaf.part.built.pipeline
            steps = [_after_painting(step, planted) for step in pipeline.transforms]
            stack.enter_context(mock.patch.object(pipeline, 'transforms', steps))
        return training_set[0]
    return training_set[0]


def _after_painting(step: Any, planted: PlantedLabels) -> Any:
    def paint_first(results: Any) -> Any:
        for found in label_maps(results):
            if found.name == planted.map_name:
                paint(found, _patches(planted.values))
        return step(results)

    return step if Component('', built=step).is_built_in else paint_first


def _sample_of_mask(dataset: DatasetSpec, index: int, as_one_channel: bool) -> Any:
    """Once the mask is loaded, its distinct pixels are strewn all over it, so that no crop misses one."""
    if dataset.tracer.custom_wrappers:
        raise Unknown(f'{dataset.tracer.custom_wrappers[0].name} chooses the samples')
    built = dataset.tracer.dataset
    was_strewn = False

    def then_strew(step: Callable[[Any], Any], results: Any) -> Any:
        nonlocal was_strewn
        results = step(results)
        for found in label_maps(results):
            mask = found.arrays[0]
            if not was_strewn and isinstance(mask, np.ndarray) and has_channels(mask):
                was_strewn = True
                pixels = np.unique(mask.reshape(-1, mask.shape[-1]), axis=0)
                strewn = pixels[np.random.randint(len(pixels), size=mask.shape[:-1])]
                found.replace(np.zeros_like(mask[..., 0]) if as_one_channel else strewn)
        return results

    built.pipeline.transforms = [functools.partial(then_strew, step) for step in built.pipeline.transforms]
    return built[index]


def _plant_after_preprocessor(model: Any, sample: Any, paint_all: Callable[[Any], Any]) -> None:
    """The values are those that the model gets."""
    preprocessor = getattr(model, 'data_preprocessor', None)
    if preprocessor is None:
        paint_all(sample)
    else:
        preprocessor.register_forward_hook(lambda module, inputs, batch: paint_all(batch))


def _paint_all(planted: PlantedLabels, packed: Any) -> Any:
    maps = label_maps(packed)
    if not any(found.name == planted.map_name for found in maps):
        raise Unknown('its training sample holds no label map that mmseg_guard can find')
    for found in maps:
        values = planted.values if found.name == planted.map_name else (0,)
        paint(found, _patches(values))
    return packed


def _patches(values: tuple[int, ...]) -> np.ndarray:
    """A square of equal patches, which survive a head that shrinks its labels."""
    side = int(np.ceil(np.sqrt(len(values))))
    return np.resize(np.array(values), (side, side))


def _calm_batch_norms(model: Any) -> None:
    """In training they refuse a batch of one, and SyncBN refuses the CPU."""
    from torch.nn.modules.batchnorm import SyncBatchNorm, _BatchNorm

    for module in model.modules():
        module.training = not isinstance(module, _BatchNorm)
        if isinstance(module, SyncBatchNorm):
            module.forward = functools.partial(_BatchNorm.forward, module)
