"""Testing the bounds of every operation that indexes with labels, before it is launched.

A TorchFunctionMode sees these operations from torch 1.13 on. What it does not see is patched instead. On a GPU each
test waits for the device, so only a doubtful step is watched.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import torch
from torch.nn import functional

from mmseg_guard.core.model import TORCH_IGNORE, Contract, LossInput
from mmseg_guard.guard.patches import Patches
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.losses import BUILT_IN_LOSSES, is_built_in_loss
from mmseg_guard.system.environment import version_numbers

Listener = Callable[[LossInput], None]

_MODES_SINCE = (1, 13)
_INDEX_TYPES = (torch.int64, torch.int32)
_USUAL_IGNORE = 255
# Their second argument is no class map, or they hand it on to torch's cross-entropy, which is watched.
_LOSSES_NOT_WATCHED = ('BoundaryLoss', 'OhemCrossEntropy')


class _Indexes(NamedTuple):
    """The indexes that one operation gets for one axis."""

    tensor: Any
    size: int
    ignore: int | None = None
    # Plain indexing counts a negative index from the end.
    may_be_negative: bool = False


def _class_loss(input: Any, target: Any, *rest: Any, ignore_index: int = TORCH_IGNORE, **_: Any) -> Iterator[_Indexes]:
    if len(rest) > 2:
        _, _, ignore_index = rest[:3]
    class_axis = min(1, input.dim() - 1)
    yield _Indexes(target, input.shape[class_axis], ignore_index)


def _binary_loss(
    input: Any, target: Any, weight: Any = None, *rest: Any, reduction: str = 'mean', **_: Any
) -> Iterator[_Indexes]:
    """It takes a mask with one class per channel. Only where nothing can leave a pixel out is a wrong target proven."""
    if weight is None and not rest and reduction != 'none':
        yield _Indexes(target.masked_select(target > 1).long(), 2)


def _one_hot(tensor: Any, num_classes: int = -1) -> Iterator[_Indexes]:
    # Without a count it makes as many classes as it needs.
    yield _Indexes(tensor, num_classes if num_classes > 0 else int(tensor.max()) + 1)


def _along_axis(input: Any, dim: int, index: Any, *_: Any, **__: Any) -> Iterator[_Indexes]:
    yield _Indexes(index, input.shape[dim])


def _take_along_dim(input: Any, indices: Any, dim: int | None = None, **_: Any) -> Iterator[_Indexes]:
    yield _Indexes(indices, input.numel() if dim is None else input.shape[dim], may_be_negative=True)


def _take(input: Any, index: Any, **_: Any) -> Iterator[_Indexes]:
    yield _Indexes(index, input.numel(), may_be_negative=True)


def _embedding(input: Any, weight: Any, *_: Any, **__: Any) -> Iterator[_Indexes]:
    if weight.is_floating_point():
        yield _Indexes(input, len(weight))


def _as_index(key: Any) -> Any:
    """A list or an array of indexes is copied to the device, where a bad one is as fatal as in a tensor."""
    is_array = isinstance(key, list) or type(key).__name__ == 'ndarray'
    return torch.as_tensor(key) if is_array else key


def _axes_taken(key: Any) -> int:
    if key is None or key is Ellipsis or isinstance(key, bool):
        return 0
    is_mask = torch.is_tensor(key) and key.dtype in (torch.bool, torch.uint8)
    return key.dim() if is_mask else 1


def _plain_indexing(input: Any, indices: Any, *_: Any, **__: Any) -> Iterator[_Indexes]:
    # torch reads a list of tensors, as it does a tuple, as one key for each axis.
    has_many_keys = isinstance(indices, tuple) or (isinstance(indices, list) and any(map(torch.is_tensor, indices)))
    keys = [_as_index(key) for key in indices] if has_many_keys else [_as_index(indices)]
    axis = 0
    for key in keys:
        if key is Ellipsis:
            axis += input.dim() - sum(map(_axes_taken, keys))
        elif torch.is_tensor(key):
            yield _Indexes(key, input.shape[axis], may_be_negative=True)
        axis += _axes_taken(key)


_LOSS_OPERATIONS = {'cross_entropy': _class_loss, 'nll_loss': _class_loss}
# What losses are made of. The listener hears of their legal labels too.
_LABEL_OPERATIONS: dict[str, Callable[..., Iterator[_Indexes]]] = {
    **_LOSS_OPERATIONS,
    'one_hot': _one_hot,
    **dict.fromkeys(('gather', 'scatter', 'scatter_'), _along_axis),
}
_BINARY_LOSSES = ('binary_cross_entropy', 'binary_cross_entropy_with_logits')
_PLAIN_INDEXING = ('__getitem__', '__setitem__')
_OPERATIONS: dict[str, Callable[..., Iterator[_Indexes]]] = {
    **_LABEL_OPERATIONS,
    **dict.fromkeys(('scatter_add', 'scatter_add_', 'scatter_reduce', 'scatter_reduce_', 'index_select'), _along_axis),
    **dict.fromkeys(('index_add', 'index_add_', 'index_fill', 'index_fill_', 'index_copy', 'index_copy_'), _along_axis),
    **dict.fromkeys((*_PLAIN_INDEXING, 'index_put', 'index_put_'), _plain_indexing),
    **dict.fromkeys(_BINARY_LOSSES, _binary_loss),
    'take_along_dim': _take_along_dim,
    'take': _take,
    'embedding': _embedding,
}


def _read(name: str, indexes: _Indexes) -> LossInput | None:
    """None where there is nothing to tell."""
    tensor, size = indexes.tensor, indexes.size
    is_loss = name in _LOSS_OPERATIONS
    if tensor.dtype not in _INDEX_TYPES and not (is_loss and tensor.dtype == torch.uint8):
        return None
    lowest = -size if indexes.may_be_negative else 0
    if name not in _LABEL_OPERATIONS:
        tensor = tensor.masked_select((tensor < lowest) | (tensor >= size))
    values = frozenset(torch.unique(tensor).tolist())
    shown = 'indexing' if name in _PLAIN_INDEXING else name
    counted = 'the output channels' if is_loss else 'the size of the axis'
    if name in _BINARY_LOSSES:
        counted = 'the targets'
    contract = Contract(size, indexes.ignore, f'{counted} at {shown}', f'ignore_index of {shown}')
    return LossInput(shown, contract, values) if values else None


def _read_built_in_loss(loss: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> LossInput | None:
    scores, labels = arguments[:2]
    # A loss over queries or whole images has classes of its own making.
    is_class_map = scores.dim() >= 3 and labels.numel() * scores.shape[1] == scores.numel()
    if not is_class_map or labels.is_floating_point():
        return None
    values = frozenset(torch.unique(labels).tolist())
    # Which of these a loss obeys differs. Where a wrong one would crash, torch's own operation is watched.
    ignorable = [keywords.get('ignore_index'), getattr(loss, 'ignore_index', None), _USUAL_IGNORE]
    ignorable = [value for value in ignorable if value is not None]
    ignore = next((value for value in ignorable if value in values), ignorable[0])
    name = type(loss).__name__
    contract = Contract(max(2, scores.shape[1]), ignore, f'the output channels at {name}', f'ignore_index of {name}')
    return LossInput(name, contract, values)


class _Watch:
    """Tells the listener of what the thread that made it is about to run."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._thread = threading.get_ident()
        self._is_reading = False

    def _tell(self, read: Callable[[], Sequence[LossInput | None]]) -> None:
        if self._is_reading or threading.get_ident() != self._thread:
            return
        self._is_reading = True
        try:
            found: Sequence[LossInput | None] = ()
            # Arguments that we cannot read are left to the operation, which has its own words for them.
            with contextlib.suppress(AttributeError, IndexError, TypeError, ValueError, RuntimeError):
                found = read()
            for seen in found:
                if seen:
                    self._listener(seen)
        finally:
            self._is_reading = False

    def operation(self, name: str, launch: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        self._tell(lambda: [_read(name, indexes) for indexes in _OPERATIONS[name](*arguments, **keywords)])
        return launch(*arguments, **keywords)

    def built_in_loss(self, loss: Any, forward: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        self._tell(lambda: [_read_built_in_loss(loss, arguments, keywords)])
        return forward(*arguments, **keywords)


def _mode(on_operation: Callable[..., Any]) -> Any:
    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            name = getattr(function, '__name__', '')
            if name in _OPERATIONS:
                return on_operation(name, function, *args, **(kwargs or {}))
            return function(*args, **(kwargs or {}))

    return Mode()


def _plain_indexing_that_modes_miss() -> set[str]:
    """It is tried, since some releases of torch hide it from them."""
    missed = set(_PLAIN_INDEXING)
    tensor, index = torch.zeros(1, device='cpu'), torch.zeros(1, dtype=torch.int64, device='cpu')

    def note(name: str, launch: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        missed.discard(name)
        return launch(*arguments, **keywords)

    with _mode(note):
        tensor[index] = tensor[index]
    return missed


def _built_in_losses(model: Any) -> Iterator[Any]:
    for module in model.modules():
        part = Component('', built=module)
        if part.name in BUILT_IN_LOSSES and part.name not in _LOSSES_NOT_WATCHED and is_built_in_loss(part):
            yield module


@contextlib.contextmanager
def watching_indexes(model: Any, listener: Listener) -> Iterator[None]:
    """``listener`` hears of labels before a loss or an operation gets them, and may raise."""
    watch = _Watch(listener)
    has_modes = version_numbers(str(torch.__version__)) >= _MODES_SINCE
    missed = _plain_indexing_that_modes_miss() if has_modes else set(_OPERATIONS)
    with Patches() as patches:
        for name in missed:
            owners = [functional] if hasattr(functional, name) else [torch, torch.Tensor]
            patches.indexing(owners, name, functools.partial(watch.operation, name))
        for loss in _built_in_losses(model):
            patches.built_in_loss(loss, functools.partial(watch.built_in_loss, loss))
        if has_modes:
            patches.enter_context(_mode(watch.operation))
        yield
