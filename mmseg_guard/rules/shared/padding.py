"""Whether a step really pads some sample."""

from __future__ import annotations

from typing import Any, Sequence

from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.data.stats import DatasetStats

Size = Sequence[float]
_SIZES_TRIED = 200


def _pair(value: Any) -> tuple[float, float]:
    return (value, value) if isinstance(value, (int, float)) else (value[0], value[1])


def _resized(size: Size, step: TransformSpec) -> Size | None:
    """The smallest (width, height) that a resize can give. None where we cannot tell."""
    arguments = {**step.arguments.get('resize_cfg', {}), **step.arguments}
    scale = arguments.get('scale') or arguments.get('scales') or arguments.get('img_scale')
    ratio = min(arguments.get('ratio_range') or [1])
    if step.name not in ('Resize', 'RandomResize', 'RandomChoiceResize') or arguments.get('min_size'):
        return None
    if not scale:
        factor = arguments.get('scale_factor') or (ratio if arguments.get('ratio_range') else None)
        return factor and [round(side * by) for side, by in zip(size, _pair(factor))]
    is_one = isinstance(scale, int) or (step.name != 'RandomChoiceResize' and isinstance(scale[0], int))
    width, height = min(map(_pair, [scale] if is_one else scale), key=min)
    if not arguments.get('keep_ratio'):
        return width * ratio, height * ratio
    factor = ratio * min(max(width, height) / max(size), min(width, height) / min(size))
    return round(size[0] * factor), round(size[1] * factor)


def _pad_size(step: TransformSpec, stats: DatasetStats) -> Size:
    """As (width, height)."""
    size = _pair(step.arguments.get('size') or 0)
    return size if step.name == 'Pad' and stats.spec.framework.pads_width_first else size[::-1]


def only_pads(step: TransformSpec) -> bool:
    """False for a step that fills whatever the sample's size, as a rotation does."""
    sized = any(step.arguments.get(name) for name in ('size', 'size_divisor', 'pad_to_square'))
    return sized or step.role == Role.CROP


def _fillers(start: Size, steps: Sequence[TransformSpec], stats: DatasetStats) -> dict[str, str]:
    found = {}
    size: Size | None = start
    for step in steps:
        if step.fills and not only_pads(step):
            if any(fill.certain for fill in step.fills):
                found[step.key] = f'{step} fills it in'
        elif size and step.fills:
            wanted = _pair(step.arguments['crop_size']) if step.role == Role.CROP else _pad_size(step, stats)
            wanted = [max(size)] * 2 if step.arguments.get('pad_to_square') else wanted
            divisor = step.arguments.get('size_divisor') or 1
            padded = [-(-max(side, least) // divisor) * divisor for side, least in zip(size, wanted)]
            if padded != list(size):
                found[step.key] = f'{step} pads a sample of {size[0]:.0f} x {size[1]:.0f} with it'
            size = wanted if step.role == Role.CROP else padded
        elif step.role == Role.CUSTOM:
            size = None
        elif size and step.role == Role.RESIZE:
            size = _resized(size, step)
        elif size and step.name == 'RandomCrop':
            size = [min(side, crop) for side, crop in zip(size, _pair(step.arguments['crop_size'])[::-1])]
    return found


def fillers(stats: DatasetStats) -> dict[str, str]:
    """By config key, in words: the steps that are sure to write their fill value into some sample."""
    preprocessor = stats.spec.preprocessor
    steps = stats.dataset.label_steps + ((preprocessor,) if preprocessor else ())
    found: dict[str, str] = {}
    for size in sorted(stats.sizes, key=min)[:_SIZES_TRIED]:
        found = {**_fillers(size, steps, stats), **found}
    return found
