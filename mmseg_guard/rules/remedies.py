"""A remedy is stated once, as edits. Its help is rendered from them here."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

from mmseg_guard.common.wording import listing
from mmseg_guard.core.config_tree import ConfigPart, ConfigTree
from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.run import RunSpec

PLUGIN = 'mmseg_guard'
_OUR_CLASSES = ('BinarizeMask', 'RemapLabels', 'LabelCheck', 'SafePad', 'IgnoreAwareCrossEntropyLoss', 'SegGuardHook')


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


def imported_modules(config: Mapping[str, Any]) -> list[str]:
    imports = (config.get('custom_imports') or {}).get('imports') or []
    return [imports] if isinstance(imports, str) else list(imports)


def imports_plugin(config: Mapping[str, Any]) -> bool:
    return any(name.partition('.')[0] == PLUGIN for name in imported_modules(config))


def import_advice(spec: RunSpec) -> str:
    """For a help that adds one of our classes. Empty where the config imports them already."""
    if not spec.config or imports_plugin(spec.config):
        return ''
    line = f'custom_imports = dict(imports={[*imported_modules(spec.config), PLUGIN]!r})'
    return f'put this line in the config, so that mmseg finds the classes of {PLUGIN}:\n  {line}'


def our_parts(config: Any) -> list[ConfigPart]:
    """Where the config names one of our classes."""
    tree = ConfigTree.of(config)
    return [part for name in tree.settings for part in tree.parts(name) if part.name in _OUR_CLASSES]
