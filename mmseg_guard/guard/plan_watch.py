"""The plan of a live run: it is judged before the first iteration, and a rate that we cannot foresee is watched."""

from __future__ import annotations

import dataclasses
import weakref
from typing import Any, Callable, NamedTuple, Sequence

from mmseg_guard.checks.plan import judge_schedule, judge_weights, trying
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.core.schedule import Rates, ResumeWish, Schedule, curve_points
from mmseg_guard.guard.file_watch import files_read
from mmseg_guard.guard.model_state import require_whole_weights
from mmseg_guard.openmmlab.plan.weights import read_weights
from mmseg_guard.rules.plan.schedule_mismatch import find_wasted_rates

# The weights of a model that has run before are no longer those of its files.
_models_seen: weakref.WeakSet[Any] = weakref.WeakSet()


class LivePlan(NamedTuple):
    """What the plan needs of a runner whose weights are loaded."""

    # The setting by which the runner has loaded the whole model, and its file.
    checkpoint: tuple[str, str] | None = None
    # None in testing.
    schedule: Callable[[RunSpec, Report], Schedule | None] | None = None
    resume_wishes: Callable[[], Sequence[ResumeWish]] = tuple
    # The largest rate of its optimizer now, and the optimizer's own.
    rates_now: Callable[[], tuple[float, float]] | None = None


class PlanWatch:
    """For rank 0, whose weights all ranks start from."""

    def __init__(self, live: LivePlan, report: Report) -> None:
        self._live, self._report = live, report
        self._points: list[int] = []
        self._curve: list[tuple[int, float]] = []

    def judge(self, spec: RunSpec) -> list[Finding]:
        live, report = self._live, self._report
        findings = []
        model = spec.parts.model
        if model.whole.built not in _models_seen:
            _models_seen.add(model.whole.built)
            with trying('the weights', report):
                require_whole_weights(model.whole.built)
                weights = read_weights(spec, model, files_read(), live.checkpoint, is_testing=live.schedule is None)
                findings += judge_weights(weights, report)
        if live.schedule:
            with trying('the schedule', report):
                schedule = live.schedule(spec, report)
                assert schedule
                findings += judge_schedule(schedule, live.resume_wishes(), report)
                if schedule.rates is None and live.rates_now and not schedule.endless_sampler:
                    self._points = curve_points(schedule.start, schedule.iterations)
        return findings

    def see_iteration(self, iteration: int) -> list[Finding]:
        """Before that iteration, counted from 0. It warns once."""
        if not self._points or iteration < self._points[0]:
            return []
        del self._points[0]
        plan, rates_now = self._report.plan, self._live.rates_now
        assert plan.schedule and rates_now
        rate, base = rates_now()
        self._curve.append((iteration, rate))
        peak = max(rate for _, rate in self._curve)
        seen = dataclasses.replace(plan.schedule, rates=Rates(base, tuple(self._curve), peak, is_certain=False))
        self._report.plan = dataclasses.replace(plan, schedule=seen)
        findings = list(find_wasted_rates(seen))
        if findings:
            self._points.clear()
        return findings
