"""The NVIDIA driver is older than this build of torch needs.

## What goes wrong

CUDA does not start. `torch.cuda.is_available()` is false, so the run either stops or falls back to the CPU.
This does not cause an illegal memory access.

## How it is detected

CUDA 11 needs driver 450, CUDA 12 needs 525 and CUDA 13 needs 580. Before CUDA 11, the CUDA version that `nvidia-smi`
shows must be at least torch's. It is an error only if CUDA did fail to start, and a warning if nothing has tried yet.
If CUDA runs, nothing is reported, whatever the numbers say.

In a log: torch's or CUDA's own complaint, or a driver version beside the CUDA version of torch.

## How to fix it

Update the driver, on the host if this is a container. Without the rights to do so, install a torch built for a CUDA no
newer than the one that `nvidia-smi` shows.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator

from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.cuda import (
    KNOWN_MESSAGES,
    NO_COLLECT_ENV,
    NO_TORCH_CUDA,
    cuda_release,
    known,
    logged_torch_cuda,
    stray_accesses,
)
from mmseg_guard.system.environment import EnvFacts, version_numbers
from mmseg_guard.system.log import LogFacts

CODE = 'driver-too-old'
COVERS = 'the driver is new enough'
# The oldest driver that runs each major version of CUDA.
_FIRST_DRIVER = {11: 450, 12: 525, 13: 580}
_HELP = (
    'update the NVIDIA driver (on the host, if this is a container),\n'
    'or install a torch built for a CUDA no newer than the one shown by:\n  nvidia-smi'
)


@check(EnvFacts, COVERS, rank=5)
def driver_below_the_build(facts: EnvFacts) -> Iterator[Finding]:
    if facts.cuda_starts:
        return
    cuda = known(facts.torch_cuda, NO_TORCH_CUDA)
    driver = known(facts.driver_version, 'nvidia-smi is missing or gave no answer')
    release = cuda_release(cuda)
    if release[0] in _FIRST_DRIVER:
        too_old = version_numbers(driver) < (_FIRST_DRIVER[release[0]],)
        expected = f'driver {_FIRST_DRIVER[release[0]]} or later'
    elif release[0] < min(_FIRST_DRIVER):
        supported = known(facts.driver_cuda, 'nvidia-smi does not show a CUDA version')
        too_old = cuda_release(supported) < release
        expected = f'a driver for CUDA {cuda} or later; this one goes up to {supported}'
    else:
        raise Unknown(f'the first driver for CUDA {cuda} is not on record')
    if too_old:
        failed = facts.cuda_starts is False
        yield Finding(
            CODE,
            ERROR if failed else WARNING,
            f'NVIDIA driver {driver} is too old for a torch built with CUDA {cuda}',
            _HELP,
            found=facts.cuda_start_error,
            expected=expected,
            effect='CUDA does not start' if failed else 'CUDA will likely not start, which leaves the run on the CPU',
        )


@check(LogFacts, KNOWN_MESSAGES, rank=10)
def driver_is_refused(log: LogFacts) -> Iterator[Finding]:
    from_torch = log.find('The NVIDIA driver on your system is too old', r'(?: \(found version \d{1,6}\))?')
    complaint = from_torch or log.find('CUDA driver version is insufficient for CUDA runtime version')
    if complaint:
        message = 'CUDA did not start: the NVIDIA driver is too old for this build'
        yield Finding(CODE, ERROR, message, _HELP, found=str(complaint))


@check(LogFacts, COVERS, rank=15)
def logged_driver_below_the_build(log: LogFacts) -> Iterator[Finding]:
    if stray_accesses(log) or log.find('CUDA available: True'):
        return
    build = known(logged_torch_cuda(log), NO_COLLECT_ENV)
    version = r'(\d{3}\.\d{1,3}(?:\.\d{1,3})?)'
    driver = log.find('Driver Version: ', version) or log.find('Nvidia driver version: ', version)
    driver = known(driver, 'the log has no nvidia-smi output')
    supported = log.find('CUDA Version: ', r'(\d{1,2}\.\d)')
    facts = EnvFacts(
        torch_cuda=build.groups[0],
        driver_version=driver.groups[0],
        driver_cuda=supported.groups[0] if supported else None,
        cuda_starts=False if log.find('CUDA available: False') else None,
    )
    for finding in driver_below_the_build(facts):
        yield replace(finding, found=f'{driver} and {build}')
