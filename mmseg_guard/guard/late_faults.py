"""Faults that wait for a late training batch. They are worked out from the built run, and nothing is run."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterator

import torch
from torch import nn

from mmseg_guard.checks.failures import foreseen
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.failure import Failure, Frame, Stage
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.pipeline import Role
from mmseg_guard.core.run import RunSpec
from mmseg_guard.guard.first_validation import LiveRun
from mmseg_guard.guard.model_state import custom_layers
from mmseg_guard.openmmlab.read.built_in import is_built_in
from mmseg_guard.openmmlab.read.walk import built_in_length

_EFFECT = 'a crash when that batch comes'
# What the run would raise.
_BATCH_OF_ONE = Failure(Stage.TRAIN, 'ValueError', 'Expected more than 1 value per channel when training')
_MOSAIC_ALONE = Failure(Stage.TRAIN, 'AssertionError', '', (Frame('', '', '_mosaic_transform_img', ''),))


def find_late_faults(live: LiveRun, spec: RunSpec) -> list[Finding]:
    """For a run that still has iterations to go."""
    if live.train_loader is None or live.iterations_left <= 0:
        return []
    return [*_last_batch_of_one(live, spec), *_mosaic_without_wrapper(spec)]


def _samples_in_an_epoch(loader: Any) -> int | None:
    """None unless an epoch ends with whatever is left. Reading the sampler itself would draw from its stream."""
    batches = getattr(loader, 'batch_sampler', None)
    if type(batches) is not torch.utils.data.BatchSampler or batches.drop_last:
        return None
    sampler: Any = batches.sampler
    if not is_built_in(type(sampler)) or 'Infinite' in type(sampler).__name__:
        return None
    # torch's own samplers for one process ask the dataset, whose class may be custom.
    return vars(sampler).get('num_samples') or built_in_length(loader.dataset)


def _is_per_device_batch_norm(layer: nn.Module) -> bool:
    return isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training and 'Sync' not in type(layer).__name__


def _normalises_one_pixel(block: nn.Module) -> bool:
    """Whether it pools each image to one pixel, and then normalises over the batch."""
    if not isinstance(block, nn.Sequential):
        return False
    is_one_pixel = False
    for layer in block.modules():
        if isinstance(layer, (nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d)):
            is_one_pixel = layer.output_size in (1, (1, 1), [1, 1]) and any(layer is child for child in block)
        elif isinstance(layer, nn.Upsample):
            is_one_pixel = False
        elif is_one_pixel and _is_per_device_batch_norm(layer):
            return True
    return False


def _last_batch_of_one(live: LiveRun, spec: RunSpec) -> Iterator[Finding]:
    samples, size = _samples_in_an_epoch(live.train_loader), spec.batch_size
    if not samples or not size or samples % size != 1 or not 0 < samples // size < live.iterations_left:
        return
    key = next((key for key, block in live.model.named_modules(prefix='model') if _normalises_one_pixel(block)), '')
    if key:
        found = f'{samples:,} samples in batches of {size} leave one over, and {key} pools it to one pixel'
        finding = foreseen(_BATCH_OF_ONE, spec.config, found, _EFFECT)
        # Custom code may never call that block, or may put it in another mode.
        may_avoid_it = custom_layers(live.model) or any(dataset.custom_code for dataset in spec.split(TRAIN))
        yield dataclasses.replace(finding, severity=WARNING) if may_avoid_it else finding


def _mosaic_without_wrapper(spec: RunSpec) -> Iterator[Finding]:
    for dataset in spec.split(TRAIN):
        own_steps = [step for step in dataset.steps if step.key.startswith(f'{dataset.key}.pipeline.')]
        for step in own_steps:
            is_mosaic = step.name == 'RandomMosaic' and step.role != Role.CUSTOM and step.arguments.get('prob')
            if is_mosaic and not dataset.custom_loading:
                yield foreseen(_MOSAIC_ALONE, spec.config, f'{step} gets one image from {dataset.name}', _EFFECT)
                return
