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
from mmseg_guard.rules.shared.masks import CRASH, about_masks, expected_text, illegal_labels, origin_text

_REDO = 'resize the original masks again with nearest-neighbour (Image.NEAREST, cv2.INTER_NEAREST)'
_SILENT = 'no crash; a thin line of a wrong class is trained round each object'
# Blending gives many values. One or two thin classes between others are a wall or an outline.
_FEWEST_BLENDED_VALUES = 3
# By the share of a value's pixels that lie between a lower and a higher neighbour: a solid class has less than the
# first, and a class that is only lines has more than the second.
_SOLID_SHARE = 0.3
_THIN_SHARE = 0.6
# With shorter runs of equal pixels a mask is noise, which has every value between others.
_LEAST_RUN_LENGTH = 6
# Lines of a solid class tell if they have this many pixels, and lie along this share of all edges.
_FEWEST_LINE_PIXELS = 30
_LEAST_SHARE_OF_EDGES = 1 / 8


def _share_between(groups: list[MaskGroup], labels: list[int]) -> float:
    between = pixels = 0
    for group in groups:
        for value in group.stored_as(labels):
            between += group.between[value]
            pixels += group.pixels[value]
    return between / max(1, pixels)


def _blended_in_range(group: MaskGroup) -> list[Value]:
    """The legal values that look like the blend of two others."""
    is_noise = sum(group.pixels.values()) < _LEAST_RUN_LENGTH * group.runs
    # Two labels leave no room for a third between them.
    if is_noise or len(group.labels) <= 2:
        return []
    shares = {value: number / group.pixels[value] for value, number in group.between.items()}
    thin = [value for value, share in shares.items() if share > _THIN_SHARE]
    if len(thin) >= _FEWEST_BLENDED_VALUES:
        return thin
    solid = [value for value, share in shares.items() if share < _SOLID_SHARE]
    line_pixels = sum(group.between[value] for value in solid)
    if line_pixels >= max(_FEWEST_LINE_PIXELS, _LEAST_SHARE_OF_EDGES * group.runs):
        return solid
    return []


def _out_of_range(pool: MaskPool) -> Iterator[Finding]:
    contract, offenders = pool.contract, pool.offenders
    illegal = list(illegal_labels(pool, offenders))
    if len(illegal) < _FEWEST_BLENDED_VALUES or _share_between(offenders, illegal) <= _SOLID_SHARE:
        return
    groups, advice, fix = offenders, _REDO, None
    if contract.num_classes == 2:
        # A threshold can undo this, and must then be applied to the black and white masks too.
        groups = [group for group in pool.labelled if group in offenders or 1 not in group.labels]
        advice, fix = f'or {_REDO}', RELABEL
    finding = Finding(
        'interpolated-mask',
        ERROR,
        'ids are blended along the edges, as a bilinear resize leaves them',
        advice,
        found=f'{count(len(illegal), "value")} out of range, in thin lines: {values_text(illegal, 6)}',
        origin=origin_text(offenders, illegal),
        expected=expected_text(contract),
        effect=CRASH,
        fix=fix,
    )
    yield about_masks(finding, pool, groups, lambda group: group.stored_as(illegal), all_files=True)


def _in_range(pool: MaskPool) -> Iterator[Finding]:
    suspects = [group for group in pool.labelled if _blended_in_range(group)]
    if not suspects:
        return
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


@check(MaskPool, 'blended edges', rank=35)
def find_blended_files(pool: MaskPool) -> Iterator[Finding]:
    if pool.offenders:
        yield from _out_of_range(pool)
    else:
        yield from _in_range(pool)


@check(MeasuredRun, 'steps that blend labels', needs=Needs.CONFIG)
def find_blending_steps(run: MeasuredRun) -> Iterator[Finding]:
    for dataset in run.spec.split(TRAIN):
        contract = run.spec.contract(dataset)
        for step in dataset.label_steps:
            if step.name != 'RandomRotFlip' or step.role == Role.CUSTOM or not step.arguments.get('rotate_prob'):
                continue
            if any(label >= contract.num_classes for label in run.labels(TRAIN)):
                severity, effect = ERROR, f'it blends the ignore value into ids out of range: {CRASH}'
            else:
                severity, effect = WARNING, _SILENT
            yield Finding(
                'interpolated-mask',
                severity,
                'RandomRotFlip rotates labels bilinearly, and fills the corners with class 0',
                f"replace it with dict(type='RandomRotate', prob={step.arguments['rotate_prob']}, "
                f'degree={step.arguments.get("degree")}, seg_pad_val={contract.ignore_index}) '
                f"and dict(type='RandomFlip', prob={step.arguments.get('flip_prob')})",
                config_keys=(step.key,),
                effect=effect,
            )
