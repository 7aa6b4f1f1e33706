"""Findings and reports as plain text."""

from __future__ import annotations

import os
import re
from typing import Iterable, Sequence

from mmseg_guard.common.wording import count, listing, percent
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.report import Report
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.errors import GuardError, guard_error_class
from mmseg_guard.rules.catalog import Rule

FILES_SHOWN = 3
CRASH_NOTE = 'A check that crashed is a bug in mmseg_guard. To see where, run again with MMSEG_GUARD_DEBUG=1.'
_INDENT = ' ' * 12
# Control characters in a file or class name could drive the terminal; lone surrogates cannot be printed.
_UNPRINTABLE = re.compile('[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]')


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match.group().encode('unicode_escape').decode('ascii'), text)


def files_text(finding: Finding) -> str:
    """Three files and a count. A folder is spelt once."""
    shown, folder = [], None
    for path in finding.files[:FILES_SHOWN]:
        shown.append(os.path.basename(path) if os.path.dirname(path) == folder else path)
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
        lines.append(f'  --> {listing(finding.config_keys, 4)}')
    for slot, text in finding.details():
        lines.append(f'  {slot}:'.ljust(len(_INDENT)) + text.replace('\n', '\n' + _INDENT))
    return printable('\n'.join(lines))


def render_findings(findings: Iterable[Finding]) -> str:
    return '\n\n'.join(map(render_finding, findings))


def guard_error(findings: Sequence[Finding], footer: str = '') -> GuardError:
    """The exception that halts a run. Its text starts on a line of its own, below Python's class name."""
    diagnosis = render_findings(findings) + (f'\n\n{printable(footer)}' if footer else '')
    return guard_error_class(findings, diagnosis)(f'\n{diagnosis}')


def render_split(split: SplitSummary) -> str:
    lines = [
        f'{split.name}: {count(split.masks, "mask")}',
        f'  {"label":>5} {"share":>7} {"pixels":>15} {"masks":>8}  name',
    ]
    shares = split.shares()
    strays = [label for label in shares if label != split.ignore_index and not 0 <= label < split.num_classes]
    lumped = set(strays) if len(strays) > 5 else set()
    for label, share in shares.items():
        if label not in lumped:
            numbers = f'{percent(share):>7} {split.pixels.get(label, 0):>15,} {split.masks_with.get(label, 0):>8,}'
            lines.append(f'  {label:>5} {numbers}  {split.name_of(label)}'.rstrip())
    if lumped:
        lines.append(f'  other {percent(sum(shares[label] for label in lumped)):>7}  {len(lumped)} values, no class')
    return '\n'.join([*lines, *('  ' + line for note in split.notes for line in note.split('\n'))])


def verdict(report: Report) -> str:
    errors, warnings = (sum(finding.severity == level for finding in report.findings) for level in (ERROR, WARNING))
    text = count(errors, 'error') if errors else 'no error found'
    if report.crashed:
        crashed = f'{count(len(report.crashed), "check")} crashed'
        text = f'{text}, {crashed}' if errors else f'no verdict, because {crashed}'
    elif report.read_no_label and not errors:
        text = 'no verdict, because no label was read'
    return f'{text}, {count(warnings, "warning")}' if warnings else text


def render_report(report: Report) -> str:
    """Coverage first and findings last, so that the diagnosis is what stays on the screen."""
    blocks = [] if report.errors else [render_split(split) for split in report.splits]
    if report.mmseg:
        blocks.insert(0, f'using {report.mmseg}')
    if report.checked and not report.errors:
        blocks.append('\n  '.join(['checked:', *report.checked]))
    if report.skipped:
        blocks.append('\n  '.join(['not checked:', *report.skipped]))
    if report.crashed:
        blocks.append(CRASH_NOTE)
    if report.findings:
        blocks.append(render_findings(report.findings))
    return printable('\n\n'.join([*blocks, verdict(report)]))


def render_rule(rule: Rule) -> str:
    """The rule's page, as Markdown that also reads well in a terminal."""
    return f'# {rule.code}\n\n{rule.summary}\n\n{rule.body}\n'
