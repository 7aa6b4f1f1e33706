"""Probes of the machine that need no framework. One that fails returns None; none raises."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from typing import Mapping, Sequence

from mmseg_guard.system.environment import Gpu, Xid, parse_xids, short_bus_id, version_numbers

# nvidia-smi can hang on a broken GPU, and a run waits for it at its start.
TOOL_TIMEOUT_SECONDS = 5.0
_DRIVER_FIELDS = ('driver_version', 'uuid', 'pci.bus_id', 'name')


@dataclass(frozen=True)
class Driver:
    version: str
    # In nvidia-smi's order, which is by bus.
    gpus: tuple[Gpu, ...]


def run_tool(*command: str) -> str | None:
    """The standard output of a command that succeeded in time."""
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    except OSError:
        return None
    try:
        output = process.communicate(timeout=TOOL_TIMEOUT_SECONDS)[0]
    except subprocess.TimeoutExpired:
        # No wait() after the kill: on a hung GPU nvidia-smi may never die.
        process.kill()
        return None
    return output.decode('utf-8', 'replace') if process.returncode == 0 else None


def probe_driver() -> Driver | None:
    """The driver's version and its cards, from nvidia-smi."""
    # Older drivers refuse the whole query over the one field that they do not know.
    rows = _query_gpus(*_DRIVER_FIELDS, 'compute_cap') or _query_gpus(*_DRIVER_FIELDS)
    if not rows:
        return None
    return Driver(rows[0]['driver_version'], tuple(map(_gpu_of_row, rows)))


def _query_gpus(*fields: str) -> list[dict[str, str]]:
    """One row for each card. Any other line that nvidia-smi prints is left out."""
    table = run_tool('nvidia-smi', f'--query-gpu={",".join(fields)}', '--format=csv,noheader') or ''
    rows = []
    for line in table.splitlines():
        row = dict(zip(fields, map(str.strip, line.split(','))))
        if len(row) >= len(_DRIVER_FIELDS) and version_numbers(row['driver_version']):
            rows.append(row)
    return rows


def _gpu_of_row(row: Mapping[str, str]) -> Gpu:
    numbers = version_numbers(row.get('compute_cap', ''))
    capability = (numbers[0], numbers[1]) if len(numbers) == 2 else None
    bus_id = short_bus_id(row['pci.bus_id']) if ':' in row['pci.bus_id'] else None
    return Gpu(row['name'], capability, bus_id, row['uuid'])


def probe_driver_cuda() -> str | None:
    """The newest CUDA that the driver supports, which only the banner of nvidia-smi gives."""
    match = re.search(r'CUDA Version: *(\d+\.\d+)', run_tool('nvidia-smi') or '')
    return match[1] if match else None


def probe_xids() -> tuple[Xid, ...] | None:
    """None where the kernel log cannot be read, which is not the same as a log with no Xid."""
    if not sys.platform.startswith('linux'):
        return None
    kernel_log = run_tool('dmesg') or ''
    return parse_xids(kernel_log) if kernel_log.strip() else None


def visible_devices() -> tuple[str, ...]:
    """The entries of CUDA_VISIBLE_DEVICES: numbers, or the starts of UUIDs."""
    entries = map(str.strip, os.environ.get('CUDA_VISIBLE_DEVICES', '').split(','))
    return tuple(entry for entry in entries if entry)


def gpus_are_hidden() -> bool:
    return os.environ.get('CUDA_VISIBLE_DEVICES', 'all').strip() in ('', '-1')


def in_cuda_order(cards: Sequence[Gpu], visible: Sequence[str]) -> tuple[Gpu, ...] | None:
    """The cards of nvidia-smi as CUDA numbers them in this process, where that can be told without CUDA."""
    # CUDA counts the fastest card first, so the two orders agree only among cards of one model.
    same_order = len({card.name for card in cards}) == 1 or os.environ.get('CUDA_DEVICE_ORDER') == 'PCI_BUS_ID'
    if not visible:
        return tuple(cards) if same_order else None
    chosen = []
    for entry in visible:
        if not entry.isdecimal():
            matching = [card for card in cards if (card.uuid or '').startswith(entry)]
        elif same_order and int(entry) < len(cards):
            matching = [cards[int(entry)]]
        else:
            return None
        if len(matching) != 1:
            return None
        chosen += matching
    return tuple(chosen)
