"""Findings and reports as plain text."""

from __future__ import annotations

import os
import re
from typing import Iterable, Sequence

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.report import Report, Skip
from mmseg_guard.errors import GuardError, guard_error_class
from mmseg_guard.render.plan import render_plan
from mmseg_guard.render.splits import merged_splits, render_shares, render_split
from mmseg_guard.rules.catalog import Rule

FILES_SHOWN = 3
CRASH_NOTE = 'A check that crashed is a bug in mmseg_guard. To see where, run again with MMSEG_GUARD_DEBUG=1.'
_KEYS_SHOWN = 4
_INDENT = ' ' * 12
# Control characters in a file or class name could drive the terminal; lone surrogates cannot be printed.
_UNPRINTABLE = re.compile('[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]')


def printable(text: str) -> str:
    """With control characters written as escapes."""
    return _UNPRINTABLE.sub(lambda match: match.group().encode('unicode_escape').decode('ascii'), text)


def files_text(finding: Finding) -> str:
    """Three files and a count. A folder is named once."""
    shown, folder = [], None
    for path in finding.files[:FILES_SHOWN]:
        is_same_folder = os.path.dirname(path) == folder
        shown.append(os.path.basename(path) if is_same_folder else path)
        folder = os.path.dirname(path)
    text = ', '.join(shown).replace('\n', '\\n')
    more = len(finding.files) - len(shown)
    if more:
        total = f' of {count(finding.files_checked, "mask")}' if finding.files_checked else ''
        text += f' (and {more:,} more{total})'
    return text


def render_finding(finding: Finding) -> str:
    lines = [f'{finding.severity}[{finding.code}]: {finding.message}']
    if finding.files:
        lines.append(f'  --> {files_text(finding)}')
    elif finding.config_keys:
        lines.append(f'  --> {listing(finding.config_keys, _KEYS_SHOWN)}')
    for slot, text in finding.details():
        lines.append(f'  {slot}:'.ljust(len(_INDENT)) + text.replace('\n', '\n' + _INDENT))
    return printable('\n'.join(lines))


def render_findings(findings: Iterable[Finding]) -> str:
    return '\n\n'.join(map(render_finding, findings))


def guard_error(findings: Sequence[Finding], footer: str = '') -> GuardError:
    """The exception that halts a run. Its text starts on a line of its own, below Python's class name."""
    diagnosis = render_findings(findings)
    if footer:
        diagnosis += f'\n\n{printable(footer)}'
    return guard_error_class(findings, diagnosis)(f'\n{diagnosis}')


def verdict(report: Report) -> str:
    """The last line of a report, such as "2 errors, 1 warning"."""
    warnings = [finding for finding in report.findings if finding.severity == WARNING]
    if warnings:
        return f'{_verdict_on_errors(report)}, {count(len(warnings), "warning")}'
    return _verdict_on_errors(report)


def _verdict_on_errors(report: Report) -> str:
    errors = count(len(report.errors), 'error')
    crashed = f'{count(len(report.crashed), "check")} crashed'
    if report.errors:
        return f'{errors}, {crashed}' if report.crashed else errors
    if report.crashed:
        return f'no verdict, because {crashed}'
    if report.read_no_label:
        return 'no verdict, because no label was read'
    return 'no error found'


def skip_lines(skips: Sequence[Skip]) -> list[str]:
    """One for each reason."""
    by_reason: dict[str, list[str]] = {}
    for skip in skips:
        by_reason.setdefault(skip.reason, []).append(skip.what)
    return [f'{"; ".join(whats)}: {reason}' for reason, whats in by_reason.items()]


def _coverage(report: Report, verbose: bool) -> list[str]:
    blocks = []
    if report.checked and not report.errors:
        in_short = f'checked: {count(len(report.checked), "thing")}; add -v to list them'
        blocks.append('\n  '.join(['checked:', *report.checked]) if verbose else in_short)
    if report.skips:
        blocks.append('\n  '.join(['not checked:', *(report.skipped if verbose else skip_lines(report.skips))]))
    return ['\n'.join(blocks)] if blocks else []


def render_report(report: Report, verbose: bool = True) -> str:
    """Coverage first and findings last, so that the diagnosis is what stays on the screen."""
    blocks = []
    if report.mmseg:
        blocks.append(f'using {report.mmseg}')
    if not report.errors:
        splits = merged_splits(report.splits)
        blocks += map(render_split, splits) if verbose else filter(None, [render_shares(splits)])
    blocks += _coverage(report, verbose)
    plan = render_plan(report.plan)
    if plan:
        blocks.append('\n'.join(plan))
    if report.crashed:
        blocks.append(CRASH_NOTE)
    if report.findings:
        blocks.append(render_findings(report.findings))
    return printable('\n\n'.join([*blocks, verdict(report)]))


def render_rule(rule: Rule) -> str:
    """The rule's page, as Markdown that also reads well in a terminal."""
    return f'# {rule.code}\n\n{rule.summary}\n\n{rule.body}\n'
