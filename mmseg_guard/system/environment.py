"""What is known about the machine, the builds and the model's place. None always means unknown."""

from __future__ import annotations

import re
from dataclasses import dataclass

# What follows "NVRM: Xid (". Under MIG, the GPU instance follows the address.
XID_PLACE = r'(?:PCI:)?([0-9a-fA-F:.]{5,20})[^)]{0,40}\): '
_XID = re.compile(rf'NVRM: Xid \({XID_PLACE}(\d{{1,4}})')
# What an mmcv that was built for the CPU alone gives as its CUDA version.
NO_CUDA = 'not available'


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int] | None = None
    # As the kernel log spells it: 0000:3b:00.
    bus_id: str | None = None
    uuid: str | None = None


@dataclass(frozen=True)
class Xid:
    """One error that the NVIDIA driver wrote to the kernel log."""

    code: int
    bus_id: str
    # The whole line. Its time stamp tells a new event from an old one.
    line: str


@dataclass(frozen=True)
class EnvFacts:
    """What the environment rules judge."""

    platform: str | None = None
    torch_version: str | None = None
    torch_cuda: str | None = None
    arch_list: tuple[str, ...] | None = None
    # None until something has tried to start CUDA.
    cuda_starts: bool | None = None
    cuda_start_error: str = ''
    # The GPUs that hold the model if `gpus_in_use`, and otherwise all that the process may use.
    gpus: tuple[Gpu, ...] | None = None
    gpus_in_use: bool = False
    driver_version: str | None = None
    # The newest CUDA that the driver supports.
    driver_cuda: str | None = None
    # CUDA_VISIBLE_DEVICES as a list; empty when it is not set.
    visible_devices: tuple[str, ...] = ()
    current_device: int | None = None
    # The CUDA devices of the model's parameters; empty for a model on the CPU.
    model_devices: tuple[int, ...] | None = None
    # DataParallel over several GPUs selects each replica's device itself.
    replicated: bool = False
    # Class names of the model's layers that come from mmcv.
    mmcv_layers: frozenset[str] = frozenset()
    mmcv_version: str | None = None
    # Empty when mmcv's ops are not loaded. It may be NO_CUDA.
    mmcv_cuda: str | None = None
    imported_packages: frozenset[str] | None = None
    logits_shape: tuple[int, ...] | None = None
    # Every Xid since boot, and those of them that were there before the run began.
    xids: tuple[Xid, ...] | None = None
    earlier_xids: tuple[Xid, ...] | None = None


@dataclass(frozen=True)
class NoCudaFacts(EnvFacts):
    """A process that cannot use CUDA. As a type of its own it meets none of the GPU rules, which do not apply."""

    reason: str = ''


def version_numbers(text: str) -> tuple[int, ...]:
    """The leading numbers of a version: "1.9.0+cu111" gives (1, 9, 0)."""
    match = re.match(r'\d{1,9}(?:\.\d{1,9})*', text)
    return tuple(map(int, match.group().split('.'))) if match else ()


def short_bus_id(text: str) -> str:
    """nvidia-smi's 00000000:3B:00.0 as the kernel log's 0000:3b:00."""
    return text.lower().partition('.')[0][-len('0000:3b:00') :]


def parse_xids(kernel_log: str) -> tuple[Xid, ...]:
    """The NVIDIA driver's errors in the output of dmesg."""
    xids = []
    for line in kernel_log.splitlines():
        match = _XID.search(line)
        if match:
            xids.append(Xid(int(match[2]), short_bus_id(match[1]), line.strip()))
    return tuple(xids)
