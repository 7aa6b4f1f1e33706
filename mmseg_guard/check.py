"""Checking a config with no GPU and no weights."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, Sequence

from mmseg_guard.checks.options import Options
from mmseg_guard.checks.run import diagnose
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.openmmlab.config import hook_arguments, load_config, require_mmseg
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.read.run import mmseg_scope
from mmseg_guard.rehearsal.budget import Budget
from mmseg_guard.rehearsal.trials import read_with_trials


def _silenced_codes(config: Any) -> tuple[str, ...]:
    """What the config's own hook ignores, so that `check` and the hook agree."""
    codes = hook_arguments(config).get('ignore') or ()
    return (codes,) if isinstance(codes, str) else tuple(codes)


def judge_config(config: Any, spec: RunSpec, options: Options, report: Report) -> Report:
    """Run the rules on what ``read_with_trials`` read from ``config``."""
    options = dataclasses.replace(options, ignore=options.ignore + _silenced_codes(config))
    with mmseg_scope(config):
        return diagnose(spec, options, report)


def rehearse_config(config: Any, report: Report, options: Options, budget: Budget) -> Report:
    """Train and validate on hard cases, and add the outcome to the report that ``judge_config`` gave."""
    from mmseg_guard.rehearsal.run import add_findings, rehearse
    from mmseg_guard.rehearsal.stages import REHEARSAL

    if report.errors:
        report.note_skipped(REHEARSAL, 'the errors must be fixed first')
        return report
    run = report.run or MeasuredRun(RunSpec(installed(), (), config=config))
    try:
        with mmseg_scope(config):
            findings = rehearse(config, run, budget, report)
    except Exception as error:
        report.note_crash(REHEARSAL, error)
    else:
        add_findings(report, findings, options.ignore + _silenced_codes(config), run.spec.fix_command)
    return report


def diagnose_config(
    config: Any, options: Options, data: bool = True, overrides: Sequence[str] = (), rehearsal: Budget | None = None
) -> Report:
    """``config`` is a path or a Config. Without a budget, or without data, there is no rehearsal."""
    report = Report()
    if isinstance(config, (str, os.PathLike)):
        config = load_config(os.fspath(config), overrides, None if data else report)
    require_mmseg()
    judge_config(config, read_with_trials(config, report, data, overrides), options, report)
    return rehearse_config(config, report, options, rehearsal) if rehearsal and data else report


def check_config(config: Any, data: bool = True, rehearse: bool = False) -> Report:
    """Check all that the hook checks in the config and the files at start-up.

    Args:
        config: A path or a ``Config``.
        data: False opens no data file.
        rehearse: True also trains and validates on hard cases, in a child process on the CPU. It needs the data.

    Returns:
        A report, with ``findings``, ``errors`` and ``to_dict()``. Faults are reported, not raised.
    """
    return diagnose_config(config, Options(), data, rehearsal=Budget() if rehearse else None)
