"""Reading the losses of a head. What one does with ignored pixels is tried on a few, with a new instance."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator

import numpy as np

from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.core.model import TORCH_IGNORE, Loss, LossKind
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import Sandbox
from mmseg_guard.errors import describe_error
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.read.components import Component

_KINDS = {
    'DiceLoss': LossKind.DICE,
    'TverskyLoss': LossKind.TVERSKY,
    'FocalLoss': LossKind.FOCAL,
    'OhemCrossEntropy': LossKind.OHEM,
    'HuasdorffDisstanceLoss': LossKind.HAUSDORFF,
}
_CROSS_ENTROPIES = ('CrossEntropyLoss', 'IgnoreAwareCrossEntropyLoss')
BUILT_IN_LOSSES = {*_KINDS, *_CROSS_ENTROPIES, 'LovaszLoss', 'BoundaryLoss'}
# The others are known to leave ignored pixels out, or to crash on them.
_MAY_TRAIN_ON_IGNORED = (LossKind.DICE, LossKind.TVERSKY, LossKind.HAUSDORFF, LossKind.OTHER)
# PIDHead gives its own ignore value to neither its boundary loss nor the loss on the pixels near a boundary.
_PID_LOSSES_WITHOUT_IGNORE = (1, 3)
# Of the label map that a loss is tried on.
_SIDE = 16


def is_built_in_loss(loss: Component) -> bool:
    return loss.is_built_in and loss.runs_only(BUILT_IN_LOSSES, 'forward')


def read_query_losses(head: Component) -> tuple[Loss, ...]:
    """The class losses of MaskFormer and its like."""
    listed = [loss for loss in head.children('loss_decode') if loss.get('loss_name') == 'loss_cls_ce']
    scorers = head.children('loss_cls') + listed
    return tuple(Loss(loss.key, loss.name, LossKind.QUERY, _weights(loss)) for loss in scorers)


def read_losses(
    head: Component, channels: int, ignore: int | None, report: Report, sandbox: Sandbox | None
) -> Iterator[Loss]:
    """A custom loss is tried only in a ``sandbox``."""
    for index, loss in enumerate(head.children('loss_decode')):
        lacks_ignore = head.is_a('DDRHead') or (head.is_a('PIDHead') and index in _PID_LOSSES_WITHOUT_IGNORE)
        try:
            yield _read_loss(loss, channels, ignore, not lacks_ignore, sandbox)
        except Exception as error:
            report.note_skipped(f'the settings of {loss.key}', f'they cannot be read ({describe_error(error)})')
            yield Loss(loss.key, loss.name, LossKind.OTHER, is_built_in=is_built_in_loss(loss))


def _weights(loss: Component) -> tuple[float, ...] | None:
    weights = loss.get('class_weight')
    if isinstance(weights, str):
        with contextlib.suppress(Exception):
            from mmseg.models.losses.utils import get_class_weight

            weights = get_class_weight(weights)
    # Nested lists are shaped to spread over the scores, so their length says nothing.
    is_flat = not isinstance(weights, str) and np.ndim(weights) == 1
    return tuple(map(float, weights)) if is_flat else None


def _kind(loss: Component) -> LossKind:
    if not is_built_in_loss(loss) or loss.cls.__module__.startswith('mmdet'):
        return LossKind.OTHER
    if loss.name in _CROSS_ENTROPIES and not loss.get('use_mask'):
        return LossKind.SIGMOID if loss.get('use_sigmoid') else LossKind.SOFTMAX
    if loss.name == 'LovaszLoss':
        criterion = getattr(loss.built, 'cls_criterion', None)
        is_binary = getattr(criterion, '__name__', '') == 'lovasz_hinge' or loss.get('loss_type') == 'binary'
        return LossKind.LOVASZ_BINARY if is_binary else LossKind.LOVASZ
    return _KINDS.get(loss.name, LossKind.OTHER)


def _ignore_argument(kind: LossKind) -> str:
    """The argument by which a loss takes an ignore value of its own, in place of its head's."""
    if kind == LossKind.OHEM:
        return 'ignore_label'
    is_dice_of_0 = kind == LossKind.DICE and installed().dice_ignores_pixels
    return 'ignore_index' if is_dice_of_0 or kind in (LossKind.TVERSKY, LossKind.HAUSDORFF) else ''


def _read_loss(loss: Component, channels: int, ignore: int | None, gets_ignore: bool, sandbox: Sandbox | None) -> Loss:
    kind, weights = _kind(loss), _weights(loss)
    argument = _ignore_argument(kind)
    own_ignore = None
    if argument:
        own_ignore = loss.get(argument)
    elif kind == LossKind.SOFTMAX and not gets_ignore:
        own_ignore = TORCH_IGNORE
    fails = leaks = False
    if ignore is not None and kind == LossKind.SOFTMAX and weights is not None:
        fails = _fails_on_ignored(loss, len(weights), ignore)
    if ignore is not None and kind in _MAY_TRAIN_ON_IGNORED and gets_ignore:
        leaks = _trains_on_ignored(loss, channels, ignore, sandbox)
    return Loss(loss.key, loss.name, kind, weights, own_ignore, argument, fails, leaks, is_built_in_loss(loss))


def _fails_on_ignored(loss: Component, classes: int, ignore: int) -> bool:
    """The installed weighted cross-entropy is tried, since forks differ under one version number."""
    import torch

    assert loss.cls
    arguments = {name: loss.get(name) for name in ('reduction', 'avg_non_ignore') if loss.get(name) is not None}
    with borrowed_randomness():
        weighted = loss.cls(class_weight=[1.0] * classes, **arguments)
    scores = torch.zeros(1, max(classes, 1), 1, 2, device='cpu')
    labels = torch.tensor([[[0, ignore]]], device='cpu')
    try:
        weighted(scores, labels, ignore_index=ignore)
    except (IndexError, RuntimeError) as error:
        return isinstance(error, IndexError)
    return False


def _trains_on_ignored(loss: Component, channels: int, ignore: int, sandbox: Sandbox | None) -> bool:
    """False too where the loss cannot be tried alone on the CPU."""
    if loss.cls is None or 'type' not in loss.config:
        return False
    trial = functools.partial(_value_changes, loss, channels, ignore)
    with contextlib.suppress(Exception):
        if loss.is_built_in:
            return trial()
        if sandbox:
            return sandbox(trial)
    return False


def _value_changes(loss: Component, channels: int, ignore: int) -> bool:
    """Whether the loss depends on the scores at ignored pixels."""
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

    def value(logits: torch.Tensor) -> Any:
        # A new loss each time, since one may keep a history or draw its pixels at random.
        with borrowed_randomness(0), torch.no_grad():
            return new_loss()(logits.clone(), labels.clone(), weight=None, ignore_index=ignore).sum()

    first = value(scores)
    is_repeatable = torch.allclose(first, value(scores))
    changed = torch.where((labels == ignore)[:, None], others, scores)
    return bool(is_repeatable and not torch.allclose(first, value(changed), rtol=1e-4))
