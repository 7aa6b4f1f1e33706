"""The help for a fault in the labels, worded from the same plan that `fix` would carry out."""

from __future__ import annotations

import dataclasses
from typing import Mapping

from mmseg_guard.common.wording import command_line, listing
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.edits import Fix, Relabel, SetValue
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.pipeline import LabelOp, OpKind, Role
from mmseg_guard.core.run import RunSpec
from mmseg_guard.relabel.dataset import CORRECTIONS, DatasetMasks
from mmseg_guard.relabel.mapping import Grade, ValueMapping
from mmseg_guard.relabel.planner import Meaning
from mmseg_guard.relabel.steps import NO_CHANGE, step_config, steps_for
from mmseg_guard.relabel.zero import flags_of
from mmseg_guard.rules.shared.custom_imports import import_advice
from mmseg_guard.rules.shared.remedies import settings_text, step_text

_SAY_MORE = 'to say what each value is, give mmseg-guard fix a --map VALUE=CLASS for it, or --colors TABLE'
_BY_HAND = 'save the masks with one class id per pixel, counted from 0, and the ignore value for unlabelled pixels'
_ANY_CONFIG = 'mmseg-guard fix CONFIG --out fixed'


def _step_advice(
    spec: RunSpec, op: LabelOp, steps: Mapping[DatasetMasks, LabelOp | None], mapping: ValueMapping
) -> str:
    """Where to add this step, for all datasets that need it."""
    needing = [dataset for dataset, step in steps.items() if step == op]
    first = needing[0]
    after = 'LoadAnnotations'
    custom_steps = [step.name for step in first.spec.steps if step.role == Role.CUSTOM]
    if first.behind_custom_code and custom_steps:
        after = custom_steps[-1]
    # Only a mapping of ids would harm a dataset that does not need it.
    harmed = []
    if op.operation == OpKind.REMAP:
        harmed = [dataset.spec for dataset in mapping.datasets if steps.get(dataset) in (None, NO_CHANGE)]
    text = step_text(step_config(op, first.loader.decoder))
    advice = spec.framework.where_to_add(text, after, [dataset.spec for dataset in needing], harmed)
    replaced = dict.fromkeys(earlier.name for earlier in first.guard_ops if earlier.name in CORRECTIONS)
    return f'{advice}\nand remove the {listing(replaced)} that is there' if replaced else advice


def _config_edits(spec: RunSpec, mapping: ValueMapping, settings: Answers) -> list[str]:
    """The edits of the config that give this mapping, in words. Empty where a dataset needs new masks."""
    steps = steps_for(mapping.changed_datasets, mapping.maps)
    if None in steps.values():
        return []
    edits = []
    if settings.num_classes:
        edits.append(f'set num_classes={settings.num_classes} on every head, and list {settings.num_classes} classes')
    if settings.reduce_zero is not None and spec.framework.has_config:
        keys = [key for key, flag in flags_of(spec.datasets).items() if flag != settings.reduce_zero]
        edits.append(settings_text(SetValue(key, settings.reduce_zero) for key in keys))
    ops = [op for op in dict.fromkeys(steps.values()) if op and op != NO_CHANGE]
    edits += [_step_advice(spec, op, steps, mapping) for op in ops]
    if ops:
        edits.append(import_advice(spec))
    return [edit for edit in edits if edit]


def _command(spec: RunSpec, answers: Answers, unsafe: bool) -> str:
    command = spec.fix_command or _ANY_CONFIG
    # A folder's command spells its settings already.
    if answers.num_classes:
        command = command.replace(f' --num-classes {spec.heads[0].num_classes}', '')
    if answers.reduce_zero is False:
        command = command.replace(' --reduce-zero-label', '')
    flags = answers.flags()
    if unsafe:
        flags.append('--unsafe')
    return f'  {command} {command_line(*flags)}'.rstrip()


def _has_custom_code(mapping: ValueMapping) -> bool:
    return any(dataset.behind_custom_code for dataset in mapping.datasets)


def question_lines(spec: RunSpec, meaning: Meaning) -> list[str]:
    """Each choice with its evidence and its command."""
    lines = [meaning.mapping.by_hand] if meaning.mapping.by_hand else []
    for evidence, answers, mapping in meaning.choices:
        if not _has_custom_code(mapping):
            lines += [f'if {evidence}:', _command(spec, answers, unsafe=mapping.grade != Grade.SURE)]
            continue
        edits = _config_edits(spec, mapping, answers)
        if edits:
            lines.append(f'if {evidence}, ' + '\nand '.join(edits))
    return lines


def _ways_to_answer(spec: RunSpec, meaning: Meaning) -> list[str]:
    lines = question_lines(spec, meaning)
    if _has_custom_code(meaning.mapping):
        return lines or ['make your own step give class ids, or the ignore value']
    if meaning.mapping.colors_to_ask:
        start = 'otherwise, to' if lines else 'to'
        lines += [f'{start} get a table of the colours to fill in, run:', _command(spec, Answers(), unsafe=False)]
    return lines


def _ways_to_repair(spec: RunSpec, mapping: ValueMapping, follows_advice: bool) -> list[str]:
    """The edits of the config, and the command that makes them."""
    unsafe = mapping.grade != Grade.SURE
    lines: list[str] = []
    for edit in _config_edits(spec, mapping, mapping.settings):
        lines.append(f'and {edit}' if lines and not edit.startswith('and ') else edit)
    if lines and unsafe and mapping.evidence:
        lines[0] = f'if {", and ".join(mapping.evidence)},\n{lines[0]}'
    if not spec.fix_command or any(dataset.behind_custom_code for dataset in mapping.changed_datasets):
        return lines
    if lines and not unsafe:
        lead = 'or run:'
    elif lines or follows_advice:
        lead = f'or, to {mapping.summary()}, run:'
    else:
        lead = f'to {mapping.summary()}, run:'
    return [*lines, lead, _command(spec, Answers(), unsafe)]


def _rules_advice(finding: Finding) -> str:
    """What the rule itself advised. The edit keeps it, since the help may be worded again after an answer."""
    assert finding.fix
    kept = next(edit.advice for edit in finding.fix.edits if isinstance(edit, Relabel))
    return finding.help.strip() if kept is None else kept


def with_some_help(finding: Finding) -> Finding:
    """For labels that no plan covers: those behind a custom model, or a sample's second label map."""
    return finding if finding.help.strip() else dataclasses.replace(finding, help=_BY_HAND)


def with_help(finding: Finding, spec: RunSpec, meaning: Meaning, covered_by: str | None) -> Finding:
    """``finding`` proposes ``Relabel``. ``covered_by`` is the code of an earlier one that spells out the plan."""
    mapping, advice = meaning.mapping, _rules_advice(finding)
    if any(dataset.more_maps for dataset in spec.datasets):
        return dataclasses.replace(finding, help=advice, fix=None)
    advice_comes_last = advice.startswith('or ')
    lines = []
    if mapping.obstacle:
        lines = _ways_to_answer(spec, meaning)
        if not lines and not advice:
            lines = [_SAY_MORE]
    elif mapping.changes_anything:
        lines = _ways_to_repair(spec, mapping, follows_advice=bool(advice) and not advice_comes_last)
    if lines and covered_by:
        lines = [f'the help of {covered_by} covers this too']
    if advice:
        lines = [*lines, advice] if advice_comes_last else [advice, *lines]
    fix = Fix(mapping.summary(), mapping.grade == Grade.SURE, (Relabel(advice),))
    return dataclasses.replace(finding, help='\n'.join(lines), fix=fix)
