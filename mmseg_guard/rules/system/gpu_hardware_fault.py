"""The driver logged a memory or bus fault of the GPU.

## What goes wrong

A fault of the card can look like any CUDA error, and no change to the data or the config fixes it. The NVIDIA driver
writes such events to the kernel log as `NVRM: Xid` with a number.

| Xid | Meaning |
|---|---|
| 48 | an uncorrectable (double-bit) memory error |
| 64 | a bad memory page could not be retired or remapped |
| 79 | the GPU has fallen off the bus |
| 94, 95 | an uncorrectable memory error, contained or not |

## How it is detected

The kernel log is read with `dmesg` when a run starts and again after a CUDA error. Only new events count, and those of
other cards are left out where the run's card can be identified. `mmseg-guard doctor` reports every such event since
boot. It is a warning, and never halts a run. Where `dmesg` needs root, the check is listed as not done.

Xid 13, 31, 43 and 45 are not reported: a program's own bad memory access causes them. Nor is 63, a page that was
retired.

## How to fix it

Run the same job on another card. Give the Xid line to whoever looks after the machine.
"""

from __future__ import annotations

from typing import Iterator, Sequence

from mmseg_guard.core.findings import ERROR, WARNING, Finding, Severity
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.cuda import KNOWN_MESSAGES, known
from mmseg_guard.system.environment import XID_PLACE, EnvFacts, Xid, parse_xids
from mmseg_guard.system.log import LogFacts

CODE = 'gpu-hardware-fault'
# How many of the kernel log's last lines are quoted, and how much of each.
_LINES_SHOWN, _LINE_LENGTH = 3, 200
_FAULTS = {
    48: 'an uncorrectable memory error',
    64: 'a bad memory page that could not be retired',
    79: 'a bus failure',
    94: 'a contained memory error',
    95: 'an uncontained memory error',
}


def _fault(xids: Sequence[Xid], when: str, severity: Severity = WARNING, caveat: str = '') -> Finding:
    last = xids[-1]
    return Finding(
        CODE,
        severity,
        f'the GPU at PCI {last.bus_id} had {_FAULTS[last.code]} (Xid {last.code}){when}',
        'run the job on another card, and show this to whoever looks after the machine. To find the card:\n'
        '  nvidia-smi --query-gpu=index,name,pci.bus_id --format=csv',
        found='\n'.join(xid.line[:_LINE_LENGTH] for xid in xids[-_LINES_SHOWN:]) + caveat,
        effect='a fault of the card can show as any CUDA error',
    )


@check(EnvFacts, 'the kernel log shows no new GPU hardware fault', rank=15)
def fault_in_the_kernel_log(facts: EnvFacts) -> Iterator[Finding]:
    xids = known(facts.xids, 'dmesg is missing or needs root')
    earlier = set(facts.earlier_xids or ())
    faults = [xid for xid in xids if xid.code in _FAULTS and xid not in earlier]
    if not faults:
        return
    buses = [gpu.bus_id for gpu in facts.gpus or ()]
    if facts.earlier_xids is None:
        yield _fault(faults, ' since the machine was started')
    elif not buses or not all(buses):
        yield _fault(faults, ' during this run', caveat='\nwhether this run uses that card is unknown')
    else:
        on_cards_in_use = [xid for xid in faults if xid.bus_id in buses]
        if on_cards_in_use:
            yield _fault(on_cards_in_use, ' during this run')


@check(LogFacts, KNOWN_MESSAGES, rank=18)
def fault_in_the_pasted_log(log: LogFacts) -> Iterator[Finding]:
    codes = '|'.join(map(str, _FAULTS))
    quote = log.find('NVRM: Xid (', rf'{XID_PLACE}(?:{codes})(?!\d)')
    if quote:
        yield _fault(parse_xids(quote.text), '', ERROR if log.crashes else WARNING)
