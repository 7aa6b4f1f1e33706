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

from mmseg_guard.core.dataset import TEST, TRAIN, VAL, Pair, Split
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.errors import Unknown
from mmseg_guard.guard.first_validation import LiveRun, Validation, left_to_check
from mmseg_guard.guard.guard import Guard
from mmseg_guard.guard.loss_watch import Trainee
from mmseg_guard.guard.patches import Patches
from mmseg_guard.guard.plan_watch import LivePlan
from mmseg_guard.guard.tally import Predicted, Tally, chances_on_the_grid, small_integers
from mmseg_guard.hook import GuardHook
from mmseg_guard.openmmlab.plan import v1 as plan
from mmseg_guard.openmmlab.plan.shared import rates_now
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.run import BuiltSplit, read_built
from mmseg_guard.openmmlab.registries import add_to
from mmseg_guard.openmmlab.samples import first_path
from mmseg_guard.openmmlab.validation_v1 import will_validate
from mmseg_guard.rules.learning.non_finite_loss import loss_terms

_SPLIT_BEFORE = {f'before_{split}_iter': split for split in (TRAIN, VAL, TEST)}
_SPLIT_AFTER = {f'after_{split}_iter': split for split in (VAL, TEST)}
_SCORING_BEGINS = {f'before_{split}_epoch': split for split in (VAL, TEST)}
_SCORING_ENDS = {f'after_{split}_epoch': split for split in (VAL, TEST)}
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


def _unwrapped(runner: Any) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def _trainee(runner: Any) -> Trainee:
    wrappers = runner.optim_wrapper.values() if hasattr(runner.optim_wrapper, 'values') else [runner.optim_wrapper]
    folders = [str(hook.out_dir) for hook in runner.hooks if getattr(hook, 'out_dir', None)]
    return Trainee(_unwrapped(runner), any(hasattr(wrapper, 'loss_scaler') for wrapper in wrappers), folders)


def _live_run(runner: Any) -> LiveRun:
    model = _unwrapped(runner)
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


def _predicted(output: Any, classes: int, ignore_index: int | None) -> Predicted:
    """As IoUMetric reads it."""
    labels, predictions, logits = (output.get(name) for name in ('gt_sem_seg', 'pred_sem_seg', 'seg_logits'))
    maps = [getattr(entry, 'data', None) for entry in (labels, predictions)]
    if not all(isinstance(entry, torch.Tensor) and entry.numel() == entry.shape[-2:].numel() for entry in maps):
        raise Unknown('the model gives no single map of classes')
    has_logits = logits is not None and logits.data.ndim == 3
    chances = chances_on_the_grid(logits.data, are_logits=True) if has_logits else None
    pair = Pair(first_path(output.get('seg_map_path')), first_path(output.get('img_path')) or None)
    return Predicted(small_integers(maps[0]), small_integers(maps[1]), classes, ignore_index, pair, chances)


def _count_outputs(guard: Guard, loop: Any, split: Split, outputs: Any, tally: Tally) -> None:
    dataset = guard.spec.split(split)[0]
    if not dataset.class_names or not all(hasattr(output, 'get') for output in outputs):
        raise Unknown('the model gives no data samples, or the dataset lists no classes')
    for output in outputs:
        # A model may add its validation loss after the predictions.
        if list(output.keys()) != ['loss'] and not guard.learning.is_a_repeat(loop.dataloader):
            tally.add(_predicted(output, len(dataset.class_names), dataset.metric_ignore))


class SegGuardHook(GuardHook, Hook):
    """See `GuardHook` for its arguments."""

    priority = 'NORMAL'
    _patches: Patches | None = None

    def before_run(self, runner: Any) -> None:
        self._close_patches()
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
            self._see_outputs(runner, _SPLIT_AFTER[fn_name], keywords.get('outputs'))
        elif fn_name == 'after_run':
            self._close_patches()
        call_hooks(fn_name, **keywords)
        if fn_name == 'before_train':
            self._guard.get_ready(functools.partial(_live_plan, runner, True), functools.partial(_live_run, runner))
            self._guard.begin_training(functools.partial(_trainee, runner), runner.iter, runner.max_iters)
        elif fn_name in ('before_val', 'before_test'):
            self._guard.learning.trained_before = runner.iter
            self._guard.get_ready(functools.partial(_live_plan, runner, False))
        elif fn_name in _SPLIT_BEFORE:
            self._guard.check_batch(keywords.get('data_batch'), _SPLIT_BEFORE[fn_name])
        elif fn_name in _SCORING_BEGINS:
            self._guard.learning.begin_scoring(_SCORING_BEGINS[fn_name])
        elif fn_name in _SCORING_ENDS:
            self._end_scoring(runner, _SCORING_ENDS[fn_name])
        elif fn_name == 'after_run':
            self._guard.finish()
        if fn_name == 'before_train_iter':
            self._guard.check_rate(runner.iter)

    def _see_outputs(self, runner: Any, split: Split, outputs: Any) -> None:
        self._guard.check_outputs(outputs, split)
        loop = _built_loops(runner).get(split)
        self._guard.learning.count(functools.partial(_count_outputs, self._guard, loop, split, outputs))

    def _end_scoring(self, runner: Any, split: Split) -> None:
        """In a custom loop, perhaps not every rank comes here, and the others would wait for it for ever."""
        loop = Component('', built=_built_loops(runner).get(split))
        if loop.built is not None and loop.runs_built_in('run'):
            self._guard.learning.end_scoring(split, is_shared=True)
        else:
            self._guard.learning.skip_scoring(f'{loop.name} scores in its own way')

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        # The runner has copied the terms to the CPU for its log, so reading them there waits for nothing.
        logged = runner.message_hub.log_scalars
        names = [name for name in outputs if f'train/{name}' in logged] if isinstance(outputs, dict) else []
        terms = loss_terms({name: logged[f'train/{name}'].current() for name in names})
        self._guard.check_loss(terms, runner.iter + 1)

    def _close_patches(self) -> None:
        if self._patches:
            self._patches.close()


add_to(HOOKS, SegGuardHook)
