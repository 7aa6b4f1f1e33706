"""Reading JSON that comes from the user."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

# Annotations nest five or six levels. Python's parser runs out of stack at a depth that differs by version.
DEEPEST_NESTING = 100
_NO_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class TooDeep(ValueError):
    """The text nests more deeply than ``DEEPEST_NESTING``."""


def _nesting(text: str) -> int:
    unescaped = text.encode(errors='replace').replace(b'\\\\', b'').replace(b'\\"', b'')
    outside_strings = b''.join(unescaped.translate(None, _NO_STRUCTURE).split(b'"')[::2])
    opens = np.isin(np.frombuffer(outside_strings, np.uint8), list(b'[{'))
    return int(np.cumsum(np.where(opens, 1, -1)).max(initial=0))


def parse_json(text: str, **options: Any) -> Any:
    """Raises ValueError. ``options`` are those of ``json.loads``."""
    if _nesting(text) > DEEPEST_NESTING:
        raise TooDeep(f'its brackets are nested past the limit of {DEEPEST_NESTING} levels')
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        raise ValueError(f'it is not valid JSON: {error}') from error
