"""Evenly spaced samples. No random number is drawn, so a check picks the same files every time."""

from __future__ import annotations

from typing import Sequence, TypeVar

Item = TypeVar('Item')


def spread(total: int, wanted: int) -> Sequence[int]:
    """Up to ``wanted`` evenly spaced indexes below ``total``, starting at 0."""
    if wanted >= total:
        return range(total)
    return [step * total // wanted for step in range(wanted)]


def even_sample(items: Sequence[Item], wanted: int) -> list[Item]:
    """Up to ``wanted`` evenly spaced items, in their order."""
    return [items[index] for index in spread(len(items), wanted)]
