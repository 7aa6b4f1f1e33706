"""A step moves the image and leaves the mask where it was.

## What goes wrong

Nothing crashes. The labels no longer lie on their objects, and the model learns little.

## How it is detected

- `Albu` has a spatial transform, and its `keymap` does not send `gt_seg_map` to `mask`.
- A training pipeline flips, crops, pads or rotates before `LoadAnnotations`. (Resizing before it is normal in
  validation, where the prediction is scaled back.)
- A transform of your own was seen to flip or turn the image of a sample, and not its labels.

## How to fix it

Map the labels in `keymap`, as `mmseg-guard fix` does, or move `LoadAnnotations` up, or move the labels in your
transform.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import listing
from mmseg_guard.core.dataset import TRAIN, DatasetSpec
from mmseg_guard.core.edits import Fix, Remedy, SetValue
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.remedies import help_of


def _finding(step_name: str, found: str, remedy: Remedy) -> Finding:
    return Finding(
        'mask-not-transformed',
        ERROR,
        f'{step_name} moves the image and leaves the mask',
        remedy.words,
        config_keys=remedy.keys,
        found=found,
        effect='no crash; the labels no longer lie on their objects, and the model learns little',
        fix=remedy.fix,
        cause=step_name,
    )


def _before_loading(dataset: DatasetSpec) -> Iterator[Finding]:
    loader = dataset.step(Role.LOAD_LABELS)
    if loader is None:
        return
    moving = [Role.CROP, Role.GEOMETRY]
    # The loss scales its scores to the mask, so a resize alone does no harm.
    if any(step.role == Role.CROP for step in dataset.label_steps):
        moving.append(Role.RESIZE)
    for step in dataset.steps[: dataset.steps.index(loader)]:
        if step.role in moving:
            advice = f'move LoadAnnotations ({loader.key}) to just after the step that loads the image'
            yield _finding(step.name, f'{step} runs before the labels are loaded', Remedy(advice, (step.key,)))
            return


def _albu_without_the_mask(step: TransformSpec) -> Iterator[Finding]:
    keymap, spatial = step.arguments.get('keymap_to_albu'), step.arguments.get('spatial')
    if not spatial or not keymap:
        return
    if any(keymap.get(name) in ('mask', 'masks') for name in ('gt_seg_map', 'gt_semantic_seg')):
        return
    key = f'{step.key}.keymap'
    new_keymap = {name: target for name, target in keymap.items() if target != 'mask'}
    new_keymap['gt_seg_map'] = 'mask'
    fix = Fix('pass the labels to Albu', True, (SetValue(key, new_keymap),))
    found = f'{listing(spatial)}, with a keymap that omits gt_seg_map: {keymap}'
    yield _finding(step.name, found, Remedy(help_of(fix), (key,), fix))


@check(MeasuredRun, 'steps that move the image without the mask', needs=Needs.CONFIG)
def find_unmoved_masks(run: MeasuredRun) -> Iterator[Finding]:
    for dataset in run.spec.split(TRAIN):
        yield from _before_loading(dataset)
        for step in dataset.label_steps:
            yield from _albu_without_the_mask(step)
    for stats in run.stats_of(TRAIN):
        if stats.left_behind_by:
            found = 'on a real sample it flipped or turned the image alone'
            advice = "in that transform, move results[key] as the image, for each key in results['seg_fields']"
            yield _finding(stats.left_behind_by, found, Remedy(advice))
