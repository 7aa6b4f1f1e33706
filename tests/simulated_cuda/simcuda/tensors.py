"""A tensor is on the device when its storage is marked, so views, ``.data`` and Parameters need no subclass."""

import contextlib
import re

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode

from . import driver

_marked = {}

_MOVES = {'to', 'cuda', 'cpu', 'type_as'}
_NO_KERNEL = {'__get__', '__set__', '__hash__', '__len__', 'size', 'dim', 'numel', 'stride', 'element_size', 'detach'}
_NO_KERNEL |= {'is_floating_point', 'is_complex', 'is_contiguous', 'data_ptr', '_has_compatible_shallow_copy_type'}
_FOLLOW_THEIR_FIRST = {'copy_', 'view_as', 'expand_as', 'new_tensor'}
_MAY_MIX = _FOLLOW_THEIR_FIRST | {'__setitem__', 'backward'}
_TAKE_A_CPU_INDEX = {'__getitem__', 'index_put_', 'index_put'}
_WAITS = {'item', 'tolist', 'unique', 'nonzero', '__bool__', '__float__', '__int__', '__index__', '__repr__'}
_DRAWS = re.compile('rand|dropout|normal|uniform|bernoulli|multinomial')
# How the CPU words what a CUDA kernel asserts: the losses, gather, scatter and indexing, one_hot, and embedding.
_BAD_INDEX = re.compile(r'(Target|index) -?\d+ is out of bounds|Class values must be|index out of range in self')


def _storage(tensor):
    return tensor.untyped_storage() if hasattr(tensor, 'untyped_storage') else tensor.storage().untyped()


def _tensors(value):
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, dict):
        yield from _tensors(list(value.values()))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _tensors(item)


def _is_marked(tensor):
    return tensor.layout == torch.strided and _storage(tensor)._cdata in _marked


def _mark(value):
    for storage in map(_storage, _tensors(value)):
        if storage._cdata not in _marked:
            # The weak reference keeps the address from being used again.
            _marked[storage._cdata] = StorageWeakRef(storage)
    return value


def _is_cuda(device):
    return type(device) is int or str(device).startswith('cuda')


def _destination(name, arguments, keywords):
    """The device and dtype that a move asks for. Either may be None."""
    device = {'cuda': 'cuda', 'cpu': 'cpu'}.get(name, keywords.get('device'))
    dtype = keywords.get('dtype')
    for given in (*arguments, keywords.get('other'), keywords.get('tensor')):
        if isinstance(given, torch.Tensor):
            device = 'cuda' if _is_marked(given) else given.device
            dtype = given.dtype
        elif isinstance(given, torch.dtype):
            dtype = given
        elif isinstance(given, (str, torch.device)) or type(given) is int:
            device = given
    return device, dtype


def _move(name, tensor, arguments, keywords):
    device, dtype = _destination(name, arguments, keywords)
    was_there = _is_marked(tensor)
    ends_there = was_there if device is None else _is_cuda(device)
    if ends_there:
        torch.cuda._lazy_init()
    if was_there or ends_there:
        driver.call()
    if was_there and not ends_there:
        driver.wait()
    result = tensor.to(
        tensor.device if device is None or ends_there else device,
        dtype or tensor.dtype,
        copy=was_there != ends_there or keywords.get('copy', False),
        memory_format=keywords.get('memory_format') or torch.preserve_format,
    )
    return _mark(result) if ends_there else result


def _describe(function, arguments, keywords):
    """A question about a device tensor, which needs no kernel."""
    field = getattr(getattr(function, '__self__', None), '__name__', '') if function.__name__ == '__get__' else ''
    answers = {'device': driver.device(), 'is_cuda': True, 'is_cpu': False}
    if field in answers:
        return answers[field]
    result = function(*arguments, **keywords)
    return _mark(result) if field in ('grad', '_grad') else result


def _refuse_mixed_devices(name, given):
    if name in _MAY_MIX or (name in _TAKE_A_CPU_INDEX and _is_marked(given[0])):
        return
    some_there = any(map(_is_marked, given))
    some_here = any(tensor.dim() and not _is_marked(tensor) for tensor in given)
    if some_there and some_here:
        raise RuntimeError(f'Expected all tensors to be on the same device, but found cuda:0 and cpu! ({name})')


def _is_checked_by_the_host(name, arguments):
    """Indexing with plain numbers raises an ordinary IndexError on a GPU too."""
    return name in ('__getitem__', '__setitem__') and not any(index.dim() for index in _tensors(arguments[1]))


def _launch(name, function, arguments, keywords):
    if name in _WAITS:
        driver.wait()
    try:
        with driver.drawing_on_the_device() if _DRAWS.search(name) else contextlib.nullcontext():
            return function(*arguments, **keywords)
    except (IndexError, RuntimeError) as error:
        if not _BAD_INDEX.search(str(error)) or _is_checked_by_the_host(name, arguments):
            raise
    # Outside the handler, or the traceback would show the CPU's message, which a GPU never gives.
    return driver.fail_an_assert(name)


class CudaRules(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, '__name__', '')
        if name in _MOVES:
            return _move(name, args[0], args[1:], kwargs)
        if name in ('device', '_parse_to'):
            return function(*args, **kwargs)
        given = list(_tensors((args, kwargs)))
        some_there = any(map(_is_marked, given))
        wanted = kwargs.get('device')
        ends_there = some_there if wanted is None else _is_cuda(wanted)
        if not (some_there or ends_there):
            return function(*args, **kwargs)
        if name in _NO_KERNEL:
            return _describe(function, args, kwargs)
        if name == 'get_device':
            return driver.state.card
        if name in ('numpy', '__array__'):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy the tensor ...")
        if wanted is not None and ends_there:
            torch.cuda._lazy_init()
            kwargs['device'] = 'cpu'
        elif name in _FOLLOW_THEIR_FIRST and wanted is None:
            ends_there = _is_marked(args[0])
        driver.call()
        _refuse_mixed_devices(name, given)
        result = _launch(name, function, args, kwargs)
        return _mark(result) if ends_there else result
