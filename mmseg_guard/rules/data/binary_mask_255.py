"""Two classes, and the foreground is stored as 255, so it is ignored.

## What goes wrong

255 is mmseg's ignore value. With masks of 0 and 255 nothing crashes: the foreground is left out of the loss and the
metric, the model predicts background everywhere, and the foreground's IoU is nan.

## How it is detected

The model has two classes, a split holds only 0 and 255, and class 1 has no pixel. Masks that hold both 1 and 255 stay
quiet. Where some masks hold 1 and others hold 255, it is an error only if the masks with 255 are at least as many, and
255 does not fill their corners as a no-data border does. Otherwise it is a warning.

## How to fix it

Add `dict(type='BinarizeMask')` after `LoadAnnotations`, for training and validation. `mmseg-guard fix` does this.
For a warning, say what 255 is: `--map 255=1` or `--map 255=ignore`.
Do not threshold masks to 0 and 255, as forums advise: the crash stops only because the foreground is then ignored.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import count, shares_text
from mmseg_guard.core.edits import RELABEL
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import OpKind
from mmseg_guard.data.groups import MaskGroup, label_pixels
from mmseg_guard.data.run_stats import MaskPool
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.white import White, holders, judge_white
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.masks import CRASH, about_masks, are_only_scored, class_text, expected_text, origin_text

# Where only some masks were read, fewer white ones than this prove nothing.
_ENOUGH_SAMPLED = 3


def _label_of(group: MaskGroup, key: Stored) -> int | None:
    return group.label_of.get(key.value)


def _stores_white(group: MaskGroup) -> bool:
    """False where the 255 comes from a class that was dropped on purpose."""
    if group.storage.bits < 8:
        return True
    return all(isinstance(value, tuple) or value == 255 for value in group.stored_as([255]))


def _custom_step_explains_it(stats: DatasetStats) -> bool:
    """Where the files hold no 255, a custom step filled it in. Where they hold 1, its crops may just have missed it."""
    return stats.behind_custom_code and (255 not in stats.predicted_labels or 1 in stats.predicted_labels)


@check(MaskPool, 'foreground stored as 255', rank=40, symptom_of=['reduce-zero-label-mismatch'])
def find_white_foreground(pool: MaskPool) -> Iterator[Finding]:
    is_stated = any(op.operation == OpKind.REMAP and (255, 255) in op.arguments for op in pool.path.ops)
    if pool.contract.num_classes > 2 or pool.path.has(OpKind.REDUCE) or is_stated:
        return
    usable = [group for group in pool.labelled if set(group.labels) <= {0, 1, 255} and _stores_white(group)]
    everywhere = holders(pool.labelled, _label_of)
    groups: list[MaskGroup] = []
    verdicts = []
    for stats in pool.stats:
        of_dataset = [group for group in usable if group.dataset is stats.dataset]
        held = holders(of_dataset, _label_of)
        verdict = judge_white(held, everywhere)
        if verdict == White.VOID or _custom_step_explains_it(stats):
            continue
        if not stats.complete and held.white + held.all_white < _ENOUGH_SAMPLED:
            verdict = White.UNCLEAR
        groups += of_dataset
        verdicts.append(verdict)
    if groups:
        yield _finding(pool, groups, max(verdicts, key=lambda verdict: verdict.value))


def _finding(pool: MaskPool, groups: list[MaskGroup], verdict: White) -> Finding:
    contract, pixels, held = pool.contract, label_pixels(groups), holders(groups, _label_of)
    found = f'only {shares_text(pixels)}, {origin_text(groups, [255])}; {class_text(contract, 1)} has no pixel'
    effect = 'no crash; the model learns to predict background everywhere'
    if held.ones:
        found = f'{count(held.white, "mask")} with 0 and 255, beside {held.ones:,} with 0 and 1'
        effect = 'no crash; the foreground of the 0/255 masks is left out of training and scores'
    elif are_only_scored(groups):
        effect = 'no crash; the foreground is left out of the scores, and its IoU is nan or 0'

    if verdict in (White.FOREGROUND, White.LIKELY_FOREGROUND):
        severity, message, advice = ERROR, 'the foreground is stored as 255', ''
    else:
        severity, message = WARNING, 'the foreground may be stored as 255'
        advice = 'if 255 means "unlabelled" in these masks, nothing is wrong'
    if contract.ignore_index == 255:
        message += ', the ignore value, so it is never trained'
    else:
        message += ', where class 1 is expected'
        effect = CRASH
    if verdict == White.BORDER:
        found += '; 255 fills their corners, as a no-data border does'
        if pool.spec.fix_command:
            advice += f'\nif it is the foreground, run:\n  {pool.spec.fix_command} --map 255=1'
    finding = Finding(
        'binary-mask-255',
        severity,
        message,
        advice,
        config_keys=(contract.num_classes_key, contract.ignore_key),
        found=found,
        expected=expected_text(contract),
        effect=effect,
        fix=None if verdict == White.BORDER else RELABEL,
    )
    return about_masks(finding, pool, groups, lambda group: group.stored_as([255]))
