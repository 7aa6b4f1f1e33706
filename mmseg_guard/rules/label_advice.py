"""The help for a fault in the labels, worded from the same plan that `fix` would carry out."""

from __future__ import annotations

import dataclasses
from typing import Iterator, Sequence

from mmseg_guard.common.wording import command_line, listing, value_text
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.edits import Fix, Relabel, SetValue
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.pipeline import LabelOp, OpKind, Role
from mmseg_guard.core.run import RunSpec
from mmseg_guard.relabel.dataset import CORRECTIONS, DatasetMasks, Grade
from mmseg_guard.relabel.mapping import ValueMapping
from mmseg_guard.relabel.planner import Meaning, changes_labels
from mmseg_guard.relabel.steps import NO_CHANGE, step_config, steps_for
from mmseg_guard.relabel.zero import flags_of
from mmseg_guard.rules.shared.custom_imports import import_advice
from mmseg_guard.rules.shared.remedies import settings_text, step_text

_SAY_MORE = 'to say what each value is, give mmseg-guard fix a --map VALUE=CLASS for it, or --colors TABLE'
_BY_HAND = 'save the masks with one class id per pixel, counted from 0, and the ignore value for unlabelled pixels'
_ANY_CONFIG = 'mmseg-guard fix CONFIG --out fixed'


def changed_views(reading: ValueMapping) -> list[DatasetMasks]:
    return [view for view in reading.views if changes_labels(view, reading.maps.get(view.dataset.key))]


def summary_of(reading: ValueMapping) -> str:
    """What a reading does, as in "read 255 as class 1"."""
    phrases = [] if reading.settings.reduce_zero is None else [f'set reduce_zero_label={reading.settings.reduce_zero}']
    changed = changed_views(reading)
    moves: dict[str, None] = {}
    for part in (part for part in reading.parts if part.view in changed):
        by_color = len(part.labels) > len({key.value for key in part.labels})
        for key, label in sorted(part.labels.items(), key=lambda item: item[1]):
            if by_color or key.number is None or label != part.view.label(key.number):
                words = 'unlabelled' if label == part.view.ignore else f'class {label}'
                moves[f'{value_text(key.rgb if by_color else key.value)} as {words}'] = None
    if any(part.anchors for part in reading.parts):
        phrases.append('remove the noise')
    if moves:
        phrases.append(f'read {listing(moves, 4)}')
    elif changed and not phrases:
        phrases.append('load the stored ids as they are')
    return ', and '.join(phrases) or 'keep the labels as they are'


def _by_hand(spec: RunSpec, reading: ValueMapping, settings: Answers) -> Iterator[str]:
    """The edits of the config that give this reading. Nothing, where a dataset needs new masks."""
    steps = steps_for(changed_views(reading), reading.maps)
    if None in steps.values():
        return
    if settings.num_classes:
        yield f'set num_classes={settings.num_classes} on every head, and list {settings.num_classes} classes'
    if settings.reduce_zero is not None and spec.framework.has_config:
        flags = flags_of(spec.datasets)
        yield settings_text(SetValue(key, settings.reduce_zero) for key in flags if flags[key] != settings.reduce_zero)
    needing: dict[LabelOp, list[DatasetMasks]] = {}
    for view, op in steps.items():
        if op and op != NO_CHANGE:
            needing.setdefault(op, []).append(view)
    for op, views in needing.items():
        dataset = views[0].dataset
        custom = [step.name for step in dataset.steps if step.role == Role.CUSTOM and views[0].behind_custom_code]
        # Only a mapping of ids would harm a dataset that does not need it.
        others = [view.dataset for view in reading.views if steps.get(view) in (None, NO_CHANGE)]
        advice = spec.framework.where_to_add(
            step_text(step_config(op, views[0].loader.decoder)),
            custom[-1] if custom else 'LoadAnnotations',
            [view.dataset for view in views],
            others if op.operation == OpKind.REMAP else [],
        )
        earlier = [own.name for own in views[0].guard_ops if own.name in CORRECTIONS]
        yield f'{advice}\nand remove the {listing(dict.fromkeys(earlier))} that is there' if earlier else advice
    if needing:
        yield import_advice(spec)


