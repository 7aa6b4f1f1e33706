"""What our own transforms refuse to do, in words."""

from __future__ import annotations

from mmseg_guard.common.wording import values_text
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.labels.ops import MaskProblem, RefusalKind


def refusal_finding(refusal: MaskProblem) -> Finding:
    """For a mask that BinarizeMask or RemapLabels will not convert."""
    if refusal.kind is RefusalKind.COLORS_MERGED:
        code, message = 'color-mask', 'BinarizeMask was given a mask in colours, and would merge its classes'
        found = f'colours {values_text(refusal.values, 6)}'
        advice = "name each colour's class in its place: dict(type='RemapLabels', colors={(r, g, b): class_id, ...})"
    elif refusal.kind is RefusalKind.COLOR_UNLISTED:
        code, message = 'color-mask', 'the mask holds a colour that the colour table does not list'
        found = f'unlisted colours, as (r, g, b): {values_text(refusal.values, 6)}'
        advice = 'add each to the table (the colors of RemapLabels) with its class id, or with 255 to ignore it'
    else:
        highest, threshold = refusal.values[-1], refusal.threshold
        code, message = 'label-out-of-range', f'BinarizeMask(threshold={threshold}) would erase the whole foreground'
        found = f'only the values {values_text(refusal.values)}, and none is above {threshold}'
        advice = f"if {highest} is the foreground, use dict(type='BinarizeMask', threshold={int(highest) // 2})"
    return Finding(code, ERROR, message, advice, found=found, effect='the run stops at this mask', cause=refusal.kind)


def binarizing_reduced_labels() -> Finding:
    """For BinarizeMask on a sample that was loaded with reduce_zero_label=True."""
    message = 'reduce_zero_label=True turns the background into 255 before BinarizeMask sees it'
    advice = 'set reduce_zero_label=False on every dataset and on LoadAnnotations'
    return Finding('reduce-zero-label-mismatch', ERROR, message, advice)


def safe_pad_with_other_fill(fill: object, ignore_index: int) -> Finding:
    """For a SafePad that is given a seg_pad_val of its own."""
    return Finding(
        'pad-value-mismatch',
        ERROR,
        'SafePad fills labels with something other than the ignore value',
        "remove seg_pad_val from SafePad, and give it the heads' ignore_index",
        found=f'seg_pad_val is {fill!r}',
        expected=f'{ignore_index} (its ignore_index)',
        effect='the padding would crash the loss, or be trained as a class',
        cause='SafePad',
    )
