"""Trying a loss on a few pixels, to learn whether it leaves out the ignored ones."""

from __future__ import annotations

import functools

from mmseg_guard.common.isolation import in_child
from mmseg_guard.core.model import LossKind
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.tracing import borrowed_randomness

_WORTH_TRYING = (LossKind.DICE, LossKind.TVERSKY, LossKind.HAUSDORFF, LossKind.OTHER)
_SIDE, _SECONDS = 16, 20


def trains_on_ignored(loss: Component, kind: LossKind, channels: int, ignore: int | None) -> bool:
    """False too where the loss cannot be tried alone on the CPU."""
    if kind not in _WORTH_TRYING or ignore is None or loss.cls is None or 'type' not in loss.config:
        return False
    trial = functools.partial(_value_changes, loss, channels, ignore)
    try:
        return trial() if loss.is_built_in else in_child(trial, _SECONDS)
    except Exception:
        return False


def _value_changes(loss: Component, channels: int, ignore: int) -> bool:
    """Values are compared, not gradients: autograd does not work in every forked process."""
    import torch

    assert loss.cls
    arguments = {name: value for name, value in loss.config.items() if name not in ('type', '_scope_')}
    new_loss = functools.partial(loss.cls, **arguments)
    with borrowed_randomness(0):
        labels = torch.randint(max(channels, 2), (2, _SIDE, _SIDE), device='cpu')
        scores = torch.randn(2, channels, _SIDE, _SIDE, device='cpu')
        # Far from the first scores, and unlike in each channel, or a softmax would hide the change.
        others = scores + 5 + 5 * torch.rand(1, channels, 1, 1, device='cpu').argsort(dim=1)
    labels[:, :, : _SIDE // 2] = ignore

    def value(logits: torch.Tensor) -> torch.Tensor:
        # A new loss each time, since one may keep a history or draw its pixels at random.
        with borrowed_randomness(0), torch.no_grad():
            return new_loss()(logits.clone(), labels.clone(), weight=None, ignore_index=ignore).sum()

    changed = torch.where((labels == ignore)[:, None], others, scores)
    first = value(scores)
    return bool(torch.allclose(first, value(scores)) and not torch.allclose(first, value(changed), rtol=1e-4))
