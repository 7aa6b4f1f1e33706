"""The hook for mmcv 1.x's runners: mmseg 0.x, its forks, and any other OpenMMLab 1 project."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterable, Mapping, Sequence

from mmcv.parallel import is_module_wrapper
from mmcv.runner import HOOKS, BaseRunner, Hook

from mmseg_guard.core.dataset import TRAIN, VAL
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.errors import Unknown
from mmseg_guard.guard.evaluation import watch_evaluation
from mmseg_guard.guard.first_validation import LiveRun, Validation, left_to_check
from mmseg_guard.guard.guard import Guard
from mmseg_guard.guard.loss_watch import Trainee
from mmseg_guard.guard.patches import PERMANENT, Patches
from mmseg_guard.guard.plan_watch import LivePlan
from mmseg_guard.guard.scoring_v0 import Scoring
from mmseg_guard.hook import GuardHook
from mmseg_guard.openmmlab.callers import calling_configs
from mmseg_guard.openmmlab.config import listed_hooks
from mmseg_guard.openmmlab.plan import v0 as plan
from mmseg_guard.openmmlab.plan.shared import rates_now
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.run import BuiltSplit, read_built
from mmseg_guard.openmmlab.registries import add_to
from mmseg_guard.openmmlab.validation_v0 import evaluation_hook, predict
from mmseg_guard.rules.learning.non_finite_loss import loss_terms


def _read_run(runner: Any, train_loader: Any, report: Report) -> RunSpec:
    splits = [BuiltSplit(VAL, hook.dataloader) for hook in runner.hooks if hasattr(hook, 'dataloader')]
    if train_loader is None:
        report.note_skipped('the training set', 'this runner does not start with it')
    else:
        splits.insert(0, BuiltSplit(TRAIN, train_loader))
    return read_built(next(calling_configs(), {}), runner.model, splits, runner.hooks, report)


class _ThrowawayMetric:
    """In 0.x the dataset is the metric. Before 0.17 it can only score a whole split, so nothing is scored."""

    def __init__(self, arguments: Mapping[str, Any], dataset: Any) -> None:
        self._dataset, self._arguments = dataset, arguments
        self._results: list[Any] = []
        # A concatenated dataset wants a result for every sample. Its members do not.
        members = getattr(dataset, 'datasets', [dataset])
        self._scorer = members[0]
        is_built_in = all(Component('', built=member).runs_built_in('pre_eval', 'evaluate') for member in members)
        self._scores = is_built_in and hasattr(dataset, 'pre_eval') and 'cityscapes' not in arguments.get('metric', ())

    def add(self, batch: Any, samples: Sequence[int], predictions: Any) -> None:
        if self._scores:
            self._results += self._dataset.pre_eval(predictions, list(samples))

    def finish(self) -> None:
        if self._scores:
            self._scorer.evaluate(self._results, **{**self._arguments, 'logger': 'silent'})


def _validation(runner: Any, model: Any) -> Validation | None:
    hook = evaluation_hook(runner)
    if hook is None:
        return None
    if not Component('', built=hook).is_built_in:
        raise left_to_check([type(hook).__name__])
    if next(model.parameters()).device.type not in ('cpu', 'cuda'):
        raise Unknown('the model is neither on a CPU nor on a CUDA device')
    new_metric = functools.partial(_ThrowawayMetric, hook.eval_kwargs)
    return Validation(hook.dataloader, functools.partial(predict, model), new_metric)


def _unwrapped(runner: Any) -> Any:
    return runner.model.module if is_module_wrapper(runner.model) else runner.model


def _trainee(runner: Any) -> Trainee:
    folders = [str(hook.out_dir) for hook in runner.hooks if getattr(hook, 'out_dir', None)]
    has_scaler = any(hasattr(hook, 'loss_scaler') for hook in runner.hooks)
    return Trainee(_unwrapped(runner), has_scaler, [*folders, runner.work_dir or ''])


def _watched_validation(
    guard: Guard, runner: Any, hook: Any, validate: Callable[..., Any], *arguments: Any, **keywords: Any
) -> Any:
    """Only the built-in hook is known to come here on every rank."""
    scores_each_batch = bool(getattr(hook, 'pre_eval', False))
    with Scoring(guard, VAL, runner.model, hook.dataloader, scores_each_batch):
        result = validate(*arguments, **keywords)
    is_shared = scores_each_batch and runner.world_size > 1
    part = Component('', built=hook)
    if is_shared and not (part.is_built_in and part.is_a('DistEvalHook')):
        guard.learning.skip_scoring(f'{part.name} shares the samples among the ranks in its own way')
    else:
        guard.learning.end_scoring(VAL, is_shared)
    return result


def _live_run(runner: Any, train_loader: Any) -> LiveRun:
    model = _unwrapped(runner)
    iterations_left = (runner.max_iters or 0) - runner.iter
    return LiveRun(model, runner.hooks, train_loader, iterations_left, functools.partial(_validation, runner, model))


def _live_plan(runner: Any, config: Any) -> LivePlan:
    has_one_optimizer = hasattr(runner.optimizer, 'param_groups')
    return LivePlan(
        plan.checkpoint_to_load(config),
        functools.partial(plan.read_schedule, runner=runner),
        functools.partial(plan.resume_wishes, config, runner),
        (lambda: rates_now(runner.optimizer.param_groups)) if has_one_optimizer else None,
    )


class SegGuardHook(GuardHook, Hook):
    """See `GuardHook` for its arguments. The runner gives ``interval`` and ``by_epoch`` to all in ``log_config``."""

    def __init__(
        self,
        scan: str | int | None = 'full',
        on_error: str = 'raise',
        ignore: Iterable[str] = (),
        interval: int | None = None,
        by_epoch: bool | None = None,
        validate_first: bool = True,
    ) -> None:
        super().__init__(scan, on_error, ignore, validate_first)
        self._guard: Guard | None = None
        self._patches = Patches()
        self._has_started = False

    def before_run(self, runner: Any) -> None:
        # A config may list the hook in both places.
        if next(hook for hook in runner.hooks if isinstance(hook, SegGuardHook)) is not self:
            return
        self._patches.close()
        self._guard = guard = Guard(self.settings, runner.work_dir, runner.logger)
        self._has_started = False
        self._patches.model_steps(runner.model, functools.partial(_checked_step, guard))
        for name in ('train', 'val'):
            self._patches.runner_stages(runner, [name], functools.partial(self._run_loop, guard, runner, name))

    def _run_loop(
        self, guard: Guard, runner: Any, name: str, loop: Callable[..., Any], loader: Any, *rest: Any, **keywords: Any
    ) -> Any:
        """No hook is shown the training loader before its first batch is loaded. The runner's loop is."""
        train_loader = getattr(loader, '_dataloader', loader) if name == 'train' else None
        self._start(runner, train_loader)
        return guard.run_stage(lambda: runner.iter + 1, loop, loader, *rest, **keywords)

    def before_train_iter(self, runner: Any) -> None:
        # For a runner with a loop of another name.
        self._start(runner, None)
        if self._guard:
            self._guard.check_rate(runner.iter)

    def _start(self, runner: Any, train_loader: Any) -> None:
        guard = self._guard
        if guard is None or self._has_started:
            return
        self._has_started = True
        guard.start(runner.model, functools.partial(_read_run, runner, train_loader))
        watch_evaluation(guard.spec, guard.check_samples)
        live_plan = functools.partial(_live_plan, runner, guard.spec.config)
        guard.get_ready(live_plan, functools.partial(_live_run, runner, train_loader))
        guard.begin_training(functools.partial(_trainee, runner), runner.iter, runner.max_iters)
        # The scores of several validation sets would be taken for those of one.
        for hook in [hook for hook in runner.hooks if hasattr(hook, 'dataloader')][:1]:
            self._patches.evaluation_hook(hook, functools.partial(_watched_validation, guard, runner, hook))

    def after_train_iter(self, runner: Any) -> None:
        if self._guard:
            self._guard.check_loss(loss_terms(runner.outputs.get('log_vars', {})), runner.iter + 1)

    def after_run(self, runner: Any) -> None:
        self._patches.close()
        if self._guard and self._has_started:
            self._guard.finish()


def _checked_step(guard: Guard, step: Callable[..., Any], batch: Any, *arguments: Any, **keywords: Any) -> Any:
    """The `val` step of a workflow computes the loss, just as training does."""
    guard.check_batch(batch, TRAIN)
    outputs = step(batch, *arguments, **keywords)
    guard.end_training_step()
    return outputs


def _add_listed_hook(call_hooks: Callable[..., Any], runner: Any, fn_name: str, **keywords: Any) -> Any:
    """mmseg 0.18 and earlier, and their forks, ignore ``custom_hooks`` without a word."""
    if fn_name == 'before_run' and not any(isinstance(hook, SegGuardHook) for hook in runner.hooks):
        listed = [arguments for config in calling_configs() for arguments in listed_hooks(config)]
        if listed:
            runner.register_hook(SegGuardHook(**listed[0]))
    return call_hooks(runner, fn_name, **keywords)


add_to(HOOKS, SegGuardHook)
PERMANENT.hook_calls(BaseRunner, _add_listed_hook)