def _command(spec: RunSpec, answers: Answers, unsafe: bool) -> str:
    command = spec.fix_command or _ANY_CONFIG
    # A folder's command spells its settings already.
    if answers.num_classes:
        command = command.replace(f' --num-classes {spec.heads[0].num_classes}', '')
    if answers.reduce_zero is False:
        command = command.replace(' --reduce-zero-label', '')
    return f'  {command} {command_line(*answers.flags(), *(["--unsafe"] if unsafe else []))}'.rstrip()


def question_lines(spec: RunSpec, meaning: Meaning) -> list[str]:
    """Each reading with its evidence and its command."""
    lines = []
    for choice in meaning.choices:
        if any(view.behind_custom_code for view in choice.reading.views):
            edits = [line for line in _by_hand(spec, choice.reading, choice.answers) if line]
            lines += [f'if {choice.evidence}, ' + '\nand '.join(edits)] if edits else []
        else:
            unsafe = choice.reading.grade != Grade.SURE
            lines += [f'if {choice.evidence}:', _command(spec, choice.answers, unsafe)]
    return lines


def _undecided(spec: RunSpec, meaning: Meaning) -> list[str]:
    lines = question_lines(spec, meaning)
    if any(view.behind_custom_code for view in meaning.reading.views):
        return lines or ['make your own step give class ids, or the ignore value']
    if meaning.reading.colors_to_ask:
        start = 'otherwise, to' if lines else 'to'
        return [*lines, f'{start} get a table of the colours to fill in, run:', _command(spec, Answers(), False)]
    return lines


def with_some_help(finding: Finding) -> Finding:
    """For labels that no plan covers: those behind the user's own model, or a sample's second label map."""
    return finding if finding.help.strip() else dataclasses.replace(finding, help=_BY_HAND)


def with_help(finding: Finding, spec: RunSpec, meaning: Meaning, earlier: Sequence[Finding]) -> Finding:
    """``finding`` proposes ``Relabel``. One plan serves all such findings, so only the first spells it out."""
    kept = [edit.advice for edit in (finding.fix.edits if finding.fix else ()) if isinstance(edit, Relabel)]
    reading, own, lines = meaning.reading, finding.help.strip() if kept[0] is None else kept[0], []
    opaque = any(view.behind_custom_code for view in changed_views(reading))
    if any(dataset.more_maps for dataset in spec.datasets):
        return dataclasses.replace(finding, help=own, fix=None)
    if reading.obstacle:
        lines = _undecided(spec, meaning)
    elif changed_views(reading) or reading.settings:
        lines = [line for line in _by_hand(spec, reading, reading.settings) if line]
        lines[1:] = [line if line.startswith('and ') else f'and {line}' for line in lines[1:]]
        unsafe = reading.grade != Grade.SURE
        if lines and unsafe and reading.evidence:
            lines[0] = f'if {", and ".join(reading.evidence)},\n{lines[0]}'
        if spec.fix_command and not opaque:
            purpose = f'to {summary_of(reading)}, ' if unsafe or not lines else ''
            start = ('or, ' if purpose else 'or ') if lines or (own and not own.startswith('or ')) else ''
            lines += [f'{start}{purpose}run:', _command(spec, Answers(), unsafe)]
    if reading.obstacle and not lines and not own:
        lines = [_SAY_MORE]
    first = next((item for item in earlier if item.code != finding.code), None)
    if first and lines:
        lines = [f'the help of {first.code} covers this too']
    advice = [*lines, own] if own.startswith('or ') else [own, *lines]
    fix = Fix(summary_of(reading), reading.grade == Grade.SURE, (Relabel(own),))
    return dataclasses.replace(finding, help='\n'.join(filter(None, advice)), fix=fix)
