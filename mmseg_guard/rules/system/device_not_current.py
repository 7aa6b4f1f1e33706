"""The model is on a GPU that is not the current device.

## What goes wrong

`--gpu-ids 5` in a non-distributed MMSegmentation 0.x or MMRotate run puts the model and the data on GPU 5, and leaves
GPU 0 as the current device. torch's own operations switch devices as needed. Some compiled ops of mmcv do not, so
GPU 0 runs a kernel on GPU 5's memory, and the run stops with an illegal memory access.

| Op | Lacks the switch in |
|---|---|
| `PSAMask` (in `PSAHead`), `RoIAlignRotated` | every mmcv |
| `CrissCrossAttention` (in `CCHead`) | mmcv up to 1.3.12 |
| `MultiScaleDeformableAttention` | mmcv 1.3.2 to 1.3.15 |

## How it is detected

The devices of the model's parameters are compared with `torch.cuda.current_device()`. It is an error if the model holds
one of the ops above, and otherwise a warning, since another extension may have the same flaw.

In a log: a non-distributed run whose first GPU id is not 0, and a CUDA error. The evidence is strong when the
traceback ends in `mmcv/ops/` or the log names one of these ops.

## How to fix it

Drop the GPU id option and choose the card with the environment, which makes it device 0:

    CUDA_VISIBLE_DEVICES=5 python tools/train.py CONFIG

In your own script, call `torch.cuda.set_device(5)` before the model is built. A distributed launch does that itself.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import listing, with_variable
from mmseg_guard.core.findings import ERROR, WARNING, Finding, Severity
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.cuda import KNOWN_MESSAGES, crash_text, known, logged_mmcv_version, stray_accesses
from mmseg_guard.system.crash import Crash
from mmseg_guard.system.environment import EnvFacts, version_numbers
from mmseg_guard.system.log import LogFacts, Quote

CODE = 'device-not-current'
_NEVER_GUARDED = ('PSAMask', 'RoIAlignRotated')
_GUARDED_SINCE = {'CrissCrossAttention': (1, 3, 13), 'MultiScaleDeformableAttention': (1, 3, 16)}
# A config names the head and not the op inside it.
_HEAD_OF = {'PSAMask': 'PSAHead', 'CrissCrossAttention': 'CCHead'}
_ALWAYS_GUARDED_FILES = r'mmcv/ops/(?:focal_loss|deform_conv|modulated_deform_conv)\.py'


def _unguarded_ops(mmcv_version: str | None) -> list[str]:
    """The ops of this mmcv that do not switch to their input's device."""
    version = version_numbers(mmcv_version or '')
    not_yet_guarded = [op for op, since in _GUARDED_SINCE.items() if version and version < since]
    return [*_NEVER_GUARDED, *not_yet_guarded]


def _help(device: int, card: object) -> str:
    return (
        'drop --gpu-ids, --gpu-id or gpu_ids, and choose the card in front of your command:\n'
        f'  {with_variable("CUDA_VISIBLE_DEVICES", card)} python ...\n'
        f'or call torch.cuda.set_device({device}) before the model is built'
    )


@check(EnvFacts, 'the model is on the current GPU', rank=20)
def model_on_another_device(facts: EnvFacts) -> Iterator[Finding]:
    devices = known(facts.model_devices, 'there is no model to look at')
    if not devices:
        raise Unknown('the model is not on a GPU')
    current = known(facts.current_device, 'the current device is unknown')
    if current in devices or facts.replicated:
        return
    device = devices[0]
    ops = [op for op in _unguarded_ops(facts.mmcv_version) if op in facts.mmcv_layers]
    if ops:
        effect = f'{listing(ops)} of mmcv will run on GPU {current} with the memory of GPU {device}, and crash'
    else:
        effect = 'none for plain torch; a compiled op that does not switch devices would crash'
    card = facts.visible_devices[device] if device < len(facts.visible_devices) else device
    yield Finding(
        CODE,
        ERROR if ops else WARNING,
        f'the model is on cuda:{device}, but the current device is cuda:{current}',
        _help(device, card),
        effect=effect,
    )


def _was_distributed(log: LogFacts) -> bool:
    # A report may show the distributed run that works beside the single one that fails.
    if log.find('Distributed training: False'):
        return False
    logged = log.find_any('Distributed training: True', 'Distributed launcher: pytorch', 'Distributed launcher: slurm')
    return bool(logged or log.find('--launcher', '[ =](?:pytorch|slurm|mpi)'))


def _other_gpu(log: LogFacts) -> Quote | None:
    """Where a run that crashed in a single process was given a GPU other than 0. The one group is its number."""
    if not stray_accesses(log) or _was_distributed(log):
        return None
    option = log.find('--gpu-id', r's?[ =]([1-9]\d?)(?!\d)')
    return option or log.find('gpu_ids', r' ?= ?(?:\[ ?|range\((?=\d{1,2},))([1-9]\d?)(?:, \d{1,2}){0,8}[\])]?')


def _logged(gpu: Quote, crash: Crash, severity: Severity, message: str, op: str = '') -> Finding:
    device = int(gpu.groups[0])
    found = f'{gpu}, and no sign of a distributed launch\n{crash_text(crash)}'
    return Finding(CODE, severity, message, _help(device, device), found=found + op)


@check(LogFacts, KNOWN_MESSAGES, rank=20)
def crash_with_an_unguarded_op(log: LogFacts) -> Iterator[Finding]:
    crashes = stray_accesses(log)
    gpu = _other_gpu(log)
    if not gpu:
        return
    message = f'likely an mmcv op ran on GPU 0 while the model was on GPU {gpu.groups[0]}'
    in_op = [crash for crash in crashes if crash.ends_in('mmcv/ops/') and not crash.ends_in(_ALWAYS_GUARDED_FILES)]
    named = log.find_any(*(_HEAD_OF.get(op, op) for op in _unguarded_ops(logged_mmcv_version(log))))
    if in_op:
        yield _logged(gpu, in_op[0], ERROR, message)
    elif named:
        yield _logged(gpu, crashes[0], ERROR, message, f'\n{named}, which does not switch devices')


@check(LogFacts, KNOWN_MESSAGES, rank=65)
def crash_off_device_zero(log: LogFacts) -> Iterator[Finding]:
    crashes = stray_accesses(log)
    gpu = _other_gpu(log)
    if gpu:
        message = f'the model was on GPU {gpu.groups[0]} with GPU 0 current, which some compiled ops cannot take'
        yield _logged(gpu, crashes[0], WARNING, message)
