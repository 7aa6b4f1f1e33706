"""The hook for mmengine's runner: mmseg 1.x, and any other OpenMMLab 2 project."""

from __future__ import annotations

import functools
from typing import Any, Iterable

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmseg_guard.core.dataset import TEST, TRAIN, VAL, Split
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.guard.guard import Guard
from mmseg_guard.guard.settings import Settings
from mmseg_guard.openmmlab.config import command_line_overrides
from mmseg_guard.openmmlab.read.run import read_built
from mmseg_guard.registration import add_to


def _built_loops(runner: Any) -> dict[Split, Any]:
    """The public properties would build a loop that this run never uses."""
    loops = {split: getattr(runner, f'_{split}_loop', None) for split in (TRAIN, VAL, TEST)}
    return {split: loop for split, loop in loops.items() if hasattr(loop, 'dataloader') and not isinstance(loop, dict)}


def _read_run(runner: Any, report: Report) -> RunSpec:
    loaders = [
        (split, loop.dataloader, getattr(getattr(loop, 'evaluator', None), 'metrics', None))
        for split, loop in _built_loops(runner).items()
    ]
    return read_built(runner.cfg, runner.model, loaders, report, command_line_overrides())


class SegGuardHook(Hook):
    """Checks the config and the files before the first iteration, then every batch before it reaches the device.

    Args:
        scan: ``'full'`` reads every mask at start-up, a number reads that many per dataset, and None reads none.
        on_error: ``'raise'`` halts the run, and ``'warn'`` only logs.
        ignore: Codes to silence.
        validate_first: Whether to validate a few hard batches before the first iteration.
    """

    priority = 'NORMAL'

    def __init__(
        self,
        scan: str | int | None = 'full',
        on_error: str = 'raise',
        ignore: Iterable[str] = (),
        validate_first: bool = True,
    ) -> None:
        self._settings = Settings.from_arguments(scan, on_error, ignore, validate_first)

    def before_run(self, runner: Any) -> None:
        self._guard = Guard(self._settings, runner.work_dir, runner.logger)
        self._guard.start(runner.model, lambda report: _read_run(runner, report))
        for loop in _built_loops(runner).values():
            vars(loop).pop('run', None)
            loop.run = self._guard.watching(loop.run, lambda: runner.iter + 1)
        # The runner loads the weights after this point, and before its loop.
        for name in filter(functools.partial(hasattr, runner), ('_init_model_weights', 'load_or_resume')):
            vars(runner).pop(name, None)
            setattr(runner, name, self._guard.watching(getattr(runner, name), lambda: runner.iter + 1))

    def before_train(self, runner: Any) -> None:
        self._guard.validate_first(runner, getattr(runner.train_loop, 'dataloader', None))

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        self._guard.check_batch(data_batch, TRAIN)

    def before_val_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        self._guard.check_batch(data_batch, VAL)

    def before_test_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        self._guard.check_batch(data_batch, TEST)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        # The runner has copied the loss to the CPU for its log, so reading it there waits for nothing.
        history = runner.message_hub.log_scalars.get('train/loss')
        self._guard.after_step(None if history is None else float(history.current()), runner.iter + 1)


add_to(HOOKS, SegGuardHook)
