"""The state of the simulated device, and the errors that follow from it."""

import contextlib
import os
import sys
import warnings
from types import SimpleNamespace

import torch

state = SimpleNamespace(card=0, asked=False, started=False, bad_fork=False, error='', warns_of_waits=False)
generator = torch.Generator()


def is_visible():
    state.asked = True
    return os.environ.get('CUDA_VISIBLE_DEVICES', '0') not in ('', '-1')


def count_cards():
    """One for each rank of this machine."""
    return int(os.environ.get('LOCAL_WORLD_SIZE', 1)) if is_visible() else 0


def choose_card(device):
    """A process has one card, which only goes by this number."""
    state.card = device if isinstance(device, int) else torch.device(device).index or 0


def device():
    return torch.device('cuda', state.card)


def start():
    if state.bad_fork:
        raise RuntimeError('Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, ...')
    if not is_visible():
        raise RuntimeError('No CUDA GPUs are available')
    state.started = True


def call():
    """What every use of the device goes through."""
    if state.bad_fork:
        raise RuntimeError('CUDA error: initialization error')
    if state.error:
        raise RuntimeError(f'CUDA error: {state.error}')


def break_device(error='an illegal memory access was encountered'):
    """As on a GPU, every later use fails too."""
    state.error = error
    call()


def fail_an_assert(kernel):
    """As on a GPU, the kernel prints its complaint, whoever catches the exception."""
    print(f'simulated kernel {kernel}: Assertion `index out of bounds` failed.', file=sys.stderr, flush=True)
    break_device('device-side assert triggered')


def wait():
    if state.warns_of_waits:
        warnings.warn('called a synchronizing CUDA operation', stacklevel=2)


@contextlib.contextmanager
def drawing_on_the_device():
    """Random numbers come from the device's generator, and the CPU's stays where it is."""
    saved = torch.get_rng_state()
    torch.set_rng_state(generator.get_state())
    try:
        yield
    finally:
        generator.set_state(torch.get_rng_state())
        torch.set_rng_state(saved)
