"""Whether a step really pads some sample."""

from __future__ import annotations

import math
from typing import Any, Sequence

from mmseg_guard.core.dataset import TRAIN, DatasetSpec
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.data.stats import DatasetStats

# (width, height)
Size = Sequence[float]
# The smallest sizes are the ones that get padded, so the others need not be followed through the pipeline.
_SIZES_TRIED = 200
_KNOWN_RESIZES = ('Resize', 'RandomResize', 'RandomChoiceResize')


def _pair(value: Any) -> tuple[float, float]:
    if isinstance(value, (int, float)):
        return value, value
    return value[0], value[1]


def _smallest_scale(scale: Any, step: TransformSpec) -> Size:
    """``scale`` is one size, or several to draw from. RandomChoiceResize reads a list of numbers as several."""
    is_one_size = isinstance(scale, int) or (step.name != 'RandomChoiceResize' and isinstance(scale[0], int))
    if is_one_size:
        return _pair(scale)
    return min(map(_pair, scale), key=min)


def _resized(size: Size, step: TransformSpec) -> Size | None:
    """The smallest size that a resize can give. None where we cannot tell."""
    arguments = {**step.arguments.get('resize_cfg', {}), **step.arguments}
    if step.name not in _KNOWN_RESIZES or arguments.get('min_size'):
        return None
    scale = arguments.get('scale') or arguments.get('scales') or arguments.get('img_scale')
    ratios = arguments.get('ratio_range') or ()
    if not scale:
        factor = arguments.get('scale_factor') or min(ratios, default=None)
        if not factor:
            return None
        return [round(side * by) for side, by in zip(size, _pair(factor))]
    ratio = min(ratios, default=1)
    width, height = _smallest_scale(scale, step)
    if not arguments.get('keep_ratio'):
        return width * ratio, height * ratio
    factor = ratio * min(max(width, height) / max(size), min(width, height) / min(size))
    return round(size[0] * factor), round(size[1] * factor)


def _least_size(size: Size, step: TransformSpec, spec: RunSpec) -> Size:
    """What the step pads a sample of ``size`` to, before its size_divisor."""
    if step.arguments.get('pad_to_square'):
        return max(size), max(size)
    if step.role == Role.CROP:
        return _pair(step.arguments['crop_size'])
    given = _pair(step.arguments.get('size') or 0)
    if step.name == 'Pad' and spec.framework.pads_width_first:
        return given
    return given[::-1]


def _size_without_padding(size: Size, step: TransformSpec) -> Size | None:
    """The smallest size after a step that fills nothing. None where we cannot tell."""
    if step.role == Role.CUSTOM:
        return None
    if step.role == Role.RESIZE:
        return _resized(size, step)
    if step.name == 'RandomCrop':
        height, width = _pair(step.arguments['crop_size'])
        return min(size[0], width), min(size[1], height)
    return size


def only_pads(step: TransformSpec) -> bool:
    """False for a step that fills whatever the sample's size, as a rotation does."""
    sized = any(step.arguments.get(name) for name in ('size', 'size_divisor', 'pad_to_square'))
    return sized or step.role == Role.CROP


def label_steps(spec: RunSpec, dataset: DatasetSpec | None) -> list[TransformSpec]:
    """The steps that a training sample's labels pass: the dataset's, and then the model's data preprocessor."""
    steps = list(dataset.label_steps) if dataset else []
    if spec.preprocessor:
        steps.append(spec.preprocessor)
    return steps


def _fillers_at(stored_size: Size, stats: DatasetStats) -> dict[str, str]:
    """As ``fillers``, for the samples of one size."""
    found = {}
    size: Size | None = stored_size
    for step in label_steps(stats.spec, stats.dataset):
        if step.fills and not only_pads(step):
            if any(fill.certain for fill in step.fills):
                found[step.key] = f'{step} fills it in'
        elif size and step.fills:
            least = _least_size(size, step, stats.spec)
            divisor = step.arguments.get('size_divisor') or 1
            padded = [math.ceil(max(sides) / divisor) * divisor for sides in zip(size, least)]
            if padded != list(size):
                found[step.key] = f'{step} pads a sample of {size[0]:.0f} x {size[1]:.0f} with it'
            size = least if step.role == Role.CROP else padded
        elif size:
            size = _size_without_padding(size, step)
    return found


def fillers(stats: DatasetStats) -> dict[str, str]:
    """By config key, in words: the steps that are sure to write their fill value into some sample."""
    found: dict[str, str] = {}
    for size in sorted(stats.sizes, key=min)[:_SIZES_TRIED]:
        # Of two texts for one step, that of the smaller sample stays.
        found = {**_fillers_at(size, stats), **found}
    return found


def training_filler(run: MeasuredRun) -> str:
    """In words, one step that is sure to write its fill value into a training sample. Empty if there is none."""
    texts = [text for stats in run.stats_of(TRAIN) for text in fillers(stats).values()]
    return texts[0] if texts else ''
