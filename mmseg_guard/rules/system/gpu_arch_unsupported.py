"""This build of torch has no code that the GPU can run.

## What goes wrong

A build holds binaries for some GPU generations (`sm_86`), and may hold PTX (`compute_86`), which the driver compiles
for newer ones. If neither fits, the first kernel fails with `no kernel image is available for execution on the device`.
This does not cause an illegal memory access.

## How it is detected

The GPU's compute capability is compared with `torch.cuda.get_arch_list()`. A binary fits a GPU of the same major
version and an equal or higher minor one, so an 8.9 card runs `sm_86`. PTX fits any GPU at least as new. A target that
ends in `a`, such as `sm_90a`, fits only that one GPU, and one that ends in `f` only its major version. `sm_101` also
fits 11.0, which is the same chip.

It is an error if nothing fits a GPU that is in use. It is a warning if only PTX fits, or if the run may not use that
GPU. It is also a warning where a Jetson GPU (5.3, 6.2, 7.2, 8.7 or 10.1) meets a binary for a desktop card, or the
other way round: torch does not support that. mmcv's ops have their own list of targets, which cannot be read; a log
tells them apart by where the traceback ends.

## How to fix it

Install a build of torch that covers the card, and reinstall mmcv for it. A new card needs a newer CUDA build; an old
one may need an older torch. If the error comes from an mmcv op, build mmcv from source on the machine with that GPU.
"""

from __future__ import annotations

import re
from typing import Iterator, NamedTuple, Sequence

from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.cuda import KNOWN_MESSAGES, crash_text, known, logged_mmcv_version, mmcv_distribution
from mmseg_guard.system.environment import EnvFacts, Gpu
from mmseg_guard.system.log import LogFacts

CODE = 'gpu-arch-unsupported'
# The first CUDA with a target of the card's own, by the lowest capability that needs it.
_FIRST_CUDA = {(7, 0): '9.0', (7, 5): '10.0', (8, 0): '11.0', (8, 6): '11.1', (9, 0): '11.8', (10, 0): '12.8'}
_SHOW_TARGETS = 'python -c "import torch; print(torch.cuda.get_device_capability(), torch.cuda.get_arch_list())"'
_JETSON = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1)}
# CUDA 13 gave this chip a new number.
_RENAMED = {(10, 1): (11, 0)}


class _GpuTarget(NamedTuple):
    """One entry of torch's list, such as sm_90a."""

    is_ptx: bool
    capability: tuple[int, int]
    suffix: str

    def is_same_chip(self, gpu: tuple[int, int]) -> bool:
        return gpu in (self.capability, _RENAMED.get(self.capability))

    def runs_on(self, gpu: tuple[int, int]) -> bool:
        """Whether the GPU can run this code at all."""
        if self.is_same_chip(gpu):
            return True
        if self.suffix == 'a' or gpu < self.capability:
            return False
        crosses_generations = self.is_ptx and not self.suffix
        return crosses_generations or gpu[0] == self.capability[0]

    def is_built_for(self, gpu: tuple[int, int]) -> bool:
        """Whether this is a ready binary that torch supports on the GPU."""
        if self.is_ptx or not self.runs_on(gpu):
            return False
        involves_jetson = gpu in _JETSON or self.capability in _JETSON
        return self.is_same_chip(gpu) or not involves_jetson


def _targets(arch_list: Sequence[str]) -> list[_GpuTarget]:
    targets = []
    for entry in arch_list:
        match = re.fullmatch(r'(sm|compute)_(\d+)(\d)([a-z]?)', entry)
        if match:
            kind, major, minor, suffix = match.groups()
            targets.append(_GpuTarget(kind == 'compute', (int(major), int(minor)), suffix))
    return targets


def _help(capability: tuple[int, int], built_for: Sequence[_GpuTarget]) -> str:
    targets = [target.capability for target in built_for]
    needed = [cuda for since, cuda in _FIRST_CUDA.items() if capability >= since]
    if capability in _JETSON:
        build = "NVIDIA's torch for your JetPack version"
    elif targets and capability < min(targets):
        build = 'an older torch that still covers this card'
    elif needed and targets and capability > max(targets):
        build = f'a torch built for CUDA {needed[-1]} or later'
    else:
        build = 'a torch whose targets cover this card'
    return f'install {build}, and reinstall mmcv for it if you use it. To compare:\n  {_SHOW_TARGETS}'


