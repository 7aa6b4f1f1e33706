"""Running code that names a GPU on the CPU, so that a trial ends alike on every machine."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import Any, Callable, Iterator, NoReturn
from unittest import mock

from mmseg_guard.errors import Unknown

_TENSOR_TYPES = ('Float', 'Double', 'Half', 'Long', 'Int', 'Short', 'Char', 'Byte', 'Bool')
_COLLECTIVES = ('all_', 'barrier', 'broadcast', 'gather', 'reduce', 'scatter')


@contextlib.contextmanager
def on_the_cpu(imports_torch: bool = False) -> Iterator[None]:
    """Inside, there is no GPU, and ``.cuda()``, ``.to('cuda')`` and ``device='cuda'`` mean the CPU.

    ``imports_torch`` is for a process that has yet to import the code which needs this.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=''))
        if 'mmengine.device.utils' in sys.modules:
            stack.enter_context(mock.patch('mmengine.device.utils.DEVICE', 'cpu', create=True))
        torch = _torch_if_installed() if imports_torch else sys.modules.get('torch')
        if torch is not None and torch.cuda._lazy_init is not _no_cuda:
            for owner, name, replacement in _replacements(torch):
                stack.enter_context(mock.patch.object(owner, name, replacement, create=True))
            stack.enter_context(_device_arguments(torch))
        yield


def _torch_if_installed() -> Any:
    try:
        import torch
    except Exception:
        # Whatever needs it will say so.
        return None
    return torch


def as_one_process() -> None:
    """For a child process. The parent's thread pools did not survive the fork, and the other ranks are not ours."""
    if 'cv2' in sys.modules:
        sys.modules['cv2'].setNumThreads(0)
    torch = sys.modules.get('torch')
    if torch is None:
        return
    torch.set_num_threads(1)
    distributed = torch.distributed
    if distributed.is_available() and distributed.is_initialized():
        distributed.is_initialized = lambda: False
        for name in dir(distributed):
            if name.startswith(_COLLECTIVES) and name != 'reduce_op':
                setattr(distributed, name, _no_other_ranks)


def _no_other_ranks(*arguments: Any, **keywords: Any) -> NoReturn:
    raise Unknown('it needs several processes, and a trial has one')


def _no_cuda() -> NoReturn:
    raise RuntimeError('a trial does not use CUDA')


def _cpu_for(device: Any) -> Any:
    """Anything that names no GPU is given back. A bare number names one."""
    is_named = isinstance(device, str) or type(device).__name__ == 'device'
    if type(device) is int or (is_named and str(device).startswith('cuda')):
        return 'cpu'
    return device


def _replacements(torch: Any) -> Iterator[tuple[Any, str, Any]]:
    """``Tensor.to`` is not among them: lazy layers know it by its identity."""
    real_load = torch.load

    @functools.wraps(real_load)
    def load(f: Any, map_location: Any = None, *arguments: Any, **keywords: Any) -> Any:
        return real_load(f, _cpu_for(map_location or 'cpu'), *arguments, **keywords)

    yield torch.Tensor, 'cuda', lambda tensor, *_, **__: tensor
    yield torch.Tensor, 'pin_memory', lambda tensor, *_, **__: tensor
    yield torch, 'load', load
    yield torch.cuda, 'is_available', lambda: False
    yield torch.cuda, 'device_count', lambda: 0
    yield torch.cuda, 'current_device', lambda: 0
    yield torch.cuda, '_lazy_init', _no_cuda
    for name in ('synchronize', 'empty_cache', 'set_device'):
        # A function for each, since torch's compiler refuses one object under two of its names.
        yield torch.cuda, name, lambda *_, **__: None
    for kind in _TENSOR_TYPES:
        yield torch.cuda, f'{kind}Tensor', getattr(torch, f'{kind}Tensor')


def _device_arguments(torch: Any) -> Any:
    """A context for ``to``, and for every function that takes ``device=``. Before torch 1.13 there is none."""
    mode: Any = getattr(getattr(torch, 'overrides', None), 'TorchFunctionMode', None)
    if not hasattr(mode, '__enter__'):
        return contextlib.nullcontext()

    class CpuForGpu(mode):
        def __torch_function__(
            self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            if 'device' in kwargs:
                kwargs = {**kwargs, 'device': _cpu_for(kwargs['device'])}
            if function is torch.Tensor.to and len(args) > 1:
                args = (args[0], _cpu_for(args[1]), *args[2:])
            return function(*args, **kwargs)

    return CpuForGpu()
