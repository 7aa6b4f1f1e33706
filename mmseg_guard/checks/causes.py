"""Keeping one finding per cause.

A symptom is folded into its cause in two ways. An error about masks takes those masks away from the later rules. And a
check may name the codes whose errors explain what it finds.
"""

from __future__ import annotations

import dataclasses
from typing import Sequence

from mmseg_guard.core.edits import Fix
from mmseg_guard.core.findings import ERROR, WARNING, Finding, urgency
from mmseg_guard.core.report import Report, SkipKind
from mmseg_guard.data.locate import locate
from mmseg_guard.data.run_stats import MaskPool
from mmseg_guard.rules.catalog import ANY_ERROR, checks_for, run_check
from mmseg_guard.rules.shared.remedies import command_help


def judge_pool(pool: MaskPool, report: Report, ignore: Sequence[str]) -> None:
    """Root causes run first and take their masks with them, so no symptom is reported as a second finding."""
    for entry in checks_for(MaskPool):
        found = run_check(entry, pool, report)
        report.findings.extend(found)
        errors = [item for item in found if item.severity == ERROR and item.code not in ignore]
        explained = {path for item in errors for path in item.files}
        if explained:
            pool.groups = [group for group in pool.groups if not any(pair.mask in explained for pair in group.pairs)]


def without_symptoms(findings: Sequence[Finding]) -> list[Finding]:
    errors = {finding.code for finding in findings if finding.severity == ERROR}

    def is_explained(finding: Finding) -> bool:
        causes = errors - {finding.code}
        return bool(causes if ANY_ERROR in finding.symptom_of else causes.intersection(finding.symptom_of))

    return [finding for finding in findings if not is_explained(finding)]


def _joined(first: str, second: str) -> str:
    return '\n'.join(dict.fromkeys(f'{first}\n{second}'.split('\n'))).strip()


def _merged(first: Finding, second: Finding) -> Finding:
    """The same cause, met in two datasets."""
    first, second = sorted((first, second), key=urgency)
    fix = first.fix or second.fix
    if first.fix and second.fix:
        edits = first.fix.edits + tuple(edit for edit in second.fix.edits if edit not in first.fix.edits)
        fix = Fix(first.fix.summary, first.fix.safe and second.fix.safe, edits)
    files = tuple(dict.fromkeys(first.files + second.files))
    return dataclasses.replace(
        first,
        files=files,
        files_checked=first.files_checked + (second.files_checked if len(files) > len(first.files) else 0),
        config_keys=tuple(dict.fromkeys(first.config_keys + second.config_keys)),
        fix=fix,
        found=_joined(first.found, second.found),
        help=_joined(first.help, second.help),
    )


def _completed(finding: Finding, fix_command: str) -> Finding:
    place = finding.place or next((locate(example) for example in finding.examples if example.offending), '')
    advice = (
        f'{finding.help}\n{command_help(finding.fix, fix_command)}' if finding.fix and fix_command else finding.help
    )
    return dataclasses.replace(finding, place=place, help=advice)


def finish(report: Report, ignore: Sequence[str], fix_command: str = '') -> Report:
    """Drop silenced codes and symptoms, merge repeats, add places and the `fix` command, and put errors first."""
    causes: dict[tuple[str, str], Finding] = {}
    for finding in without_symptoms([finding for finding in report.findings if finding.code not in ignore]):
        known = causes.get(finding.identity)
        causes[finding.identity] = _merged(known, finding) if known else finding
    for code in ignore:
        report.note_skipped(code, 'silenced on request', SkipKind.SILENCED)
    report.findings = sorted((_completed(finding, fix_command) for finding in causes.values()), key=urgency)
    return report


def add_findings(report: Report, findings: list[Finding], ignore: Sequence[str], fix_command: str) -> None:
    """To a finished report. An error takes the place of the warning that only suspected it."""
    new = finish(Report(findings), ignore, fix_command).findings
    proven = {(finding.code, key) for finding in new if finding.severity != WARNING for key in finding.config_keys}
    kept = [item for item in report.findings if not any((item.code, key) in proven for key in item.config_keys)]
    report.findings = sorted(without_symptoms(kept + new), key=urgency)
