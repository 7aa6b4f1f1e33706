"""Using a live model, and leaving it, the random streams and the log just as they were."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import io
import logging
import os
import random
import sys
from types import ModuleType
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import torch

from mmseg_guard.openmmlab.read.tracing import borrowed_randomness
from mmseg_guard.rehearsal.runs import BUILT_IN_PACKAGES, is_built_in, is_lazy

Undo = Callable[[], Any]

_CONTAINERS = (list, dict, set, collections.deque)
# How far below a layer's attributes the user's own state is looked for.
_DEPTH = 3
# Anything larger is data, and a copy would cost too much.
_LONGEST_CONTAINER, _LARGEST_ARRAY = 10_000, 1 << 28
_NO_STATE = (str, int, float, type, ModuleType, torch.nn.Module)
_NOT_USERS = ('builtins', 'abc', 'collections', 'functools', 'logging', 'threading', 'typing', 'mmseg_guard')
_PYTHONS_OWN = os.path.dirname(os.__file__)


def _generator_undo(value: Any) -> Undo | None:
    kind = type(value)
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return functools.partial(value.setstate, value.getstate())
    if issubclass(kind, (np.random.RandomState, torch.Generator)):
        return functools.partial(value.set_state, value.get_state())
    if issubclass(kind, np.random.Generator):
        return functools.partial(setattr, value.bit_generator, 'state', value.bit_generator.state)
    return None


def _members(container: Any) -> list[int]:
    return list(map(id, [*container, *container.values()] if isinstance(container, dict) else container))


def _refill(container: Any, saved: Any) -> None:
    if _members(container) == _members(saved):
        return
    container.clear()
    (container.update if isinstance(container, (dict, set)) else container.extend)(saved)


def _can_copy(tensor: torch.Tensor) -> bool:
    is_plain = tensor.layout == torch.strided and tensor.device.type != 'meta'
    return is_plain and not is_lazy(tensor) and tensor.numel() * tensor.element_size() < _LARGEST_ARRAY


def _tensor_undo(tensor: torch.Tensor) -> Undo:
    # Through `.data`, which autograd does not count as a change. The copy takes no memory on the GPU.
    storage, values = tensor.data, tensor.data.to('cpu', copy=True)
    learning = (tensor.requires_grad, tensor.grad) if tensor.is_leaf else None

    def undo() -> None:
        # A tensor made by `expand` cannot be written to, and so has not changed.
        if 0 not in storage.stride():
            storage.copy_(values)
        tensor.data = storage
        if learning:
            tensor.requires_grad, tensor.grad = learning

    return undo


def _rebind(owner: Any, saved: Mapping[str, Any]) -> None:
    """For a class or a module, whose dict must never be empty."""
    for name, value in list(vars(owner).items()):
        is_import = callable(value) or isinstance(value, ModuleType)
        if name not in saved and not name.startswith('__') and not is_import:
            delattr(owner, name)
    for name, value in saved.items():
        if vars(owner).get(name) is not value:
            setattr(owner, name, value)


class _Snapshot:
    def __init__(self) -> None:
        self.undos: list[Undo] = []
        # The values are held so that no id is used twice.
        self._seen: dict[int, Any] = {}

    def keep(self, value: Any, depth: int = _DEPTH) -> None:
        kind = type(value)
        if id(value) in self._seen or issubclass(kind, _NO_STATE):
            return
        self._seen[id(value)] = value
        self.undos += filter(None, [_generator_undo(value)])
        if issubclass(kind, torch.Tensor) and _can_copy(value):
            self.undos.append(_tensor_undo(value))
        elif kind is np.ndarray and value.flags.writeable and value.nbytes < _LARGEST_ARRAY:
            self.undos.append(functools.partial(np.copyto, value, value.copy()))
        elif depth and issubclass(kind, (*_CONTAINERS, tuple)):
            self._keep_contents(value, depth)
        elif depth and _is_users(kind) and hasattr(value, '__dict__'):
            self._keep_contents(vars(value), depth)

    def _keep_contents(self, container: Any, depth: int) -> None:
        if len(container) > _LONGEST_CONTAINER or container is sys.modules:
            return
        if type(container) in (*_CONTAINERS, collections.OrderedDict, collections.defaultdict):
            self.undos.append(functools.partial(_refill, container, copy.copy(container)))
        for item in list(container.values() if isinstance(container, dict) else container):
            self.keep(item, depth - 1)

    def keep_layer(self, layer: torch.nn.Module, with_weights: bool) -> None:
        attributes = vars(layer)
        self.undos.append(functools.partial(_refill, attributes, dict(attributes)))
        for name, value in attributes.items():
            if not name.endswith('_hooks') and (with_weights or name != '_parameters'):
                self.keep(value)

    def keep_namespace(self, owner: Any) -> None:
        saved = {name: value for name, value in vars(owner).items() if not name.startswith('__')}
        self.undos.append(functools.partial(_rebind, owner, saved))
        for value in saved.values():
            self.keep(value)


def _is_users(kind: type) -> bool:
    return not is_built_in(kind) and kind.__module__.partition('.')[0] not in _NOT_USERS


def _users_modules(classes: Iterable[type]) -> Iterator[ModuleType]:
    """Those that define these classes, and any other that was not installed, such as a repository's helpers."""
    defining = {kind.__module__ for kind in classes}
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and name.partition('.')[0] not in (*_NOT_USERS, *BUILT_IN_PACKAGES):
            path = vars(module).get('__file__')
            if name in defining or (path and not path.startswith(_PYTHONS_OWN) and '-packages' not in path):
                yield module


def _device_undos(model: torch.nn.Module) -> Iterator[Undo]:
    """Only the model's own devices: asking another GPU for its stream would start CUDA on it."""
    for device in {weight.device for weight in model.parameters()}:
        backend: Any = getattr(torch, device.type, None)
        if device.type != 'cpu' and hasattr(backend, 'get_rng_state'):
            yield functools.partial(backend.set_rng_state, backend.get_rng_state(device), device)
        if device.type == 'cuda':
            # The log shows the peak of memory, and training should find none of it taken.
            yield torch.cuda.empty_cache
            yield functools.partial(torch.cuda.reset_peak_memory_stats, device)


def _nothing_passes(record: logging.LogRecord) -> bool:
    return False


@contextlib.contextmanager
def _silence(logger: logging.Logger) -> Iterator[None]:
    logger.addFilter(_nothing_passes)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logger.removeFilter(_nothing_passes)


@contextlib.contextmanager
def unchanged(model: torch.nn.Module, other_state: Sequence[Any], logger: logging.Logger) -> Iterator[None]:
    """Restores buffers, modes and attributes, and the weights, variables and generators of the user's code."""
    snapshot = _Snapshot()
    snapshot.undos += _device_undos(model)
    layers = list(model.modules())
    classes = {base for item in (*layers, *other_state) for base in type(item).__mro__ if _is_users(base)}
    for layer in layers:
        # mmseg's own layers change no weight in validation.
        snapshot.keep_layer(layer, with_weights=bool(classes))
    for value in other_state:
        snapshot.keep(value)
    for owner in (*classes, *_users_modules(classes)) if classes else ():
        snapshot.keep_namespace(owner)
    try:
        with borrowed_randomness(), _silence(logger):
            yield
    finally:
        for undo in snapshot.undos:
            undo()
