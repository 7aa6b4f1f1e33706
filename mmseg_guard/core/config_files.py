"""What the files of a config say, before they are merged and before a script changes the result."""

from __future__ import annotations

import ast
import contextlib
import re
from typing import Any, NamedTuple

# mmcv and mmengine join the files in one text, bases first, each below a line with its path.
_PATH_LINE = re.compile(r'^((?:/|[A-Za-z]:[\\/])[^\n]*\.py)\n', re.MULTILINE)

# How a comment of `init` names the base that it has copied in full.
COPY_OF = 'The model and its schedule are copied from '


class ConfigFile(NamedTuple):
    path: str
    text: str

    def assignments(self) -> list[tuple[str, ast.expr]]:
        """The names that it sets at its top level, each with the code of its value."""
        found = []
        with contextlib.suppress(SyntaxError, ValueError):
            for statement in ast.parse(self.text).body:
                if isinstance(statement, ast.Assign):
                    names = [target.id for target in statement.targets if isinstance(target, ast.Name)]
                    found += [(name, statement.value) for name in names]
        return found


def config_files(config: Any) -> list[ConfigFile]:
    """Bases first. Empty for a config that has no text."""
    text = getattr(config, 'text', None) or ''
    before_any_path, *pieces = _PATH_LINE.split(text)
    if before_any_path.strip():
        return [ConfigFile('', text)]
    return [ConfigFile(path, source) for path, source in zip(pieces[::2], pieces[1::2])]


def is_written_as_true(config: Any, name: str) -> bool:
    """Whether the last file that sets this name sets it to True."""
    values = [value for file in config_files(config) for key, value in file.assignments() if key == name]
    with contextlib.suppress(ValueError, IndexError):
        return ast.literal_eval(values[-1]) is True
    return False
