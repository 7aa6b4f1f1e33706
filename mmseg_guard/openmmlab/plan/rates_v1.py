"""The rate over a whole run of mmengine, found by stepping copies of its real schedulers."""

from __future__ import annotations

import copy
import itertools
import warnings
from types import SimpleNamespace
from typing import Any, Iterator, Mapping, Sequence

import torch
from mmengine.optim import _ParamScheduler
from mmengine.registry import PARAM_SCHEDULERS

from mmseg_guard.core.schedule import Rates, Scheduler, curve_points
from mmseg_guard.errors import Unknown
from mmseg_guard.openmmlab.plan.shared import Length

# Each takes a few microseconds, and training waits for them.
MOST_ITERATIONS = 2_000_000
_KEY = 'param_scheduler'


def build_schedulers(config: Any, length: Length, epoch_length: int, saved: Sequence[Mapping[str, Any]]) -> list[Any]:
    """As the runner does, on an optimizer of one parameter. ``saved`` are their states in a checkpoint to resume."""
    settings = config.optim_wrapper['optimizer']
    optimizer = torch.optim.Optimizer.__new__(torch.optim.Optimizer)
    optimizer.defaults = {'momentum': 0.0, **settings}
    optimizer.param_groups = [dict(optimizer.defaults)]
    listed = config.get(_KEY) or []
    if isinstance(listed, Mapping):
        listed = [listed]
    schedulers = []
    for entry in listed:
        end = (length.epochs or 1) if entry.get('by_epoch', True) else length.iterations
        given = {'optimizer': optimizer, 'epoch_length': epoch_length}
        schedulers.append(PARAM_SCHEDULERS.build({'end': end, **copy.deepcopy(entry)}, default_args=given))
    for scheduler, state in zip(schedulers, saved):
        scheduler.load_state_dict({**state, 'base_values': state['base_values'][-1:]})
        if scheduler.param_name == 'lr':
            optimizer.param_groups[0].update(lr=state['_last_value'][-1], initial_lr=state['base_values'][-1])
    return schedulers


def _copy_for(scheduler: Any, optimizer: Any) -> Any:
    """Its ``step`` only assigns to the copy, and to the optimizer that it is given."""
    stand_in = copy.copy(scheduler)
    stand_in.optimizer, stand_in.base_values, stand_in.verbose = optimizer, scheduler.base_values[-1:], False
    return stand_in


def _described(scheduler: Any, key: str) -> Scheduler:
    first_factor = getattr(scheduler, 'start_factor', getattr(scheduler, 'factor', 1))
    warms_up = scheduler.begin == 0 and first_factor < getattr(scheduler, 'end_factor', 1)
    return Scheduler(key, type(scheduler).__name__, scheduler.begin, scheduler.end, scheduler.by_epoch, warms_up)


def _steps(scheduler: Any, group: dict[str, Any]) -> Iterator[None]:
    """One step for each ``next``. The built-in ``step`` spends most of its time on what only a real run needs."""
    if type(scheduler).step is not _ParamScheduler.step:
        while True:
            yield scheduler.step()
    next_value = scheduler._get_value
    for step in itertools.count(scheduler._global_step + 1):
        if scheduler.begin <= step < scheduler.end:
            scheduler._global_step = step
            scheduler.last_step += 1
            (group['lr'],) = next_value()
        yield


def _every_rate(schedulers: Sequence[Any], group: dict[str, Any], length: Length, start: int) -> list[float]:
    by_iteration = [_steps(scheduler, group) for scheduler in schedulers if not scheduler.by_epoch]
    by_epoch = [_steps(scheduler, group) for scheduler in schedulers if scheduler.by_epoch]
    rates, per_epoch = [group['lr']], length.per_epoch
    for done in range(start + 1, length.iterations):
        for steps in by_iteration:
            next(steps)
        if done % per_epoch == 0:
            for steps in by_epoch:
                next(steps)
        rates.append(group['lr'])
    return rates


def work_out_rates(
    schedulers: Sequence[Any], group: Mapping[str, Any], length: Length, start: int, is_listed: bool
) -> Rates:
    """``group`` is the optimizer's last, which mmengine keeps free of multipliers. Raises ``Unknown``."""
    if length.iterations - start > MOST_ITERATIONS:
        raise Unknown(f'the run has more than {MOST_ITERATIONS:,} iterations')
    if any(getattr(scheduler, 'need_val_args', False) for scheduler in schedulers):
        raise Unknown('it follows the scores of validation')
    own = {name: value for name, value in group.items() if name != 'params'}
    optimizer = SimpleNamespace(param_groups=[own], step=None, _global_step=0)
    keys = [f'{_KEY}.{index}' for index in range(len(schedulers))] if is_listed else [_KEY]
    of_the_rate = {key: scheduler for key, scheduler in zip(keys, schedulers) if scheduler.param_name == 'lr'}
    stand_ins = [_copy_for(scheduler, optimizer) for scheduler in of_the_rate.values()]
    base = float(own.get('initial_lr', own['lr']))
    with warnings.catch_warnings():
        # They warn that the optimizer has taken no step.
        warnings.simplefilter('ignore')
        try:
            rates = _every_rate(stand_ins, own, length, start)
        except (ArithmeticError, ValueError) as error:
            raise Unknown(f'a scheduler raises before the end ({error})') from None
    curve = [(point, float(rates[point - start])) for point in curve_points(start, length.iterations)]
    described = [_described(scheduler, key) for key, scheduler in of_the_rate.items()]
    return Rates(base, curve, float(max(rates, default=0)), described)
