"""The schedule does not fit the length of the run.

## What goes wrong

| The run | Usual cause |
|---|---|
| Stays at the tiny first rate of its warm-up | It lacks `by_epoch=False`, and so counts epochs |
| Ends before its warm-up does | `max_iters` was lowered |
| Trains at a rate of about 0 from some point on | `max_iters` was raised, and the schedule's `end` was not |
| Ends with no validation, or no checkpoint | The interval is longer than the run |

## How it is detected

Copies of the real schedulers are stepped through the whole run. With a custom scheduler, the hook watches the real
rate. A rate is about 0 below 1/2000 of the optimizer's. It is reported where that lasts for a quarter of the run, or
where the schedule has ended at under 5% of its peak with a tenth of the run to go.

It is an error if the rate is exactly 0 throughout, and otherwise a warning.

## How to fix it

Set the key that the help names. The lines `rate:` and `results:` of the plan then show what the run will do.
"""

from __future__ import annotations

import dataclasses
from typing import Iterator

from mmseg_guard.common.wording import count, percent, rate_text
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.findings import ERROR, WARNING, Finding, Severity
from mmseg_guard.core.schedule import Rates, Recurring, Schedule, Scheduler, curve_points
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.remedies import all_of, set_value

CODE = 'schedule-mismatch'
# Three steps of a tenth each are a usual schedule, and end above this.
_ABOUT_ZERO = 1 / 2000
_MUCH_OF_THE_RUN = 0.25
# mmseg's own schedules end at 1% of their peak. Once they have ended, less of the run is worth a word.
_SPENT, _LEFT_AFTER_THE_END = 0.05, 0.1
# A warm-up that ends with the run has come this far.
_NEARLY_WARM = 0.9
# The share of a run that its warm-up usually takes, at most.
_WARM_UP_SHARE = 0.1
_LOOK_AT_IT = Remedy('make the schedule as long as the run')


def _finding(message: str, found: str, origin: str, remedy: Remedy, severity: Severity = WARNING) -> Finding:
    effect = 'no crash; the model learns little or nothing in that time'
    return Finding(
        CODE, severity, message, remedy.words, (), remedy.keys, found, '', origin, '', effect, fix=remedy.fix
    )


def _length(schedule: Schedule, by_epoch: bool) -> int:
    return (schedule.epochs or 1) if by_epoch else schedule.iterations


def _unit(by_epoch: bool) -> str:
    return 'epoch' if by_epoch else 'iteration'


def _counts_the_wrong_unit(schedule: Schedule, scheduler: Scheduler) -> bool:
    return scheduler.by_epoch and not schedule.epochs and scheduler.end_argument == 'end'


def _shorter_warm_up(schedule: Schedule, rates: Rates, warm_up: Scheduler) -> Remedy:
    # A linear warm-up needs a first and a last step.
    end = max(2, round(_length(schedule, warm_up.by_epoch) * _WARM_UP_SHARE))
    changes = [set_value(f'{warm_up.key}.{warm_up.end_argument}', end)]
    for later in rates.schedulers:
        if later.begin == warm_up.end and later.by_epoch == warm_up.by_epoch:
            last = max(end + 2, _length(schedule, later.by_epoch))
            changes += [set_value(f'{later.key}.begin', end), set_value(f'{later.key}.end', last)]
    return all_of(changes, 'shorten the warm-up', safe=False)


def _unfinished_warm_up(schedule: Schedule, rates: Rates) -> Finding | None:
    first, (last_seen, last) = rates.curve[0][1], rates.curve[-1]
    if last_seen < schedule.iterations - 1 or rates.peak >= _NEARLY_WARM * rates.base:
        return None
    unfinished = [one for one in rates.schedulers if one.warms_up and one.end > _length(schedule, one.by_epoch)]
    is_seen_rising = not rates.schedulers and first < last == rates.peak
    if not (unfinished or is_seen_rising):
        return None
    origin, remedy = '', Remedy('make the warm-up shorter than the run')
    for warm_up in unfinished[:1]:
        run = count(_length(schedule, warm_up.by_epoch), _unit(warm_up.by_epoch))
        origin = f'{warm_up.name} lasts {count(warm_up.end, _unit(warm_up.by_epoch))}, and the run has {run}'
        remedy = _shorter_warm_up(schedule, rates, warm_up)
        if _counts_the_wrong_unit(schedule, warm_up):
            origin = f'{warm_up.name} counts epochs, which is the default, and this loop counts iterations'
            wrong = [one for one in rates.schedulers if _counts_the_wrong_unit(schedule, one)]
            changes = [set_value(f'{one.key}.by_epoch', False) for one in wrong]
            remedy = all_of(changes, 'count the schedule in iterations', safe=True)
    found = f"the rate is {rate_text(rates.peak)} at most; the optimizer's is {rate_text(rates.base)}"
    return _finding('the warm-up never ends', found, origin, remedy)


