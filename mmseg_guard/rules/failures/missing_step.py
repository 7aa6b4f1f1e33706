"""A pipeline lacks a step that the model or a later step needs.

## What goes wrong

The run stops with an error about a missing key or a wrong type, which does not name the step.

| Error | Missing step |
|---|---|
| no attribute `gt_edge_map` | `GenerateEdge`, which `PIDHead` needs |
| `KeyError: 'inputs'` | `PackSegInputs` |
| `KeyError: 'img'` | `LoadImageFromFile` |
| `KeyError: 'flip'` (0.x) | `RandomFlip`, whose key `Collect` reads |
| "expected scalar type Byte" (0.x) | `Normalize` |
| an image with its channels last (0.x) | `DefaultFormatBundle` |
| `RecursionError` in the loader (0.x) | `Collect` |
| "imgs must be a list" (0.x) | `MultiScaleFlipAug` |

A common reason is an edit to the variable `train_pipeline` in a child config. The loader of the base config keeps its
own copy of that list.

## How it is detected

From the error, where the pipeline that was in use does not have the step.

## How to fix it

Add the step to the pipeline that the loader uses. `mmseg-guard fix` does this.
"""

from __future__ import annotations

from typing import Any, Mapping, Match, Sequence

from mmseg_guard.core.dataset import Split
from mmseg_guard.core.edits import Remedy, SetValue
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import add_step, add_step_before, config_change, step_text

_FORMAT_STEPS_OF_0 = ('DefaultFormatBundle', 'ImageToTensor', 'Collect')
_FORMAT_STEPS = ('PackSegInputs', *_FORMAT_STEPS_OF_0)
_IMAGENET = {'mean': [123.675, 116.28, 103.53], 'std': [58.395, 57.12, 57.375], 'to_rgb': True}


def _missing(
    run: FailedRun, step: Mapping[str, Any], reason: str, before: Sequence[str] = (), safe: bool = True
) -> Cause | None:
    """Add ``step`` before the first step with one of these names, or else last."""
    name = step['type']
    if run.step(name):
        return None
    variable = f'{run.split}_pipeline'
    unused = next((part for part in run.config.parts(variable) if part.name == name), None)
    if unused:
        step = unused.arguments
        reason += (
            f'\nthe variable {variable} has this step, but the loader has its own list and does not read the variable'
        )
    changes = [change for split in run.like_splits for change in _added(run, split, step, before)]
    return Cause(f'the pipeline has no {name}', changes, reason=reason, safe=safe)


def _added(run: FailedRun, split: Split, step: Mapping[str, Any], before: Sequence[str]) -> list[Remedy]:
    anchors = [entry for entry in run.steps(split) if entry.name in before]
    if not anchors:
        where = f'before {before[0]}' if before else 'as the last step'
        return [add_step(run.config, run.pipelines(split)[-1], step, where)]
    first_of_each_list = {anchor.holder: anchor for anchor in reversed(anchors)}
    return [add_step_before(run.config, step, anchor) for anchor in first_of_each_list.values()]


@explains("has no attribute 'gt_edge_map'")
def no_edges(run: FailedRun, match: Match[str]) -> Cause | None:
    step = {'type': 'GenerateEdge', 'edge_width': 4}
    return _missing(run, step, 'PIDHead also learns from the edges between the classes', _FORMAT_STEPS)


@explains("KeyError: 'inputs'", r'data_preprocessor\.py forward ')
def not_packed(run: FailedRun, match: Match[str]) -> Cause | None:
    return _missing(run, {'type': 'PackSegInputs'}, 'the model takes its batch in the form that this step makes')


@explains("KeyError: 'img'", ' (?:prepare_data|prepare_train_img|prepare_test_img) ')
def no_image(run: FailedRun, match: Match[str]) -> Cause | None:
    if any('Load' in step.name and step.name != 'LoadAnnotations' for step in run.steps()):
        return None
    step = {'type': 'LoadImageFromFile'}
    changes = [add_step(run.config, run.pipelines(split)[0], step, 'as the first step', 0) for split in run.like_splits]
    return Cause('the pipeline has no LoadImageFromFile', changes, safe=True)


@explains("KeyError: 'flip(?:_direction)?'", r'/format?ting\.py ', needs_frames=False)
def no_flip(run: FailedRun, match: Match[str]) -> Cause | None:
    reason = 'Collect reads whether the image was flipped; with prob=0 it never is'
    return _missing(run, {'type': 'RandomFlip', 'prob': 0.0}, reason, _FORMAT_STEPS_OF_0)


@explains(r'expected scalar type Byte but found Float|Input type \((?:torch\.(?:cuda\.)?ByteTensor|unsigned char)\)')
def not_normalised(run: FailedRun, match: Match[str]) -> Cause | None:
    if run.preprocessor:
        return None
    of_other_splits = [step.arguments for split in Split for step in run.steps(split) if step.name == 'Normalize']
    values = of_other_splits[0] if of_other_splits else run.config.get('img_norm_cfg', _IMAGENET)
    step = {'type': 'Normalize', **values}
    return _missing(run, step, 'the model takes floats, and this step makes them', ('Pad', *_FORMAT_STEPS), safe=False)


@explains(r'input\[\d+, \d\d+, \d+, 3\] to have 3 channels|image size \(\d+, 3\) should be', ' forward_train ', rank=30)
def channels_are_last(run: FailedRun, match: Match[str]) -> Cause | None:
    return _missing(run, {'type': 'DefaultFormatBundle'}, 'this step puts the channels of an image first', ('Collect',))


@explains('^RecursionError', r'mmcv/parallel/collate\.py ')
def not_collected(run: FailedRun, match: Match[str]) -> Cause | None:
    step = {'type': 'Collect', 'keys': ['img'] if run.evaluating else ['img', 'gt_semantic_seg']}
    return _missing(run, step, 'this step picks what the model gets')


@explains('(?:imgs|img_metas) must be a list, but got')
def not_wrapped(run: FailedRun, match: Match[str]) -> Cause | None:
    if run.step('MultiScaleFlipAug'):
        return None
    changes = [_wrap(run, key) for key in run.like_pipelines()]
    reason = 'in validation the model takes the lists that this step makes'
    return Cause('the pipeline has no MultiScaleFlipAug', changes, reason=reason)


def _wrap(run: FailedRun, pipeline: str) -> Remedy:
    steps = [dict(step) for step in run.config.get(pipeline, ())]
    # The wrapper takes the scale over from Resize.
    scales = []
    for step in steps:
        if step.get('img_scale'):
            scales.append(step.pop('img_scale'))
    size = {'img_scale': scales[0]} if scales else {'img_scale': None, 'img_ratios': [1.0]}
    wrapper = {'type': 'MultiScaleFlipAug', **size}
    unclosed = step_text(wrapper).rpartition(')')[0]
    words = f'in {pipeline}, put the steps after LoadImageFromFile into {unclosed}, transforms=[...])'
    if scales:
        words += ', and remove img_scale from Resize'
    return config_change(pipeline, words, SetValue(pipeline, [*steps[:1], {**wrapper, 'transforms': steps[1:]}]))
