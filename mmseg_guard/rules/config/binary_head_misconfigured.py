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
# The losses that need a channel per class, and what each does when it gets only one.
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
    if loss.kind == LossKind.SOFTMAX:
        return f'softmax {loss.name} ({loss.key})'
    return f'{loss.name} ({loss.key})'


def _needs_channels(loss: Loss, framework: Framework) -> bool:
    if loss.kind == LossKind.FOCAL and framework.focal_takes_one_channel:
        return False
    return loss.kind in _NEED_CHANNELS


def _other_causes(head: Head) -> dict[str, str]:
    """By config key, in words: what needs several channels, besides the losses."""
    causes = {}
    if head.threshold_sampler:
        causes[head.threshold_sampler] = f'an OHEM sampler with a threshold ({head.threshold_sampler})'
    if head.custom_code:
        return causes
    if head.num_classes > 2:
        causes[f'{head.key}.num_classes'] = f'{head.num_classes} classes'
    elif not head.has_out_channels:
        causes[f'{head.key}.num_classes'] = 'an mmseg that has no one-channel heads'
    return causes


def _more_channels(head: Head) -> Fix:
    wanted = max(2, head.num_classes)
    edits = []
    if wanted != head.num_classes:
        edits.append(SetValue(f'{head.key}.num_classes', wanted))
    if head.spells_out_channels:
        edits.append(SetValue(f'{head.key}.out_channels', wanted))
    return Fix(f'give the head {wanted} output channels', False, tuple(edits))


def _one_channel(head: Head, framework: Framework) -> Iterator[Finding]:
    unfit = [loss for loss in head.losses if _needs_channels(loss, framework)]
    other_causes = _other_causes(head)
    causes = {**{loss.key: _loss_text(loss) for loss in unfit}, **other_causes}
    if not causes:
        return
    fix = _more_channels(head)
    advice = help_of(fix)
    only_plain_softmax = all(loss.kind == LossKind.SOFTMAX and loss.weights is None for loss in unfit)
    if only_plain_softmax and not other_causes:
        edits = tuple(SetValue(f'{loss.key}.use_sigmoid', True) for loss in unfit)
        fix = Fix('use sigmoid cross-entropy', False, edits)
        advice = f'{help_of(fix)}\nor {advice}'
    argument = 'out_channels' if head.spells_out_channels else 'num_classes'
    yield Finding(
        CODE,
        ERROR,
        'a head with one output channel is set up for several',
        advice,
        config_keys=(f'{head.key}.{argument}', *causes),
        found=f'{head.key} has one output channel, with {listing(causes.values())}',
        effect=_NEED_CHANNELS[unfit[0].kind] if unfit else 'an index assert at the first label that has no channel',
        fix=fix,
    )


def _several_channels(head: Head) -> Iterator[Finding]:
    for loss in head.losses:
        if loss.kind != LossKind.LOVASZ_BINARY:
            continue
        key = f'{loss.key}.loss_type'
        fix = Fix('use multi-class Lovasz', False, (SetValue(key, 'multi_class'),))
        yield Finding(
            CODE,
            ERROR,
            'a binary loss is given several output channels',
            help_of(fix),
            config_keys=(key,),
            found=f"{head.key} has {head.out_channels} output channels, and loss_type is 'binary'",
            effect='a shape error in the loss',
            fix=fix,
            cause='binary-loss',
        )


@check(MeasuredRun, 'one-channel heads', needs=Needs.CONFIG)
def find_misconfigured_heads(run: MeasuredRun) -> Iterator[Finding]:
    for head in run.spec.heads:
        if head.out_channels == 1 and not head.uses_queries:
            yield from _one_channel(head, run.spec.framework)
        else:
            yield from _several_channels(head)
