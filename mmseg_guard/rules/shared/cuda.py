"""What the environment rules share, and the facts that several of them read from a log."""

from __future__ import annotations

from typing import TypeVar

from mmseg_guard.errors import Unknown
from mmseg_guard.system.crash import Crash
from mmseg_guard.system.environment import version_numbers
from mmseg_guard.system.log import LogFacts, Quote

Fact = TypeVar('Fact')

# All checks that look for an error's text share one line of the report.
KNOWN_MESSAGES = 'the log, for the messages and tracebacks of known faults'
NO_TORCH_CUDA = 'the CUDA version of torch is unknown'
NO_COLLECT_ENV = 'the log has no collect_env output'

_VERSION = r'(\d{1,2}\.\d{1,2})'
# Upstream's mmcv ends at 2.2. Later numbers are the onedl fork, which pip compiles.
_FIRST_ONEDL_MMCV = (2, 3)


def known(fact: Fact | None, reason: str) -> Fact:
    """The fact. Without it, the check is listed as not done, for this reason."""
    if fact is None:
        raise Unknown(reason)
    return fact


def cuda_release(version: str) -> tuple[int, int]:
    """The major and the minor number."""
    numbers = version_numbers(version)
    if not numbers:
        raise Unknown(f'{version!r} is not a CUDA version')
    minor = numbers[1] if len(numbers) > 1 else 0
    return numbers[0], minor


def mmcv_distribution(version: str) -> str:
    """The name under which this mmcv is published with its compiled ops."""
    return 'mmcv-full' if version_numbers(version) < (2,) else 'mmcv'


def replace_mmcv(requirement: str) -> str:
    """Two commands. mim picks the build for the installed torch; pip's cache may hold one compiled for another."""
    install = f'pip install -U openmim && mim install --no-cache-dir "{requirement}"'
    return f'  pip uninstall -y mmcv mmcv-full mmcv-lite\n  {install}'


def reinstall_mmcv(version: str | None) -> str:
    """The command that gets the same mmcv, built for the torch that is installed."""
    if not version:
        return replace_mmcv('mmcv<2.2')
    if version_numbers(version) >= _FIRST_ONEDL_MMCV:
        return f'  pip install --force-reinstall --no-deps --no-cache-dir --no-build-isolation onedl-mmcv=={version}'
    return replace_mmcv(f'{mmcv_distribution(version)}=={version}')


def crash_text(crash: Crash) -> str:
    """The message, and the line that raised it."""
    if not crash.frames:
        return f'"{crash.message}"'
    return f'"{crash.message}"\nraised at {crash.frames[-1]}'


def guard_saw_the_crash(log: LogFacts) -> bool:
    """Only the code is read. The guard had the labels at hand, so it knew more about them than its log can tell."""
    return log.find('error[cuda-error]') is not None


def stray_accesses(log: LogFacts) -> list[Crash]:
    """The CUDA errors that a read or write outside a tensor can cause."""
    return [crash for crash in log.crashes if crash.is_stray_access]


def logged_torch_cuda(log: LogFacts) -> Quote | None:
    """The CUDA that torch was built with, as the one group. Neither nvcc's version nor the driver's tells it."""
    stated = (
        log.find('CUDA Runtime ', _VERSION)
        or log.find('CUDA used to build PyTorch: ', _VERSION)
        or log.find('torch.version.cuda', r"[ =:']{1,5}" + _VERSION)
    )
    if stated:
        return stated
    wheel = log.find('+cu', r'(9|1\d)(\d)')
    if wheel:
        return Quote(wheel.text, ('.'.join(wheel.groups),))
    return log.find('cudatoolkit', r'[ =]{1,2}' + _VERSION)


def logged_mmcv_version(log: LogFacts) -> str | None:
    quote = log.find('MMCV: ', r'(\d\.\d{1,2}\.\d{1,2}(?:rc\d)?)')
    return quote.groups[0] if quote else None


def logged_mmcv_mismatch(log: LogFacts) -> tuple[Quote, Quote] | None:
    """The CUDA versions of mmcv and of torch, if the log gives both and their major versions differ."""
    of_mmcv = log.find('MMCV CUDA Compiler: ', _VERSION)
    of_torch = logged_torch_cuda(log)
    if of_mmcv and of_torch and cuda_release(of_mmcv.groups[0])[0] != cuda_release(of_torch.groups[0])[0]:
        return of_mmcv, of_torch
    return None


def unloadable_mmcv_ops(log: LogFacts) -> Quote | None:
    """A bare "undefined symbol" is not enough: torchvision prints one as a warning in many healthy runs."""
    on_linux = log.find('mmcv/_ext', r'[\w.-]{0,60}\.so: undefined symbol')
    quote = on_linux or log.find('DLL load failed while importing _ext')
    if quote is None and log.find('mmcv', r'(?:[/\\]utils[/\\]ext_loader|\._ext)'):
        return log.find(
            'ImportError: lib', r'(?:cudart|torch_cuda|c10_cuda)[\w.]{1,20}: cannot open shared object file'
        )
    return quote


def was_blocking(log: LogFacts) -> bool:
    """Whether the run had CUDA_LAUNCH_BLOCKING set, so that its traceback shows the failing call.

    torch's own message recommends the variable, so the bare name proves nothing.
    """
    launchers = r'=1 (?:[A-Z_]{1,40}=\S{1,80} ){0,4}(?:python|bash |sh |torchrun|mim |mmseg-guard |\.?/?tools/)'
    is_set = (
        log.find('CUDA_LAUNCH_BLOCKING', launchers)
        or log.find('CUDA_LAUNCH_BLOCKING', r"""['"]\] ?= ?['"]1""")
        or log.find('export CUDA_LAUNCH_BLOCKING=1')
    )
    return is_set is not None
