"""Remedies that bring the images of a batch to a size that fits. Several failures share them."""

from __future__ import annotations

from typing import Sequence

from mmseg_guard.core.config_tree import ConfigPart
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.shared.remedies import add_step, add_step_after, own_steps, set_value

RESIZES = ('Resize', 'RandomResize', 'RandomChoiceResize', 'ResizeShortestEdge', 'ResizeToMultiple', 'SegRescale')
CROPS = ('RandomCrop', 'CenterCrop')
_USUAL_CROP = (512, 512)


def pair(size: int | Sequence[int]) -> tuple[int, ...]:
    return (size, size) if isinstance(size, int) else tuple(size)


def training_sizes(run: FailedRun) -> dict[str, tuple[int, ...]]:
    """The settings that give a training image its size, by key: those of crops first, then those of padding."""
    steps = run.steps()
    keys = [f'{step.key}.crop_size' for step in steps if step.name in CROPS]
    keys += [f'{run.preprocessor}.size', *(f'{step.key}.size' for step in steps if step.name in ('Pad', 'SafePad'))]
    return {key: pair(run.config.get(key)) for key in keys if run.config.get(key)}


def uncropped(run: FailedRun, pipeline: str) -> ConfigPart | None:
    """The last step of a pipeline that loads or resizes, unless a crop follows it."""
    steps = own_steps(run.config, pipeline)
    sizing = [step for step in steps if step.name in (*RESIZES, *CROPS, 'RandomMosaic', 'LoadAnnotations')]
    return sizing[-1] if sizing and sizing[-1].name not in CROPS else None


def add_crops(run: FailedRun, size: Sequence[int] | None = None) -> list[Remedy]:
    """Crop wherever training does not: to ``size``, or else to the size that it pads to."""
    crop = {'type': 'RandomCrop', 'crop_size': tuple(size or next(iter(training_sizes(run).values()), _USUAL_CROP))}
    if not run.config:
        return [add_step(run.config, run.pipelines()[0], crop, 'after the last resize; use your own crop size')]
    outer = [key for key in run.pipelines() if not run.config.get(f'{key.rpartition(".")[0]}.dataset')]
    wrappers = [key for key in run.pipelines() if key not in outer]
    anchors = (uncropped(run, key) for key in wrappers or outer)
    return [add_step_after(run.config, crop, anchor) for anchor in anchors if anchor]


def pad_for_evaluation(run: FailedRun, divisor: int) -> list[Remedy]:
    """Make both sides of every image a multiple of ``divisor``. The prediction still gets the size of the labels."""
    if run.preprocessor:
        return [set_value(f'{run.preprocessor}.test_cfg', {'size_divisor': divisor})]
    step = {'type': 'ResizeToMultiple', 'size_divisor': divisor}
    resizes = [entry for split in run.like_splits for entry in run.steps(split) if entry.name == 'Resize']
    unknown = add_step(run.config, f'{run.pipelines()[0]}.1.transforms', step, 'after Resize', 0)
    return [add_step_after(run.config, step, resize) for resize in resizes] or [unknown]
