"""The hook for mmengine's runner: mmseg 1.x, and any other OpenMMLab 2 project."""

from __future__ import annotations

import copy
import functools
from typing import Any, Callable, Sequence

import torch
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.registry import HOOKS
from mmengine.runner import autocast

from mmseg_guard.core.dataset import TEST, TRAIN, VAL, Split
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.errors import Unknown
from mmseg_guard.guard.first_validation import LiveRun, Validation, left_to_check
from mmseg_guard.guard.guard import Guard
from mmseg_guard.guard.patches import Patches
from mmseg_guard.guard.plan_watch import LivePlan
from mmseg_guard.hook import GuardHook
from mmseg_guard.openmmlab.plan import v1 as plan
from mmseg_guard.openmmlab.plan.shared import rates_now
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.run import BuiltSplit, read_built
from mmseg_guard.openmmlab.registries import add_to
from mmseg_guard.openmmlab.validation_v1 import will_validate

_SPLIT_BEFORE = {f'before_{split}_iter': split for split in (TRAIN, VAL, TEST)}
_SPLIT_AFTER = {f'after_{split}_iter': split for split in (VAL, TEST)}
# The runner loads the weights after `before_run`, and before its loop.
_LOADING_STAGES = ('_init_model_weights', 'load_or_resume')


def _built_loops(runner: Any) -> dict[Split, Any]:
    """The public properties would build a loop that this run never uses."""
    loops = {split: getattr(runner, f'_{split}_loop', None) for split in (TRAIN, VAL, TEST)}
    return {split: loop for split, loop in loops.items() if hasattr(loop, 'dataloader') and not isinstance(loop, dict)}


def _read_run(runner: Any, report: Report) -> RunSpec:
    splits = []
    for split, loop in _built_loops(runner).items():
        metrics = getattr(getattr(loop, 'evaluator', None), 'metrics', None)
        splits.append(BuiltSplit(split, loop.dataloader, metrics, loop))
    return read_built(runner.cfg, runner.model, splits, runner.hooks, report)


class _ThrowawayMetrics:
    """Copies of the built-in metrics that score a batch by itself. They write nothing, and ask no other rank."""

    def __init__(self, evaluator: Any) -> None:
        self._metrics = []
        for metric in getattr(evaluator, 'metrics', ()):
            part = Component('', built=metric)
            if part.is_a('IoUMetric', 'DepthMetric') and part.is_built_in and not part.get('format_only'):
                throwaway = copy.copy(metric)
                throwaway.results, throwaway.output_dir = [], None
                self._metrics.append(throwaway)

    def add(self, batch: Any, samples: Sequence[int], predictions: Any) -> None:
        for metric in self._metrics:
            outputs = [output if isinstance(output, dict) else output.to_dict() for output in predictions]
            # A model may add its validation loss after the predictions.
            metric.process(batch, [output for output in outputs if list(output) != ['loss']])

    def finish(self) -> None:
        for metric in self._metrics:
            metric.compute_metrics(metric.results)


def _predict(model: Any, fp16: bool, batch: Any) -> Any:
    model.eval()
    with torch.no_grad(), autocast(enabled=fp16):
        return model.val_step(batch)


def _validation(runner: Any, model: Any) -> Validation | None:
    loop = _built_loops(runner).get(VAL)
    if loop is None or runner.iter >= runner.max_iters or not will_validate(runner.train_loop):
        return None
    if not Component('', built=loop).runs_built_in('run', 'run_iter'):
        raise left_to_check([type(loop).__name__])
    if model is not runner.model:
        wrapper = Component('', built=runner.model)
        if not wrapper.is_a('DistributedDataParallel') or not wrapper.runs_built_in('val_step'):
            raise Unknown(f'{wrapper.name} may keep parts of the model on other ranks')
    predict = functools.partial(_predict, model, getattr(loop, 'fp16', False))
    return Validation(loop.dataloader, predict, lambda dataset: _ThrowawayMetrics(loop.evaluator))


def _live_run(runner: Any) -> LiveRun:
    model = runner.model.module if is_model_wrapper(runner.model) else runner.model
    loader = getattr(runner.train_loop, 'dataloader', None)
    validation = functools.partial(_validation, runner, model)
    return LiveRun(model, runner.hooks, loader, runner.max_iters - runner.iter, validation)


def _live_plan(runner: Any, trains: bool) -> LivePlan:
    checkpoint = plan.checkpoint_to_load(runner.cfg, runner)
    if not trains:
        return LivePlan(checkpoint)
    optimizer = getattr(runner.optim_wrapper, '__dict__', {}).get('optimizer')
    return LivePlan(
        checkpoint,
        functools.partial(plan.read_schedule, runner=runner),
        functools.partial(plan.resume_wishes, runner.cfg, runner),
        optimizer and (lambda: rates_now(optimizer.param_groups)),
    )


class SegGuardHook(GuardHook, Hook):
    """See `GuardHook` for its arguments."""

    priority = 'NORMAL'
    _patches: Patches | None = None

    def before_run(self, runner: Any) -> None:
        self.after_run(runner)
        self._guard = guard = Guard(self.settings, runner.work_dir, runner.logger)
        guard.start(runner.model, functools.partial(_read_run, runner))
        self._patches = patches = Patches()
        run_stage = functools.partial(guard.run_stage, lambda: runner.iter + 1)
        patches.runner_stages(runner, _LOADING_STAGES, run_stage)
        for loop in _built_loops(runner).values():
            patches.runner_stages(loop, ['run'], run_stage)
        patches.hook_calls(runner, functools.partial(self._around_hooks, runner))

    def _around_hooks(self, runner: Any, call_hooks: Callable[..., None], fn_name: str, **keywords: Any) -> None:
        """Other hooks may change a batch or prepare the model, so we look after them all, whatever their priority."""
        if fn_name == 'after_train_iter':
            self._guard.end_training_step()
        elif fn_name in _SPLIT_AFTER:
            self._guard.check_outputs(keywords.get('outputs'), _SPLIT_AFTER[fn_name])
        call_hooks(fn_name, **keywords)
        if fn_name == 'before_train':
            self._guard.get_ready(functools.partial(_live_plan, runner, True), functools.partial(_live_run, runner))
        elif fn_name in ('before_val', 'before_test'):
            self._guard.get_ready(functools.partial(_live_plan, runner, False))
        elif fn_name in _SPLIT_BEFORE:
            self._guard.check_batch(keywords.get('data_batch'), _SPLIT_BEFORE[fn_name])
        if fn_name == 'before_train_iter':
            self._guard.check_rate(runner.iter)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        # The runner has copied the loss to the CPU for its log, so reading it there waits for nothing.
        history = runner.message_hub.log_scalars.get('train/loss')
        if history is not None:
            self._guard.check_loss(float(history.current()), runner.iter + 1)

    def after_run(self, runner: Any) -> None:
        if self._patches:
            self._patches.close()


add_to(HOOKS, SegGuardHook)
