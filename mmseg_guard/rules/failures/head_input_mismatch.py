"""A head or neck expects other feature maps than it gets.

## What goes wrong

A head reads the output number `in_index` of the backbone (or neck), and is built for `in_channels`. After a change of
backbone these no longer fit: ResNet-18 gives 512 channels where ResNet-50 gives 2048.

## How it is detected

From a channel error in a convolution of that head or neck, or an index error where it picks its input.

## How to fix it

Set `in_channels` to the channels that the backbone gives at `in_index`. Remember the auxiliary head.
"""

from __future__ import annotations

from typing import Iterator, Match

from mmseg_guard.common.wording import count
from mmseg_guard.core.config_tree import ConfigPart
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import set_value

CHANNELS_DIFFER = r'expected input ?\[[\d, ]+\] to have (\d+) channels, but got (\d+) channels'
_PARTS = ('model.decode_head', 'model.auxiliary_head', 'model.neck')


@explains(CHANNELS_DIFFER)
def channels_differ(run: FailedRun, match: Match[str]) -> Cause | None:
    if not run.key.startswith(_PARTS):
        return None
    expected, got = int(match[1]), int(match[2])
    changes = [change for part in run.config.parts(run.key) for change in _changes(part, expected, got)]
    message = f'{run.key} is built for {count(expected, "channel")}, and gets {got:,}'
    if len(changes) == 1:
        return Cause(message, changes, 'or choose another output of the backbone with in_index')
    key = f'{run.key}.in_channels'
    return Cause(message, advice=f'set {key} to the channels that the backbone gives at in_index', keys=[key])


def _changes(part: ConfigPart, expected: int, got: int) -> Iterator[Remedy]:
    for name, value in part.arguments.items():
        if not name.endswith('in_channels'):
            continue
        if value == expected:
            yield set_value(f'{part.key}.{name}', got)
        elif isinstance(value, (list, tuple)) and value.count(expected) == 1:
            yield set_value(f'{part.key}.{name}', [got if item == expected else item for item in value])


@explains('^IndexError: (?:list|tuple) index out of range', ' _transform_inputs ')
def no_such_output(run: FailedRun, match: Match[str]) -> Cause:
    key = f'{run.key or "model.decode_head"}.in_index'
    advice = (
        f'set {key} to an output that exists: 0 is the first, and -1 the last\n'
        'or add the stage to model.backbone.out_indices'
    )
    return Cause('a head reads an output that the backbone does not give', advice=advice, keys=[key])


@explains('^AssertionError', r' _init_inputs assert (?:isinstance|len)\(in_')
def one_or_several_inputs(run: FailedRun, match: Match[str]) -> Cause:
    key = run.key or 'model.decode_head'
    advice = (
        f'for one input, give {key} one number in in_channels, and one in in_index\n'
        "for several, give two lists of one length, and set input_transform (such as 'resize_concat')"
    )
    return Cause(
        "a head's in_channels, in_index and input_transform do not agree", advice=advice, keys=[f'{key}.in_channels']
    )
