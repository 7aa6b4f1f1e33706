"""What `fix` tells the user."""

from __future__ import annotations

from typing import Iterator, Sequence

from mmseg_guard.checks.label_help import about_labels
from mmseg_guard.common.wording import command_line, count, listing
from mmseg_guard.fix.plan import ANSWERS, FixOptions
from mmseg_guard.fix.run import Outcome
from mmseg_guard.render.text import printable, render_findings, verdict


def _done(outcome: Outcome, dry_run: bool) -> Iterator[str]:
    remaining = {item.identity for item in outcome.report.errors}
    codes: dict[tuple[str, str], dict[str, None]] = {}
    for item in outcome.applied:
        verbs = ('tried to fix', 'would try to fix') if item.identity in remaining else ('fixed', 'would fix')
        codes.setdefault((verbs[dry_run], item.summary), {})[item.code] = None
    for (verb, summary), fixed in codes.items():
        yield f'as you asked: {summary}' if ANSWERS in fixed else f'{verb} {listing(fixed)}: {summary}'
    for key, changes in outcome.changes.items():
        if changes.geo_tagged:
            masks = count(changes.geo_tagged, 'mask')
            yield f'{key}: the PNG copies drop the geo tags of {masks}; the originals keep them'
    if not outcome.applied and (outcome.report.errors or not outcome.is_new):
        yield 'nothing was fixed' if outcome.report.errors else 'nothing needs fixing'
    if dry_run and outcome.masks_to_write:
        yield f'would write {count(outcome.masks_to_write, "mask")} as PNG'
    if dry_run:
        yield 'dry run: nothing was written'
    yield from (f'wrote {path}' for path in (outcome.masks, outcome.config) if path)


def _ways_on(outcome: Outcome, request: FixOptions, command: str) -> Iterator[str]:
    refusal, findings = outcome.refusal, outcome.report.findings
    if refusal and refusal.lines and not about_labels(outcome.report):
        yield '\n'.join(refusal.lines)
    withheld = [
        f'{item.code}: {item.fix.summary}' for item in findings if item.fix and not (item.fix.safe or item.fix.relabels)
    ]
    withheld += [refusal.withheld] if refusal and refusal.withheld else []
    if withheld and not request.unsafe:
        lines = [f'- {line}' for line in withheld]
        yield '\n'.join(['these fixes are lossy or inferred, and need --unsafe:', *lines, f'  {command} --unsafe'])
    again = f'{command} --unsafe' if request.unsafe else command
    if outcome.table_to_fill and request.table:
        yield f'add the colours that it lacks to {request.table}, then run:\n  {again}'
    elif outcome.table_to_fill:
        again += f' --colors {command_line(outcome.table_to_fill)}'
        yield f'fill in the class of each colour in {outcome.table_to_fill}, then run:\n  {again}'


def _last_words(outcome: Outcome, dry_run: bool, train_flags: Sequence[str]) -> str:
    report = outcome.report
    if outcome.refusal:
        return f'no result was written, because {outcome.refusal.reason}'
    text = f'{"the result would have" if dry_run else "the result has"} {verdict(report)}'.replace(' found', '')
    if outcome.config and not report.errors:
        return f'{text}; train with:\n  {command_line("mmseg-guard", "train", outcome.config, *train_flags)}'
    if outcome.masks and not report.errors:
        return f'{text}; point your dataset at the PNG masks in {outcome.masks}'
    return f'{text}; {outcome.masks} lacks any mask that could not be read or converted' if outcome.masks else text


def summary_text(outcome: Outcome, request: FixOptions, command: str, train_flags: Sequence[str] = ()) -> str:
    """``command`` is the user's own, without --unsafe and --dry-run."""
    report = outcome.report
    blocks = [] if outcome.refusal else ['\n'.join(_done(outcome, request.dry_run))]
    if report.findings:
        blocks += (
            [render_findings(report.findings)]
            if outcome.refusal
            else ['what remains:', render_findings(report.findings)]
        )
    if report.skipped and outcome.config and not report.errors:
        blocks.append('\n  '.join(['not checked:', *report.skipped]))
    blocks += ['\n'.join(table.lines()) for table in outcome.tables]
    if outcome.html and outcome.tables:
        blocks.append(f'to see that each name is on the right pixels, open {outcome.html}')
    blocks += [*_ways_on(outcome, request, command), _last_words(outcome, request.dry_run, train_flags)]
    return printable('\n\n'.join(filter(None, blocks)))
