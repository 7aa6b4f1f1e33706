"""What becomes of an image between its file and the backbone. Its callables may run custom code."""

from __future__ import annotations

import copy
import dataclasses
import functools
from typing import Any, Iterator

import numpy as np

from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.images import ImageStep, ModelInput, Normalization
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.errors import describe_error
from mmseg_guard.labels.bands import bands_of
from mmseg_guard.labels.validity import as_array
from mmseg_guard.openmmlab.batches import images_in
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.pipeline import pipeline_parts, read_step
from mmseg_guard.openmmlab.read.tracing import Tracer

# Crops would hide a patch of NaN, and pads would add values that are not the image's.
_LEFT_OUT = (Role.RESIZE, Role.CROP, Role.GEOMETRY, Role.PACK)
_NOT_BUILT_WITH = ('type', '_scope_', 'init_cfg')
# A backbone that hands these to its first layer does not pick or stack channels.
_ODD_CHANNELS = 37
# A model hands the image to its backbone through these.
_IMAGE_METHODS = ('train_step', 'forward', 'loss', 'forward_train', 'extract_feat')


def read_model_input(config: Any, model: Component) -> ModelInput:
    preprocessor = _preprocessor(config, model)
    custom_code = [] if model.cls and model.runs_built_in(*_IMAGE_METHODS) else [model.name]
    if preprocessor and not (preprocessor.cls and preprocessor.runs_only(['SegDataPreProcessor'], 'forward')):
        custom_code.append(preprocessor.name)
    normalization = _normalization(preprocessor) if preprocessor and not custom_code else None
    # A built backbone may have put the width of its last stage in this attribute.
    backbone = Component(f'{model.key}.backbone', model.config.get('backbone'))
    channels = backbone.get('in_channels')
    return ModelInput(
        functools.partial(_trace, normalization),
        functools.partial(_normalizations, normalization),
        channels if isinstance(channels, int) else None,
        f'{backbone.key}.in_channels',
        functools.partial(_first_layer, backbone) if backbone.is_built_in or (backbone.cls and channels) else None,
        tuple(custom_code),
        () if backbone.is_built_in else (backbone.name,),
    )


def _preprocessor(config: Any, model: Component) -> Component | None:
    """From the config's text, since the built one may keep its numbers on the GPU."""
    for key, holder in ((f'{model.key}.data_preprocessor', model.config), ('data_preprocessor', config)):
        if installed().has_preprocessor and holder.get('data_preprocessor'):
            return Component(key, holder['data_preprocessor'])
    return None


def _normalization(part: Component) -> Normalization | None:
    mean, std = part.get('mean'), part.get('std')
    if mean is None or std is None:
        return None
    swapped_by = next((name for name in ('bgr_to_rgb', 'rgb_to_bgr', 'to_rgb') if part.get(name)), '')
    mean, std = (tuple(np.asarray(numbers, float).ravel().tolist()) for numbers in (mean, std))
    return Normalization(part.key, mean, std, swapped_by)


def _step_normalization(step: TransformSpec) -> Normalization | None:
    is_normalize = step.name == 'Normalize' and step.role != Role.CUSTOM
    return _normalization(Component(step.key, step.arguments)) if is_normalize else None


def _normalizations(last: Normalization | None, dataset: DatasetSpec) -> tuple[Normalization, ...]:
    steps = _unwrapped(dataset.tracer).steps if dataset.tracer else ()
    found = [*map(_step_normalization, steps), last]
    return tuple(normalization for normalization in found if normalization)


def _image_in(sample: Any) -> np.ndarray | None:
    """The first image of a sample at any point of a pipeline, as H x W x C."""
    image = next(iter(images_in(sample)), None)
    if image is None or 0 in image.shape:
        return None
    if isinstance(image, np.ndarray):
        return np.atleast_3d(image) if image.ndim >= 2 else None
    # A tensor has its channels first.
    return np.moveaxis(as_array(image), 0, 2) if image.ndim == 3 else None


