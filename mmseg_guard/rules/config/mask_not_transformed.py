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
from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.remedies import help_of


def _finding(step_name: str, advice: str, key: str, found: str, fix: Fix | None = None) -> Finding:
    message = f'{step_name} moves the image and leaves the mask'
    effect = 'no crash; the labels no longer lie on their objects, and the model learns little'
    keys = (key,) if key else ()
    return Finding(
        'mask-not-transformed',
        ERROR,
        message,
        advice,
        config_keys=keys,
        found=found,
        effect=effect,
        fix=fix,
        cause=step_name,
    )


def _before_loading(dataset: DatasetSpec) -> Iterator[Finding]:
    loader = dataset.step(Role.LOAD_LABELS)
    if loader:
        cropped = any(step.role == Role.CROP for step in dataset.label_steps)
        for step in dataset.steps[: dataset.steps.index(loader)]:
            if step.role in (Role.CROP, Role.GEOMETRY) or (step.role == Role.RESIZE and cropped):
                advice = f'move LoadAnnotations ({loader.key}) to just after the step that loads the image'
                yield _finding(step.name, advice, step.key, f'{step} runs before the labels are loaded')
                return


@check(MeasuredRun, 'steps that move the image without the mask', needs=Needs.CONFIG)
def find_unmoved_masks(run: MeasuredRun) -> Iterator[Finding]:
    for dataset in run.spec.split(TRAIN):
        yield from _before_loading(dataset)
        for step in dataset.label_steps:
            keymap, spatial = step.arguments.get('keymap_to_albu'), step.arguments.get('spatial')
            if (
                spatial
                and keymap
                and not {'mask', 'masks'} & {keymap.get(k) for k in ('gt_seg_map', 'gt_semantic_seg')}
            ):
                key = f'{step.key}.keymap'
                fixed = {**{k: v for k, v in keymap.items() if v != 'mask'}, 'gt_seg_map': 'mask'}
                fix = Fix('pass the labels to Albu', True, (SetValue(key, fixed),))
                found = f'{listing(spatial)}, with a keymap that omits gt_seg_map: {keymap}'
                yield _finding(step.name, help_of(fix), key, found, fix)
    for stats in run.stats:
        if stats.left_behind_by and stats.dataset.split == TRAIN:
            advice = "in that transform, move results[key] as the image, for each key in results['seg_fields']"
            yield _finding(stats.left_behind_by, advice, '', 'on a real sample it flipped or turned the image alone')
