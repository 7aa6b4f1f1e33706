"""Findings and reports as plain text."""

from __future__ import annotations

import os
import re
from typing import Iterable, Sequence

from mmseg_guard.common.wording import count, listing, percent
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.report import Report
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.errors import GuardError, guard_error_class
from mmseg_guard.render.plan import render_plan
from mmseg_guard.rules.catalog import Rule

FILES_SHOWN = 3
CRASH_NOTE = 'A check that crashed is a bug in mmseg_guard. To see where, run again with MMSEG_GUARD_DEBUG=1.'
_KEYS_SHOWN = 4
# More labels that are no class than this get one row together.
_STRAYS_LISTED = 5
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


def render_split(split: SplitSummary) -> str:
    """A table with one row for each label."""
    lines = [
        f'{split.name}: {count(split.masks, "mask")}',
        f'  {"label":>5} {"share":>7} {"pixels":>15} {"masks":>8}  name',
    ]
    shares = split.shares()
    strays = [label for label in shares if label != split.ignore_index and not 0 <= label < split.num_classes]
    lumped = set(strays) if len(strays) > _STRAYS_LISTED else set()
    for label, share in shares.items():
        if label not in lumped:
            numbers = f'{percent(share):>7} {split.pixels.get(label, 0):>15,} {split.masks_with.get(label, 0):>8,}'
            lines.append(f'  {label:>5} {numbers}  {split.name_of(label)}'.rstrip())
    if lumped:
        lines.append(f'  other {percent(sum(shares[label] for label in lumped)):>7}  {len(lumped)} values, no class')
    for note in split.notes:
        lines += ['  ' + line for line in note.split('\n')]
    return '\n'.join(lines)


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


def render_report(report: Report) -> str:
    """Coverage first and findings last, so that the diagnosis is what stays on the screen."""
    blocks = []
    if report.mmseg:
        blocks.append(f'using {report.mmseg}')
    if not report.errors:
        blocks += map(render_split, report.splits)
    if report.checked and not report.errors:
        blocks.append('\n  '.join(['checked:', *report.checked]))
    if report.skipped:
        blocks.append('\n  '.join(['not checked:', *report.skipped]))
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
