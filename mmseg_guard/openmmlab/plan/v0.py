"""The schedule of a run of mmcv 1.x. A built runner outranks the config."""

from __future__ import annotations

import copy
import functools
import os
from types import SimpleNamespace
from typing import Any, Mapping

from mmcv.runner import HOOKS, get_dist_info

from mmseg_guard.core.config_files import is_written_as_true
from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.core.dataset import VAL
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.core.schedule import Rates, Recurring, ResumeWish, Schedule, Scheduler, curve_points
from mmseg_guard.data.checkpoint import read_skeleton
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.openmmlab.config import command_line_overrides
from mmseg_guard.openmmlab.plan import shared
from mmseg_guard.openmmlab.plan.shared import Length, times_due
from mmseg_guard.openmmlab.read.components import Component

_RUNNERS = ('IterBasedRunner', 'EpochBasedRunner')


def checkpoint_to_load(config: Any, runner: Any = None) -> tuple[str, str] | None:
    """The setting by which ``train_segmentor`` fills the whole model, and its file."""
    return next(((key, str(config[key])) for key in ('resume_from', 'load_from') if config.get(key)), None)


def resume_wishes(config: Any, runner: Any = None) -> list[ResumeWish]:
    """Empty for a run that resumes."""
    if config.get('resume_from') or (runner and (runner.iter or config.get('auto_resume'))):
        return []
    wishes = []
    if config.get('resume'):
        checkpoint = config.get('load_from') or ''
        flag = '--resume-from' if checkpoint else '--auto-resume'
        wishes.append(ResumeWish('resume', flag, checkpoint, is_unknown=True, is_proven=bool(runner)))
    if runner:
        was_asked = is_written_as_true(config, 'auto_resume') or 'auto_resume=True' in command_line_overrides()
    else:
        was_asked = config.get('auto_resume')
    if was_asked:
        wishes.append(ResumeWish('auto_resume', '--auto-resume', is_proven=bool(runner)))
    return wishes


def _rate_hook_settings(config: Any, counts_epochs: bool) -> dict[str, Any]:
    """As the runner completes them."""
    settings = copy.deepcopy(dict(config['lr_config']))
    policy = settings.pop('policy', '')
    name = policy.title() if policy == policy.lower() else policy
    return {'type': f'{name}LrUpdaterHook', **({} if counts_epochs else {'by_epoch': False}), **settings}


def _work_out_rates(hook: Any, base: float, length: Length, start: int, is_new: bool) -> Rates:
    """mmcv's hooks compute the rate from the iteration alone, so a copy is asked at some of them."""
    group = {'lr': base}
    runner: Any = SimpleNamespace(optimizer=SimpleNamespace(param_groups=[group]), data_loader=range(length.per_epoch))
    runner.max_iters, runner.max_epochs = length.iterations, length.epochs
    hook = copy.copy(hook)
    if is_new:
        hook.before_run(runner)
    else:
        hook.base_lr = [base]

    def rate_at(iteration: int) -> float:
        runner.iter, runner.epoch = iteration, iteration // length.per_epoch
        if length.epochs:
            hook.before_train_epoch(runner)
        hook.before_train_iter(runner)
        return float(group['lr'])

    try:
        curve = [(point, rate_at(point)) for point in curve_points(start, length.iterations)]
    except (ArithmeticError, AssertionError, TypeError, ValueError) as error:
        raise Unknown(f'lr_config raises before the end ({describe_error(error)})') from None
    rates = [rate for _, rate in curve]
    schedulers = []
    if hook.warmup:
        by_epoch = bool(hook.warmup_by_epoch)
        end = hook.warmup_epochs if by_epoch else hook.warmup_iters
        schedulers.append(Scheduler('lr_config', 'the warm-up', 0, end, by_epoch, True, 'warmup_iters'))
        if start <= hook.warmup_iters < length.iterations:
            rates.append(rate_at(hook.warmup_iters))
    return Rates(hook.base_lr[0], curve, max(rates, default=0), schedulers)


