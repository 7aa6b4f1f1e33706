"""A pipeline loads the mask twice, and the mask then no longer fits the image.

## What goes wrong

Each `LoadAnnotations` adds the mask to a list, and a flip, crop, rotation or mosaic moves every entry of that list. So
the image is moved once and the mask twice. The second `LoadAnnotations` also undoes all that was done to the mask
before it. Nothing crashes, and little is learnt.

This happens most with `MultiImageMixDataset`. Its pipeline runs after the pipeline of the dataset inside it, so only
the inner one must load.

## How it is detected

`LoadAnnotations` runs twice, and a step moves the mask after the first time. The finding is a warning if one of your
own steps comes before that step or between the two, since it may put things right.

## How to fix it

Remove the steps that load from the second place, as `mmseg-guard fix` does.
"""

from __future__ import annotations

from typing import Iterator, Sequence

from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.remedies import all_of, remove_steps

# Other steps read the mask by its name, or give the same result when they run twice.
_MOVE_EACH_ENTRY = ('RandomCrop', 'RandomFlip', 'RandomRotate', 'RandomRotFlip', 'RandomMosaic', 'SegRescale')
_MOVING = (Role.RESIZE, Role.CROP, Role.GEOMETRY)
_LOADING = (Role.LOAD_IMAGE, Role.LOAD_LABELS)


def _can_run(step: TransformSpec) -> bool:
    return bool(step.arguments.get('prob', 1))


def _harm(steps: Sequence[TransformSpec], second: int) -> tuple[TransformSpec, str] | None:
    """The step that parts the mask from the image, and how. ``steps`` start at the first LoadAnnotations."""
    between = steps[1:second]
    reloads = [index for index, step in enumerate(between) if step.role == Role.LOAD_IMAGE]
    if reloads:
        # Loading the image again undoes what moved it before.
        between = between[reloads[-1] :]
    for step in filter(_can_run, between):
        if step.role in _MOVING:
            return step, f'{step} moves the image and the mask, and the mask is then loaded again as it was'
    for step in filter(_can_run, steps[second:]):
        if step.name in _MOVE_EACH_ENTRY and step.role in _MOVING:
            return step, f'{step} then moves the image once and the mask twice'
    return None


def _remedy(config: ConfigTree, steps: Sequence[TransformSpec], second: int) -> Remedy:
    repeats = [step for step in steps[1:] if step.role in _LOADING]
    parts = [config.part(step.key) for step in repeats]
    in_config = [part for part in parts if part and part.name.startswith('Load')]
    if len(in_config) < len(repeats):
        return Remedy(f'remove {steps[second]}')
    first_loader = config.get(steps[0].key)
    load_alike = all(config.get(step.key) == first_loader for step in repeats if step.role == Role.LOAD_LABELS)
    return all_of(remove_steps(config, in_config), 'load each mask once', safe=load_alike)


def _finding(config: ConfigTree, steps: Sequence[TransformSpec], second: int) -> Iterator[Finding]:
    harm = _harm(steps, second)
    if harm is None:
        return
    mover, origin = harm
    remedy = _remedy(config, steps, second)
    until_harm = steps[: max(second, steps.index(mover))]
    has_custom_step = any(step.role == Role.CUSTOM for step in until_harm)
    yield Finding(
        'mask-loaded-twice',
        WARNING if has_custom_step else ERROR,
        'the mask is loaded twice, and then no longer fits the image',
        remedy.words,
        config_keys=(steps[second].key, steps[0].key),
        found=f'LoadAnnotations is at {steps[0].key} and at {steps[second].key}',
        origin=origin,
        effect='no crash; the labels no longer lie on their objects, and little is learnt',
        fix=remedy.fix,
    )


@check(MeasuredRun, 'that each mask is loaded once', needs=Needs.CONFIG)
def find_second_loaders(run: MeasuredRun) -> Iterator[Finding]:
    for dataset in run.spec.datasets:
        loads = [
            index
            for index, step in enumerate(dataset.steps)
            if step.role == Role.LOAD_LABELS and step.arguments.get('with_seg', True)
        ]
        if len(loads) > 1 and not dataset.bypasses_pipeline:
            yield from _finding(ConfigTree.of(run.spec.config), dataset.steps[loads[0] :], loads[1] - loads[0])
