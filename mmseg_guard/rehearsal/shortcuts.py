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

from mmseg_guard.rehearsal.budget import OutOfTime
from mmseg_guard.rehearsal.inconclusive import is_about_form, is_over_budget, what_the_sandbox_lacks
from mmseg_guard.rehearsal.weights import is_lazy

# Parameters times input values. Below it the whole step takes about a second, and is simply run.
_LARGE_STEP = 1e11
# Multiplications in one layer. Below it, the layer costs less than leaving it out.
_LARGE_LAYER = 2e7
# A larger output of a part is left as untouched zero pages, which cost nothing until they are written.
_MOST_NOISE = 1 << 23
# Its length is a prime, so that the rows of an output differ.
_NOISE = np.random.RandomState(0).standard_normal(100_003).astype(np.float32)


def _map_tensors(value: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    """A copy of the arguments or outputs of a layer, with each tensor changed."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(_map_tensors(item, change) for item in value)
    if isinstance(value, dict):
        changed = copy.copy(value)
        changed.update((name, _map_tensors(item, change)) for name, item in value.items())
        return changed
    return value


def _tensors_in(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    _map_tensors(value, found.append)
    return found


class _MadeUpOutput(torch.autograd.Function):
    """A backward pass through it reaches whatever it was made from."""

    @staticmethod
    def forward(context: Any, shape: tuple[int, ...], noisy: bool, *sources: Any) -> torch.Tensor:
        context.shapes = [getattr(source, 'shape', None) for source in sources]
        return torch.from_numpy(np.resize(_NOISE, shape) if noisy else np.zeros(shape, np.float32))

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        # The shape and the flag get none.
        results: list[torch.Tensor | None] = [None, None]
        for shape, is_wanted in zip(context.shapes, context.needs_input_grad[2:]):
            results.append(torch.zeros(()).expand(shape) if is_wanted else None)
        return tuple(results)


def _is_plain(*tensors: torch.Tensor) -> bool:
    return all(tensor.device.type == 'cpu' and tensor.dtype == torch.float32 for tensor in tensors)


def _by_shape_only(real: Callable[..., Any]) -> Callable[..., Any]:
    """``real`` is a convolution or a linear layer, and still runs where it is small or would raise."""

    def layer(input: torch.Tensor, weight: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        work = input.numel() * len(weight)
        if not _is_plain(input, weight) or input.dim() < weight.dim() or work < _LARGE_LAYER:
            return real(input, weight, *arguments, **keywords)
        try:
            # An empty batch has its shapes checked like any other.
            shape = real(input.detach()[:0], weight, *arguments, **keywords).shape[1:]
        except RuntimeError:
            return real(input, weight, *arguments, **keywords)
        is_linear = weight.dim() == 2
        if is_linear and input.shape[-1] != weight.shape[1]:
            return real(input, weight, *arguments, **keywords)
        return _MadeUpOutput.apply((len(input), *shape), True, input, weight)

    return layer


def _check_channels(layer: Any, inputs: tuple[Any, ...]) -> None:
    """The meta device of torch 1.x does not."""
    expected = layer.weight.shape[1] * layer.groups if isinstance(layer, nn.Conv2d) else layer.num_features
    if inputs and inputs[0].shape[1] != expected:
        raise ValueError('wrong number of channels')


def _meta_twin(part: nn.Module) -> nn.Module:
    """A copy, so that nothing which the part caches in a forward pass is left on the meta device."""
    # `deepcopy` takes what its memo has under an object's id, in place of a copy.
    memo: dict[int, Any] = {}
    for buffer in part.buffers():
        memo[id(buffer)] = torch.empty_like(buffer, device='meta')
    for weight in part.parameters():
        memo[id(weight)] = nn.Parameter(torch.empty_like(weight, device='meta'), weight.requires_grad)
    twin = copy.deepcopy(part, memo)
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
    return _MadeUpOutput.apply(tuple(tensor.shape), tensor.numel() <= _MOST_NOISE, source)


def _run_on_meta(part: nn.Module, arguments: Any, keywords: Any) -> Any:
    outputs = _meta_twin(part).forward(*_map_tensors(arguments, _to_meta), **_map_tensors(keywords, _to_meta))
    trained = [output.sum() for output in _tensors_in(outputs) if output.requires_grad]
    # torch 1.x has no backward pass for a convolution there.
    with contextlib.suppress(NotImplementedError):
        torch.autograd.backward(trained)
    return _map_tensors(outputs, lambda output: output.detach().requires_grad_(output.requires_grad))


def _parts(model: nn.Module) -> Iterator[nn.Module]:
    """The backbone, the neck and the heads, also of a segmentor inside another."""
    for name, child in model.named_children():
        if isinstance(child, nn.ModuleList) or hasattr(child, 'train_step'):
            yield from _parts(child)
        elif name != 'data_preprocessor' and next(child.parameters(), None) is not None:
            yield child


class Shortcuts:
    """Runs the steps of one model, each in the quickest way that gives the true outcome."""

    def __init__(self) -> None:
        self._model = nn.Module()
        self._parameters = 0
        # Parts that read tensor values, by whether they were training.
        self._need_values: set[tuple[nn.Module, bool]] = set()
        self.begin_stage()

    def use_for(self, model: nn.Module) -> None:
        self._model = model
        self._parameters = sum(weight.numel() for weight in model.parameters() if not is_lazy(weight))

    def begin_stage(self) -> None:
        self.were_taken = False
        # A step failed by shape only, and did not fit the budget with all its arithmetic.
        self.failed_on_made_up_values = False

    def are_needed(self, input_values: int) -> bool:
        return self._parameters * input_values > _LARGE_STEP

    def run(self, step: Callable[[], None], input_values: int) -> None:
        """``step`` may be called up to three times, each with more of its arithmetic."""
        if not self.are_needed(input_values):
            return step()
        self.were_taken = True
        try:
            with self._parts_on_meta():
                return step()
        except Exception as error:
            if is_over_budget(error):
                raise
        try:
            with self._layers_by_shape_only():
                return step()
        except Exception as error:
            if is_over_budget(error) or is_about_form(error) or what_the_sandbox_lacks(error):
                raise
            doubtful = error
        return self._confirm(step, doubtful)

    def _confirm(self, step: Callable[[], None], error: Exception) -> None:
        """Made-up numbers may be the cause of ``error``, so the step is run with all its arithmetic."""
        try:
            return step()
        except (Exception, OutOfTime) as second:
            if not is_over_budget(second):
                raise
        self.failed_on_made_up_values = True
        raise error

    @contextlib.contextmanager
    def _layers_by_shape_only(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for name in ('conv2d', 'linear'):
                stack.enter_context(mock.patch.object(functional, name, _by_shape_only(getattr(functional, name))))
            yield

    @contextlib.contextmanager
    def _parts_on_meta(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._layers_by_shape_only())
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
                    call = repr(_map_tensors((arguments, keywords), lambda tensor: (tensor.shape, tensor.dtype)))
                    if call not in outputs:
                        outputs[call] = _run_on_meta(part, arguments, keywords)
                    return _map_tensors(outputs[call], _from_meta)
                except Exception:
                    self._need_values.add((part, part.training))
            return real(*arguments, **keywords)

        return forward
