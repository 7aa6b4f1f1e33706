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
from mmseg_guard.core.pipeline import LabelOp
from mmseg_guard.core.questions import NO_ASSUMPTIONS, Assumptions
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import CannotRun
from mmseg_guard.fix.color_table import read_color_table
from mmseg_guard.fix.masks import Copying
from mmseg_guard.fix.target import Target
from mmseg_guard.labels.mapping import LabelMap, Stored
from mmseg_guard.relabel.dataset import DatasetMasks
from mmseg_guard.relabel.mapping import Grade, ValueMapping
from mmseg_guard.relabel.planner import Meaning, read_meaning
from mmseg_guard.relabel.steps import NO_CHANGE, remap_step, steps_for
from mmseg_guard.rules.config import ignored_class
from mmseg_guard.rules.label_advice import question_lines

# One edit may uncover the next fault. This only ends a circle of edits that undo each other.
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
    """A fix that the result holds."""

    code: str
    summary: str
    safe: bool
    # That of the finding.
    identity: tuple[str, str] = ('', '')


class Refusal(NamedTuple):
    """Why no result is written."""

    reason: str
    # Each reading, with its command.
    lines: Sequence[str] = ()
    colors_to_ask: Sequence[Sequence[float]] = ()
    # What --unsafe would do.
    withheld: str = ''


@dataclass
class Plan:
    spec: RunSpec
    # The report that the result will get. Its files are the originals, which are the ones to mend by hand.
    expected: Report
    # The run as the user had it, and the run with the right settings and the original masks.
    before: MeasuredRun | None
    read: MeasuredRun | None = None
    # By dataset key. A dataset without one keeps the labels that its pipeline gives in ``read``.
    maps: Mapping[str, LabelMap] = field(default_factory=dict)
    applied: list[Applied] = field(default_factory=list)
    tried: list[Fix] = field(default_factory=list)
    refusal: Refusal | None = None


def make_plan(target: Target, options: Options, request: FixOptions) -> Plan:
    """Edit ``target`` in memory until no fix is left, or a question stands in the way."""
    spec, report = target.diagnose(options)
    plan, answers = Plan(spec, report, before=report.run), request.answers
    _take_settings(target, plan, answers, options)
    summary = _settings_summary(answers, spec, plan.spec)
    if summary:
        plan.applied.append(Applied(ANSWERS, summary, safe=True))
    _fix_the_config(target, plan, options, request.unsafe)
    if request.table:
        left_out = target.left_out_classes(plan.spec)
        table = read_color_table(request.table, class_names(plan.spec), left_out, request.assumed)
        answers = answers.then(Answers(table=table))

    plan.read = plan.expected.run
    if any(finding.code == ignored_class.CODE for finding in plan.expected.errors):
        plan.refusal = Refusal('only one class would be trained')
    elif plan.read and any(stats.groups for stats in plan.read.stats):
        _plan_labels(target, plan, answers, options, request.unsafe)
    elif answers.name_values and not plan.expected.errors:
        raise CannotRun('no mask was read, so --map and --colors cannot be used')
    if not plan.refusal:
        _fix_the_config(target, plan, options, request.unsafe)
    if target.copies_masks:
        for dataset in plan.spec.datasets:
            target.copying.setdefault(dataset.key, Copying())
    return plan


def class_names(spec: RunSpec) -> tuple[str, ...]:
    """Those of the first dataset that has any."""
    return next((dataset.class_names for dataset in spec.datasets if dataset.class_names), ())


def _take_settings(target: Target, plan: Plan, answers: Answers, options: Options) -> None:
    if answers.num_classes or answers.reduce_zero is not None:
        target.take_settings(answers, plan.spec)
        plan.spec, plan.expected = target.diagnose(options)


def _settings_summary(answers: Answers, before: RunSpec, after: RunSpec) -> str:
    """Empty where the config said so already."""

    def loading(spec: RunSpec) -> list[object]:
        return [(dataset.reduces_zero, dataset.path) for dataset in spec.datasets]

    phrases = []
    if before.heads and (before.contract(), class_names(before)) != (after.contract(), class_names(after)):
        phrases.append(f'num_classes={answers.num_classes}')
    if loading(before) != loading(after):
        phrases.append(f'reduce_zero_label={answers.reduce_zero}')
    return f'set {" and ".join(phrases)} everywhere' if phrases else ''


def _moves_steps(fix: Fix) -> bool:
    settings = [edit for edit in fix.edits if isinstance(edit, SetValue)]
    return any('pipeline' in edit.key and isinstance(edit.value, list) for edit in settings)


def apply_due_fixes(target: Target, plan: Plan, report: Report, unsafe: bool) -> bool:
    """Make the edits that the findings propose, but for those of labels. False if there were none."""
    # Other fixes would spread a wrong ignore value.
    urgent = [finding for finding in report.errors if finding.code == ignored_class.CODE and finding.fix]
    due = []
    for finding in urgent or report.findings:
        fix = finding.fix
        if fix and not fix.relabels and (fix.safe or unsafe) and fix not in plan.tried:
            due.append((finding, fix))
    # An edit that moves the steps of a pipeline makes the keys of the other edits wrong, so it goes alone.
    in_place = [(finding, fix) for finding, fix in due if not _moves_steps(fix)]
    for finding, fix in in_place or due[:1]:
        plan.tried.append(fix)
        target.apply(fix.edits)
        for edit in fix.edits:
            if isinstance(edit, TurnMasks):
                target.copy_masks(edit.dataset, turn=edit.turn)
        plan.applied.append(Applied(finding.code, fix.summary, fix.safe, finding.identity))
    return bool(due)


