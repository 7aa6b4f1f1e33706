"""Leaving a live model, and the random streams, as they were. Nothing else is restored."""

from __future__ import annotations

import collections
import contextlib
import copy
import random
from typing import Any, Iterator

import numpy as np
import torch

from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.errors import Unknown
from mmseg_guard.openmmlab.read.built_in import is_built_in
from mmseg_guard.pytorch.cuda_errors import is_cuda_error

_SEQUENCES = (list, collections.deque)
_CONTAINERS = (*_SEQUENCES, dict, set, collections.OrderedDict, collections.defaultdict)


def custom_layers(model: torch.nn.Module) -> list[str]:
    """The names of the custom classes in a model."""
    classes = dict.fromkeys(type(layer) for layer in model.modules())
    return [kind.__name__ for kind in classes if not is_built_in(kind)]


def require_whole_weights(model: torch.nn.Module) -> None:
    """Sharded weights may have given their memory back, and reading them would crash the process."""
    for layer in model.modules():
        if any(word in type(layer).__name__ for word in ('FullySharded', 'FSDP')) or '_flat_param' in vars(layer):
            raise Unknown('the model keeps parts of its weights on other ranks')
    for tensor in (*model.parameters(), *model.buffers()):
        if 'Uninitialized' in type(tensor).__name__:
            raise Unknown('the model makes some weights in its first step')
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            raise Unknown(f'the model has weights of the type {type(tensor).__name__}, which we cannot copy')


def _put_tensor_back(tensor: torch.Tensor, memory: torch.Tensor, values: torch.Tensor) -> None:
    # A tensor made by `expand` cannot be written to, and so has not changed.
    if 0 not in memory.stride():
        memory.copy_(values)
    tensor.data = memory


def _refill(container: Any, saved: Any) -> None:
    if isinstance(container, dict):
        for key in set(container) - set(saved):
            del container[key]
        container.update(saved)
    elif isinstance(container, set):
        container.intersection_update(saved)
        container.update(saved)
    else:
        container.clear()
        container.extend(saved)


class _Undo(contextlib.ExitStack):
    """Closing it puts back all that it was asked to remember."""

    def __init__(self) -> None:
        super().__init__()
        self._tensors: set[torch.Tensor] = set()

    def remember_layer(self, layer: torch.nn.Module, with_weights: bool) -> None:
        """Its attributes, which hold its mode and its buffers too, and what those that are containers hold."""
        attributes = vars(layer)
        self.callback(_refill, attributes, dict(attributes))
        for name, value in attributes.items():
            if name == '_parameters' and not with_weights:
                continue
            self._remember(value)
            if type(value) in _CONTAINERS:
                self.callback(_refill, value, copy.copy(value))
                held = value.values() if isinstance(value, dict) else value
                for member in held:
                    self._remember(member)

    def _remember(self, value: Any) -> None:
        kind = type(value)
        if kind in (torch.Tensor, torch.nn.Parameter):
            self._remember_tensor(value)
        elif kind is np.ndarray and value.flags.writeable:
            self.callback(np.copyto, value, value.copy())
        elif kind is random.Random:
            self.callback(value.setstate, value.getstate())
        elif kind in (np.random.RandomState, torch.Generator):
            self.callback(value.set_state, value.get_state())
        elif kind is getattr(np.random, 'Generator', None):
            self.callback(setattr, value.bit_generator, 'state', value.bit_generator.state)

    def _remember_tensor(self, tensor: torch.Tensor) -> None:
        if tensor in self._tensors or tensor.layout != torch.strided or tensor.device.type == 'meta':
            return
        self._tensors.add(tensor)
        # Through `.data`, which autograd does not count as a change. The copy takes no memory on the GPU.
        self.callback(_put_tensor_back, tensor, tensor.data, tensor.data.to('cpu', copy=True))
        if tensor.is_leaf:
            self.callback(tensor.requires_grad_, tensor.requires_grad)
            self.callback(setattr, tensor, 'grad', tensor.grad)

    def remember_device(self, device: torch.device) -> None:
        """Only a device of the model: asking another GPU for its stream would start CUDA on it."""
        backend: Any = getattr(torch, device.type, None)
        if device.type == 'cpu' or not hasattr(backend, 'get_rng_state'):
            return
        # An Apple machine has one GPU, and torch 2.1 takes no argument for it.
        which = () if device.type == 'mps' else (device,)
        self.callback(backend.set_rng_state, backend.get_rng_state(*which), *which)
        if device.type == 'cuda':
            # The log shows the peak of memory, and training should find none of it taken.
            self.callback(torch.cuda.reset_peak_memory_stats, device)
            self.callback(torch.cuda.empty_cache)


@contextlib.contextmanager
def restoring(model: torch.nn.Module) -> Iterator[None]:
    """Raises ``Unknown`` for a model that cannot be restored."""
    require_whole_weights(model)
    # mmseg's own layers change no weight in validation.
    with_weights = bool(custom_layers(model))
    with borrowed_randomness(), _Undo() as undo:
        for device in {weight.device for weight in model.parameters()}:
            undo.remember_device(device)
        for layer in model.modules():
            undo.remember_layer(layer, with_weights)
        try:
            yield
        except Exception as error:
            if is_cuda_error(error):
                # Every use of the device would now fail too, and hide this error.
                contextlib.ExitStack.pop_all(undo)
            raise
