"""What `fix` tells the user."""

from __future__ import annotations

import dataclasses
from typing import Iterator, Sequence

from mmseg_guard.common.wording import command_line, count, listing
from mmseg_guard.fix.plan import ANSWERS, FixOptions
from mmseg_guard.fix.run import Outcome
from mmseg_guard.render.text import printable, render_findings, skip_lines, verdict


def summary_text(outcome: Outcome, request: FixOptions, command: str, train_flags: Sequence[str] = ()) -> str:
    """``command`` is the user's own, without --unsafe and --dry-run. The text ends with the next one to run."""
    ways_on = list(_ways_on(outcome, request, command))
    if outcome.refusal:
        question = '\n'.join(outcome.refusal.lines)
        reason = f'no result was written, because {outcome.refusal.reason}'
        # Where only some colours are open, the findings would repeat what the user is already mending.
        only_lacks_colors = outcome.refusal.colors_to_ask and (request.table or outcome.is_new)
        blocks = ['' if only_lacks_colors else _findings_before(question, outcome), reason, question, *ways_on]
    else:
        done = '\n'.join(_done(outcome, request.dry_run))
        blocks = [done, *_about_the_result(outcome), *ways_on, _verdict(outcome, request.dry_run, train_flags)]
    return printable('\n\n'.join(block for block in blocks if block))


def _findings_before(question: str, outcome: Outcome) -> str:
    """The question is printed once, at the end, and not in a finding's help."""
    findings = []
    for finding in outcome.report.findings:
        if question and question in finding.help:
            # What follows the question there is the command that the user has just run.
            advice = finding.help.partition(question)[0]
            finding = dataclasses.replace(finding, help=f'{advice}answer the question below')
        findings.append(finding)
    return render_findings(findings) if findings else ''


def _applied_lines(outcome: Outcome, dry_run: bool) -> Iterator[str]:
    """One line for all the findings that one change fixes."""
    remaining = {finding.identity for finding in outcome.report.errors}
    fixed, tried = ('would fix', 'would try to fix') if dry_run else ('fixed', 'tried to fix')
    codes_by_change: dict[tuple[str, str], list[str]] = {}
    for applied in outcome.applied:
        verb = tried if applied.identity in remaining else fixed
        codes_by_change.setdefault((verb, applied.summary), []).append(applied.code)
    for (verb, summary), codes in codes_by_change.items():
        if ANSWERS in codes:
            yield f'as you asked: {summary}'
        else:
            yield f'{verb} {listing(dict.fromkeys(codes))}: {summary}'


def _done(outcome: Outcome, dry_run: bool) -> Iterator[str]:
    yield from _applied_lines(outcome, dry_run)
    for key, changes in outcome.changes.items():
        if changes.geo_tagged:
            masks = count(changes.geo_tagged, 'mask')
            yield f'{key}: the PNG copies drop the geo tags of {masks}; the originals keep them'
    if not outcome.applied and outcome.report.errors:
        yield 'nothing was fixed'
    elif not outcome.applied and not outcome.is_new:
        yield 'nothing needs fixing'
    if dry_run and outcome.masks_to_write:
        yield f'would write {count(outcome.masks_to_write, "mask")} as PNG'
    if dry_run:
        yield 'dry run: nothing was written'
    for path in (outcome.masks, outcome.config):
        if path:
            yield f'wrote {path}'


def _about_the_result(outcome: Outcome) -> Iterator[str]:
    report = outcome.report
    if report.findings:
        yield 'what remains:'
        yield render_findings(report.findings)
    if report.skipped and outcome.config and not report.errors:
        yield '\n  '.join(['not checked:', *skip_lines(report.skips)])
    for table in outcome.tables:
        yield '\n'.join(table.lines())
    if outcome.html and outcome.tables:
        yield f'to see that each name is on the right pixels, open {outcome.html}'


def _withheld(outcome: Outcome) -> Iterator[str]:
    """What --unsafe would do."""
    for finding in outcome.report.findings:
        if finding.fix and not (finding.fix.safe or finding.fix.relabels):
            yield f'{finding.code}: {finding.fix.summary}'
    if outcome.refusal and outcome.refusal.withheld:
        yield outcome.refusal.withheld


def _ways_on(outcome: Outcome, request: FixOptions, command: str) -> Iterator[str]:
    withheld = [f'- {line}' for line in _withheld(outcome)]
    if withheld and not request.unsafe:
        yield '\n'.join(['these fixes are lossy or inferred, and need --unsafe:', *withheld, f'  {command} --unsafe'])
    again = f'{command} --unsafe' if request.unsafe else command
    if outcome.table_to_fill and request.table:
        start = 'or ' if outcome.refusal and outcome.refusal.lines else ''
        yield f'{start}add the colours that it lacks to {request.table}, then run:\n  {again}'
    elif outcome.table_to_fill:
        again += f' --colors {command_line(outcome.table_to_fill)}'
        yield f'fill in the class of each colour in {outcome.table_to_fill}, then run:\n  {again}'


def _verdict(outcome: Outcome, dry_run: bool, train_flags: Sequence[str]) -> str:
    report = outcome.report
    start = 'the result would have' if dry_run else 'the result has'
    text = f'{start} {verdict(report)}'.replace(' found', '')
    if outcome.config and not report.errors:
        return f'{text}; train with:\n  {command_line("mmseg-guard", "train", outcome.config, *train_flags)}'
    if outcome.masks and not report.errors:
        return f'{text}; point your dataset at the PNG masks in {outcome.masks}'
    if outcome.masks:
        return f'{text}; {outcome.masks} lacks any mask that could not be read or converted'
    return text
