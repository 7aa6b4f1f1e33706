"""torch is built for CUDA 11.0 to 11.2, and shares the process with another library that contains Thrust.

## What goes wrong

In these builds the backward pass of tensor indexing sorts with Thrust. From CUDA 11 on, Thrust keeps static caches that
break when two shared libraries each bring a copy, as MinkowskiEngine, CuPy and k2 do. The run stops in `backward` with
`merge_sort: failed to synchronize: cudaErrorIllegalAddress`. Builds for CUDA 11.3 and later do not take that path.

## How it is detected

A warning on Linux, when `torch.version.cuda` is at least 11.0 and below 11.3 and one of the three libraries is
imported. Failures are reported for 11.0 and 11.1; 11.2 is included because torch's source takes the same path there.

In a log: that CUDA range, and the `merge_sort` message under `backward`. The message alone is not enough, since any
Thrust call can be the first to notice an earlier fault.

## How to fix it

Install a build of torch for CUDA 11.3 or later, then rebuild the compiled extensions against it.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import listing
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.cuda import (
    KNOWN_MESSAGES,
    NO_TORCH_CUDA,
    crash_text,
    cuda_release,
    known,
    logged_torch_cuda,
)
from mmseg_guard.system.crash import Crash
from mmseg_guard.system.environment import EnvFacts
from mmseg_guard.system.log import LogFacts

CODE = 'cuda-thrust-clash'
_THRUST_USERS = ('MinkowskiEngine', 'cupy', 'k2')
_SHOW_BUILD = 'python -c "import torch; print(torch.version.cuda)"'


def _is_affected(cuda: str) -> bool:
    return (11, 0) <= cuda_release(cuda) < (11, 3)


def _help(extensions: str) -> str:
    return (
        f'install a torch built for CUDA 11.3 or later, then rebuild {extensions}. To see the build:\n  {_SHOW_BUILD}'
    )


@check(EnvFacts, 'no library clashes with the Thrust inside torch', rank=30)
def second_thrust_is_loaded(facts: EnvFacts) -> Iterator[Finding]:
    cuda = known(facts.torch_cuda, NO_TORCH_CUDA)
    if not _is_affected(cuda) or not known(facts.platform, 'the platform is unknown').startswith('linux'):
        return
    imported = known(facts.imported_packages, 'what the training process imports is unknown')
    libraries = listing(name for name in _THRUST_USERS if name in imported)
    if libraries:
        yield Finding(
            CODE,
            WARNING,
            f'torch for CUDA {cuda} and {libraries} each contain Thrust, and the copies can clash',
            _help(libraries),
            effect='the backward pass may stop with an illegal memory access in merge_sort',
        )


def _failed_sort(log: LogFacts) -> Crash | None:
    for crash in log.crashes:
        in_backward = any('backward' in frame.function + frame.code for frame in crash.frames)
        if 'merge_sort' in crash.message and in_backward and not log.find('sys.platform: win'):
            return crash
    return None


@check(LogFacts, KNOWN_MESSAGES, rank=20)
def sort_fails_in_backward(log: LogFacts) -> Iterator[Finding]:
    crash = _failed_sort(log)
    if not crash:
        return
    help_text = _help('the compiled extensions')
    build = logged_torch_cuda(log)
    if build is None:
        # Prose may mean the system's toolkit, so it can support the suspicion but neither prove nor clear it.
        mention = log.find('CUDA', r'[ =:]{0,3}11\.[012]') or log.find('cuda', r'[ =:]{0,3}11\.[012]')
        found = f'{crash_text(crash)}\n{mention or "the log does not give the CUDA build of torch"}'
        message = 'if this torch is built for CUDA 11.0 to 11.2, its Thrust likely clashed with another copy'
        yield Finding(CODE, WARNING, message, help_text, found=found)
    elif _is_affected(build.groups[0]):
        message = f'likely the Thrust in this CUDA {build.groups[0]} build of torch clashed with another copy'
        yield Finding(CODE, ERROR, message, help_text, found=f'{crash_text(crash)}\n{build}')
