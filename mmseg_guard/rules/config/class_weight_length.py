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
from mmseg_guard.core.edits import Fix, Remedy, SetValue
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.model import Head, Loss, LossKind
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.remedies import help_of

# What the configs of MaskFormer and Mask2Former give their last class.
_NO_OBJECT_WEIGHT = 0.1


def _needed(head: Head, loss: Loss, given: int) -> int:
    """How many weights the loss must have. ``given`` where any number will do."""
    if loss.kind == LossKind.QUERY:
        return head.num_classes + 1
    if loss.kind == LossKind.SIGMOID:
        return 1
    if head.out_channels == 1:
        return given  # Whether the loss can take one channel at all is another rule's question.
    if loss.kind in (LossKind.LOVASZ, LossKind.TVERSKY, LossKind.DICE):
        return max(given, head.num_classes)
    if loss.kind in (LossKind.SOFTMAX, LossKind.OHEM, LossKind.FOCAL):
        return head.num_classes
    return given


def _why(head: Head, loss: Loss) -> str:
    if loss.kind == LossKind.QUERY:
        return f'{head.num_classes} classes, and "no object"'
    if loss.kind == LossKind.SIGMOID:
        return "sigmoid cross-entropy spreads its weights over the image's width"
    return f'{head.key}.num_classes'


def _are_even_then_no_object(weights: tuple[float, ...]) -> bool:
    """As in upstream's ``[1.0] * num_classes + [0.1]``."""
    return len(set(weights[:-1])) == 1 and weights[-1] < weights[0]


def _remedy(head: Head, loss: Loss, weights: tuple[float, ...], needed: int) -> Remedy:
    key = f'{loss.key}.class_weight'
    if loss.kind == LossKind.SIGMOID:
        return Remedy(f'remove {key}, or use softmax cross-entropy with one output channel per class', (key,))
    if loss.kind != LossKind.QUERY:
        return Remedy(f'give {key} {count(needed, "weight")}, one per class, the background included', (key,))
    if len(weights) == head.num_classes:
        resized, safe = [*weights, _NO_OBJECT_WEIGHT], False
    elif _are_even_then_no_object(weights):
        resized, safe = [weights[0]] * head.num_classes + [weights[-1]], True
    else:
        return Remedy(f'give {key} {needed} weights: one per class, then {_NO_OBJECT_WEIGHT} for "no object"', (key,))
    fix = Fix(f'give {key} {needed} weights', safe, (SetValue(key, resized),))
    return Remedy(help_of(fix), (key,), fix)


@check(MeasuredRun, 'lengths of class weights', needs=Needs.CONFIG, symptom_of=['num-classes-mismatch'])
def find_wrong_lengths(run: MeasuredRun) -> Iterator[Finding]:
    for head in run.spec.heads:
        for loss in head.losses:
            if loss.weights is None:
                continue
            given = len(loss.weights)
            needed = _needed(head, loss, given)
            if needed == given:
                continue
            remedy = _remedy(head, loss, loss.weights, needed)
            yield Finding(
                'class-weight-length',
                ERROR,
                'class_weight has the wrong number of weights',
                remedy.words,
                config_keys=remedy.keys,
                found=f'{count(given, "weight")} in {loss.key}.class_weight',
                expected=f'{needed} ({_why(head, loss)})',
                effect='a size error or an index assert in the loss',
                fix=remedy.fix,
            )
