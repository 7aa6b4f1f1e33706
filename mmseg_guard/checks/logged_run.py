"""Judging a run that did not crash from its log, with the rules of the hook."""

from __future__ import annotations

import math
import statistics
from typing import Sequence

from mmseg_guard.checks.logged_plan import logged_schedule, logged_wishes
from mmseg_guard.core.dataset import TEST, VAL, Split
from mmseg_guard.core.history import History, Scores, State
from mmseg_guard.core.plan import RunPlan
from mmseg_guard.core.report import Report
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.rules.learning.non_finite_loss import Harm, NonFiniteLoss, has_usual_terms, loss_terms
from mmseg_guard.rules.shared.learning import Learning
from mmseg_guard.system.training_log import LoggedRun, LoggedStep, LoggedTable

# A table has two decimals. Below this score, a ratio of two of its numbers means nothing.
_READABLE = 0.001
# Mixed precision skips single steps, and the mean of a line that holds one is nan.
_LINES_THAT_LAST = 3
_ACCURACY_LINES = 10


def _shares(table: LoggedTable, *titles: str) -> list[float | None]:
    column = next((table.columns[title] for title in titles if title in table.columns), ())
    return [None if math.isnan(score) else score / 100 for score in column]


def _iou(table: LoggedTable) -> list[float | None]:
    """Dice and the F-score are the same number, which the IoU follows from."""
    dice = _shares(table, 'Dice', 'Fscore')
    return _shares(table, 'IoU') or [score and score / (2 - score) for score in dice]


def _predicted(iou: float | None, recall: float | None) -> float | None:
    """The predicted pixels of a class for each labelled one."""
    if iou is None or recall is None or iou < _READABLE:
        return None
    return max(recall, recall / iou - 1 + recall)


def _scores(table: LoggedTable, split: Split) -> Scores | None:
    iou, recall = _iou(table), _shares(table, 'Acc', 'Recall')
    if not (iou and recall):
        return None
    # The F-score of a class that is never found is nan.
    iou = [0 if score is None and found is not None else score for score, found in zip(iou, recall)]
    predicted = tuple(map(_predicted, iou, recall))
    accuracy = table.accuracy and table.accuracy / 100
    return Scores(table.iteration, tuple(iou), tuple(recall), predicted, accuracy, split=split)


def _history(run: LoggedRun, iterations: int | None) -> History:
    history = History(start=run.start, iteration=run.start, iterations=iterations)
    for step in run.steps:
        finite = [value for value in loss_terms(step.values).values() if math.isfinite(value)]
        history.iteration = step.iteration
        if finite:
            history.loss.add(step.iteration, sum(finite))
    for table in run.tables:
        scores = _scores(table, TEST if run.is_a_test else VAL)
        # A dataset that is made of several prints a table for each.
        if scores and table.class_names == run.tables[-1].class_names:
            history.add_scores(scores)
            history.class_names = table.class_names
    if run.is_a_test or (iterations and history.iteration + _interval(run.steps) > iterations):
        history.state = State.FINISHED
    return history


def _interval(steps: Sequence[LoggedStep]) -> int:
    """The last iterations may have no line of their own."""
    return max([1, *(later.iteration - step.iteration for step, later in zip(steps[-3:], steps[-2:]))])


def _non_finite_loss(run: LoggedRun) -> NonFiniteLoss | None:
    """For a loss that is not finite from some line to the end."""
    first = None
    lines = 0
    for step in reversed(run.steps):
        if all(map(math.isfinite, loss_terms(step.values).values())):
            break
        first, lines = step, lines + 1
    if first is None or lines < min(_LINES_THAT_LAST, len(run.steps)):
        return None
    last_terms = loss_terms(run.steps[-1].values)
    bad = {name: value for name, value in loss_terms(first.values).items() if not math.isfinite(value)}
    return NonFiniteLoss(Harm.UNKNOWN, first.iteration, bad, has_usual_terms(last_terms), config=run.config)


def _training_accuracy(run: LoggedRun) -> float | None:
    logged = [step.values.get('decode.acc_seg', math.nan) for step in run.steps[-_ACCURACY_LINES:]]
    return statistics.median(logged) / 100 if logged and all(map(math.isfinite, logged)) else None


def judge_logged_run(run: LoggedRun, report: Report) -> None:
    """Add to ``report`` what the log shows of its weights, its schedule and its learning."""
    if not (run.steps or run.tables or run.loads or run.start):
        return
    run_checks(run, report)
    schedule = logged_schedule(run)
    for facts in (schedule, *logged_wishes(run)):
        if facts:
            run_checks(facts, report)
    history = report.history = _history(run, schedule.iterations if schedule else None)
    bad_loss = _non_finite_loss(run)
    if bad_loss:
        run_checks(bad_loss, report)
    if not report.errors and (bad_loss is None or bad_loss.has_finite_terms):
        known = Report(list(report.findings), plan=RunPlan(schedule=schedule))
        # Without its config, a piece of a log may be from any time of any run.
        starts_untrained = bool(run.config) and not (run.start or run.config.get('load_from'))
        run_checks(
            Learning(history, known, run.config, starts_untrained, training_accuracy=_training_accuracy(run)), report
        )
