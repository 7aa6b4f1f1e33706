"""The config asks for a score that validation does not compute.

## What goes wrong

mmseg computes `mIoU`, `mDice` and `mFscore`, and only those that the config lists. Another name fails after the first
validation has run. So does `save_best` with a score that is not listed, or is spelt in other letters.

## How it is detected

From "is not supported" in the metric, or from the missing score where the best checkpoint is chosen. For a built-in
metric, `save_best` is compared with its scores before training starts.

## How to fix it

Use one of the three names. List the score of `save_best` among the metrics.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.common.wording import listing
from mmseg_guard.core.dataset import Split
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import set_value

_METRICS = ('mIoU', 'mDice', 'mFscore')


def _listed(run: FailedRun) -> tuple[str, list[str]]:
    """The key of the evaluation's metrics, and their names."""
    key = run.names.metrics.format(split=Split.TEST if run.split is Split.TEST else Split.VAL)
    value = run.config.get(key, 'mIoU')
    return key, [value] if isinstance(value, str) else list(value)


def _nearest(name: str) -> str | None:
    """The metric that differs from this name only in case, or by its leading m."""
    for metric in _METRICS:
        if metric.lower() in (name.lower(), f'm{name.lower()}'):
            return metric
    return None


@explains(r'metrics? (.{1,80}) is not supported', r' (?:total_area_to_metrics|evaluate) ', needs_frames=False)
def metric_is_unknown(run: FailedRun, match: Match[str]) -> Cause:
    key, listed = _listed(run)
    meant = [metric for metric in map(_nearest, listed) if metric]
    known = list(dict.fromkeys(meant)) or ['mIoU']
    reason = f'the metrics are {listing(_METRICS)}'
    return Cause(f'this evaluation has no metric {match[1]}', [set_value(key, known)], reason=reason)


@explains(r"^KeyError: '([^']+)'", r'\[(?:self\.)?key_indicator\]')
def best_score_is_not_computed(run: FailedRun, match: Match[str]) -> Cause:
    key, listed = _listed(run)
    meant = _nearest(match[1])
    best = f'{run.names.best_checkpoint}.save_best'
    changes = []
    if meant != match[1]:
        changes.append(set_value(best, meant or listed[0]))
    if meant and meant not in listed:
        changes.append(set_value(key, [*listed, meant]))
    advice = '' if changes else f"set {best} to a name from the log's validation line; it may have a prefix"
    return Cause(
        f'save_best is {match[1]!r}, and validation gives no such score', changes, advice, [best], safe=bool(meant)
    )


@explains(r'Cannot infer the rule for key (\S+), thus')
def best_has_no_direction(run: FailedRun, match: Match[str]) -> Cause:
    change = set_value(f'{run.names.best_checkpoint}.rule', 'greater')
    message = f'mmseg does not know whether a higher {match[1]} is better'
    return Cause(message, [change], "if lower is better, use 'less'", safe=match[1] in _METRICS)