def _fix_the_config(target: Target, plan: Plan, options: Options, unsafe: bool) -> None:
    for _ in range(_MOST_ROUNDS):
        if not apply_due_fixes(target, plan, plan.expected, unsafe):
            return
        plan.spec, plan.expected = target.diagnose(options)


def _plan_labels(target: Target, plan: Plan, answers: Answers, options: Options, unsafe: bool) -> None:
    findings = about_labels(plan.expected)
    meaning = read_meaning(plan.expected.run, answers)
    mapping = meaning.mapping
    if not (findings or answers.name_values or mapping.masks_disagree):
        return
    doubted = {path for finding in findings for path in finding.files}
    plan.refusal = _refusal(meaning, plan.spec, doubted, unsafe)
    if plan.refusal:
        # The help must build on the answers that the user has given.
        complete_help(plan.expected, answers)
        return

    applied = []
    if mapping.changes_anything:
        summary, safe = mapping.summary(), mapping.grade == Grade.SURE
        applied = [Applied(finding.code, summary, safe, finding.identity) for finding in findings]
        applied = applied or [Applied(ANSWERS, summary, safe)]
    if mapping.settings:
        _take_settings(target, plan, mapping.settings, options)
        mapping = read_meaning(plan.expected.run, answers.then(mapping.settings)).mapping
        if mapping.obstacle:
            plan.refusal = Refusal(mapping.obstacle)
            return
    plan.read, plan.maps = plan.expected.run, mapping.maps
    _carry_into(target, plan, mapping, findings)
    plan.applied += applied
    plan.spec, plan.expected = target.diagnose(options)


def _refusal(meaning: Meaning, spec: RunSpec, doubted: Collection[str], unsafe: bool) -> Refusal | None:
    """``doubted`` has the masks that a finding names."""
    mapping = meaning.mapping
    if mapping.obstacle:
        return Refusal(mapping.obstacle, question_lines(spec, meaning), mapping.colors_to_ask)
    for dataset in mapping.changed_datasets:
        if _is_behind_custom_code(dataset, spec, doubted):
            return Refusal(
                f'your own code handles the labels of {dataset.key}, so fix cannot tell what an edit would do'
            )
    if mapping.changes_anything and mapping.grade != Grade.SURE and not unsafe:
        return Refusal('the repair is lossy or inferred', withheld=mapping.summary())
    return None


def _is_behind_custom_code(dataset: DatasetMasks, spec: RunSpec, doubted: Collection[str]) -> bool:
    """A custom model may correct its labels. Where it does not, a finding names the masks."""
    is_doubted = any(pair.mask in doubted for group in dataset.groups for pair in group.pairs)
    in_model = bool(spec.custom_code) and dataset.split == TRAIN and not is_doubted
    return dataset.behind_custom_code or in_model or bool(dataset.spec.more_maps)


def _carry_into(target: Target, plan: Plan, mapping: ValueMapping, findings: Sequence[Finding]) -> None:
    """From each dataset's mapping, derive a step for the config, or else new masks."""
    steps = _confirmed_void(mapping, findings)
    for dataset, step in steps_for(mapping.changed_datasets, mapping.maps).items():
        if step is None or not target.has_pipeline or dataset.key in target.copying:
            ids, step = _ids_to_store(dataset, mapping.maps[dataset.key], target)
            target.copy_masks(dataset.key, ids=ids)
        steps[dataset.key] = step
    target.set_steps(steps, plan.spec)


def _confirmed_void(mapping: ValueMapping, findings: Sequence[Finding]) -> dict[str, LabelOp]:
    """The user says that 255 is unlabelled, against a finding. A step that says so keeps the hook from halting."""
    doubted = {path for finding in findings if finding.code == 'binary-mask-255' for path in finding.files}
    white, steps = Stored(255), {}
    for mask_set in mapping.mask_sets:
        is_confirmed = white in mask_set.stated and mask_set.labels[white] == 255
        is_doubted = any(pair.mask in doubted for group in mask_set.groups for pair in group.pairs)
        if is_confirmed and is_doubted and not mask_set.dataset.guard_ops:
            steps[mask_set.dataset.key] = remap_step([(255, 255)])
    return steps


def _ids_to_store(dataset: DatasetMasks, label_map: LabelMap, target: Target) -> tuple[LabelMap, LabelOp]:
    """The bytes that the loader turns into these labels, and the step that must follow it."""
    byte_of: dict[int, int] = {}
    for byte, label in enumerate(dataset.loaded):
        if label not in byte_of or byte == label:
            byte_of[label] = byte
    step = NO_CHANGE
    if dataset.ignore in label_map.labels and dataset.ignore not in byte_of and target.has_pipeline:
        byte_of[dataset.ignore] = 255
        step = remap_step([(255, dataset.ignore)])
    lacking = label_map.labels - set(byte_of)
    if lacking:
        raise CannotRun(f'the label {min(lacking)} of {dataset.key} cannot be stored in an 8-bit mask')
    stored = label_map.then(byte_of)
    table = dict(stored.table)
    # Under reduce_zero_label, both 0 and 255 are unlabelled. Each stays as it is.
    for key, label in label_map.table.items():
        if key.number is not None and key.number in range(256) and dataset.loaded[int(key.number)] == label:
            table[key] = int(key.number)
    return LabelMap(table, stored.anchors), step
