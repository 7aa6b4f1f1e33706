"""`class_weight` has the wrong number of weights for this loss and head.

## What goes wrong

The loss raises a size error, or reads past the end of the weights, which on a GPU is an index assert.

## How it is detected

| Loss | Weights needed |
|---|---|
| Softmax cross-entropy, OHEM cross-entropy, Focal | One per class |
| Lovasz, Tversky, 0.x Dice | At least one per class |
| MaskFormer, Mask2Former, SAN (`loss_cls`) | One per class, and a last one for "no object" |
| Sigmoid cross-entropy | One: mmseg spreads these weights over the image's width, not over the classes |

## How to fix it

Give that many weights. `mmseg-guard fix` resizes the list of a query head when all its classes weigh the same.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import count
from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.model import Head, Loss, LossKind
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.remedies import help_of

_NO_OBJECT_WEIGHT = 0.1


def _needed(head: Head, loss: Loss, given: int) -> int:
    if loss.kind == LossKind.QUERY:
        return head.num_classes + 1
    if loss.kind == LossKind.SIGMOID:
        return 1
    if head.out_channels == 1:
        return given  # Whether the loss can take one channel at all is another rule's question.
    if loss.kind in (LossKind.LOVASZ, LossKind.TVERSKY, LossKind.DICE):
        return max(given, head.num_classes)
    return head.num_classes if loss.kind in (LossKind.SOFTMAX, LossKind.OHEM, LossKind.FOCAL) else given


def _remedy(head: Head, loss: Loss, weights: tuple[float, ...], needed: int) -> tuple[str, Fix | None]:
    key = f'{loss.key}.class_weight'
    if loss.kind == LossKind.SIGMOID:
        return f'remove {key}, or use softmax cross-entropy with one output channel per class', None
    if loss.kind != LossKind.QUERY:
        return f'give {key} {count(needed, "weight")}, one per class, the background included', None
    if (
        len(weights) > 1
        and len(set(weights[:-1])) == 1
        and weights[-1] < weights[0]
        and len(weights) != head.num_classes
    ):
        resized, safe = [weights[0]] * head.num_classes + [weights[-1]], True
    elif len(weights) == head.num_classes:
        resized, safe = [*weights, _NO_OBJECT_WEIGHT], False
    else:
        return f'give {key} {needed} weights: one per class, then {_NO_OBJECT_WEIGHT} for "no object"', None
    fix = Fix(f'give {key} {needed} weights', safe, (SetValue(key, resized),))
    return help_of(fix), fix


@check(MeasuredRun, 'lengths of class weights', needs=Needs.CONFIG, symptom_of=['num-classes-mismatch'])
def find_wrong_lengths(run: MeasuredRun) -> Iterator[Finding]:
    for head in run.spec.heads:
        for loss in head.losses:
            needed = _needed(head, loss, len(loss.weights or ()))
            if loss.weights is not None and needed != len(loss.weights):
                why = {
                    LossKind.QUERY: f'{head.num_classes} classes, and "no object"',
                    LossKind.SIGMOID: "sigmoid cross-entropy spreads its weights over the image's width",
                }.get(loss.kind, f'{head.key}.num_classes')
                advice, fix = _remedy(head, loss, loss.weights, needed)
                yield Finding(
                    'class-weight-length',
                    ERROR,
                    'class_weight has the wrong number of weights',
                    advice,
                    config_keys=(f'{loss.key}.class_weight',),
                    found=f'{count(len(loss.weights), "weight")} in {loss.key}.class_weight',
                    expected=f'{needed} ({why})',
                    effect='a size error or an index assert in the loss',
                    fix=fix,
                )
