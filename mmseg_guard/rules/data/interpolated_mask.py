"""Ids are blended along the edges, by a resize or by a pipeline step.

## What goes wrong

Bilinear resizing averages neighbouring ids: between class 2 and class 8 it paints 3 to 7, and beside 255 it paints
anything. Values out of range crash the loss. Values in range draw a thin wrong class round every object.
mmseg's own `RandomRotFlip` does this at run time, and fills the corners with class 0.

## How it is detected

The suspect values lie in thin lines, strictly between the ids on their two sides. Roads and vessels one pixel wide
have the same class on both sides, and stay quiet. The finding is a warning while every value is in range.

## How to fix it

Redo the resize from the original masks with nearest-neighbour (`Image.NEAREST`, `cv2.INTER_NEAREST`). For two
classes, `BinarizeMask` cuts the soft edge. Replace `RandomRotFlip` with `RandomRotate` and `RandomFlip`.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.values import Value
from mmseg_guard.common.wording import count, values_text
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import RELABEL
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.groups import MaskGroup
from mmseg_guard.data.run_stats import MaskPool, MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.masks import (
    CRASH,
    about_masks,
    expected_text,
    illegal_labels,
    origin_text,
)

_REDO = 'resize the original masks again with nearest-neighbour (Image.NEAREST, cv2.INTER_NEAREST)'
_SILENT = 'no crash; a thin line of a wrong class is trained round each object'


def _share_between(groups: list[MaskGroup], labels: list[int]) -> float:
    values = [(group, value) for group in groups for value in group.stored_as(labels)]
    return sum(one.between[value] for one, value in values) / max(1, sum(one.pixels[value] for one, value in values))


def _blended_in_range(group: MaskGroup) -> list[Value]:
    # Noise has every value between others, and two labels leave no room for a third.
    if sum(group.pixels.values()) < 6 * group.runs or len(group.labels) < 3:
        return []
    shares = {value: number / group.pixels[value] for value, number in group.between.items()}
    # One thin class between two others is a wall or an outline. Three are not, nor lines of a solid class.
    thin = [value for value, share in shares.items() if share > 0.6]
    solid = [value for value, share in shares.items() if share < 0.3]
    lines = sum(group.between[value] for value in solid)
    return thin if len(thin) >= 3 else solid if lines >= max(30, group.runs / 8) else []


@check(MaskPool, 'blended edges', rank=35)
def find_blended_files(pool: MaskPool) -> Iterator[Finding]:
    contract, offenders = pool.contract, pool.offenders
    illegal = list(illegal_labels(pool, offenders))
    if len(illegal) >= 3 and _share_between(offenders, illegal) > 0.3:
        two_classes = contract.num_classes == 2
        groups = [group for group in pool.labelled if group in offenders or (two_classes and 1 not in group.labels)]
        finding = Finding(
            'interpolated-mask',
            ERROR,
            'ids are blended along the edges, as a bilinear resize leaves them',
            f'or {_REDO}' if two_classes else _REDO,
            found=f'{count(len(illegal), "value")} out of range, in thin lines: {values_text(illegal, 6)}',
            origin=origin_text(offenders, illegal),
            expected=expected_text(contract),
            effect=CRASH,
            fix=RELABEL if two_classes else None,
        )
        yield about_masks(finding, pool, groups, lambda group: group.stored_as(illegal), all_files=True)
        return
    suspects = [group for group in pool.labelled if not offenders and _blended_in_range(group)]
    if suspects:
        values = sorted({value for group in suspects for value in _blended_in_range(group)})
        finding = Finding(
            'interpolated-mask',
            WARNING,
            'ids may be blended along the edges, as a bilinear resize leaves them',
            f'look at an edge closely; if it has a line of a third class, {_REDO}',
            found=f'thin lines of {values_text(values)} between a lower and a higher id',
            effect=_SILENT,
            cause='in-range',
        )
        yield about_masks(finding, pool, suspects, _blended_in_range)


@check(MeasuredRun, 'steps that blend labels', needs=Needs.CONFIG)
def find_blending_steps(run: MeasuredRun) -> Iterator[Finding]:
    for dataset in run.spec.split(TRAIN):
        contract = run.spec.contract(dataset)
        for step in dataset.label_steps:
            if step.name == 'RandomRotFlip' and step.role != Role.CUSTOM and step.arguments.get('rotate_prob'):
                crashes = any(label >= contract.num_classes for label in run.labels(TRAIN))
                yield Finding(
                    'interpolated-mask',
                    ERROR if crashes else WARNING,
                    'RandomRotFlip rotates labels bilinearly, and fills the corners with class 0',
                    f"replace it with dict(type='RandomRotate', prob={step.arguments['rotate_prob']}, "
                    f'degree={step.arguments.get("degree")}, seg_pad_val={contract.ignore_index}) '
                    f"and dict(type='RandomFlip', prob={step.arguments.get('flip_prob')})",
                    config_keys=(step.key,),
                    effect=f'it blends the ignore value into ids out of range: {CRASH}' if crashes else _SILENT,
                )