@check(EnvFacts, 'torch has code for the GPU', rank=10)
def no_code_for_the_gpu(facts: EnvFacts) -> Iterator[Finding]:
    arch_list = facts.arch_list or ()
    targets = _targets(arch_list)
    if not targets:
        raise Unknown('torch does not list its GPU targets')
    gpus = known(facts.gpus or None, 'no GPU was found')
    for name, capability in dict.fromkeys((gpu.name, gpu.capability) for gpu in gpus):
        if capability is None or any(target.is_built_for(capability) for target in targets):
            continue
        card = f'{name} (compute capability {capability[0]}.{capability[1]})'
        usable = [target for target in targets if target.runs_on(capability)]
        if not all(target.is_ptx for target in usable):
            severity, message = WARNING, f'this torch was not built for the {card}'
            effect = 'torch does not support this, and operations on that GPU may fail'
        elif usable:
            severity, message = WARNING, f'this torch has PTX but no ready binary for the {card}'
            effect = 'the driver must compile the kernels first, so the start can be very slow'
        else:
            severity = ERROR if _will_be_used(facts, gpus, capability) else WARNING
            message = f'this torch has no code for the {card}'
            effect = 'the first operation on that GPU will fail'
        found = f'torch {facts.torch_version} is built for {" ".join(arch_list)}'
        yield Finding(CODE, severity, message, _help(capability, targets), found=found, effect=effect, cause=name)
    if any(gpu.capability is None for gpu in gpus):
        raise Unknown('the compute capability is unknown until CUDA starts')


def _will_be_used(facts: EnvFacts, gpus: Sequence[Gpu], capability: tuple[int, int]) -> bool:
    """Whether the model is on such a card, or any model would have to be."""
    if facts.gpus_in_use:
        return True
    no_other_kind = all(gpu.capability == capability for gpu in gpus)
    return bool(facts.cuda_starts) and no_other_kind and facts.model_devices is None


def _build_mmcv(version: str | None) -> str:
    name, wanted = 'mmcv', '"mmcv<2.2"'
    if version:
        name = mmcv_distribution(version)
        wanted = f'{name}=={version}'
    return (
        'build mmcv from source on the machine that has this GPU:\n'
        f'  pip install --force-reinstall --no-deps --no-cache-dir --no-build-isolation --no-binary {name} {wanted}'
    )


@check(LogFacts, KNOWN_MESSAGES, rank=10)
def no_kernel_image(log: LogFacts) -> Iterator[Finding]:
    crash = next((crash for crash in log.crashes if 'no kernel image' in crash.message), None)
    notice = log.find('with CUDA capability sm_', r'(\d{1,2})(\d) is not compatible with the current PyTorch')
    notice = notice or log.find('which is of compute capability (CC) ', r'(\d{1,2})\.(\d)')
    found = crash_text(crash) if crash else ''
    if notice:
        found = f'{found}\n{notice}'.lstrip('\n')
        listed = log.find('supports CUDA capabilities ', r'(?:(?:sm|compute)_\d{2,3} ?){1,30}')
        targets = _targets(listed.text.split()) if listed else []
        help_text = _help((int(notice.groups[0]), int(notice.groups[1])), targets)
        yield Finding(CODE, ERROR if crash else WARNING, 'this torch has no code for the GPU', help_text, found=found)
    elif crash and crash.ends_in('mmcv/ops/'):
        help_text = _build_mmcv(logged_mmcv_version(log))
        yield Finding(CODE, ERROR, "likely mmcv's ops were not compiled for this GPU", help_text, found=found)
    elif crash:
        message = 'torch, or a compiled extension, has no code for this GPU'
        yield Finding(CODE, ERROR, message, _help((0, 0), ()), found=found)
