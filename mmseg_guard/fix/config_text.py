"""Writing config values as Python source."""

from __future__ import annotations

import keyword
import math
import numbers
from typing import Any, Callable, Mapping, Sequence

from mmseg_guard.errors import CannotRun
from mmseg_guard.render.text import printable

CONFIG_FORMAT = 1
_WIDTH, _INDENT = 100, 4
# Gives the lines that define the names which the rest of a config uses.
Preamble = Callable[[str], Sequence[str]]


class Code(str):
    """A value of a config that is written as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _without_templates(text: str, brace: str) -> str:
    """mmcv and mmengine expand ``{{ name }}`` anywhere in a config's text, before Python reads it."""
    return text.replace('{{', '{' + brace).replace('{{', '{' + brace)


def _source(value: Any, indent: int, lead: int = 0) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        return _without_templates(repr(value), r'\x7b')
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value)) if math.isfinite(value) else f"float('{float(value)}')"
    return _container_source(value, indent, lead)


def _is_argument_name(key: Any) -> bool:
    return isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key)


def _taken_apart(value: Any) -> tuple[str, list[tuple[str, Any]], str]:
    """A container's opening, its items with the text before each, and its closing."""
    if isinstance(value, Mapping) and value and all(map(_is_argument_name, value)):
        return 'dict(', [(f'{key}=', item) for key, item in value.items()], ')'
    if isinstance(value, Mapping):
        return '{', [(f'{_source(key, 0)}: ', item) for key, item in value.items()], '}'
    if isinstance(value, tuple):
        return '(', [('', item) for item in value], ')'
    if isinstance(value, (list, range)) or hasattr(value, 'tolist'):
        return '[', [('', item) for item in value], ']'
    raise CannotRun(f'the config holds {value!r}, which cannot be written as a literal; apply the help by hand')


def _container_source(value: Any, indent: int, lead: int) -> str:
    """On one line if it fits. Otherwise an item per line, but for numbers, which fill their lines."""
    opening, entries, closing = _taken_apart(value)
    inner = indent + _INDENT
    items = [name + _source(item, inner, len(name)) for name, item in entries]
    comma = ',' if isinstance(value, tuple) and len(items) == 1 else ''
    flat = opening + ', '.join(items) + comma + closing
    if not items or ('\n' not in flat and indent + lead + len(flat) <= _WIDTH):
        return flat
    are_numbers = all(isinstance(item, numbers.Real) for _, item in entries)
    lines = [items[0]]
    for item in items[1:]:
        if are_numbers and inner + len(f'{lines[-1]}, {item}, ') < _WIDTH:
            lines[-1] += f', {item}'
        else:
            lines.append(item)
    return '\n'.join([opening, *(' ' * inner + f'{line},' for line in lines), ' ' * indent + closing])


def literal(value: Any, lead: int = 0) -> str:
    """Python source for a value that starts ``lead`` characters into its line."""
    return _source(value, 0, lead)


def comment(text: str) -> str:
    """One line of comment, whatever ``text`` holds."""
    line = printable(' '.join(text.split()))
    return '# ' + _without_templates(line, ' {')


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


def config_text(base: str | None, settings: Mapping[str, Any], notes: Sequence[str], preamble: Preamble) -> str:
    """The source of a config that inherits from the file ``base``, with ``notes`` as its first comments."""
    lines = [comment(text) for text in [f'Written by mmseg-guard fix (format {CONFIG_FORMAT}).', *notes]]
    if base:
        lines.append(f'_base_ = [{literal(base)}]')
    body = '\n'.join(f'{name} = {literal(value, len(name + " = "))}' for name, value in settings.items())
    return '\n'.join([*lines, *preamble(body), '', body]).rstrip('\n') + '\n'
