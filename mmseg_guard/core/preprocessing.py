"""What a config does to an image before the model sees it: its scale, its normalisation and its channel order.

It is read from settings alone, so that the config inside a checkpoint is read in the same way as the run's own.
"""

from __future__ import annotations

import math
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from mmseg_guard.core.config_tree import ConfigPart, ConfigTree
from mmseg_guard.errors import Unknown

# (width, height)
Size = Sequence[float]
RESIZES = ('Resize', 'RandomResize', 'RandomChoiceResize', 'ResizeShortestEdge')
_LEAVE_ALL_THREE = frozenset((
    'LoadImageFromFile', 'LoadAnnotations', 'RandomCrop', 'CenterCrop', 'RandomFlip', 'Pad', 'SafePad', 'RandomRotate',
    'RandomRotFlip', 'RandomCutOut', 'PhotoMetricDistortion', 'GenerateEdge', 'SegRescale', 'ResizeToMultiple',
    'LabelCheck', 'BinarizeMask', 'RemapLabels', 'PackSegInputs', 'DefaultFormatBundle', 'Collect', 'ImageToTensor',
    'ToTensor', 'MultiScaleFlipAug',
))  # fmt: skip
_LEAVE_THE_SCALE = _LEAVE_ALL_THREE | {'Normalize', 'Rerange', 'CLAHE', 'RGB2Gray', 'AdjustGamma', 'RandomGrayscale'}
# Albu is there to augment, and gives the channels back in their order.
_LEAVE_THE_VALUES = _LEAVE_ALL_THREE | {*RESIZES, 'RandomMosaic', 'Albu', 'RandomGrayscale'}
_SWAPS = ('bgr_to_rgb', 'rgb_to_bgr', 'to_rgb')


class ImagePath(NamedTuple):
    """The way of one dataset's images."""

    # As messages name it: "training", "the checkpoint".
    name: str
    # Its steps in order, with those inside other steps, and then the model's data preprocessor if there is one.
    steps: Sequence[ConfigPart]
    preprocessor: ConfigPart | None
    # Of a usual image in the files. None where no file was read.
    size: Size | None = None
    # The custom classes that load its samples.
    custom_code: Sequence[str] = ()


class ImagePaths(NamedTuple):
    """How a model has learnt its images, and how it is now shown others."""

    learnt: Sequence[ImagePath]
    shown: ImagePath


class Values(NamedTuple):
    """All normalisations of a path, as one."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    is_swapped: bool
    # The last part that normalises.
    part: ConfigPart | None


def steps_of(config: ConfigTree, dataset_key: str, split_key: str) -> list[ConfigPart]:
    """The dataset's own steps, and then those of each wrapper around it."""
    steps: list[ConfigPart] = []
    key = dataset_key
    while key.startswith(split_key):
        # The steps inside Albu are those of another library.
        steps += [step for step in config.parts(f'{key}.pipeline') if not _is_inside_albu(config, step)]
        key = key.rpartition('.')[0]
    return steps


def _is_inside_albu(config: ConfigTree, step: ConfigPart) -> bool:
    outer = config.part(step.holder)
    return outer is not None and (outer.name == 'Albu' or _is_inside_albu(config, outer))


def _unknown_steps(path: ImagePath, known: frozenset[str]) -> list[str]:
    return [*path.custom_code, *(step.name for step in path.steps if step.name not in known)]


def _require_known(path: ImagePath, known: frozenset[str]) -> None:
    unknown = _unknown_steps(path, known)
    if unknown or not path.steps:
        raise Unknown(f'{unknown[0] if unknown else "the dataset"} may change them in {path.name}')


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _factor(size: Size, scale: Any, keeps_ratio: bool) -> float:
    """Of the sides, for one target size. One number is the target of both sides."""
    sides = _as_list(scale) * 2
    if keeps_ratio:
        return min(max(sides) / max(size), min(sides) / min(size))
    return math.sqrt(sides[0] * sides[1] / (size[0] * size[1]))


def _targets(scale: Any) -> list[Any]:
    """A setting holds one target size, or a list of them."""
    scales = _as_list(scale)
    return scales if isinstance(scales[0], (list, tuple)) else [scale]


