"""A head cannot use the loss that it was given.

## What goes wrong

- An ordinary head calls its loss with `weight` and `ignore_index`. `OhemCrossEntropy` and `BoundaryLoss` take neither:
  they were written for `PIDHead` and `DDRHead`. Your own loss may lack them too.
- A head reads `loss_name` from each loss, and only names that hold the word "loss" are trained on.
- `LovaszLoss` refuses its own default arguments.

## How it is detected

From the error that the head or the loss raises.

## How to fix it

For hard example mining on an ordinary head, use `CrossEntropyLoss` with an `OHEMPixelSampler`. In your own loss, add
`**kwargs` to `forward`, and give it a `loss_name` that starts with `loss_`. Give `LovaszLoss` `reduction='none'`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.config_tree import ConfigPart
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import set_value

# The defaults of OhemCrossEntropy, and the arguments that it shares with CrossEntropyLoss.
_OHEM_DEFAULTS = {'thres': 0.7, 'min_kept': 100000}
_SHARED_ARGUMENTS = ('loss_weight', 'class_weight', 'loss_name')
_IN_A_HEAD = r'/decode_heads/\w+\.py (?:loss_by_feat|losses) '


def _losses(run: FailedRun) -> list[ConfigPart]:
    return [part for part in run.config.parts('model') if '.loss_decode' in part.key]


def _keys(run: FailedRun, name: str | None) -> list[str]:
    """Those of the losses of this class, or else the place where they usually are."""
    return [loss.key for loss in _losses(run) if loss.name == name] or [f'{run.key or "model.decode_head"}.loss_decode']


@explains(
    r"(?:(\w+)\.)?forward\(\) got an unexpected keyword argument '(weight|ignore_index)'",
    _IN_A_HEAD,
    needs_frames=False,
)
def arguments_are_refused(run: FailedRun, match: Match[str]) -> Cause:
    ohem = [loss for loss in _losses(run) if loss.name == 'OhemCrossEntropy' and match[1] in (loss.name, None)]
    changes = [change for loss in ohem for change in _with_sampler(run, loss)]
    name = 'OhemCrossEntropy' if changes else match[1]
    message = f'{name or "the loss"} does not take the arguments that this head passes to it'
    if name not in ('OhemCrossEntropy', 'BoundaryLoss'):
        advice = 'in your loss, write:\n  def forward(self, pred, target, weight=None, ignore_index=255, **kwargs)'
        return Cause(message, advice=advice, keys=_keys(run, name))
    reason = f'{name} was written for PIDHead and DDRHead'
    if changes:
        return Cause(message, changes, reason=reason)
    advice = f"replace {name} with dict(type='CrossEntropyLoss')"
    return Cause(message, advice=advice, keys=_keys(run, name), reason=reason)


def _with_sampler(run: FailedRun, loss: ConfigPart) -> list[Remedy]:
    """The same mining of hard pixels, in the form that an ordinary head takes."""
    head = run.config.part(loss.key.partition('.loss_decode')[0])
    if head is None or head.name in ('PIDHead', 'DDRHead'):
        return []
    kept = {name: value for name, value in loss.arguments.items() if name in _SHARED_ARGUMENTS}
    mining = {**_OHEM_DEFAULTS, **loss.arguments}
    sampler = {'thresh': mining['thres'], 'min_kept': mining['min_kept']}
    return [
        set_value(loss.key, {'type': 'CrossEntropyLoss', **kept}),
        set_value(f'{head.key}.sampler', {'type': 'OHEMPixelSampler', **sampler}),
    ]


@explains(r"'(\w+)' object has no attribute 'loss_name'")
def loss_has_no_name(run: FailedRun, match: Match[str]) -> Cause:
    advice = f"add to the class {match[1]}:\n  loss_name = 'loss_{match[1].lower()}'"
    return Cause(f'{match[1]} has no loss_name', advice=advice, keys=_keys(run, match[1]))


@explains("'(?:int|float)' object has no attribute '(?:backward|item)'", ' (?:update_params|_parse_losses) ')
def no_loss_is_summed(run: FailedRun, match: Match[str]) -> Cause:
    unnamed = [loss for loss in _losses(run) if 'loss' not in loss.arguments.get('loss_name', 'loss')]
    changes = [set_value(f'{loss.key}.loss_name', f'loss_{loss.arguments["loss_name"]}') for loss in unnamed]
    advice = '' if changes else "start the loss_name of each loss with 'loss_'"
    reason = 'mmseg trains only on the losses whose name holds the word "loss"'
    return Cause('there is no loss to train on', changes, advice, reason=reason, safe=True)


@explains("reduction should be 'none' when +per_image is False")
def lovasz_defaults(run: FailedRun, match: Match[str]) -> Cause:
    wrong = [loss.key for loss in _losses(run) if loss.name == 'LovaszLoss' and not loss.arguments.get('per_image')]
    changes = [set_value(f'{key}.reduction', 'none') for key in wrong or _keys(run, 'LovaszLoss')]
    return Cause("LovaszLoss needs reduction='none', unless per_image is True", changes, safe=True)
