"""The help that needs the whole run and all its findings."""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.core.answers import Answers
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.relabel.planner import read_meaning
from mmseg_guard.rules.config.unused_variable import is_worth_saying
from mmseg_guard.rules.label_advice import with_help, with_some_help


def about_labels(report: Report) -> list[Finding]:
    """The findings that a new mapping from stored value to class would fix."""
    return [finding for finding in report.findings if finding.fix and finding.fix.relabels]


def complete_help(report: Report, answers: Answers | None = None) -> Report:
    """Give each fault in the labels the help of the one plan that `fix` would make."""
    report.findings = [finding for finding in report.findings if is_worth_saying(finding, report)]
    try:
        if about_labels(report):
            report.findings = list(_with_the_plan(report, answers or Answers()))
    except Exception as error:
        report.note_crash('what the stored values mean', error)
    report.findings = list(map(with_some_help, report.findings))
    return report


def _with_the_plan(report: Report, answers: Answers) -> Iterator[Finding]:
    """One plan serves all findings about labels, so only the first kind of them spells it out."""
    meaning = read_meaning(report.run, answers)
    codes: list[str] = []
    for finding in report.findings:
        if not (finding.fix and finding.fix.relabels):
            yield finding
            continue
        covered_by = next((code for code in codes if code != finding.code), None)
        yield with_help(finding, report.run.spec, meaning, covered_by)
        codes.append(finding.code)
