"""Small phrases that messages are built from."""

from __future__ import annotations

import os
import shlex
import sys
from typing import Iterable, Mapping

from mmseg_guard.common.values import Value


def count(number: int, noun: str) -> str:
    """``count(3, 'mask')`` is "3 masks"."""
    if number == 1:
        return f'1 {noun}'
    ending = 'es' if noun.endswith(('s', 'ch')) else 's'
    return f'{number:,} {noun}{ending}'


def percent(share: float) -> str:
    """A share that is not zero is never shown as 0.0%."""
    return '<0.1%' if 0 < share < 0.001 else f'{share:.1%}'


def rate_text(rate: float) -> str:
    """A learning rate, to three digits: "0.01", "6e-05"."""
    return f'{rate:.3g}'


def listing(items: Iterable[object], limit: int = 8) -> str:
    """ "a, b and c", cut after ``limit`` items."""
    words = [str(item) for item in items]
    if len(words) > limit:
        return f'{", ".join(words[:limit])} and {len(words) - limit:,} more'
    first, last = ', '.join(words[:-1]), ''.join(words[-1:])
    return f'{first} and {last}' if first and last else first or last


def value_text(value: Value) -> str:
    """A number, or a colour such as "(255, 0, 0)"."""
    if isinstance(value, tuple):
        return f'({", ".join(map(value_text, value))})'
    return f'{value:.6g}' if isinstance(value, float) else str(value)


def values_text(values: Iterable[Value], limit: int = 8) -> str:
    return listing(map(value_text, values), limit)


def shares_text(pixels: Mapping[Value, int] | Mapping[int, int], limit: int = 6) -> str:
    """ "0 (96.1%) and 255 (3.9%)", commonest first."""
    total = sum(pixels.values()) or 1
    ranked = sorted(pixels.items(), key=lambda item: (-item[1], str(item[0])))
    return listing((f'{value_text(value)} ({percent(number / total)})' for value, number in ranked), limit)


def pixels_text(pixels: Mapping[int, int] | Mapping[Value, int], limit: int = 6) -> str:
    """ "7 (4 pixels) and 9 (1 pixel)"."""
    return listing((f'{value_text(value)} ({count(number, "pixel")})' for value, number in pixels.items()), limit)


def id_range(num_classes: int) -> str:
    """The class ids, such as "0..18"."""
    return f'0..{num_classes - 1}' if num_classes > 1 else '0'


def command_line(*words: str) -> str:
    """Words as this system's shell takes them, whatever they hold. cmd.exe knows no single quotes."""
    if sys.platform == 'win32':
        import mslex

        return ' '.join(map(mslex.quote, words))
    return ' '.join(map(shlex.quote, words))


def with_variable(name: str, value: object) -> str:
    """What goes before a command, to run it with an environment variable."""
    return f'set "{name}={value}" &&' if sys.platform == 'win32' else f'{name}={value}'


def short_path(path: str, start: str = os.curdir) -> str:
    """Relative to ``start``, or absolute if it is on another drive."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)
