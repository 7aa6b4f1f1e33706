"""The schedule of a logged run, from the config that it prints and the rates that it really had."""

from __future__ import annotations

import bisect
from typing import Iterator

from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.core.schedule import Rates, ResumeWish, Schedule, Scheduler, curve_points
from mmseg_guard.system.training_log import LoggedRun

_LENGTH_KEYS = ('train_cfg.max_iters', 'runner.max_iters', 'total_iters', 'train_cfg.max_epochs', 'runner.max_epochs')
# With fewer, the lines of a log do not show the course of the rate.
_FEWEST_RATES = 3
# mmengine's own end for a scheduler that is given none.
_NO_END = 10**9


def _schedulers(config: ConfigTree) -> Iterator[Scheduler]:
    for part in config.parts('param_scheduler'):
        given = part.arguments
        ends = given.get('begin', 0), given.get('end', _NO_END)
        if part.name.endswith('LR') and all(isinstance(end, int) for end in ends):
            warms_up = part.name == 'LinearLR' and given.get('start_factor', 0) < given.get('end_factor', 1)
            yield Scheduler(part.key, part.name, *ends, given.get('by_epoch', True), warms_up)
    if config.get('lr_config.warmup') and isinstance(config.get('lr_config.warmup_iters'), int):
        by_epoch = bool(config.get('lr_config.warmup_by_epoch'))
        yield Scheduler(
            'lr_config', 'the warm-up', 0, config.get('lr_config.warmup_iters'), by_epoch, True, 'warmup_iters'
        )


def _rates(run: LoggedRun, iterations: int) -> Rates | None:
    steps = [step for step in run.steps if 'lr' in step.values]
    logged_at = [step.iteration for step in steps]
    # A part of a log does not show the rates before it.
    if len(steps) < _FEWEST_RATES or logged_at != sorted(logged_at) or not run.config:
        return None
    rates = [step.values.get('base_lr', step.values['lr']) for step in steps]
    config = run.config
    base = config.get('optim_wrapper.optimizer.lr', config.get('optimizer.lr'))
    has_multipliers = config.get('optim_wrapper.paramwise_cfg') or config.get('optimizer.paramwise_cfg')
    if not isinstance(base, (int, float)) or (has_multipliers and 'base_lr' not in steps[0].values):
        # The log shows the rate of the first parameter.
        base = max(rates)
    seen = [point for point in curve_points(run.start, iterations) if point < logged_at[-1]]
    curve = [(point, rates[bisect.bisect_right(logged_at, point)]) for point in seen]
    return Rates(base, curve, max(rates), list(_schedulers(config)), is_certain=False) if curve else None


def logged_schedule(run: LoggedRun) -> Schedule | None:
    """None for a test, and for a log that does not tell the length of its run."""
    config = run.config
    key = next((key for key in _LENGTH_KEYS if isinstance(config.get(key), int)), '')
    epochs = config.get(key) if key.endswith('epochs') else None
    if not (run.steps or run.start) or not key or (epochs and not run.steps):
        return None
    iterations = epochs * run.steps[0].length if epochs else config.get(key)
    is_endless = epochs and config.get('train_dataloader.sampler.type') == 'InfiniteSampler'
    return Schedule(
        iterations,
        key,
        epochs,
        run.start,
        endless_sampler='train_dataloader.sampler' if is_endless else '',
        rates=_rates(run, iterations),
        config=config,
    )


def logged_wishes(run: LoggedRun) -> list[ResumeWish]:
    """mmseg 1.x does not read ``resume_from``. A wish that train.py has overwritten is not in the log."""
    checkpoint = run.config.get('resume_from')
    if run.start or not (run.steps and checkpoint and run.config.get('train_dataloader')):
        return []
    return [ResumeWish('resume_from', '--resume', str(checkpoint), is_unknown=True, is_proven=True)]
