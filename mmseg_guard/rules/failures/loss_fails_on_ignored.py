"""The loss crashes on a batch whose pixels are all ignored.

## What goes wrong

With one output channel, the sigmoid `CrossEntropyLoss` takes the largest label that is not ignored. If every pixel of a
batch is ignored there is none, and torch raises an error about `max()`. It needs a rare batch, so it can come hours
into a run.

## How it is detected

From that error. The rehearsal tries such a batch, if the masks allow one.

## How to fix it

Use two output channels and the softmax loss, which gives 0 for such a batch. Or remove the masks that are wholly
ignored, and crop so that each crop has labels.
"""

from __future__ import annotations

from typing import Iterator, Match

from mmseg_guard.core.config_tree import ConfigPart
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import set_value


@explains(r'max\(\): Expected reduction dim|operation does not have an identity', ' binary_cross_entropy ')
def maximum_of_nothing(run: FailedRun, match: Match[str]) -> Cause:
    heads = [part for part in run.config.parts('model') if _has_one_channel(part)]
    changes = [change for head in heads for change in _two_channels(run, head)]
    advice = 'or remove the masks and crops that have no labelled pixel'
    if not changes:
        advice = f'give the head num_classes=2 and out_channels=2, and its loss use_sigmoid=False\n{advice}'
    return Cause('the one-channel sigmoid loss crashes on a batch whose pixels are all ignored', changes, advice)


def _has_one_channel(part: ConfigPart) -> bool:
    if 'num_classes' not in part.arguments:
        return False
    channels = part.arguments.get('out_channels') or part.arguments['num_classes']
    return channels == 1


def _two_channels(run: FailedRun, head: ConfigPart) -> Iterator[Remedy]:
    for loss in run.config.parts(f'{head.key}.loss_decode'):
        if loss.name == 'CrossEntropyLoss' and loss.arguments.get('use_sigmoid'):
            yield set_value(f'{loss.key}.use_sigmoid', False)
    for name in ('num_classes', 'out_channels'):
        if head.arguments.get(name) == 1:
            yield set_value(f'{head.key}.{name}', 2)
