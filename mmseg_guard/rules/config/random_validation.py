"""A validation or test pipeline has a random step, so the scores are random.

## What goes wrong

The same weights get another score each time, and the best checkpoint is partly chosen by chance. mmseg 1.x also flips
the prediction back, so labels that were flipped with the image are compared with an unflipped prediction. The usual
reason is a copy of the training pipeline.

## How it is detected

The pipeline has one of mmseg's random steps, and its settings leave something to chance. The `RandomFlip` and `Resize`
inside `MultiScaleFlipAug` (mmseg 0.x) do not count: that step decides for them. Your own steps are not judged. This is
a warning.

## How to fix it

Remove the step. To score large images in parts, use `model.test_cfg=dict(mode='slide', ...)`. To average over flips,
use test-time augmentation.
"""

from __future__ import annotations

from typing import Any, Iterator, Mapping

from mmseg_guard.common.wording import listing
from mmseg_guard.core.config_tree import ConfigPart, ConfigTree
from mmseg_guard.core.dataset import TRAIN, DatasetSpec
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.batch_sizes import RESIZES, pair
from mmseg_guard.rules.shared.remedies import remove_steps

_ALWAYS = ('PhotoMetricDistortion', 'RandomRotFlip', 'RandomCrop', 'RandomChoice')
_BY_CHANCE = ('RandomRotate', 'RandomCutOut', 'RandomMosaic', 'RandomApply', 'RandomGrayscale')
_DECIDED_BY_THE_WRAPPER = ('RandomFlip', 'Resize')


def _has_choices(arguments: Mapping[str, Any]) -> bool:
    """Whether a resize has several sizes to draw from."""
    if len(set(arguments.get('ratio_range') or ())) > 1:
        return True
    sizes = arguments.get('scale') or arguments.get('scales') or arguments.get('img_scale') or ()
    is_one_size = isinstance(sizes, int) or all(isinstance(side, int) for side in sizes)
    if is_one_size and 'scales' not in arguments:
        return False
    return len(set(map(pair, sizes))) > 1


def _is_random(step: ConfigPart) -> bool:
    if step.name == 'RandomFlip':
        return step.arguments.get('prob', step.arguments.get('flip_ratio')) not in (None, 0, 1)
    if step.name in RESIZES:
        return _has_choices(step.arguments)
    if step.name in _BY_CHANCE:
        return step.arguments.get('prob') != 0
    return step.name in _ALWAYS


def _steps(config: ConfigTree, dataset: DatasetSpec) -> Iterator[ConfigPart]:
    """The built-in steps as the config gives them. A MultiScaleFlipAug stands for those inside it."""
    for step in dataset.steps:
        if step.role == Role.CUSTOM:
            continue
        parts = list(config.parts(step.key))
        if step.name == 'MultiScaleFlipAug':
            yield from (part for part in parts if part.name not in _DECIDED_BY_THE_WRAPPER)
        else:
            yield from parts[:1]


def _crops_nothing(crop: ConfigPart, dataset: DatasetSpec, run: MeasuredRun) -> bool:
    """Whether this is a RandomCrop that is as large as every sample."""
    if crop.name != 'RandomCrop':
        return False
    height, width = pair(crop.arguments['crop_size'])
    sizes = [size for stats in run.stats if stats.dataset is dataset for size in stats.sizes]
    as_stored = not any(step.role == Role.RESIZE or step.name == 'MultiScaleFlipAug' for step in dataset.steps)
    return as_stored and bool(sizes) and all(size[0] <= width and size[1] <= height for size in sizes)


@check(MeasuredRun, 'random steps in validation', needs=Needs.CONFIG, symptom_of=['validation-labels-resized'])
def find_random_steps(run: MeasuredRun) -> Iterator[Finding]:
    config = ConfigTree.of(run.spec.config)
    for dataset in run.spec.datasets:
        if dataset.split == TRAIN:
            continue
        random_steps = filter(_is_random, _steps(config, dataset))
        steps = [step for step in random_steps if not _crops_nothing(step, dataset, run)]
        if steps:
            yield Finding(
                'random-validation',
                WARNING,
                'the scores are random, because the images are changed at random before they are scored',
                '\n'.join(remedy.words for remedy in remove_steps(config, steps)),
                config_keys=tuple(step.key for step in steps),
                found=listing(steps),
                effect='no crash; the same weights get another score each time',
            )