def _factors(step: ConfigPart, settings: Mapping[str, Any], size: Size) -> list[float]:
    """The smallest and the largest factor of this step are among these."""
    scales = settings.get('scales') or settings.get('scale') or settings.get('img_scale')
    if 'ResizeShortestEdge' in (step.name, settings.get('resize_type')):
        return [min(min(_as_list(edge)) / min(size), settings['max_size'] / max(size)) for edge in _as_list(scales)]
    # Only in 0.x, whose key is img_scale, is the ratio kept by default.
    keeps_ratio = settings.get('keep_ratio', 'img_scale' in settings)
    factors = [1.0]
    if scales:
        targets = _as_list(scales) if 'scales' in settings else _targets(scales)
        factors = [_factor(size, target, keeps_ratio) for target in targets]
    ratios = settings.get('ratio_range') or settings.get('img_ratios')
    if not scales:
        ratios = ratios or settings.get('scale_factor')
    return [factor * ratio for factor in factors for ratio in _as_list(ratios or 1)]


def _resizes(path: ImagePath) -> Iterator[tuple[ConfigPart, Mapping[str, Any]]]:
    """In 0.x's evaluation, the step around a Resize gives it its size."""
    around: Mapping[str, Any] = {}
    for step in path.steps:
        if step.name == 'MultiScaleFlipAug':
            around = step.arguments
        elif step.name in RESIZES:
            given = {name: value for name, value in step.arguments.items() if value is not None}
            yield step, {**step.arguments, **around, **given}


def usual_target(path: ImagePath) -> Size | None:
    """The size that its first resize aims at, which is as good as any where no image was read."""
    for _, settings in _resizes(path):
        scale = settings.get('scale') or settings.get('img_scale')
        if isinstance(scale, (list, tuple)):
            return _targets(scale)[0]
    return None


def scale_range(path: ImagePath, size: Size) -> tuple[float, float]:
    """The least and the most by which it enlarges an image of this size. Raises ``Unknown``."""
    _require_known(path, _LEAVE_THE_SCALE | set(RESIZES))
    resizes = list(_resizes(path))
    if not resizes:
        return 1.0, 1.0
    step, settings = resizes[0]
    before = path.steps[: path.steps.index(step)]
    if len(resizes) > 1 or any('Crop' in earlier.name or 'Pad' in earlier.name for earlier in before):
        raise Unknown(f'{path.name} changes the size more than once')
    factors = _factors(step, settings, size)
    return min(factors), max(factors)


def swap_argument(part: ConfigPart) -> str:
    """The argument by which this part swaps red and blue, or would."""
    usual = 'to_rgb' if part.name == 'Normalize' else 'bgr_to_rgb'
    return next((name for name in _SWAPS if part.arguments.get(name)), usual)


def _swaps(part: ConfigPart) -> bool:
    return bool(part.arguments.get(swap_argument(part), part.name == 'Normalize'))


def _per_channel(numbers: Any, channels: int) -> list[float]:
    listed = [float(number) for number in _as_list(numbers)]
    return listed * channels if len(listed) == 1 else listed


def values_of(path: ImagePath) -> Values:
    """Raises ``Unknown``."""
    _require_known(path, _LEAVE_THE_VALUES | {'Normalize'})
    parts = [step for step in path.steps if step.name == 'Normalize']
    if path.preprocessor and path.preprocessor.name != 'SegDataPreProcessor':
        raise Unknown(f'{path.preprocessor.name} may change them')
    if path.preprocessor:
        parts.append(path.preprocessor)
    channels = max([3, *(len(_as_list(part.arguments.get('mean'))) for part in parts)])
    mean, std = [0.0] * channels, [1.0] * channels
    # OpenCV and Pillow give mmseg blue first, and tifffile gives the file's own order.
    is_swapped = any(step.arguments.get('imdecode_backend') == 'tifffile' for step in path.steps[:1])
    for part in parts:
        if _swaps(part):
            is_swapped, mean, std = not is_swapped, mean[::-1], std[::-1]
        shifts = _per_channel(part.arguments.get('mean') or 0, channels)
        scales = _per_channel(part.arguments.get('std') or 1, channels)
        mean = [old + spread * shift for old, spread, shift in zip(mean, std, shifts)]
        std = [old * scale for old, scale in zip(std, scales)]
    return Values(tuple(mean), tuple(std), is_swapped, parts[-1] if parts else None)
