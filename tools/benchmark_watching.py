"""What following a run adds to its training steps and to its validations (mmseg 1.x). See small_runs.py for the data.

Times are processor seconds on one thread. Ours are taken around all that the hook does for the loss and for the
predictions, the writing of the report included, and the whole is the same run's. Exits 1 above a target.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import small_runs
import torch
from benchmark_plan import timed
from mmengine import Config
from mmengine.runner import IterBasedTrainLoop, Runner, ValLoop

from mmseg_guard.guard.learning_watch import LearningWatch
from mmseg_guard.guard.v1 import SegGuardHook

# For each stage: its target, the whole of it, and our parts of it.
STAGES = {
    'training': (0.01, (IterBasedTrainLoop, 'run_iter'), [(SegGuardHook, 'after_train_iter')]),
    'validation': (
        0.03,
        (ValLoop, 'run'),
        [(LearningWatch, name) for name in ('begin_scoring', 'count', 'end_scoring')],
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    small_runs.add_arguments(parser)
    options = parser.parse_args()
    torch.set_num_threads(1)
    wholes, ours = ({stage: [] for stage in STAGES} for _ in range(2))
    with contextlib.ExitStack() as stack:
        for stage, (_, whole, parts) in STAGES.items():
            stack.enter_context(timed(*whole, wholes[stage]))
            for part in parts:
                stack.enter_context(timed(*part, ours[stage]))
        Runner.from_cfg(Config({**small_runs.settings(options, 'watching'), 'log_level': 'ERROR'})).train()
    is_too_slow = False
    for stage, (target, _, _) in STAGES.items():
        if not ours[stage]:
            sys.exit(f'the hook did not watch the {stage}')
        added, stock = sum(ours[stage]), sum(wholes[stage]) - sum(ours[stage])
        print(f'{stage}: {added:.3f} s on top of {stock:.1f} s: {added / stock:.2%}')
        is_too_slow |= added > target * stock
    return int(is_too_slow)


if __name__ == '__main__':
    sys.exit(main())
