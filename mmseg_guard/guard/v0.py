"""The hook for mmcv 1.x's runners: mmseg 0.x, its forks, and any other OpenMMLab 1 project."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterable

from mmcv.runner import HOOKS, Hook

from mmseg_guard.core.dataset import TRAIN, VAL, Split
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.guard.guard import Guard
from mmseg_guard.guard.settings import Settings
from mmseg_guard.openmmlab import evaluation_v0 as evaluation
from mmseg_guard.openmmlab.callers import calling_configs
from mmseg_guard.openmmlab.config import command_line_overrides
from mmseg_guard.openmmlab.read.run import read_built
from mmseg_guard.registration import add_to


def _read_run(runner: Any, train_loader: Any, report: Report) -> RunSpec:
    loaders = [] if train_loader is None else [(TRAIN, train_loader, None)]
    loaders += [(VAL, hook.dataloader, None) for hook in runner.hooks if hasattr(hook, 'dataloader')]
    if train_loader is None:
        report.note_skipped('the training set', 'this runner does not start with it')
    return read_built(next(calling_configs(), {}), runner.model, loaders, report, command_line_overrides())


class SegGuardHook(Hook):
    """Checks the config and the files before the first iteration, then every batch before it reaches the device.

    Args:
        scan: ``'full'`` reads every mask at start-up, a number reads that many per dataset, and None reads none.
        on_error: ``'raise'`` halts the run, and ``'warn'`` only logs.
        ignore: Codes to silence.
        interval: Unused. The runner passes it to every hook in ``log_config.hooks``.
        by_epoch: Unused, likewise.
        validate_first: Whether to validate a few hard batches before the first iteration.
    """

    def __init__(
        self,
        scan: str | int | None = 'full',
        on_error: str = 'raise',
        ignore: Iterable[str] = (),
        interval: int | None = None,
        by_epoch: bool | None = None,
        validate_first: bool = True,
    ) -> None:
        self._settings = Settings.from_arguments(scan, on_error, ignore, validate_first)
        self._guard: Guard | None = None
        self._started = False

    def before_run(self, runner: Any) -> None:
        # A config for the SegFormer fork may list the hook in both places.
        if next(hook for hook in runner.hooks if isinstance(hook, SegGuardHook)) is not self:
            return
        guard = self._guard = Guard(self._settings, runner.work_dir, runner.logger)
        self._started = False
        for split in (TRAIN, VAL):
            # Before mmcv 1.5.2 no hook is shown the batch. Here it is still on the CPU.
            step = f'{split}_step'
            if hasattr(runner.model, step):
                vars(runner.model).pop(step, None)
                setattr(runner.model, step, _checking(getattr(runner.model, step), guard, split))
            vars(runner).pop(split, None)
            loop = guard.watching(getattr(runner, split), lambda: runner.iter + 1)
            setattr(runner, split, self._starting(loop, runner, split))

    def _starting(self, loop: Callable[..., Any], runner: Any, split: Split) -> Callable[..., Any]:
        """No hook is shown the training loader before its first batch is loaded. The runner's loop is."""

        @functools.wraps(loop)
        def started(loader: Any, *arguments: Any, **keywords: Any) -> Any:
            self._start(runner, getattr(loader, '_dataloader', loader) if split == TRAIN else None)
            return loop(loader, *arguments, **keywords)

        return started

    def before_train_iter(self, runner: Any) -> None:
        # For a runner with a loop of another name.
        self._start(runner, None)

    def _start(self, runner: Any, train_loader: Any) -> None:
        guard = self._guard
        if guard is None or self._started:
            return
        self._started = True
        spec = guard.start(runner.model, functools.partial(_read_run, runner, train_loader))
        guard.validate_first(runner, train_loader)
        evaluation.watch(spec.datasets if spec else (), guard.check_samples)

    def after_train_iter(self, runner: Any) -> None:
        loss = runner.outputs.get('log_vars', {}).get('loss')
        if self._guard:
            self._guard.after_step(loss if isinstance(loss, float) else None, runner.iter + 1)


def _checking(step: Callable[..., Any], guard: Guard, split: Split) -> Callable[..., Any]:
    @functools.wraps(step)
    def checked(batch: Any, *arguments: Any, **keywords: Any) -> Any:
        guard.check_batch(batch, split)
        return step(batch, *arguments, **keywords)

    return checked


add_to(HOOKS, SegGuardHook)
