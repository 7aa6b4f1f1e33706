"""Validation or testing shows objects at a scale that training never does.

## What goes wrong

A model knows objects at the sizes that it was trained on. If only training resizes its images, or only validation does,
the scores are far below what the model can do.

## How it is detected

From the built-in resize steps, and the size of a usual image of each split. In testing, training is that of the config
inside the checkpoint. The scale must lie more than 1.5 times outside training's range, whether the files of the two
splits have the same resolution or show the same field of view. Behind a custom step it is not checked.

## How to fix it

Give validation a `Resize` to the scale of training. In 1.x it goes before `LoadAnnotations`, so that the labels keep
their size.
"""

from __future__ import annotations

import math
from typing import Iterator

from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.preprocessing import RESIZES, ImagePath, ImagePaths, Size, scale_range, usual_target
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.remedies import set_value, step_text

# A model bears somewhat more than it has seen.
_TOLERANCE = 1.5


def _are_apart(one: tuple[float, float], other: tuple[float, float]) -> bool:
    return one[0] > _TOLERANCE * other[1] or other[0] > _TOLERANCE * one[1]


def _side(size: Size) -> float:
    return math.sqrt(size[0] * size[1])


def _range_text(factors: tuple[float, float]) -> str:
    return ' to '.join(dict.fromkeys(f'{factor:.2g}' for factor in factors))


def _advice(shown: ImagePath, size: Size, factor: float) -> tuple[str, str]:
    """The words, and the key that they are about."""
    scale = (round(size[0] * factor), round(size[1] * factor))
    sized = [step for step in shown.steps if step.name in (*RESIZES, 'MultiScaleFlipAug')]
    for step in sized[:1]:
        argument = 'img_scale' if 'img_scale' in step.arguments else 'scale'
        if step.arguments.get(argument):
            return set_value(f'{step.key}.{argument}', scale).words, step.key
        return f'make {step} enlarge the images {factor:.2g} times', step.key
    resize = step_text({'type': 'Resize', 'scale': scale, 'keep_ratio': True})
    loader = shown.steps[0]
    return f'add {resize} after {loader.name}, for {shown.name}', loader.holder


@check(ImagePaths, 'the scale of objects in each split')
def find_other_scale(paths: ImagePaths) -> Iterator[Finding]:
    shown = paths.shown
    size = shown.size
    if size is None and all(map(usual_target, paths.learnt)):
        size = usual_target(shown)
    if size is None:
        return
    factors = scale_range(shown, size)
    for learnt in paths.learnt:
        trained = scale_range(learnt, learnt.size or size)
        # The files of one split may have been shrunk beforehand.
        files_differ = _side(learnt.size or size) / _side(size)
        in_same_view = (trained[0] * files_differ, trained[1] * files_differ)
        if not (_are_apart(trained, factors) and _are_apart(in_same_view, factors)):
            return
    advice, key = _advice(shown, size, math.sqrt(trained[0] * trained[1]))
    yield Finding(
        'scale-mismatch',
        WARNING,
        'the model is scored at another scale than it is trained at',
        advice,
        config_keys=(key,),
        found=f'{learnt.name} scales its images by {_range_text(trained)}, and {shown.name} by {_range_text(factors)}',
        effect='no crash; the scores are lower than the model deserves',
    )
