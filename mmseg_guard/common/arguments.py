"""Validating the arguments that users write in configs."""

from __future__ import annotations

import numbers
from typing import Any


def require_int(name: str, value: Any, least: int | None = None) -> int:
    """The value as an int. numpy's integers pass, and a bool does not."""
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if is_integer and (least is None or value >= least):
        return int(value)
    wanted = 'an integer' if least is None else f'an integer of at least {least}'
    raise ValueError(f'{name} must be {wanted}, not {value!r}')


def require_choice(name: str, value: Any, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f'{name} must be one of {", ".join(map(repr, choices))}, not {value!r}')
    return value
