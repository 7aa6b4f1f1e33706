"""Changes to a config, each made once and given both as words for the help and as an edit for `fix`."""

from __future__ import annotations

from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.config_tree import ConfigPart, ConfigTree
from mmseg_guard.core.edits import Fix, SetValue


class Change(NamedTuple):
    # The setting to point at.
    key: str
    words: str
    # None where the config is not known.
    edit: SetValue | None = None


def step_text(step: Mapping[str, Any]) -> str:
    return f'dict({", ".join(f"{name}={value!r}" for name, value in step.items())})'


def _config_text(value: Any) -> str:
    """As a user would type it."""
    if isinstance(value, Mapping) and value and all(isinstance(key, str) and key.isidentifier() for key in value):
        return step_text(value)
    if isinstance(value, list) and len(value) > 3 and all(item == value[0] for item in value[:-1]):
        return f'[{value[0]!r}] * {len(value) - 1} + [{value[-1]!r}]'
    return repr(value)


def settings_text(edits: Iterable[SetValue]) -> str:
    """ "set a and b to 5", with a line for each value."""
    keys_of: dict[tuple[str, str], list[str]] = {}
    for edit in edits:
        is_a_part = isinstance(edit.value, Mapping) and 'type' in edit.value
        verb, word = ('replace', 'with') if is_a_part else ('set', 'to')
        keys_of.setdefault((verb, f'{word} {_config_text(edit.value)}'), []).append(edit.key)
    return '\nand '.join(f'{verb} {listing(keys)} {value}' for (verb, value), keys in keys_of.items())


def help_of(fix: Fix) -> str:
    """The help for a fix that only sets values."""
    return settings_text(edit for edit in fix.edits if isinstance(edit, SetValue))


def command_help(fix: Fix, command: str) -> str:
    """The last lines of a help. A command that infers something says what it will do."""
    if fix.relabels:
        return ''
    return f'or run:\n  {command}' if fix.safe else f'or, to {fix.summary}, run:\n  {command} --unsafe'


def set_value(key: str, value: Any) -> Change:
    edit = SetValue(key, value)
    return Change(key, settings_text([edit]), edit)


def remove_arguments(part: ConfigPart, names: Sequence[str]) -> Change:
    kept = {name: value for name, value in part.arguments.items() if name not in names}
    return Change(f'{part.key}.{names[0]}', f'remove {listing(names)} from {part.key}', SetValue(part.key, kept))


def remove_steps(config: ConfigTree, steps: Sequence[ConfigPart]) -> list[Change]:
    """One change per pipeline, since each edit replaces the whole list."""
    changes = []
    for holder in dict.fromkeys(step.holder for step in steps):
        gone = [step for step in steps if step.holder == holder]
        kept = [entry for index, entry in enumerate(config.get(holder)) if index not in map(position, gone)]
        words = f'remove {listing(step.name for step in gone)} from {holder}'
        changes.append(Change(gone[0].key, words, SetValue(holder, kept)))
    return changes


def add_step(
    config: ConfigTree, pipeline: str, step: Mapping[str, Any], where: str, index: int | None = None
) -> Change:
    """Put ``step`` at ``index`` of the list, or last. ``where`` says the same in words."""
    steps, edit = config.get(pipeline), None
    if steps is not None:
        cut = len(steps) if index is None else index
        edit = SetValue(pipeline, [*steps[:cut], dict(step), *steps[cut:]])
    return Change(pipeline, f'add {step_text(step)} to {pipeline}, {where}', edit)


def add_step_before(config: ConfigTree, step: Mapping[str, Any], anchor: ConfigPart) -> Change:
    return add_step(config, anchor.holder, step, f'before {anchor.name}', position(anchor))


def add_step_after(config: ConfigTree, step: Mapping[str, Any], anchor: ConfigPart) -> Change:
    return add_step(config, anchor.holder, step, f'after {anchor.name}', position(anchor) + 1)


def move_step_after(config: ConfigTree, step: ConfigPart, anchor: ConfigPart) -> Change:
    """Both are in one pipeline, and ``anchor`` is the later one."""
    steps = list(config.get(step.holder))
    steps.insert(position(anchor), steps.pop(position(step)))
    words = f'move {step.name} after {anchor.name} in {step.holder}'
    return Change(anchor.key, words, SetValue(step.holder, steps))


def position(step: ConfigPart) -> int:
    """The index of a step in its list."""
    return int(step.key.rpartition('.')[2])


def own_steps(config: ConfigTree, pipeline: str) -> list[ConfigPart]:
    """The steps of this list, without those that are inside them."""
    return [step for step in config.parts(pipeline) if step.holder == pipeline]
