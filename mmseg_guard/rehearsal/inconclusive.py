"""Telling the failures of a rehearsal that say nothing about the real run."""

from __future__ import annotations

import inspect
import os
import re
import traceback
from types import FrameType

from mmseg_guard.errors import Unknown, describe_error, exception_chain
from mmseg_guard.rehearsal import refusals
from mmseg_guard.rehearsal.budget import OutOfTime

_NO_MEMORY = re.compile(
    r"can't allocate memory|not enough memory|Cannot allocate memory|bad_alloc|Insufficient memory"
    r"|could not (create|execute) a primitive|can't start new thread|failed to map segment"
)
_OTHER_RANKS = re.compile(r"process group|ProcessGroup|needs several processes|^'(LOCAL_RANK|RANK|WORLD_SIZE)'$")
_GPU = re.compile(
    r'\b(cuda|cudnn|gpus?|nvidia|nccl|npu|mlu|triton)\b|is_cuda\b|_cuda_|\bCUDA[A-Z]'
    r"|implementation for device cpu|not (implemented|supported|available) (on|for) (the )?cpu|from the 'CPU' backend"
    r"|not implemented for '(Half|BFloat16)'|c10::(Half|BFloat16)|\bHalfTensor|autocast|for CPU training",
    re.IGNORECASE,
)
_NOT_FINITE = re.compile(r'\b(nans?|inf|infinite|non-?finite)\b|invalid numeric entries|between 0 and 1', re.IGNORECASE)
_SHAPES = re.compile(r'size|shape|dimension|channel|out of bounds', re.IGNORECASE)
_REHEARSAL_FOLDER = os.path.dirname(__file__)
# The functions of these files stand in for one that the run's code has called.
_STAND_IN_FILES = ('shortcuts.py', 'draws.py', 'cpu_only.py', 'refusals.py')
# A branch on the device is looked for in the function that raised, and in its caller.
_FRAMES_WITH_A_BRANCH = 2


def why_inconclusive(error: BaseException) -> str:
    """Why the real run need not fail in this way. Empty if it would."""
    if isinstance(error, OutOfTime):
        return 'it did not fit in the time allowed; see --rehearse-seconds'
    if _is_out_of_memory(error):
        return 'it did not fit in the memory allowed; see --rehearse-gb'
    if isinstance(error, Unknown):
        return str(error)
    reason = what_the_sandbox_lacks(error)
    if reason:
        return reason
    if _is_our_call(error):
        return f'this version of mmseg is not known ({describe_error(error)})'
    if _is_about_weights(error):
        return f'it may need the weights, which the rehearsal does not load ({describe_error(error)})'
    return ''


def what_the_sandbox_lacks(error: BaseException) -> str:
    """The write, the GPU or the other ranks that the failed code needed. Empty if it needed none of them."""
    refused = refusals.reason_in(error)
    if refused:
        return refused
    for link in exception_chain(error):
        if _OTHER_RANKS.search(str(link)) or _passes_through(link, '/torch/distributed/distributed_c10d'):
            return 'it needs several processes, and the rehearsal has one'
        if _needs_gpu(link):
            return 'it needs a GPU, and the rehearsal runs on the CPU'
        if isinstance(link, OSError) and refusals.latest_reason():
            # The run's code went on without the file that it was refused.
            return refusals.latest_reason()
    if _took_a_cpu_branch(error):
        return 'it fails in code that is for the CPU only; a GPU runs other code'
    return ''


def is_over_budget(error: BaseException) -> bool:
    return isinstance(error, OutOfTime) or _is_out_of_memory(error)


def is_about_form(error: BaseException) -> bool:
    """Names, types and shapes are the same whatever numbers the layers give."""
    return isinstance(error, (TypeError, KeyError, AttributeError, NameError)) or bool(_SHAPES.search(str(error)))


def _frames(error: BaseException) -> traceback.StackSummary:
    return traceback.extract_tb(error.__traceback__)


def _passes_through(error: BaseException, *folders: str) -> bool:
    paths = [frame.filename.replace(os.sep, '/') for frame in _frames(error)]
    return any(folder in path for path in paths for folder in folders)


def _is_out_of_memory(error: BaseException) -> bool:
    return any(isinstance(link, MemoryError) or _NO_MEMORY.search(str(link)) for link in exception_chain(error))


def _needs_gpu(error: BaseException) -> bool:
    if isinstance(error, FileNotFoundError):
        # The text is a path, such as /mnt/gpu/data.
        return False
    text, frames = str(error), _frames(error)
    if isinstance(error, AssertionError) and frames:
        # A bare `assert x.is_cuda` has no text.
        text += f'\n{frames[-1].line}'
    return bool(_GPU.search(text)) or _passes_through(error, '/torch/cuda/__init__')


def _took_a_cpu_branch(error: BaseException) -> bool:
    """The failed code has other lines for a GPU, and the rehearsal could not run those."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if _is_the_runs_code(frame)]
    return any('is_cuda' in _source_of(frame) for frame in frames[-_FRAMES_WITH_A_BRANCH:])


def _is_the_runs_code(frame: FrameType) -> bool:
    return not frame.f_globals.get('__name__', '').startswith(('torch.', 'mmseg_guard.'))


def _source_of(frame: FrameType) -> str:
    try:
        return inspect.getsource(frame.f_code)
    except (OSError, SyntaxError):
        return ''


def _is_about_weights(error: BaseException) -> bool:
    """A model with no trained weights may well give numbers that are not finite."""
    return _passes_through(error, '/torch/nn/', '/models/') and bool(_NOT_FINITE.search(str(error)))


def _is_our_call(error: BaseException) -> bool:
    """We called the runner in a way that it does not know, as may happen with a fork of mmseg."""
    frames = _frames(exception_chain(error)[-1])
    if not frames:
        return False
    folder, name = os.path.split(frames[-1].filename)
    return folder == _REHEARSAL_FOLDER and name not in _STAND_IN_FILES
