"""What following a run adds to its training steps and to its validations (mmseg 1.x). See small_runs.py for the data.

Times are processor seconds on one thread. Ours are taken around all that the hook does for the loss and for the
predictions, the writing of the report included, and the whole is the same run's. Exits 1 above a target.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import small_runs
import torch
from benchmark_plan import timed
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmseg_guard.guard.learning_watch import LearningWatch
from mmseg_guard.guard.v1 import SegGuardHook

TARGETS = {'training': 0.01, 'validation': 0.03}
OURS = {
    'training': [(SegGuardHook, 'after_train_iter')],
    'validation': [(LearningWatch, name) for name in ('begin_scoring', 'count', 'end_scoring')],
}


class _Stopwatch(Hook):
    """The guard would take loops with a timer around them for custom code, and watch less."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(TARGETS, 0.0)
        self._stage, self._since = '', 0.0

    def _switch_to(self, stage: str) -> None:
        now = time.process_time()
        if self._stage:
            self.seconds[self._stage] += now - self._since
        self._stage, self._since = stage, now

    def before_train_epoch(self, runner: Any) -> None:
        self._switch_to('training')

    def before_val(self, runner: Any) -> None:
        self._switch_to('validation')

    def after_val(self, runner: Any) -> None:
        self._switch_to('training')


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    small_runs.add_arguments(parser)
    options = parser.parse_args()
    torch.set_num_threads(1)
    runner = Runner.from_cfg(Config({**small_runs.settings(options, 'seed0'), 'log_level': 'ERROR'}))
    stopwatch = _Stopwatch()
    runner.register_hook(stopwatch)
    ours: dict[str, list[float]] = {stage: [] for stage in OURS}
    with contextlib.ExitStack() as stack:
        for stage, parts in OURS.items():
            for part in parts:
                stack.enter_context(timed(*part, ours[stage]))
        runner.train()
    history = json.loads(Path(runner.work_dir, 'mmseg_guard', 'report.json').read_text())['history']
    if not (history['loss'] and history['doubtful_masks']):
        sys.exit('the hook did not follow the run')
    is_too_slow = False
    for stage, target in TARGETS.items():
        added = sum(ours[stage])
        stock = stopwatch.seconds[stage] - added
        print(f'{stage}: {added:.3f} s on top of {stock:.1f} s: {added / stock:.2%}')
        is_too_slow |= added > target * stock
    return int(is_too_slow)


if __name__ == '__main__':
    sys.exit(main())
