"""Planning, in memory: first the settings, then one mapping from stored value to class per dataset."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Collection, Mapping, NamedTuple, Sequence

from mmseg_guard.checks.label_help import about_labels, complete_help
from mmseg_guard.checks.options import Options
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import Fix, SetValue, TurnMasks
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.pipeline import LabelOp, OpKind
from mmseg_guard.core.questions import NO_ASSUMPTIONS, Assumptions
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import CannotRun
from mmseg_guard.fix.color_table import read_color_table
from mmseg_guard.fix.masks import Copying
from mmseg_guard.fix.target import Target
from mmseg_guard.labels.mapping import LabelMap, Stored
from mmseg_guard.relabel.dataset import DatasetMasks, Grade
from mmseg_guard.relabel.mapping import ValueMapping
from mmseg_guard.relabel.planner import Meaning, read_meaning
from mmseg_guard.relabel.steps import NO_CHANGE, steps_for
from mmseg_guard.rules.config import ignored_class
from mmseg_guard.rules.label_advice import changed_views, question_lines, summary_of

_MOST_ROUNDS = 16
# In place of a code, for a change that no finding asked for.
ANSWERS = 'your-answers'


@dataclass(frozen=True)
class FixOptions:
    answers: Answers = field(default_factory=Answers)
    unsafe: bool = False
    dry_run: bool = False
    # The path of a colour table.
    table: str | None = None
    rehearse: bool = True
    assumed: Assumptions = NO_ASSUMPTIONS


class Applied(NamedTuple):
    code: str
    summary: str
    safe: bool
    # That of the finding.
    identity: tuple[str, str] = ('', '')


class Refusal(NamedTuple):
    """Why no result is written."""

    reason: str
    # The ways on, where no finding's help has them.
    lines: Sequence[str] = ()
    colors_to_ask: Sequence[Sequence[float]] = ()
    # What --unsafe would do.
    withheld: str = ''


@dataclass
class Plan:
    spec: RunSpec
    # How the result will be judged. Its files are the originals, which are the ones to mend by hand.
    expected: Report
    # The run as the user had it, and the run with the right settings and the original masks.
    before: MeasuredRun | None
    read: MeasuredRun | None = None
    # By dataset key. A dataset without one keeps the labels that its pipeline gives in ``read``.
    maps: Mapping[str, LabelMap] = field(default_factory=dict)
    applied: list[Applied] = field(default_factory=list)
    tried: list[Fix] = field(default_factory=list)
    refusal: Refusal | None = None


def class_names(spec: RunSpec) -> tuple[str, ...]:
    return next((dataset.class_names for dataset in spec.datasets if dataset.class_names), ())


def _moves_steps(finding: Finding) -> bool:
    edits = finding.fix.edits if finding.fix else ()
    return any(isinstance(edit, SetValue) and 'pipeline' in edit.key and isinstance(edit.value, list) for edit in edits)


def apply_due_fixes(target: Target, plan: Plan, report: Report, unsafe: bool) -> bool:
    """Make the edits that the findings propose, but for those of labels. False if there were none."""
    # Other fixes would spread a wrong ignore value.
    findings = [item for item in report.errors if item.code == ignored_class.CODE and item.fix] or report.findings
    due = [
        item
        for item in findings
        if item.fix and not item.fix.relabels and (item.fix.safe or unsafe) and item.fix not in plan.tried
    ]
    # An edit that moves the steps of a pipeline makes the keys of the other edits wrong, so it goes alone.
    due = [item for item in due if not _moves_steps(item)] or due[:1]
    for item, fix in ((item, item.fix) for item in due if item.fix):
        plan.tried.append(fix)
        target.apply(fix.edits)
        for edit in fix.edits:
            if isinstance(edit, TurnMasks):
                target.copying[edit.dataset] = target.copying.get(edit.dataset, Copying())._replace(turn=edit.turn)
        plan.applied.append(Applied(item.code, fix.summary, fix.safe, item.identity))
    return bool(due)


def _settle(target: Target, plan: Plan, options: Options, unsafe: bool) -> None:
    for _ in range(_MOST_ROUNDS):
        if not apply_due_fixes(target, plan, plan.expected, unsafe):
            return
        plan.spec, plan.expected = target.diagnose(options)


def _take_settings(target: Target, plan: Plan, answers: Answers, options: Options) -> None:
    if answers.num_classes or answers.reduce_zero is not None:
        target.take_settings(answers, plan.spec)
        plan.spec, plan.expected = target.diagnose(options)


def _ids_to_store(view: DatasetMasks, label_map: LabelMap, target: Target) -> tuple[LabelMap, LabelOp]:
    """The values that the loader turns into these labels, and the step that must follow it."""
    ids = {label: byte for byte, label in reversed(list(enumerate(view.loaded)))}
    ids.update({label: label for label, loaded in enumerate(view.loaded) if loaded == label})
    step = NO_CHANGE
    if view.ignore in label_map.labels and view.ignore not in ids and target.has_pipeline:
        ids[view.ignore], step = 255, LabelOp(OpKind.REMAP, ((255, view.ignore),), 'RemapLabels')
    lacking = label_map.labels - set(ids)
    if lacking:
        raise CannotRun(f'the label {min(lacking)} of {view.dataset.key} cannot be stored in an 8-bit mask')
    stored = label_map.then(ids)
    # Under reduce_zero_label, both 0 and 255 are unlabelled. Each stays as it is.
    right = {key: int(key.number or 0) for key in label_map.table if key.number in range(256)}
    right = {key: byte for key, byte in right.items() if view.loaded[byte] == label_map.table[key]}
    return LabelMap({**stored.table, **right}, stored.anchors), step


def _confirmed_void(reading: ValueMapping, marked: Sequence[Finding]) -> dict[str, LabelOp]:
    """The user says that 255 is unlabelled, against a finding. A step that says so keeps the hook from halting."""
    doubted = {path for item in marked if item.code == 'binary-mask-255' for path in item.files}
    return {
        part.view.dataset.key: LabelOp(OpKind.REMAP, ((255, 255),), 'RemapLabels')
        for part in reading.parts
        if Stored(255) in part.stated and part.labels[Stored(255)] == 255 and not part.view.guard_ops
        if any(pair.mask in doubted for group in part.groups for pair in group.pairs)
    }


def _carry_into(target: Target, plan: Plan, reading: ValueMapping, marked: Sequence[Finding]) -> None:
    """From each mapping, derive a step for the config, or else new masks."""
    steps = _confirmed_void(reading, marked)
    for view, step in steps_for(changed_views(reading), reading.maps).items():
        key = view.dataset.key
        if step is None or not target.has_pipeline or key in target.copying:
            ids, step = _ids_to_store(view, reading.maps[key], target)
            target.copying[key] = target.copying.get(key, Copying())._replace(ids=ids)
        steps[key] = step
    target.set_steps(steps, plan.spec)


def _is_behind_custom_code(view: DatasetMasks, spec: RunSpec, doubted: Collection[str]) -> bool:
    """A model of the user's may correct its labels. Where it does not, a finding names the masks."""
    is_doubted = any(pair.mask in doubted for group in view.groups for pair in group.pairs)
    in_model = bool(spec.custom_code) and view.dataset.split == TRAIN and not is_doubted
    return view.behind_custom_code or in_model or bool(view.dataset.more_maps)


