"""Running a large model at full size on a CPU, without its arithmetic.

There are two shortcuts. The first runs each part of the model (backbone, neck, heads) on the meta device, which works
out shapes only. The second keeps real tensors, and leaves out only the sums inside large convolutions and linear
layers. Either way the losses, the post-processing and the metric get real tensors.

The meta device may pass a step, and never fails one: a step that fails is run again with real tensors.
"""

from __future__ import annotations

import contextlib
import copy
from typing import Any, Callable, Iterator
from unittest import mock

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from mmseg_guard.rehearsal.runs import is_lazy

# Parameters times input values. Below it the whole step takes about a second, and is simply run.
_LARGE_STEP = 1e11
# Multiplications in one layer.
_LARGE_LAYER = 2e7
# A larger output of a part is left as untouched zero pages, which cost nothing until they are written.
_MOST_NOISE = 1 << 23
_NOISE = np.random.RandomState(0).standard_normal(100_003).astype(np.float32)


def map_tensors(value: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(map_tensors(item, change) for item in value)
    if isinstance(value, dict):
        changed = copy.copy(value)
        changed.update((name, map_tensors(item, change)) for name, item in value.items())
        return changed
    return value


def _tensors_in(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    map_tensors(value, found.append)
    return found


class _StandIn(torch.autograd.Function):
    """A made-up output, through which a backward pass reaches whatever it was made from."""

    @staticmethod
    def forward(context: Any, shape: tuple[int, ...], noisy: bool, *sources: Any) -> torch.Tensor:
        context.shapes = [getattr(source, 'shape', None) for source in sources]
        return torch.from_numpy(np.resize(_NOISE, shape) if noisy else np.zeros(shape, np.float32))

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        needed = zip(context.shapes, context.needs_input_grad[2:])
        return (None, None, *(torch.zeros(()).expand(shape) if wanted else None for shape, wanted in needed))


def _is_plain(*tensors: torch.Tensor) -> bool:
    return all(tensor.device.type == 'cpu' and tensor.dtype == torch.float32 for tensor in tensors)


def _hollow_layer(real: Callable[..., Any]) -> Callable[..., Any]:
    def layer(input: torch.Tensor, weight: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        work = input.numel() * len(weight)
        if not _is_plain(input, weight) or input.dim() < weight.dim() or work < _LARGE_LAYER:
            return real(input, weight, *arguments, **keywords)
        try:
            # An empty batch has its shapes checked like any other.
            shape = real(input.detach()[:0], weight, *arguments, **keywords).shape[1:]
        except RuntimeError:
            return real(input, weight, *arguments, **keywords)
        if weight.dim() == 2 and input.shape[-1] != weight.shape[1]:
            return real(input, weight, *arguments, **keywords)
        return _StandIn.apply((len(input), *shape), True, input, weight)

    return layer


def _check_channels(layer: Any, inputs: tuple[Any, ...]) -> None:
    """The meta device of torch 1.x does not."""
    expected = layer.weight.shape[1] * layer.groups if isinstance(layer, nn.Conv2d) else layer.num_features
    if inputs and inputs[0].shape[1] != expected:
        raise ValueError('wrong number of channels')


def _meta_twin(part: nn.Module) -> nn.Module:
    """A copy, so that nothing which the part caches in a forward pass is left on the meta device."""
    shared: dict[int, Any] = {id(buffer): torch.empty_like(buffer, device='meta') for buffer in part.buffers()}
    for weight in part.parameters():
        shared[id(weight)] = nn.Parameter(torch.empty_like(weight, device='meta'), weight.requires_grad)
    twin = copy.deepcopy(part, shared)
    vars(twin).pop('forward', None)
    for layer in twin.modules():
        if isinstance(layer, (nn.Conv2d, nn.modules.batchnorm._BatchNorm)):
            layer.register_forward_pre_hook(_check_channels)
    return twin


def _to_meta(tensor: torch.Tensor) -> torch.Tensor:
    # The copy is no leaf, so it may be changed in place.
    return torch.empty_like(tensor, device='meta').requires_grad_(tensor.requires_grad).clone()


def _from_meta(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype != torch.float32:
        raise TypeError('indexes and masks cannot be made up')
    source = torch.zeros((), requires_grad=tensor.requires_grad)
    return _StandIn.apply(tuple(tensor.shape), tensor.numel() <= _MOST_NOISE, source)


def _run_on_meta(part: nn.Module, arguments: Any, keywords: Any) -> Any:
    outputs = _meta_twin(part).forward(*map_tensors(arguments, _to_meta), **map_tensors(keywords, _to_meta))
    trained = [output.sum() for output in _tensors_in(outputs) if output.requires_grad]
    # torch 1.x has no backward pass for a convolution there.
    with contextlib.suppress(NotImplementedError):
        torch.autograd.backward(trained)
    return map_tensors(outputs, lambda output: output.detach().requires_grad_(output.requires_grad))


def _parts(model: nn.Module) -> Iterator[nn.Module]:
    for name, child in model.named_children():
        if isinstance(child, nn.ModuleList) or hasattr(child, 'train_step'):
            yield from _parts(child)
        elif name != 'data_preprocessor' and next(child.parameters(), None) is not None:
            yield child


class Shortcuts:
    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._parameters = sum(weight.numel() for weight in model.parameters() if not is_lazy(weight))
        # Parts that read tensor values, by whether they were training.
        self._need_values: set[tuple[nn.Module, bool]] = set()

    def are_needed(self, input_values: int) -> bool:
        return self._parameters * input_values > _LARGE_STEP

    @contextlib.contextmanager
    def hollow_layers(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for name in ('conv2d', 'linear'):
                stack.enter_context(mock.patch.object(functional, name, _hollow_layer(getattr(functional, name))))
            yield

    @contextlib.contextmanager
    def meta_parts(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.hollow_layers())
            for part in set(_parts(self._model)):
                # Heads call their `forward` directly, so a forward hook would not do.
                stack.enter_context(mock.patch.object(part, 'forward', self._meta_forward(part, part.forward)))
            yield

    def _meta_forward(self, part: nn.Module, real: Callable[..., Any]) -> Callable[..., Any]:
        # A sliding window asks for the same shapes hundreds of times.
        outputs: dict[str, Any] = {}

        def forward(*arguments: Any, **keywords: Any) -> Any:
            if (part, part.training) not in self._need_values:
                try:
                    call = repr(map_tensors((arguments, keywords), lambda tensor: (tensor.shape, tensor.dtype)))
                    if call not in outputs:
                        outputs[call] = _run_on_meta(part, arguments, keywords)
                    return map_tensors(outputs[call], _from_meta)
                except Exception:
                    self._need_values.add((part, part.training))
            return real(*arguments, **keywords)

        return forward
