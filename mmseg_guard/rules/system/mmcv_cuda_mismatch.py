"""mmcv and torch were built with different major versions of CUDA, or mmcv without CUDA.

## What goes wrong

mmcv's compiled ops must match the torch that loads them. Across a major version of CUDA they can fail with
`undefined symbol` or `invalid device function`. Nothing shows that this causes an illegal memory access.

An mmcv that was compiled on a machine with no GPU has no CUDA ops. It imports, and its first op on a GPU raises
`implementation for device cuda:0 not found`.

## How it is detected

The major version of `mmcv.ops.get_compiling_cuda_version()` is compared with that of `torch.version.cuda`; in a log,
`MMCV CUDA Compiler` with `CUDA Runtime`. It is a warning, unless the log also shows one of the two messages.
A minor difference (10.1 and 10.2) and the version of the system's `nvcc` are not reported.

An mmcv without CUDA gives the version `not available`. That is an error if a model on a GPU has a layer that needs
those ops, such as `PSAMask` or `DeformConv2d`. Otherwise it is a warning: most models use none.

## How to fix it

Reinstall mmcv (`mmcv-full` before 2.0) with `mim`, which picks the build for the torch that is installed:

    pip uninstall -y mmcv && pip install -U openmim && mim install --no-cache-dir "mmcv==2.1.0"
"""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.cuda import (
    KNOWN_MESSAGES,
    NO_COLLECT_ENV,
    NO_TORCH_CUDA,
    cuda_release,
    known,
    logged_mmcv_mismatch,
    logged_mmcv_version,
    logged_torch_cuda,
    reinstall_mmcv,
    unloadable_mmcv_ops,
)
from mmseg_guard.system.environment import NO_CUDA, EnvFacts
from mmseg_guard.system.log import LogFacts

CODE = 'mmcv-cuda-mismatch'
COVERS = "mmcv's CUDA ops, if any, fit torch"
_NEED_CUDA_OPS = frozenset(
    ['PSAMask', 'DeformConv2d', 'ModulatedDeformConv2d', 'MultiScaleDeformableAttention', 'RoIAlign', 'RoIAlignRotated']
)


def _mismatch(of_mmcv: str, of_torch: str, mmcv_version: str | None) -> Finding:
    return Finding(
        CODE,
        WARNING,
        f'mmcv was built with CUDA {of_mmcv}, and torch with CUDA {of_torch}',
        f'reinstall mmcv for this torch:\n{reinstall_mmcv(mmcv_version)}',
        effect="mmcv's ops may fail to load or to launch; it is not a known cause of illegal accesses",
    )


def _without_cuda(mmcv_version: str | None, layers: Sequence[str] = ()) -> Finding:
    severity, effect = WARNING, 'none, unless the model or a loss uses an op of mmcv (FocalLoss does)'
    if layers:
        severity, effect = ERROR, f'{listing(layers)} will raise "implementation for device cuda:0 not found"'
    return Finding(
        CODE,
        severity,
        'mmcv was built without CUDA, so its ops cannot run on a GPU',
        f'reinstall mmcv on a machine that has a GPU:\n{reinstall_mmcv(mmcv_version)}',
        effect=effect,
    )


@check(EnvFacts, COVERS, rank=60)
def major_versions_differ(facts: EnvFacts) -> Iterator[Finding]:
    of_mmcv = known(facts.mmcv_cuda, 'the CUDA version of mmcv is unknown')
    if of_mmcv == NO_CUDA:
        layers = sorted(facts.mmcv_layers & _NEED_CUDA_OPS) if facts.model_devices else []
        yield _without_cuda(facts.mmcv_version, layers)
    elif of_mmcv:
        of_torch = known(facts.torch_cuda, NO_TORCH_CUDA)
        if cuda_release(of_mmcv)[0] != cuda_release(of_torch)[0]:
            yield _mismatch(of_mmcv, of_torch, facts.mmcv_version)


def _logged(log: LogFacts) -> Finding | None:
    quotes = logged_mmcv_mismatch(log)
    if quotes is None:
        return None
    of_mmcv, of_torch = quotes
    finding = _mismatch(of_mmcv.groups[0], of_torch.groups[0], logged_mmcv_version(log))
    return replace(finding, found=f'{of_mmcv} and {of_torch}')


@check(LogFacts, KNOWN_MESSAGES, rank=12)
def mismatch_with_its_symptom(log: LogFacts) -> Iterator[Finding]:
    symptom = unloadable_mmcv_ops(log) or log.find('invalid device function')
    finding = _logged(log)
    if symptom and finding:
        yield replace(finding, severity=ERROR, found=f'{finding.found}\n{symptom}', effect='')


@check(LogFacts, COVERS, rank=70, symptom_of=['broken-install'])
def mismatch_alone(log: LogFacts) -> Iterator[Finding]:
    known(logged_torch_cuda(log), NO_COLLECT_ENV)
    known(log.find('MMCV CUDA Compiler: '), 'the log has no "MMCV CUDA Compiler" line')
    cpu_only = log.find(f'MMCV CUDA Compiler: {NO_CUDA}')
    if cpu_only and log.find('CUDA available: True'):
        yield replace(_without_cuda(logged_mmcv_version(log)), found=str(cpu_only))
    mismatch = _logged(log)
    if mismatch:
        yield mismatch
