"""The schedule of a run of mmengine. A built runner outranks the config."""

from __future__ import annotations

import dataclasses
import functools
import os
from typing import Any, Iterator, Mapping, Sequence

from mmengine.dist import get_world_size
from mmengine.runner import find_latest_checkpoint

from mmseg_guard.core.config_files import is_written_as_true
from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.core.schedule import Rates, Recurring, ResumeWish, Schedule
from mmseg_guard.data.checkpoint import read_skeleton
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.openmmlab.config import command_line_overrides
from mmseg_guard.openmmlab.plan import shared
from mmseg_guard.openmmlab.plan.rates_v1 import build_schedulers, work_out_rates
from mmseg_guard.openmmlab.plan.shared import Length, times_due
from mmseg_guard.openmmlab.read.components import Component, is_list, parts
from mmseg_guard.openmmlab.validation_v1 import validates_at_the_end

_LOOPS = {True: 'EpochBasedTrainLoop', False: 'IterBasedTrainLoop'}
_DEFAULT_HOOKS = {
    'checkpoint': {'type': 'CheckpointHook', 'interval': 1},
    'param_scheduler': {'type': 'ParamSchedulerHook'},
}


def checkpoint_to_load(config: Any, runner: Any = None) -> tuple[str, str] | None:
    """The setting by which the runner fills the whole model, and its file."""
    source = runner._load_from if runner else config.get('load_from')
    if source:
        return 'load_from', str(source)
    resumes = runner._resume if runner else config.get('resume')
    work_dir = runner.work_dir if runner else config.get('work_dir')
    if resumes and work_dir and os.path.isfile(os.path.join(work_dir, 'last_checkpoint')):
        return 'resume', str(find_latest_checkpoint(work_dir))
    return None


def resume_wishes(config: Any, runner: Any = None) -> list[ResumeWish]:
    """Empty for a run that resumes."""
    if runner and (runner._resume or runner.iter):
        return []
    wishes = []
    for key in ('resume_from', 'auto_resume'):
        if config.get(key) and not config.get('resume'):
            checkpoint = config[key] if isinstance(config[key], str) else ''
            wishes.append(ResumeWish(key, '--resume', checkpoint, is_unknown=True, is_proven=bool(runner)))
    if runner:
        was_asked = is_written_as_true(config, 'resume') or 'resume=True' in command_line_overrides()
    else:
        was_asked = config.get('resume')
    if was_asked:
        wishes.append(ResumeWish('resume', '--resume', is_proven=bool(runner)))
    return wishes


