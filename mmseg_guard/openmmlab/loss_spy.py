"""Seeing the labels where a loss receives them, beside the channels that it really has."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator, Sequence
from unittest import mock

from mmseg_guard.core.model import Contract, LossInput
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.model import is_built_in_loss

Listener = Callable[[LossInput], None]
_TORCH_IGNORE = -100
_USUAL_IGNORE = 255
# Their second argument is no class map, or they hand it on to torch's cross-entropy, which is watched.
_NOT_WATCHED = ('BoundaryLoss', 'OhemCrossEntropy')


def _tell(listener: Listener, name: str, scores: Any, labels: Any, ignored: Sequence[int | None]) -> None:
    import torch

    is_class_map = torch.is_tensor(scores) and torch.is_tensor(labels) and not labels.is_floating_point()
    # A loss over queries or whole images has classes of its own making.
    if is_class_map and scores.dim() >= 3 and labels.numel() * scores.shape[1] == scores.numel():
        values = frozenset(torch.unique(labels).tolist())
        ignore = next((value for value in ignored if value in values), ignored[0])
        contract = Contract(
            max(2, scores.shape[1]), ignore, f'the output channels at {name}', f'ignore_index of {name}'
        )
        listener(LossInput(name, contract, values))


def _watched_function(function: Callable[..., Any], listener: Listener) -> Callable[..., Any]:
    @functools.wraps(function)
    def watched(input: Any, target: Any, *arguments: Any, **keywords: Any) -> Any:
        ignore = arguments[2] if len(arguments) > 2 else keywords.get('ignore_index', _TORCH_IGNORE)
        _tell(listener, function.__name__, input, target, [ignore])
        return function(input, target, *arguments, **keywords)

    return watched


def _watched_module(loss: Any, listener: Listener) -> Callable[..., Any]:
    forward = loss.forward

    def watched(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > 1:
            # Which of these a loss obeys differs. Where a wrong one would crash, torch's own function is watched.
            ignored = keywords.get('ignore_index'), getattr(loss, 'ignore_index', None), _USUAL_IGNORE
            given = [value for value in ignored if value is not None]
            _tell(listener, type(loss).__name__, arguments[0], arguments[1], given)
        return forward(*arguments, **keywords)

    return watched


@contextlib.contextmanager
def watching_losses(model: Any, listener: Listener) -> Iterator[None]:
    """``listener`` is told before each loss runs, and may raise. On a GPU each telling waits for the device."""
    from torch.nn import functional

    with contextlib.ExitStack() as patches:
        for name in ('cross_entropy', 'nll_loss'):
            patches.enter_context(
                mock.patch.object(functional, name, _watched_function(getattr(functional, name), listener))
            )
        for module in model.modules():
            part = Component('', built=module)
            is_mmsegs = 'Loss' in part.name and type(module).__module__.startswith('mmseg') and is_built_in_loss(part)
            if is_mmsegs and not part.is_a(*_NOT_WATCHED):
                patches.enter_context(mock.patch.object(module, 'forward', _watched_module(module, listener)))
        yield