def _share_at_most(schedule: Schedule, rates: Rates, limit: float) -> float:
    """Of the whole run, whose later rates may not have been seen yet."""
    points = curve_points(schedule.start, schedule.iterations)
    # A schedule may begin or end at 0, which is a large share of a run of a few steps.
    inner = [rate for point, rate in rates.curve if point not in (0, points[-1])]
    return sum(rate <= limit for rate in inner) / len(points)


def _ended_early(schedule: Schedule, rates: Rates) -> Finding | None:
    decays = [one for one in rates.schedulers if not one.warms_up]
    if not decays:
        return None
    last = max(decays, key=lambda one: one.end / _length(schedule, one.by_epoch))
    length, unit, rate = _length(schedule, last.by_epoch), _unit(last.by_epoch), rates.curve[-1][1]
    if last.end > (1 - _LEFT_AFTER_THE_END) * length or rate > _SPENT * max(rates.peak, rates.base):
        return None
    remedy = set_value(f'{last.key}.end', length)
    if schedule.start:
        words = (
            f'{remedy.words}\nand start from load_from without resuming, since resuming brings the old schedule back'
        )
        remedy = Remedy(words, remedy.keys)
    found = f'the rate is {rate_text(rate)} from {unit} {last.end:,} to {length:,}'
    origin = f'{last.name} ends at {unit} {last.end:,}, and {schedule.length_key} goes on'
    return _finding('the schedule ends long before the run', found, origin, remedy)


def _idle(schedule: Schedule, rates: Rates) -> Finding | None:
    limit = rates.base * _ABOUT_ZERO
    share = _share_at_most(schedule, rates, limit)
    if share < _MUCH_OF_THE_RUN:
        return None
    found = (
        f"it is {rate_text(limit)} or less for {percent(share)} of the run; the optimizer's is {rate_text(rates.base)}"
    )
    remedy = Remedy(_LOOK_AT_IT.words, tuple(one.key for one in rates.schedulers) or (schedule.length_key,))
    return _finding('the rate is about 0 for much of the run', found, '', remedy)


@check(Schedule, 'the learning rate over the whole run', symptom_of=['endless-epoch'])
def find_wasted_rates(schedule: Schedule) -> Iterator[Finding]:
    rates = schedule.rates
    if rates is None or not rates.curve or schedule.resumes_at_its_end or schedule.endless_sampler:
        return
    is_whole = rates.curve[-1][0] == schedule.iterations - 1
    if rates.base == 0 and rates.peak == 0:
        remedy = Remedy("set the optimizer's lr above 0")
        finding: Finding | None = _finding('the learning rate is 0', 'it is 0 in every iteration', '', remedy)
    else:
        finding = _unfinished_warm_up(schedule, rates) or _ended_early(schedule, rates) or _idle(schedule, rates)
    if finding and rates.peak == 0 and is_whole and rates.is_certain:
        finding = dataclasses.replace(finding, severity=ERROR, effect='no crash; no weight changes')
    if finding:
        yield finding


def _never(schedule: Schedule, noun: str, recurring: Recurring) -> Finding:
    length, unit = _length(schedule, recurring.by_epoch), _unit(recurring.by_epoch)
    holder, _, name = recurring.key.rpartition('.')
    found = f'{recurring.key} is {recurring.interval:,}, and the run has {count(length, unit)}'
    remedy = set_value(recurring.key, length)
    if recurring.by_epoch and not schedule.epochs:
        found = f'{holder} counts epochs, and this loop counts iterations'
        changes = [set_value(f'{holder}.by_epoch', False), set_value(f'{holder}.{name}', schedule.iterations)]
        remedy = all_of(changes, 'count it in iterations', safe=False)
    effect = 'the run gives no score' if noun == 'validation' else 'the trained weights are lost'
    message = f'the run ends with no {noun}'
    return Finding(
        CODE, WARNING, message, remedy.words, (), remedy.keys, found, effect=effect, fix=remedy.fix, cause=noun
    )


@check(Schedule, 'that the run validates and saves', symptom_of=['endless-epoch'])
def find_missing_results(schedule: Schedule) -> Iterator[Finding]:
    if not schedule.iterations or schedule.resumes_at_its_end or schedule.endless_sampler:
        return
    validations, checkpoints = schedule.validations, schedule.checkpoints
    if validations and not validations.times:
        yield _never(schedule, 'validation', validations)
    saves_the_best = schedule.best_by and validations and validations.times
    if checkpoints and not checkpoints.times and not saves_the_best:
        yield _never(schedule, 'checkpoint', checkpoints)
