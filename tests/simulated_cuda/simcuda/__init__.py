"""CUDA's rules on a CPU build of torch. The arithmetic is the CPU's, and nothing here shows NVIDIA's behaviour.

It raises on mixed devices, on ``.numpy()`` of a device tensor, on any use of the device in a forked child, and on any
use after a CUDA error. An index out of bounds is such an error, and ``break_device()`` makes another.
It has its own random generator, warns of waits under ``set_sync_debug_mode('warn')``, and runs nccl over gloo.
It lacks AMP, cuDNN, memory, streams, a second card in one process, SyncBN's kernels and real NCCL.
"""

import contextlib
import os
import sys
from types import SimpleNamespace

import torch
from torch.overrides import handle_torch_function, has_torch_function

from . import driver
from .driver import break_device, state
from .tensors import CudaRules

__all__ = ['break_device', 'install', 'state']

CARD = SimpleNamespace(name='Simulated A100', major=8, minor=0, total_memory=1 << 36, multi_processor_count=1)


class _Nothing(contextlib.nullcontext):
    """A stream, or a switch of stream or device."""

    def __init__(self, *arguments, **keywords):
        super().__init__()

    def wait_stream(self, stream):
        pass

    def synchronize(self):
        pass


def _starts_cuda(answer=lambda *_: None):
    def call(*arguments, **keywords):
        torch.cuda._lazy_init()
        return answer(*arguments)

    return call


def _empty_cache():
    if torch.cuda.is_initialized():
        driver.call()


def _simulate_the_cuda_module():
    torch.version.cuda = '11.8'
    torch._C._cuda_getArchFlags = lambda: 'sm_80'
    vars(torch.cuda).update(
        _lazy_init=driver.start,
        _is_in_bad_fork=lambda: state.bad_fork,
        is_available=driver.is_visible,
        device_count=driver.count_cards,
        is_initialized=lambda: state.started and not state.bad_fork,
        current_device=_starts_cuda(lambda: state.card),
        set_device=_starts_cuda(driver.choose_card),
        get_device_properties=_starts_cuda(lambda *_: CARD),
        synchronize=_starts_cuda(lambda *_: driver.call()),
        empty_cache=_empty_cache,
        reset_peak_memory_stats=_starts_cuda(),
        max_memory_allocated=_starts_cuda(lambda *_: 0),
        get_rng_state=_starts_cuda(lambda *_: driver.generator.get_state()),
        set_rng_state=_starts_cuda(lambda new, *_: driver.generator.set_state(new)),
        manual_seed=driver.generator.manual_seed,
        manual_seed_all=driver.generator.manual_seed,
        is_current_stream_capturing=lambda: False,
        set_sync_debug_mode=lambda mode: setattr(state, 'warns_of_waits', mode == 'warn'),
        **dict.fromkeys(('device', 'Stream', 'stream', 'current_stream'), _Nothing),
    )


def _shown_to_modes(method):
    """torch 2.1 and earlier hide indexing from a TorchFunctionMode."""

    def shown(tensor, *rest):
        if has_torch_function((tensor,)):
            # As torch's own functions do, so that each mode hands it on to the next.
            return handle_torch_function(shown, (tensor,), tensor, *rest)
        return method(tensor, *rest)

    shown.__name__ = method.__name__
    return shown


def _through_the_device(send):
    """NCCL sends an object as a tensor on the GPU. The printed line lets a test see who has sent one."""

    def sent(*arguments, **keywords):
        is_nccl = torch.distributed.get_backend() == 'nccl'
        if is_nccl:
            torch.cuda.synchronize()
        send(*arguments, **keywords)
        if is_nccl:
            sender = sys._getframe(1).f_globals['__name__']
            sys.stderr.write(f'simulated nccl: rank {torch.distributed.get_rank()} sent an object for {sender}\n')

    return sent


def _run_nccl_over_gloo():
    start = torch.distributed.init_process_group

    def init_process_group(backend=None, **keywords):
        start('gloo', **keywords)
        if backend == 'nccl':
            torch.distributed.get_backend = lambda group=None: 'nccl'

    torch.distributed.init_process_group = init_process_group
    torch.distributed.all_gather_object = _through_the_device(torch.distributed.all_gather_object)
    # Its kernels exist for CUDA only.
    torch.nn.SyncBatchNorm.forward = torch.nn.modules.batchnorm._BatchNorm.forward


def install():
    """Call it before mmengine or mmcv is imported: they choose their device then."""
    _simulate_the_cuda_module()
    torch.Tensor.__getitem__ = _shown_to_modes(torch.Tensor.__getitem__)
    torch.Tensor.__setitem__ = _shown_to_modes(torch.Tensor.__setitem__)
    torch.Tensor.record_stream = _starts_cuda()
    torch.Tensor.pin_memory = _starts_cuda(lambda tensor, *_: tensor)
    torch.nn.parallel.comm.scatter = lambda tensor, *_, **__: (tensor.cuda(),)
    _run_nccl_over_gloo()
    # As in torch, merely asking whether there is a GPU spoils every later fork.
    os.register_at_fork(after_in_child=lambda: setattr(state, 'bad_fork', state.asked))
    CudaRules().__enter__()
