"""A head has one output channel and a loss or sampler that cannot take it, or the reverse.

## What goes wrong

With one channel, softmax cross-entropy is 0 on background and crashes on label 1. The Dice loss of 1.x learns the
opposite of the labels. Tversky and the Dice loss of 0.x are always 0. Hausdorff, multi-class Lovasz and the Focal loss
of 0.x raise or invert the labels. (The Focal loss of 1.x is right on a GPU.) An OHEM sampler with a threshold reads a
second channel that is not there. Binary Lovasz needs exactly one channel.

## How it is detected

From each head's output channels, losses and sampler. `num_classes=1` means one channel too.

## How to fix it

Either keep one channel and use `dict(type='CrossEntropyLoss', use_sigmoid=True)`, or use `num_classes=2` with two
channels, which suits every loss. `mmseg-guard fix --unsafe` takes the first where cross-entropy is the only obstacle,
and the second otherwise.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import listing
from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.model import Head, Loss, LossKind
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.remedies import help_of

CODE = 'binary-head-misconfigured'
_NEED_CHANNELS = {
    LossKind.SOFTMAX: 'the loss is 0 on background, and crashes on label 1',
    LossKind.OHEM: 'the loss is 0 on background, and crashes on label 1',
    LossKind.DICE: 'no crash; the loss is constant, or learns the inverse of the labels',
    LossKind.TVERSKY: 'no crash; the loss is always 0',
    LossKind.FOCAL: 'the loss raises, or learns the inverse of the labels',
    LossKind.HAUSDORFF: 'the loss raises',
    LossKind.LOVASZ: 'the loss raises',
}


def _loss_text(loss: Loss) -> str:
    return f'softmax {loss.name} ({loss.key})' if loss.kind == LossKind.SOFTMAX else f'{loss.name} ({loss.key})'


def _more_channels(head: Head) -> Fix:
    wanted = max(2, head.num_classes)
    names = ['num_classes'] if wanted != head.num_classes else []
    if head.spells_out_channels:
        names.append('out_channels')
    edits = tuple(SetValue(f'{head.key}.{name}', wanted) for name in names)
    return Fix(f'give the head {wanted} output channels', False, edits)


def _one_channel(head: Head, framework: Framework) -> Finding | None:
    fit = {LossKind.FOCAL} if framework.focal_takes_one_channel else set()
    unfit = [loss for loss in head.losses if loss.kind in _NEED_CHANNELS.keys() - fit]
    causes = {loss.key: _loss_text(loss) for loss in unfit}
    effect = _NEED_CHANNELS[unfit[0].kind] if unfit else 'an index assert at the first label that has no channel'
    if head.threshold_sampler:
        causes[head.threshold_sampler] = f'an OHEM sampler with a threshold ({head.threshold_sampler})'
    if (head.num_classes > 2 or not head.has_out_channels) and not head.custom_code:
        why = f'{head.num_classes} classes' if head.num_classes > 2 else 'an mmseg that has no one-channel heads'
        causes[f'{head.key}.num_classes'] = why
    if not causes:
        return None
    fix = _more_channels(head)
    advice = help_of(fix)
    if len(causes) == len(unfit) and all(loss.kind == LossKind.SOFTMAX and loss.weights is None for loss in unfit):
        edits = tuple(SetValue(f'{loss.key}.use_sigmoid', True) for loss in unfit)
        fix = Fix('use sigmoid cross-entropy', False, edits)
        advice = f'{help_of(fix)}\nor {advice}'
    return Finding(
        CODE,
        ERROR,
        'a head with one output channel is set up for several',
        advice,
        config_keys=(f'{head.key}.{"out_channels" if head.spells_out_channels else "num_classes"}', *causes),
        found=f'{head.key} has one output channel, with {listing(causes.values())}',
        effect=effect,
        fix=fix,
    )


@check(MeasuredRun, 'one-channel heads', needs=Needs.CONFIG)
def find_misconfigured_heads(run: MeasuredRun) -> Iterator[Finding]:
    for head in run.spec.heads:
        if head.out_channels == 1 and not head.uses_queries:
            yield from filter(None, [_one_channel(head, run.spec.framework)])
            continue
        for loss in head.losses:
            if loss.kind == LossKind.LOVASZ_BINARY:
                fix = Fix('use multi-class Lovasz', False, (SetValue(f'{loss.key}.loss_type', 'multi_class'),))
                yield Finding(
                    CODE,
                    ERROR,
                    'a binary loss is given several output channels',
                    help_of(fix),
                    config_keys=(f'{loss.key}.loss_type',),
                    found=f"{head.key} has {head.out_channels} output channels, and loss_type is 'binary'",
                    effect='a shape error in the loss',
                    fix=fix,
                    cause='binary-loss',
                )
