"""`fix` from start to end: plan, refuse what would be unsafe, write, check again, verify, rehearse and record."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass, field
from typing import Any, Sequence

from mmseg_guard.checks.options import Options
from mmseg_guard.common.files import write_atomically
from mmseg_guard.core.report import Report
from mmseg_guard.errors import CannotRun
from mmseg_guard.fix.color_table import blank_table
from mmseg_guard.fix.masks import Rewrite, plan_rewrites, repaired_png
from mmseg_guard.fix.output import COLOR_TABLE, CONFIG, MASKS, REPORT, UNFINISHED_CONFIG, OutputFolder, is_inside
from mmseg_guard.fix.plan import Applied, FixOptions, Plan, Refusal, apply_due_fixes, class_names, make_plan
from mmseg_guard.fix.table import Changes, Table, count_changes, meaning_tables
from mmseg_guard.fix.target import Target
from mmseg_guard.fix.verify import wrong_labels
from mmseg_guard.version import __version__

# A rehearsal stops at the first fault of each stage, so its fixes may take several rounds.
_MOST_REHEARSALS = 5


@dataclass
class Outcome:
    """What `fix` did, or why it did not."""

    # The findings that remain.
    report: Report
    applied: list[Applied] = field(default_factory=list)
    refusal: Refusal | None = None
    tables: Sequence[Table] = ()
    changes: dict[str, Changes] = field(default_factory=dict)
    masks_to_write: int = 0
    is_new: bool = False
    # Paths, where those were written.
    config: str = ''
    masks: str = ''
    html: str = ''
    table_to_fill: str = ''

    @property
    def exit_status(self) -> int:
        return 1 if self.refusal else self.report.exit_status


def repair(target: Target, out_path: str, options: Options, request: FixOptions) -> Outcome:
    """Raises ``CannotRun`` for an answer or an output folder that cannot be used."""
    out = OutputFolder(out_path)
    plan = make_plan(target, options, request)
    needs_nothing = not (plan.applied or plan.refusal or plan.expected.errors)
    if needs_nothing and is_inside(target.name, out.path):
        # A fixed config, fixed again in place.
        return Outcome(plan.expected)
    masks = [pair.mask for dataset in plan.spec.datasets for pair in dataset.pairs or ()]
    out.refuse_if_unsafe(target.original_folders(plan.spec), [*target.original_files(), *masks], request.table)
    out.refuse_other_data(target.name, masks)
    try:
        if plan.refusal:
            return _ask(target, plan, out, request)
        return _carry_out(target, plan, out, options, request)
    except OSError as error:
        if out.is_begun:
            out.withdraw_masks()
        raise CannotRun(
            f'could not write to {out.path}: {error}\nYour files are untouched. Remove the cause and run this again.'
        ) from error


def _ask(target: Target, plan: Plan, out: OutputFolder, request: FixOptions) -> Outcome:
    """An earlier result in the folder is left as it is."""
    outcome = Outcome(plan.expected, refusal=plan.refusal, is_new=target.is_new)
    colors = plan.refusal.colors_to_ask if plan.refusal else ()
    if colors and not request.dry_run:
        outcome.table_to_fill = request.table or out / COLOR_TABLE
        if not os.path.exists(outcome.table_to_fill):
            out.reserve(os.path.abspath(target.name))
            write_atomically(outcome.table_to_fill, blank_table(colors, class_names(plan.spec)))
    return outcome


def _carry_out(target: Target, plan: Plan, out: OutputFolder, options: Options, request: FixOptions) -> Outcome:
    rewrites = plan_rewrites(plan.spec.datasets, target.copying)
    copies = {name: (path, rewrite) for rewrite in rewrites for path, name in rewrite.names.items()}
    outcome = Outcome(plan.expected, plan.applied, masks_to_write=len(copies), is_new=target.is_new)
    if plan.expected.errors and not plan.applied:
        return outcome
    outcome.tables = meaning_tables(plan.read, plan.maps)
    outcome.changes = count_changes(plan.before, plan.read, plan.maps, list(target.copying))
    if request.dry_run:
        return outcome
    out.begin([*copies, *target.extra_files()], os.path.abspath(target.name))
    for name, (path, rewrite) in options.progress(iter(copies.items()), len(copies), 'writing masks'):
        content = repaired_png(path, rewrite)
        if content is not None:
            out.write(name, content)
            outcome.masks = out / MASKS
    checked = _write_and_try(target, plan, out, rewrites, options, request)
    # The expected report names the originals, which are the files to mend. Otherwise the real check has the last word.
    outcome.report = plan.expected if plan.expected.errors else checked
    if checked.errors and not (plan.applied or outcome.masks):
        out.discard(UNFINISHED_CONFIG)
    outcome.html = _write_page(out, checked, target.name)
    originals = {name: os.path.abspath(path) for name, (path, _) in copies.items() if out.has(name)}
    out.finish({**_record(target, outcome), 'originals': originals})
    outcome.config = out / CONFIG if out.has(CONFIG) else ''
    return outcome


def _write_and_try(
    target: Target, plan: Plan, out: OutputFolder, rewrites: Sequence[Rewrite], options: Options, request: FixOptions
) -> Report:
    """Write the config, check it, verify its labels and rehearse it. Gives the last report."""
    for rounds_left in reversed(range(_MOST_REHEARSALS)):
        notes = [f'{item.code}: {item.summary}' for item in plan.applied]
        checked = target.write_and_check(out, rewrites, notes, options)
        if checked.errors or plan.expected.errors:
            break
        _verify(target, plan, out, checked)
        if not request.rehearse:
            break
        known = {item.identity for item in checked.findings}
        target.rehearse(checked, options)
        new = Report([item for item in checked.findings if item.identity not in known])
        if rounds_left == 0 or not apply_due_fixes(target, plan, new, request.unsafe):
            break
    return checked


def _verify(target: Target, plan: Plan, out: OutputFolder, checked: Report) -> None:
    difference = wrong_labels(plan, target, checked.run.spec.datasets, checked) if checked.run else ''
    if difference:
        out.withdraw_masks()
        raise CannotRun(
            f'the real loader does not give the labels that fix planned, so no result was written.\n{difference}\n'
            f'Your files are untouched. The config that was tried is {out / UNFINISHED_CONFIG}.'
        )


def _write_page(out: OutputFolder, checked: Report, source: str) -> str:
    from mmseg_guard.render.html.page import render_html

    try:
        page = render_html(checked, f'the repair of {source}')
    except Exception as error:
        checked.note_crash(REPORT, error)
        return ''
    out.write(REPORT, page)
    return out / REPORT


def _record(target: Target, outcome: Outcome) -> dict[str, Any]:
    return {
        'mmseg_guard_version': __version__,
        'source': os.path.abspath(target.name),
        'applied': [{'code': item.code, 'summary': item.summary, 'safe': item.safe} for item in outcome.applied],
        'changes': {key: dataclasses.asdict(changes) for key, changes in outcome.changes.items()},
        'mapping': {key: [row._asdict() for row in table.rows] for table in outcome.tables for key in table.datasets},
        'remaining': [finding.to_dict() for finding in outcome.report.findings],
    }
