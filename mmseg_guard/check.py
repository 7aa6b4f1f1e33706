"""Checking a config with no GPU."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, Sequence

from mmseg_guard.checks.causes import add_findings, finish
from mmseg_guard.checks.options import Options
from mmseg_guard.checks.plan import judge_schedule, trying
from mmseg_guard.checks.run import diagnose
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.doctor.machine import install_errors
from mmseg_guard.openmmlab.config import hook_arguments, load_config, require_mmseg
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.plan.version import plan_reader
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
        diagnose(spec, options, report)
        if report.run and not options.partial:
            add_findings(report, _schedule_findings(report), options.ignore, spec.fix_command)
    return report


def _schedule_findings(report: Report) -> list[Finding]:
    spec, reader = report.run.spec, plan_reader()
    with trying('the schedule', report):
        schedule = reader.read_schedule(spec, report)
        if schedule:
            return judge_schedule(schedule, reader.resume_wishes(spec.config), report)
    return []


def rehearse_config(
    config: Any, report: Report, options: Options, budget: Budget, checkpoint: str | None = None
) -> Report:
    """Train and validate on hard cases, load the weights, and add the outcome to the report of ``judge_config``."""
    from mmseg_guard.rehearsal.run import rehearse
    from mmseg_guard.rehearsal.stages import REHEARSAL, THE_START
    from mmseg_guard.rehearsal.weight_trial import try_weights

    if report.errors:
        report.note_skipped(REHEARSAL, 'the errors must be fixed first')
        return report
    run = report.run or MeasuredRun(RunSpec(installed(), (), config=config))
    try:
        with mmseg_scope(config):
            findings = rehearse(config, run, budget, report)
            # Otherwise the model may need its repository's own script, to be built as the weights expect.
            if THE_START in report.checked and report.run:
                findings += try_weights(report, checkpoint)
            else:
                report.note_skipped('the weights', 'the rehearsal could not start the run')
    except Exception as error:
        report.note_crash(REHEARSAL, error)
    else:
        add_findings(report, findings, options.ignore + _silenced_codes(config), run.spec.fix_command)
    return report


def diagnose_config(
    config: Any,
    options: Options,
    data: bool = True,
    overrides: Sequence[str] = (),
    rehearsal: Budget | None = None,
    checkpoint: str | None = None,
) -> Report:
    """``config`` is a path or a Config. Without a budget, or without data, there is no rehearsal.

    ``checkpoint`` is a file to judge as the one to test with.
    """
    report = Report()
    if isinstance(config, (str, os.PathLike)):
        config = load_config(os.fspath(config), overrides, None if data else report)
    require_mmseg()
    report.findings += finish(Report(install_errors(report)), options.ignore).findings
    if report.errors:
        # Every later check could fail from the same cause, and blame the data.
        report.note_skipped('the config and its data', 'the installation must be mended first')
        return report
    judge_config(config, read_with_trials(config, report, data, overrides), options, report)
    return rehearse_config(config, report, options, rehearsal, checkpoint) if rehearsal and data else report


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
