"""Forcing a pipeline's random steps on, and to the ends of their ranges.

The random functions are replaced, not the transforms, so the user's own steps are forced too. Every forced value is
one that the real function can return.
"""

from __future__ import annotations

import contextlib
import enum
import itertools
import random
from typing import Any, Callable, Iterator
from unittest import mock

import numpy as np

# Near the end and not on it: an exact 0 is never drawn in a real run.
_MARGIN = 0.001
# A step that draws again until it likes the value would never end, so later draws are left to chance.
_MOST_FORCED = 100


class Draws(enum.Enum):
    """The value is for messages."""

    FREE = ''
    LOW = 'random steps on and at the low end of their range'
    HIGH = 'random steps on and at the high end of their range'
    OFF = 'random steps off or at the high end of their range'


def _forced_functions(draws: Draws) -> dict[tuple[Any, str], Callable[..., Any]]:
    """Each takes only the arguments of a draw of one value, and raises TypeError for any others."""
    end = 0 if draws is Draws.LOW else -1
    fraction = _MARGIN if draws is Draws.LOW else 1 - _MARGIN
    # By habit a step is on where `rand() < prob`, and `random_sample()` picks a point in a range.
    chance = 1 - _MARGIN if draws is Draws.OFF else _MARGIN

    def uniform(low: float = 0.0, high: float = 1.0) -> float:
        if (low, high) == (0, 1):
            return chance
        return low + (high - low) * fraction

    def randint(low: int, high: int | None = None) -> int:
        if high is None:
            return range(low)[end]
        return range(low, high)[end]

    def choice(a: Any, *, p: Any = None) -> Any:
        options = np.arange(a) if np.ndim(a) == 0 else np.asarray(a)
        if p is not None:
            options = options[np.asarray(p) > 0]
        return options[end]

    return {
        (np.random, 'rand'): lambda: chance,
        (np.random, 'random'): lambda: chance,
        (np.random, 'random_sample'): lambda: fraction,
        (np.random, 'uniform'): uniform,
        (np.random, 'randint'): randint,
        (np.random, 'choice'): choice,
        (random, 'random'): lambda: chance,
        (random, 'uniform'): uniform,
        (random, 'randint'): lambda a, b: randint(a, b + 1),
        (random, 'choice'): lambda seq: seq[end],
    }


def _replacement(real: Callable[..., Any], force: Callable[..., Any], counter: Iterator[int]) -> Callable[..., Any]:
    def draw(*arguments: Any, **keywords: Any) -> Any:
        # The real function goes first, to raise what it would raise.
        value = real(*arguments, **keywords)
        if next(counter) < _MOST_FORCED:
            with contextlib.suppress(TypeError, ValueError):
                return force(*arguments, **keywords)
        return value

    return draw


@contextlib.contextmanager
def forced(draws: Draws) -> Iterator[None]:
    """For the loading of one sample."""
    if draws is Draws.FREE:
        yield
        return
    counter = itertools.count()
    with contextlib.ExitStack() as stack:
        for (module, name), force in _forced_functions(draws).items():
            stack.enter_context(mock.patch.object(module, name, _replacement(getattr(module, name), force, counter)))
        yield