def _refusal(meaning: Meaning, spec: RunSpec, marked: Sequence[Finding], unsafe: bool) -> Refusal | None:
    reading = meaning.reading
    if reading.obstacle:
        return Refusal(reading.obstacle, question_lines(spec, meaning), reading.colors_to_ask)
    doubted = {path for finding in marked for path in finding.files}
    behind = [view.dataset for view in changed_views(reading) if _is_behind_custom_code(view, spec, doubted)]
    if behind:
        return Refusal(f'your own code handles the labels of {behind[0].key}, so fix cannot tell what an edit would do')
    if reading.grade != Grade.SURE and not unsafe and (changed_views(reading) or reading.settings):
        return Refusal('the repair is lossy or inferred', withheld=summary_of(reading))
    return None


def _plan_labels(target: Target, plan: Plan, answers: Answers, options: Options, unsafe: bool) -> None:
    marked = about_labels(plan.expected)
    meaning = read_meaning(plan.expected.run, answers)
    plan.refusal = _refusal(meaning, plan.spec, marked, unsafe)
    if plan.refusal:
        # The help must build on the answers that the user has given.
        complete_help(plan.expected, answers)
        return
    reading = meaning.reading
    changes, summary, safe = bool(changed_views(reading) or reading.settings), summary_of(reading), not reading.grade
    if reading.settings:
        _take_settings(target, plan, reading.settings, options)
        reading = read_meaning(plan.expected.run, answers.then(reading.settings)).reading
        if reading.obstacle:
            plan.refusal = Refusal(reading.obstacle)
            return
    plan.read, plan.maps = plan.expected.run, reading.maps
    _carry_into(target, plan, reading, marked)
    if changes:
        fixed = [Applied(item.code, summary, safe, item.identity) for item in marked]
        plan.applied += fixed or [Applied(ANSWERS, summary, safe)]
    plan.spec, plan.expected = target.diagnose(options)


def _settings_summary(answers: Answers, before: RunSpec, after: RunSpec) -> str:
    phrases = []
    if before.heads and (before.contract(), class_names(before)) != (after.contract(), class_names(after)):
        phrases.append(f'num_classes={answers.num_classes}')
    if [(one.reduces_zero, one.path) for one in before.datasets] != [
        (one.reduces_zero, one.path) for one in after.datasets
    ]:
        phrases.append(f'reduce_zero_label={answers.reduce_zero}')
    return f'set {" and ".join(phrases)} everywhere' if phrases else ''


def make_plan(target: Target, options: Options, request: FixOptions) -> Plan:
    spec, report = target.diagnose(options)
    plan, answers = Plan(spec, report, report.run), request.answers
    _take_settings(target, plan, answers, options)
    summary = _settings_summary(answers, spec, plan.spec)
    plan.applied += [Applied(ANSWERS, summary, True)] if summary else []
    _settle(target, plan, options, request.unsafe)
    if request.table:
        table = read_color_table(request.table, class_names(plan.spec), target.left_out_classes(plan.spec))
        answers = answers.then(Answers(table=table))
    plan.read = plan.expected.run
    if any(item.code == ignored_class.CODE for item in plan.expected.errors):
        plan.refusal = Refusal('only one class would be trained')
    elif plan.read and any(stats.groups for stats in plan.read.stats):
        if about_labels(plan.expected) or answers.values or answers.table:
            _plan_labels(target, plan, answers, options, request.unsafe)
    elif (answers.values or answers.table) and not plan.expected.errors:
        raise CannotRun('no mask was read, so --map and --colors cannot be used')
    if not plan.refusal:
        _settle(target, plan, options, request.unsafe)
    for dataset in plan.spec.datasets if target.copies_masks else ():
        target.copying.setdefault(dataset.key, Copying())
    return plan
