"""Writing config values as Python source."""

from __future__ import annotations

import keyword
import math
import numbers
from typing import Any, Mapping, Sequence

from mmseg_guard.errors import CannotRun
from mmseg_guard.render.text import printable

CONFIG_FORMAT = 1
_WIDTH = 100


def _without_templates(text: str, brace: str) -> str:
    """mmcv and mmengine expand ``{{ name }}`` anywhere in a config's text, before Python reads it."""
    return text.replace('{{', '{' + brace).replace('{{', '{' + brace)


def _source(value: Any, indent: int, lead: int = 0) -> str:
    if isinstance(value, str):
        return _without_templates(repr(value), r'\x7b')
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value)) if math.isfinite(value) else f"float('{float(value)}')"
    if isinstance(value, Mapping):
        as_call = all(isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key) for key in value)
        opening, closing = ('dict(', ')') if as_call and value else ('{', '}')
        entries = [(f'{key}=' if as_call else f'{_source(key, 0)}: ', item) for key, item in value.items()]
    elif isinstance(value, (list, tuple, range)) or hasattr(value, 'tolist'):
        opening, closing = ('(', ',)' if len(value) == 1 else ')') if isinstance(value, tuple) else ('[', ']')
        entries = [('', item) for item in value]
    else:
        raise CannotRun(f'the config holds {value!r}, which cannot be written as a literal; apply the help by hand')
    items = [name + _source(item, indent + 4, len(name)) for name, item in entries]
    flat = opening + ', '.join(items) + closing
    if '\n' not in flat and (indent + lead + len(flat) <= _WIDTH or not items):
        return flat
    lines = [items[0]]
    packs = all(isinstance(item, numbers.Real) for _, item in entries)
    for item in items[1:]:
        if packs and indent + len(lines[-1]) + len(item) < _WIDTH - 8:
            lines[-1] += f', {item}'
        else:
            lines.append(item)
    return opening + ''.join(f'\n{" " * (indent + 4)}{line},' for line in lines) + f'\n{" " * indent}{closing[-1]}'


def literal(value: Any, lead: int = 0) -> str:
    """Python source for a value that starts ``lead`` characters into its line."""
    return _source(value, 0, lead)


def comment(text: str) -> str:
    return f'# {_without_templates(printable(" ".join(text.split())), " {")}'


def overrides(base: Mapping[str, Any], edited: Mapping[str, Any]) -> dict[str, Any]:
    """What a child config must say to turn ``base`` into ``edited``. Dicts merge; anything else is replaced."""
    changes = {}
    for key, value in edited.items():
        if key in base and repr(base[key]) == repr(value):
            continue
        if key not in base or not isinstance(value, Mapping):
            changes[key] = value
        elif isinstance(base[key], Mapping) and set(base[key]) <= set(value):
            changes[key] = overrides(base[key], value)
        else:
            changes[key] = {'_delete_': True, **value}
    return {key: value for key, value in changes.items() if value != {} or key not in base}


def config_text(base: str | None, settings: Mapping[str, Any], notes: Sequence[str]) -> str:
    comments = [f'Written by mmseg-guard fix (format {CONFIG_FORMAT}).', *notes]
    lines = list(map(comment, comments))
    lines += [f'_base_ = [{literal(base)}]', ''] if base else []
    lines += [f'{name} = {literal(value, len(name) + 3)}' for name, value in settings.items()]
    return '\n'.join(lines).rstrip('\n') + '\n'
