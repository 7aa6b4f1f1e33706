"""Evenly spaced samples. No random number is drawn, so a check picks the same files every time."""

from __future__ import annotations

from typing import Iterator, Sequence, TypeVar

Item = TypeVar('Item')


def spread(total: int, wanted: int) -> Sequence[int]:
    """Up to ``wanted`` evenly spaced indexes below ``total``, starting at 0."""
    if wanted >= total:
        return range(total)
    return [step * total // wanted for step in range(wanted)]


def even_sample(items: Sequence[Item], wanted: int) -> list[Item]:
    """Up to ``wanted`` evenly spaced items, in their order."""
    return [items[index] for index in spread(len(items), wanted)]


def first_places(mark: bytes, text: bytes, most: int) -> Iterator[int]:
    """Where ``mark`` starts in ``text``, for its first ``most`` times."""
    position = -1
    for _ in range(most):
        position = text.find(mark, position + 1)
        if position < 0:
            return
        yield position
