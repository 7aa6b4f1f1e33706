"""Remedies that bring the images of a batch to a size that fits. Several failures share them."""

from __future__ import annotations

from typing import Sequence

from mmseg_guard.core.config_tree import ConfigPart
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.shared.remedies import add_step, add_step_after, own_steps, set_value

RESIZES = ('Resize', 'RandomResize', 'RandomChoiceResize', 'ResizeShortestEdge', 'ResizeToMultiple', 'SegRescale')
CROPS = ('RandomCrop', 'CenterCrop')
# What most of mmseg's own configs crop to.
USUAL_CROP = (512, 512)
# The stride of most backbones.
USUAL_DIVISOR = 32


def window_stride(window: Sequence[int]) -> tuple[int, ...]:
    """Two thirds of a sliding window, as in mmseg's own configs."""
    return tuple(side * 2 // 3 for side in window)


def pair(size: int | Sequence[int]) -> tuple[int, ...]:
    """(height, width), from a setting that may give one number for both."""
    return (size, size) if isinstance(size, int) else tuple(size)


def training_sizes(run: FailedRun) -> dict[str, tuple[int, ...]]:
    """The settings that give a training image its size, by key: those of crops first, then those of padding."""
    steps = run.steps()
    keys = [f'{step.key}.crop_size' for step in steps if step.name in CROPS]
    keys.append(f'{run.preprocessor}.size')
    keys += [f'{step.key}.size' for step in steps if step.name in ('Pad', 'SafePad')]
    return {key: pair(run.config.get(key)) for key in keys if run.config.get(key)}


def training_size(run: FailedRun) -> tuple[int, ...] | None:
    """The size that training crops to, or else pads to."""
    return next(iter(training_sizes(run).values()), None)


def _uncropped(run: FailedRun, pipeline: str) -> ConfigPart | None:
    """The last step of a pipeline that loads or resizes, unless a crop follows it."""
    steps = own_steps(run.config, pipeline)
    sizing = [step for step in steps if step.name in (*RESIZES, *CROPS, 'RandomMosaic', 'LoadAnnotations')]
    if not sizing or sizing[-1].name in CROPS:
        return None
    return sizing[-1]


def add_crops(run: FailedRun, size: Sequence[int] | None = None) -> list[Remedy]:
    """Crop wherever training does not: to ``size``, or else to the size that it pads to."""
    crop = {'type': 'RandomCrop', 'crop_size': tuple(size or training_size(run) or USUAL_CROP)}
    if not run.config:
        return [add_step(run.config, run.pipelines()[0], crop, 'after the last resize; use your own crop size')]
    # A wrapper's pipeline runs last, so it decides the size.
    last_pipelines = [key for key in run.pipelines() if run.is_of_a_wrapper(key)] or run.pipelines()
    anchors = [_uncropped(run, key) for key in last_pipelines]
    return [add_step_after(run.config, crop, anchor) for anchor in anchors if anchor]


def pad_for_evaluation(run: FailedRun, divisor: int) -> list[Remedy]:
    """Make both sides of every image a multiple of ``divisor``. The prediction still gets the size of the labels."""
    if run.preprocessor:
        return [set_value(f'{run.preprocessor}.test_cfg', {'size_divisor': divisor})]
    step = {'type': 'ResizeToMultiple', 'size_divisor': divisor}
    resizes = [entry for split in run.like_splits for entry in run.steps(split) if entry.name == 'Resize']
    if resizes:
        return [add_step_after(run.config, step, resize) for resize in resizes]
    # In mmseg's own configs the second step is MultiScaleFlipAug, which holds the rest.
    return [add_step(run.config, f'{run.pipelines()[0]}.1.transforms', step, 'after Resize', 0)]
