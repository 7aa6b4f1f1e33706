"""The config that mmseg prints in its log, and keeps in a checkpoint. It is read as data, and never run."""

from __future__ import annotations

import ast
import contextlib
import re
import warnings
from typing import Any

from mmseg_guard.core.config_files import ConfigFile

CONFIG_MARK = b' - Config: '
# Far beyond any real config. They bound the time and the recursion that a damaged log can cost.
_MAX_BYTES, _MAX_DEPTH = 200_000, 40
_NAME = re.compile(r' ?(\w{1,100}) ?= ?')
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.){0,2000}'|"(?:[^"\\]|\\.){0,2000}"|[\[\](){} ]""")


def find_config(text: bytes) -> dict[str, Any]:
    """The settings of the last config in folded text. A setting that is not a literal is left out."""
    start = text.rfind(CONFIG_MARK)
    if start < 0:
        return {}
    source = text[start + len(CONFIG_MARK) : start + _MAX_BYTES].decode('utf-8', 'replace')
    settings = {}
    name = _NAME.match(source)
    while name:
        end = _end_of_value(source, name.end())
        with contextlib.suppress(
            SyntaxError, ValueError, TypeError, RecursionError, MemoryError
        ), warnings.catch_warnings():
            # Python would warn of each backslash in a path of Windows.
            warnings.simplefilter('ignore')
            settings[name[1]] = _literal(ast.parse(source[name.end() : end], mode='eval').body)
        name = _NAME.match(source, end)
    return settings


def settings_in(source: str) -> dict[str, Any]:
    """The settings of a config as mmseg prints it. One that is not a literal is left out."""
    settings = {}
    for name, value in ConfigFile('', source).assignments():
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            settings[name] = _literal(value)
    return settings


def _end_of_value(source: str, start: int) -> int:
    """The first space outside brackets and strings. The line breaks are gone."""
    depth = 0
    for token in _TOKEN.finditer(source, start):
        if token[0] in ('(', '[', '{'):
            depth += 1
        elif token[0] in (')', ']', '}'):
            depth -= 1
        is_damaged = not 0 <= depth <= _MAX_DEPTH
        if is_damaged or (token[0] == ' ' and depth == 0):
            return token.start()
    return len(source)


def _literal(node: ast.expr) -> Any:
    """As ``ast.literal_eval``, and it knows ``dict(...)`` too."""
    if isinstance(node, ast.Call) and getattr(node.func, 'id', '') == 'dict':
        given = dict(*map(_literal, node.args))
        return {**given, **{keyword.arg: _literal(keyword.value) for keyword in node.keywords}}
    if isinstance(node, ast.Dict):
        return {_literal(key): _literal(value) for key, value in zip(node.keys, node.values) if key}
    if isinstance(node, ast.List):
        return list(map(_literal, node.elts))
    if isinstance(node, ast.Tuple):
        return tuple(map(_literal, node.elts))
    return ast.literal_eval(node)