class _Reader:
    def __init__(self, spec: RunSpec, report: Report, runner: Any) -> None:
        self._spec, self._config, self._report, self._runner = spec, spec.config, report, runner
        self._tree = ConfigTree.of(spec.config)
        settings = self._config.get('runner') or {'type': _RUNNERS[0], 'max_iters': self._config.get('total_iters')}
        self._loop = Component('runner', settings, runner)
        if not self._loop.is_a(*_RUNNERS) or not self._loop.runs_built_in('run'):
            raise Unknown(f'{self._loop.name} runs its loop in its own way')
        self._built_hooks = [Component('', built=hook) for hook in runner.hooks] if runner else []
        in_config = self._tree.get('data.train_dataloader.samples_per_gpu', self._tree.get('data.samples_per_gpu'))
        self._batch_size = spec.batch_size or in_config
        self._length = self._read_length()
        self._start = runner.iter if runner else self._saved_iteration()

    def _read_length(self) -> Length:
        loop = self._loop
        name = 'max_epochs' if loop.is_a('EpochBasedRunner') else 'max_iters'
        if not isinstance(loop.get(name), int):
            raise Unknown(f'runner.{name} is no whole number')
        if name == 'max_iters':
            return Length('runner.max_iters', loop.get(name), None)
        if self._runner:
            return Length('runner.max_epochs', self._runner.max_iters, loop.get(name))
        per_epoch = shared.batches_in_an_epoch(self._spec, self._batch_size, drops_last=True)
        return Length('runner.max_epochs', loop.get(name) * per_epoch, loop.get(name))

    def _saved_iteration(self) -> int:
        source = self._config.get('resume_from')
        return read_skeleton(source).get('meta', {}).get('iter', 0) if source else 0

    def _hook(self, key: str, kind: str, defaults: Mapping[str, Any]) -> Component | None:
        """The built hook of this kind, or else its settings. None if the run has none."""
        if self._runner:
            built = [hook.built for hook in self._built_hooks if hook.is_a(kind, f'Dist{kind}')]
            return Component(key, built=built[0]) if built else None
        if self._config.get(key) is None:
            return None
        return Component(key, {'type': kind, **defaults, **self._config[key]}, registry='HOOKS')

    def schedule(self) -> Schedule:
        length = self._length
        evaluation = self._hook('evaluation', 'EvalHook', {'interval': 1})
        if not self._runner and not self._tree.get('data.val'):
            evaluation = None
        saver = self._hook('checkpoint_config', 'CheckpointHook', {'by_epoch': bool(length.epochs)})
        return Schedule(
            length.iterations,
            length.key,
            length.epochs,
            self._start,
            self._batch_size,
            get_dist_info()[1] if self._runner else 1,
            rates=self._rates(),
            validations=self._validations(evaluation) if evaluation else None,
            checkpoints=self._checkpoints(saver) if saver and saver.is_built_in else None,
            best_by=shared.best_scores(evaluation and evaluation.get('save_best')),
            best_key='evaluation.save_best',
            scores=self._scores(),
            config=self._tree,
        )

    def _rates(self) -> Rates | None:
        try:
            rates = self._built_rates() if self._runner else self._new_rates()
        except Unknown as reason:
            self._report.note_skipped('the learning rate', str(reason))
            return None
        is_certain = not shared.may_set_the_rate(self._spec.parts.hooks)
        return Rates(rates.base, rates.curve, rates.peak, rates.schedulers, is_certain)

    def _constant(self, rate: float) -> Rates:
        return Rates(rate, [(point, rate) for point in curve_points(self._start, self._length.iterations)], rate)

    def _built_rates(self) -> Rates:
        optimizer = self._runner.optimizer
        if not hasattr(optimizer, 'param_groups'):
            raise Unknown('the run has several optimizers')
        starts = [group.get('initial_lr', group['lr']) for group in optimizer.param_groups]
        base = optimizer.defaults.get('lr') if optimizer.defaults.get('lr') in starts else max(starts)
        hook = self._hook('lr_config', 'LrUpdaterHook', {})
        if hook is None:
            return self._constant(base)
        if not hook.is_built_in:
            raise Unknown(f'{hook.name} is custom code, so the real rate is watched')
        return _work_out_rates(hook.built, base, self._length, self._start, is_new=False)

    def _new_rates(self) -> Rates:
        base = self._tree.get('optimizer.lr')
        if not isinstance(base, (int, float)):
            raise Unknown('optimizer.lr is not a number in the config')
        if self._config.get('lr_config') is None:
            return self._constant(base)
        settings = _rate_hook_settings(self._config, bool(self._length.epochs))
        hook = Component('lr_config', settings, registry='HOOKS')
        custom = [] if hook.is_built_in else [hook.name]
        return self._spec.try_out(functools.partial(self._rates_of_a_new_hook, settings, base), custom)

    def _rates_of_a_new_hook(self, settings: dict[str, Any], base: float) -> Rates:
        try:
            hook = HOOKS.get(settings.pop('type'))(**settings)
            return _work_out_rates(hook, base, self._length, self._start, is_new=True)
        except Unknown:
            raise
        except Exception as error:
            # The rehearsal builds it as the runner does, and names the cause.
            raise Unknown(f'lr_config needs the real run ({describe_error(error)})') from None

    def _validations(self, evaluation: Component) -> Recurring:
        by_epoch = bool(evaluation.get('by_epoch') if self._runner else self._length.epochs)
        interval, first = evaluation.get('interval'), evaluation.get('start')
        units = self._units(by_epoch)
        count = times_due(units, interval, first or 0, at_the_end=False)
        if first and first >= units.stop:
            return Recurring('evaluation.start', first, by_epoch, 0)
        return Recurring('evaluation.interval', interval, by_epoch, count)

    def _units(self, by_epoch: bool) -> range:
        """The runner of iterations never ends an epoch of training."""
        if by_epoch and not self._length.epochs:
            return range(0)
        return self._length.units(self._start, by_epoch)

    def _checkpoints(self, saver: Component) -> Recurring:
        by_epoch, interval = bool(saver.get('by_epoch')), saver.get('interval')
        count = times_due(self._units(by_epoch), interval, 0, bool(saver.get('save_last')))
        return Recurring('checkpoint_config.interval', interval, by_epoch, count)

    def _scores(self) -> tuple[str, ...]:
        datasets = self._spec.split(VAL)
        if len(datasets) != 1 or datasets[0].custom_metric:
            return ()
        names = shared.score_names(self._tree.get('evaluation.metric', 'mIoU'))
        of_a_class = [f'{name[1:]}.{label}' for name in names[1:] for label in datasets[0].class_names or ()]
        return (*names, *of_a_class)


def read_schedule(spec: RunSpec, report: Report, runner: Any = None) -> Schedule | None:
    """None for a config that does not train. Raises ``Unknown``."""
    if runner is None and not ConfigTree.of(spec.config).get('data.train'):
        return None
    return _Reader(spec, report, runner).schedule()


def load_weights(model: Any, source: str) -> None:
    """As the runner fills the whole model."""
    from mmcv.runner import load_checkpoint

    load_checkpoint(model, os.fspath(source), map_location='cpu')


def read_file(source: str) -> None:
    """Raises if a remote file is not downloaded and cannot be."""
    from mmcv.runner.checkpoint import _load_checkpoint

    _load_checkpoint(source, map_location='cpu')