def _trace(normalization: Normalization | None, dataset: DatasetSpec, index: int) -> tuple[ImageStep, ...]:
    tracer = dataset.tracer
    with borrowed_randomness(index):
        stages, image = _follow(_unwrapped(tracer), index, _LEFT_OUT)
        roles = [step.role for step in tracer.steps]
        after_packing = roles[roles.index(Role.PACK) :] if Role.PACK in roles else []
        if Role.CUSTOM in after_packing or (image is None and Role.CUSTOM in roles):
            # A custom step may need what the others leave behind.
            stages, image = _follow(tracer, index, ())
    if normalization and image is not None:
        stages.append(_normalized(image, normalization))
    return tuple(stages)


def _unwrapped(tracer: Tracer) -> Tracer:
    """0.x evaluation keeps its Normalize inside another step."""

    def members() -> Iterator[tuple[TransformSpec, Any]]:
        for step, built in zip(tracer.steps, tracer.transforms):
            if step.name == 'MultiScaleFlipAug' and step.role == Role.PACK:
                inner = pipeline_parts(f'{step.key}.transforms', None, built.transforms)
                yield from ((read_step(part), part.built) for part in inner)
            else:
                yield step, built

    steps = list(members())
    return dataclasses.replace(tracer, steps=[step for step, _ in steps], transforms=[built for _, built in steps])


def _follow(tracer: Tracer, index: int, left_out: tuple[Role, ...]) -> tuple[list[ImageStep], np.ndarray | None]:
    """The stages, and the image at the end. That is None if a step raised, or none gave an image."""
    has_custom_step = any(step.role == Role.CUSTOM for step in tracer.steps)
    stages: list[ImageStep] = []
    started: list[TransformSpec] = []
    image = None

    def skip(step: TransformSpec) -> bool:
        started.append(step)
        return step.role in left_out or (step.role == Role.GUARD and not has_custom_step)

    def stage(step: TransformSpec, error: str = '') -> ImageStep:
        bands = None if error or image is None else bands_of(image)
        return ImageStep(step.key, step.name, step.role, bands, error, _step_normalization(step))

    try:
        for step, results in tracer.run(index, skip):
            image = _image_in(results)
            if image is not None and step.role not in (Role.LOAD_LABELS, Role.GUARD):
                stages.append(stage(step))
    except Exception as error:
        return [*stages, *(stage(step, describe_error(error)) for step in started[-1:])], None
    return stages, image


def _normalized(image: np.ndarray, normalization: Normalization) -> ImageStep:
    """As SegDataPreProcessor does, which spreads a single channel over any number of means."""
    ordered = image[..., ::-1] if normalization.swapped_by and image.shape[2] == 3 else image
    stage = ImageStep(normalization.key, 'SegDataPreProcessor', Role.PACK, None, '', normalization)
    try:
        with np.errstate(all='ignore'):
            mean, std = np.array(normalization.mean, np.float32), np.array(normalization.std, np.float32)
            return stage._replace(bands=bands_of((ordered.astype(np.float32) - mean) / std))
    except ValueError as error:
        return stage._replace(error=describe_error(error))


class _Reached(Exception):
    """The first convolution was about to run."""


def _first_layer(backbone: Component) -> int | None:
    """Some backbones take an in_channels and do not use it, and some add or drop channels themselves."""
    import torch

    def stop(layer: Any, inputs: Any) -> None:
        raise _Reached(layer.in_channels, inputs[0].shape[1])

    arguments = {name: copy.deepcopy(value) for name, value in backbone.config.items() if name not in _NOT_BUILT_WITH}
    if 'pretrained' in backbone.config or backbone.name == 'TIMMBackbone':
        # These may download weights while they are built.
        arguments['pretrained'] = False if backbone.name == 'TIMMBackbone' else None
    with borrowed_randomness(0):
        built = backbone.cls(**arguments)  # type: ignore[misc]
    built.eval()
    for layer in built.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_pre_hook(stop)
    try:
        with torch.no_grad():
            built(torch.zeros(1, _ODD_CHANNELS, 64, 64))
    except _Reached as reached:
        takes, given = reached.args
        return takes if given == _ODD_CHANNELS else None
    return None
