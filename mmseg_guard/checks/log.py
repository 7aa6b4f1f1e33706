"""The likely causes of what a log shows, best first."""

from __future__ import annotations

from mmseg_guard.checks.causes import without_symptoms
from mmseg_guard.checks.failures import explain_failure
from mmseg_guard.checks.logged_run import judge_logged_run
from mmseg_guard.checks.plan import trying
from mmseg_guard.core.failure import Stage
from mmseg_guard.core.findings import Finding, urgency
from mmseg_guard.core.report import Report
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.rules.failures.run_fails import RUN_FAILS, is_aftermath
from mmseg_guard.rules.shared.logged import logged_config_path, logged_halt
from mmseg_guard.system.log import LogFacts
from mmseg_guard.system.log_config import find_config
from mmseg_guard.system.tracebacks import find_failures
from mmseg_guard.system.training_log import read_run

NO_EVIDENCE = 'the log holds no evidence of a fault that doctor knows'


def rank_causes(log: LogFacts) -> Report:
    """A rule has one check per strength of evidence, and the checks run by rank: each code keeps its strongest."""
    report = Report(findings=logged_halt(log))
    exceptions = [] if report.findings else _explain_exceptions(log, report)
    report.findings += [finding for finding in exceptions if finding.code != RUN_FAILS]
    run_checks(log, report)
    # An exception of unknown cause is told only where nothing else is.
    findings = report.findings or exceptions
    strongest: dict[str, Finding] = {}
    for finding in without_symptoms(findings):
        strongest.setdefault(finding.code, finding)
    report.findings = list(strongest.values())
    if not report.errors and not log.crashes:
        with trying('the course of the run', report):
            judge_logged_run(read_run(log.text), report)
        report.findings = sorted(without_symptoms(report.findings), key=urgency)
    if log.why_cut:
        report.note_skipped('the middle of the log', log.why_cut)
    if not report.findings and not report.history:
        report.note_skipped('the cause', NO_EVIDENCE)
    return report


def _explain_exceptions(log: LogFacts, report: Report) -> list[Finding]:
    """An unknown error is worth a finding only where its traceback shows a run of mmseg."""
    failures = [failure for failure in find_failures(log.text) if not is_aftermath(failure)]
    if not failures:
        return []
    config = find_config(log.text)
    config_path = logged_config_path(log)
    findings = []
    for failure in failures:
        finding = explain_failure(failure, config, report, config_path)
        if finding.code != RUN_FAILS or failure.stage is not Stage.UNKNOWN:
            findings.append(finding)
    return findings
