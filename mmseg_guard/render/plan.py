"""The plan of a run in at most five lines, and its rate as a curve."""

from __future__ import annotations

import os
from typing import Iterator, Sequence

from mmseg_guard.common.wording import count, listing, rate_text
from mmseg_guard.core.plan import PartWeights, RunPlan
from mmseg_guard.core.schedule import Rates, Schedule

# Below so many passes, a tenth of one still counts.
_FEW_PASSES = 10


def _origin(part: PartWeights) -> str:
    if not part.loaded:
        return 'new' if part.is_known else 'not known'
    file = os.path.basename(part.file) or 'a remote file'
    if part.loaded == part.tensors:
        return f'from {file}'
    return f'{part.loaded} of {count(part.tensors, "tensor")} from {file}'


def _weights(parts: Sequence[PartWeights]) -> str:
    if not parts:
        return 'the config names no file of weights'
    parts_by_origin: dict[str, list[str]] = {}
    for part in parts:
        parts_by_origin.setdefault(_origin(part), []).append(part.part)
    return '; '.join(f'{listing(names, 4)}: {origin}' for origin, names in parts_by_origin.items())


def _batch(plan: RunPlan, schedule: Schedule) -> str:
    text = f'{count(plan.total_batch or 0, "image")}, on {count(schedule.devices, "device")}'
    if plan.recipe:
        text += f'; the recipe has {plan.recipe.total_batch} ({plan.recipe.name})'
    return text


def _length(plan: RunPlan, schedule: Schedule) -> str:
    if schedule.endless_sampler:
        return 'its first epoch never ends'
    text = count(schedule.iterations, 'iteration')
    if plan.passes and plan.images:
        digits = 1 if plan.passes < _FEW_PASSES else 0
        text += f', or {plan.passes:,.{digits}f} passes over {count(plan.images, "image")}'
    if schedule.start:
        text += f'; it resumes after {schedule.start:,}'
    return text


def _rate(rates: Rates) -> str:
    first, last = rates.curve[0][1], rates.curve[-1][1]
    if first == rates.peak == last:
        return f'{rate_text(first)} throughout'
    return f'{rate_text(first)} at the start, {rate_text(rates.peak)} at its peak, {rate_text(last)} at the end'


def _results(schedule: Schedule) -> str:
    results = []
    if schedule.validations:
        results.append(count(schedule.validations.times, 'validation'))
    if schedule.checkpoints:
        results.append(count(schedule.checkpoints.times, 'checkpoint'))
    if schedule.best_by:
        results.append(f'the best by {listing(schedule.best_by)}')
    return listing(results)


def plan_lines(plan: RunPlan) -> Iterator[tuple[str, str]]:
    """Each with its title. What is not known has no line."""
    if plan.weights is not None:
        yield 'weights', _weights(plan.weights)
    schedule = plan.schedule
    if schedule is None:
        return
    if plan.total_batch:
        yield 'batch', _batch(plan, schedule)
    yield 'length', _length(plan, schedule)
    if schedule.endless_sampler:
        return
    if schedule.rates and schedule.rates.curve:
        yield 'rate', _rate(schedule.rates)
    if _results(schedule):
        yield 'results', _results(schedule)


def render_plan(plan: RunPlan) -> list[str]:
    return [f'{title + ":":<9}{text}' for title, text in plan_lines(plan)]


def rate_points(schedule: Schedule, width: int, height: int) -> str:
    """For an SVG polyline of this size, with the peak at its top. Empty where there is no curve."""
    rates = schedule.rates
    if rates is None or len(rates.curve) < 2:
        return ''
    last, top = schedule.iterations - 1, rates.peak or 1
    return ' '.join(f'{width * point / last:.1f},{height * (1 - rate / top):.1f}' for point, rate in rates.curve)
