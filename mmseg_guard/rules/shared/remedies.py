"""Remedies that change a config. Each is stated once, as an edit, and its words are made from that."""

from __future__ import annotations

from typing import Any, Iterable, Mapping, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.config_tree import ConfigPart, ConfigTree
from mmseg_guard.core.edits import Fix, Remedy, SetValue

# A list that repeats one value is written out up to this length, and as a product beyond it.
_LONGEST_PLAIN_LIST = 3


def step_text(step: Mapping[str, Any]) -> str:
    """A part of a config as a user would type it: ``dict(type='Pad', size=(512, 512))``."""
    arguments = ', '.join(f'{name}={value!r}' for name, value in step.items())
    return f'dict({arguments})'


def _value_text(value: Any) -> str:
    if isinstance(value, Mapping) and value and all(isinstance(key, str) and key.isidentifier() for key in value):
        return step_text(value)
    if isinstance(value, list) and len(value) > _LONGEST_PLAIN_LIST and all(item == value[0] for item in value[:-1]):
        return f'[{value[0]!r}] * {len(value) - 1} + [{value[-1]!r}]'
    return repr(value)


def settings_text(edits: Iterable[SetValue]) -> str:
    """The edits in words, with a line for each value: "set a and b to 5"."""
    keys_of: dict[tuple[str, str], list[str]] = {}
    for edit in edits:
        if isinstance(edit.value, Mapping) and 'type' in edit.value:
            wording = ('replace', f'with {_value_text(edit.value)}')
        else:
            wording = ('set', f'to {_value_text(edit.value)}')
        keys_of.setdefault(wording, []).append(edit.key)
    return '\nand '.join(f'{verb} {listing(keys)} {value}' for (verb, value), keys in keys_of.items())


def help_of(fix: Fix) -> str:
    """The help for a fix that only sets values."""
    return settings_text(edit for edit in fix.edits if isinstance(edit, SetValue))


def command_help(fix: Fix, command: str) -> str:
    """The last lines of a help. A command that infers something says what it will do."""
    if fix.relabels:
        return ''
    if fix.safe:
        return f'or run:\n  {command}'
    if fix.summary == help_of(fix):
        return f'or run:\n  {command} --unsafe'
    return f'or, to {fix.summary}, run:\n  {command} --unsafe'


def config_change(key: str, words: str, edit: SetValue | None = None) -> Remedy:
    """One change to a config, which points at ``key``. Without an ``edit`` the user makes it by hand."""
    if edit is None:
        return Remedy(words, (key,))
    return Remedy(words, (key,), Fix(words, False, (edit,)))


def all_of(remedies: Sequence[Remedy], summary: str, safe: bool) -> Remedy:
    """Remedies that belong together, as one. It has a fix only if each of them has."""
    words = '\nand '.join(remedy.words for remedy in remedies)
    keys = tuple(key for remedy in remedies for key in remedy.keys)
    fixes = [remedy.fix for remedy in remedies if remedy.fix]
    if not fixes or len(fixes) < len(remedies):
        return Remedy(words, keys)
    edits = tuple(edit for fix in fixes for edit in fix.edits)
    return Remedy(words, keys, Fix(summary, safe, edits))


def set_value(key: str, value: Any) -> Remedy:
    edit = SetValue(key, value)
    return config_change(key, settings_text([edit]), edit)


def remove_arguments(part: ConfigPart, names: Sequence[str]) -> Remedy:
    kept = {name: value for name, value in part.arguments.items() if name not in names}
    return config_change(f'{part.key}.{names[0]}', f'remove {listing(names)} from {part.key}', SetValue(part.key, kept))


def remove_steps(config: ConfigTree, steps: Sequence[ConfigPart]) -> list[Remedy]:
    """One remedy per pipeline, since each edit replaces the whole list."""
    remedies = []
    for pipeline in dict.fromkeys(step.holder for step in steps):
        removed = [step for step in steps if step.holder == pipeline]
        positions = {position(step) for step in removed}
        kept = [entry for index, entry in enumerate(config.get(pipeline)) if index not in positions]
        words = f'remove {listing(step.name for step in removed)} from {pipeline}'
        remedies.append(config_change(removed[0].key, words, SetValue(pipeline, kept)))
    return remedies


def add_step(
    config: ConfigTree, pipeline: str, step: Mapping[str, Any], where: str, index: int | None = None
) -> Remedy:
    """Put ``step`` at ``index`` of the list, or last. ``where`` says the same in words."""
    words = f'add {step_text(step)} to {pipeline}, {where}'
    steps = config.get(pipeline)
    if steps is None:
        return config_change(pipeline, words)
    if index is None:
        index = len(steps)
    return config_change(pipeline, words, SetValue(pipeline, [*steps[:index], dict(step), *steps[index:]]))


def add_step_before(config: ConfigTree, step: Mapping[str, Any], anchor: ConfigPart) -> Remedy:
    return add_step(config, anchor.holder, step, f'before {anchor.name}', position(anchor))


def add_step_after(config: ConfigTree, step: Mapping[str, Any], anchor: ConfigPart) -> Remedy:
    return add_step(config, anchor.holder, step, f'after {anchor.name}', position(anchor) + 1)


def move_step_after(config: ConfigTree, step: ConfigPart, anchor: ConfigPart) -> Remedy:
    """Both are in one pipeline, and ``anchor`` is the later one."""
    steps = list(config.get(step.holder))
    moved = steps.pop(position(step))
    steps.insert(position(anchor), moved)
    words = f'move {step.name} after {anchor.name} in {step.holder}'
    return config_change(anchor.key, words, SetValue(step.holder, steps))


def position(step: ConfigPart) -> int:
    """The index of a step in its list."""
    return int(step.key.rpartition('.')[2])


def own_steps(config: ConfigTree, pipeline: str) -> list[ConfigPart]:
    """The steps of this list, without those that are inside them."""
    return [step for step in config.parts(pipeline) if step.holder == pipeline]
