"""Shows that `mmseg-guard doctor LOG` takes linear time: the cost per megabyte must not grow with the log.

    python tools/benchmark_doctor.py

Exits 1 if any kind of log costs over twice as much per megabyte at 100 MB as at 10 MB.
"""

from __future__ import annotations

import io
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from mmseg_guard.checks.log import rank_causes
from mmseg_guard.doctor.log_file import read_log

MEGABYTES = (1, 10, 100)
ALLOWED_GROWTH = 2.0
CRASH = (
    b'\nTraceback (most recent call last):\n  File "mmseg/models/losses/accuracy.py", line 49, in accuracy\n'
    b'    correct = correct[:, target != ignore_index]\n'
    b'RuntimeError: CUDA error: an illegal memory access was encountered\n'
)
# What is repeated before the crash. All but the first are chosen to be hard on a parser.
FILLERS = {
    'training log': b'12/25 03:43:00 - mmengine - INFO - Iter(train) [50/80000]  lr: 9.9e-03  decode.loss_ce: 0.9132\n',
    'one endless word': b'x',
    'frames with no error': b'File "a/b.py", line 1, in f ',
    'near misses': b'Target 1 index 2 error[a]: train.py --gpu-id CUDA Runtime NVRM: Xid ( +cu MMCV==1. \x1b[ ',
    'the crash, repeated': CRASH,
}


def seconds_per_megabyte(filler: bytes, megabytes: int) -> float:
    data = filler * (megabytes * 10**6 // len(filler)) + CRASH
    timings = []
    for _ in range(3 if megabytes < max(MEGABYTES) else 1):
        # Processor time, so that other work on the machine does not bend the ratio.
        start = time.process_time()
        report = rank_causes(read_log(io.BytesIO(data)))
        timings.append(time.process_time() - start)
        if [finding.code for finding in report.findings] != ['labels-suspected']:
            sys.exit(f'the crash at the end of {megabytes} MB was misread: {report.findings}')
    return min(timings) / megabytes


def main() -> int:
    print(f'{"ms per MB":<22}' + ''.join(f'{size:>5} MB' for size in MEGABYTES) + '   100 MB / 10 MB')
    worst = 0.0
    for name, filler in FILLERS.items():
        costs = [seconds_per_megabyte(filler, size) for size in MEGABYTES]
        growth = costs[-1] / costs[-2]
        worst = max(worst, growth)
        print(f'{name:<22}' + ''.join(f'{cost * 1000:8.1f}' for cost in costs) + f'{growth:17.2f}', flush=True)
    return int(worst > ALLOWED_GROWTH)


if __name__ == '__main__':
    sys.exit(main())
