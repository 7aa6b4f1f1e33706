"""Telling the failures of a rehearsal that say nothing about the real run."""

from __future__ import annotations

import os
import re
import traceback

from mmseg_guard.errors import exception_chain
from mmseg_guard.rehearsal.isolation import Forbidden, refusals

_NO_MEMORY = re.compile(
    r"can't allocate memory|not enough memory|Cannot allocate memory|bad_alloc|Insufficient memory"
    r"|could not (create|execute) a primitive|can't start new thread|failed to map segment"
)
_OTHER_RANKS = re.compile(r"process group|ProcessGroup|^'(LOCAL_RANK|RANK|WORLD_SIZE)'$")
_GPU = re.compile(
    r'\b(cuda|cudnn|gpus?|nvidia|nccl|npu|mlu|triton)\b|is_cuda\b|_cuda_|\bCUDA[A-Z]'
    r"|implementation for device cpu|not (implemented|supported|available) (on|for) (the )?cpu|from the 'CPU' backend"
    r"|not implemented for '(Half|BFloat16)'|c10::(Half|BFloat16)|\bHalfTensor|autocast|for CPU training",
    re.IGNORECASE,
)
_NOT_FINITE = re.compile(r'\b(nans?|inf|infinite|non-?finite)\b|invalid numeric entries|between 0 and 1', re.IGNORECASE)
_SHAPES = re.compile(r'size|shape|dimension|channel|out of bounds', re.IGNORECASE)
_REHEARSAL = os.path.dirname(__file__)


def _frames(error: BaseException) -> traceback.StackSummary:
    return traceback.extract_tb(error.__traceback__)


def _passes_through(error: BaseException, *folders: str) -> bool:
    paths = [frame.filename.replace(os.sep, '/') for frame in _frames(error)]
    return any(folder in path for path in paths for folder in folders)


def is_out_of_memory(error: BaseException) -> bool:
    return any(isinstance(link, MemoryError) or _NO_MEMORY.search(str(link)) for link in exception_chain(error))


def _needs_gpu(error: BaseException) -> bool:
    if isinstance(error, FileNotFoundError):
        # The text is a path, such as /mnt/gpu/data.
        return False
    # A bare `assert x.is_cuda` has no text.
    asserted = [frame.line or '' for frame in _frames(error)[-1:] if isinstance(error, AssertionError)]
    return any(map(_GPU.search, [str(error), *asserted])) or _passes_through(error, '/torch/cuda/__init__')


def _took_a_cpu_branch(error: BaseException) -> bool:
    """The function that raised, or one above it, has other code for a GPU, and the rehearsal could not run that."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    own = [frame for frame in frames if not frame.f_globals.get('__name__', '').startswith(('torch.', 'mmseg_guard.'))]
    return any('is_cuda' in frame.f_code.co_names for frame in own[-2:])


def why_not_proven(error: BaseException) -> str:
    """Why the real run need not fail in this way. Empty if it would."""
    for link in exception_chain(error):
        if isinstance(link, Forbidden):
            return f'{link}, which a rehearsal must not do'
        if _OTHER_RANKS.search(str(link)) or _passes_through(link, '/torch/distributed/distributed_c10d'):
            return 'it needs several processes, and the rehearsal has one'
        if _needs_gpu(link):
            return 'it needs a GPU, and the rehearsal runs on the CPU'
        if isinstance(link, OSError) and refusals:
            # The run's code caught the refusal, and went on without the file.
            return f'{refusals[-1]}, which a rehearsal must not do'
    if _took_a_cpu_branch(error):
        return 'it fails in code that is for the CPU only; a GPU runs other code'
    return ''


def is_about_weights(error: BaseException) -> bool:
    """A model with no trained weights may well give numbers that are not finite."""
    return _passes_through(error, '/torch/nn/', '/models/') and bool(_NOT_FINITE.search(str(error)))


def is_about_form(error: BaseException) -> bool:
    """Names, types and shapes are the same whatever numbers the layers give."""
    return isinstance(error, (TypeError, KeyError, AttributeError, NameError)) or bool(_SHAPES.search(str(error)))


def is_our_call(error: BaseException) -> bool:
    """We called the runner in a way that it does not know, as may happen with a fork of mmseg."""
    last = _frames(exception_chain(error)[-1])[-1:]
    ours = any(frame.filename.startswith(_REHEARSAL) for frame in last)
    # These stand in for a function that the run's own code called.
    return ours and os.path.basename(last[0].filename) not in ('shortcuts.py', 'draws.py', 'isolation.py')