class _Reader:
    def __init__(self, spec: RunSpec, report: Report, runner: Any) -> None:
        self._spec, self._config, self._report, self._runner = spec, spec.config, report, runner
        self._tree = ConfigTree.of(spec.config)
        settings = dict(self._config.get('train_cfg') or {})
        settings.setdefault('type', _LOOPS[bool(settings.get('by_epoch'))])
        self._loop = Component('train_cfg', settings, runner and runner.train_loop, 'LOOPS')
        if not self._loop.is_a(*_LOOPS.values()) or not self._loop.runs_built_in('run', 'run_epoch'):
            raise Unknown(f'{self._loop.name} runs its loop in its own way')
        self._hooks = list(self._read_hooks())
        self._batch_size = spec.batch_size or self._tree.get('train_dataloader.batch_size')
        self._length = self._read_length()
        self._saved = self._read_saved()
        self._start = runner.iter if runner else self._saved.get('meta', {}).get('iter', 0)

    def _read_hooks(self) -> Iterator[Component]:
        if self._runner:
            yield from (Component('default_hooks.checkpoint', built=hook) for hook in self._runner.hooks)
            return
        for name, settings in {**_DEFAULT_HOOKS, **(self._config.get('default_hooks') or {})}.items():
            if settings is not None:
                yield Component(f'default_hooks.{name}', settings, registry='HOOKS')
        yield from self._spec.parts.hooks

    def _epoch_length(self) -> int:
        drops_last = self._tree.get('train_dataloader.drop_last', False)
        return shared.batches_in_an_epoch(self._spec, self._batch_size, drops_last)

    def _read_length(self) -> Length:
        loop = self._loop
        counts_epochs = loop.is_a('EpochBasedTrainLoop')
        name = 'max_epochs' if counts_epochs else 'max_iters'
        if not isinstance(loop.get(name), (int, float)):
            raise Unknown(f'train_cfg.{name} is no number')
        length = int(loop.get(name))
        if not counts_epochs:
            return Length('train_cfg.max_iters', length, None)
        iterations = loop.get('max_iters') if self._runner else length * self._epoch_length()
        return Length('train_cfg.max_epochs', iterations, length)

    def _read_saved(self) -> Mapping[str, Any]:
        """What `check` needs of a checkpoint to resume. The trial of the weights tells why one cannot be read."""
        checkpoint = checkpoint_to_load(self._config)
        if self._runner or not (self._config.get('resume') and checkpoint):
            return {}
        return read_skeleton(checkpoint[1])

    def schedule(self) -> Schedule:
        length = self._length
        savers = [hook for hook in self._hooks if hook.is_a('CheckpointHook')]
        saver = savers[0] if len(savers) == 1 and savers[0].is_built_in else None
        return Schedule(
            length.iterations,
            length.key,
            length.epochs,
            self._start,
            self._batch_size,
            get_world_size() if self._runner else 1,
            self._endless_sampler(),
            self._rates(),
            self._validations(),
            self._checkpoints(saver) if saver else None,
            shared.best_scores(saver and saver.get('save_best')),
            f'{saver.key}.save_best' if saver else '',
            self._scores(),
            self._tree,
        )

    def _endless_sampler(self) -> str:
        key = 'train_dataloader.sampler'
        built = self._runner and getattr(self._loop.built.dataloader, 'sampler', None)
        sampler = Component(key, self._tree.get(key), built, 'DATA_SAMPLERS')
        is_endless = sampler.is_a('InfiniteSampler') and sampler.runs_built_in('__iter__')
        return key if is_endless and self._length.epochs else ''

    def _rates(self) -> Rates | None:
        built = self._runner and self._runner.param_schedulers
        schedulers = parts('param_scheduler', self._config.get('param_scheduler'), built, 'PARAM_SCHEDULERS')
        custom = [scheduler.name for scheduler in schedulers if not scheduler.is_built_in]
        try:
            if self._runner and custom:
                raise Unknown(f'{custom[0]} is custom code, so the real rate is watched')
            rates = self._spec.try_out(functools.partial(self._step_schedulers, bool(custom)), custom)
        except Unknown as reason:
            self._report.note_skipped('the learning rate', str(reason))
            return None
        has_other_rates = any(
            part.get('lr') for part in self._tree.get('optim_wrapper.paramwise_cfg.custom_keys', {}).values()
        )
        is_certain = not (custom or has_other_rates or shared.may_set_the_rate(self._hooks))
        return dataclasses.replace(rates, is_certain=is_certain)

    def _step_schedulers(self, has_custom: bool) -> Rates:
        schedulers, group = self._built_schedulers() if self._runner else self._new_schedulers()
        if not any(hook.is_a('ParamSchedulerHook') for hook in self._hooks):
            schedulers = []
        is_listed = is_list(self._config.get('param_scheduler'))
        try:
            return work_out_rates(schedulers, group, self._length, self._start, is_listed)
        except (AttributeError, KeyError, TypeError) as error:
            if not has_custom:
                raise
            raise Unknown(f'its scheduler needs the real run ({describe_error(error)})') from None

    def _built_schedulers(self) -> tuple[Sequence[Any], Mapping[str, Any]]:
        wrapper, schedulers = self._runner.optim_wrapper, self._runner.param_schedulers or []
        if isinstance(schedulers, Mapping) or type(wrapper).__name__ == 'OptimWrapperDict':
            raise Unknown('the run has several optimizers')
        return schedulers, wrapper.param_groups[-1]

    def _new_schedulers(self) -> tuple[Sequence[Any], Mapping[str, Any]]:
        rate = self._tree.get('optim_wrapper.optimizer.lr')
        if not isinstance(rate, (int, float)):
            raise Unknown('optim_wrapper.optimizer.lr is not a number in the config')
        converts = any(part.arguments.get('convert_to_iter_based') for part in self._tree.parts('param_scheduler'))
        epoch_length = self._epoch_length() if converts else 1
        saved = self._saved.get('param_schedulers') or ()
        try:
            schedulers = build_schedulers(self._config, self._length, epoch_length, saved)
        except Exception as error:
            # The rehearsal builds them as the runner does, and names the cause.
            raise Unknown(f'the schedulers cannot be built ({describe_error(error)})') from None
        return schedulers, schedulers[0].optimizer.param_groups[0] if schedulers else {'lr': rate}

    def _validations(self) -> Recurring | None:
        loop, by_epoch = self._loop, bool(self._length.epochs)
        validates = self._runner._val_loop if self._runner else self._config.get('val_cfg')
        if validates is None:
            return None
        units, begin = self._length.units(self._start, by_epoch), int(loop.get('val_begin', 1))
        stages = [(0, loop.get('val_interval')), *(loop.config.get('dynamic_intervals') or ())]
        ends = [milestone - 1 for milestone, _ in stages[1:]] + [units.stop]
        count, first = 0, max(units.start, begin)
        for (_, interval), end in zip(stages, ends):
            is_last = end >= units.stop
            count += times_due(range(first, min(end, units.stop)), int(interval), 0, is_last and validates_at_the_end())
            first = max(first, end)
        if begin >= units.stop:
            return Recurring('train_cfg.val_begin', begin, by_epoch, 0)
        return Recurring('train_cfg.val_interval', int(stages[0][1]), by_epoch, count)

    def _checkpoints(self, saver: Component) -> Recurring:
        by_epoch, interval = bool(saver.get('by_epoch')), int(saver.get('interval'))
        units = self._length.units(self._start, by_epoch)
        count = times_due(units, interval, saver.get('save_begin', 0), bool(saver.get('save_last')))
        return Recurring(f'{saver.key}.interval', interval, by_epoch, count)

    def _scores(self) -> tuple[str, ...]:
        loop = self._runner and self._runner._val_loop
        built = getattr(getattr(loop, 'evaluator', None), 'metrics', None)
        metrics = parts('val_evaluator', self._config.get('val_evaluator'), built, 'METRICS')
        hooks_add_none = all(hook.runs_built_in('after_val_epoch') for hook in self._hooks)
        if len(metrics) != 1 or not hooks_add_none or self._spec.custom_predictors:
            return ()
        metric = metrics[0]
        if not (metric.is_a('IoUMetric') and metric.is_built_in) or metric.get('format_only'):
            return ()
        names = shared.score_names(metric.get('metrics') or metric.get('iou_metrics'))
        prefix = f'{metric.get("prefix")}/' if metric.get('prefix') else ''
        return tuple(prefix + name for name in names)


def read_schedule(spec: RunSpec, report: Report, runner: Any = None) -> Schedule | None:
    """None for a config that does not train. Raises ``Unknown``."""
    if runner is None and spec.config.get('train_cfg') is None:
        return None
    return _Reader(spec, report, runner).schedule()


def load_weights(model: Any, source: str) -> None:
    """As the runner fills the whole model."""
    from mmengine.runner import load_checkpoint

    load_checkpoint(model, source, map_location='cpu')


def read_file(source: str) -> None:
    """Raises if a remote file is not downloaded and cannot be."""
    from mmengine.runner import CheckpointLoader

    CheckpointLoader.load_checkpoint(source, map_location='cpu')
