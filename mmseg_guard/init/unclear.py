"""Refusing a dataset that can be read in several ways, with a ready command for each."""

from __future__ import annotations

import itertools
from typing import NamedTuple, Sequence

from mmseg_guard.common.wording import command_line, count
from mmseg_guard.errors import CannotRun

# A longer list of commands is not read.
_MOST_OFFERS = 8
# These add up when they are repeated, so an offer that narrows one must take the place of the user's.
_REPLACED_FLAGS = ('--images', '--masks')


class Offer(NamedTuple):
    """One way to read the dataset."""

    # Stands above the command, as in 'if the column trainId holds the stored values'.
    meaning: str
    # The words that the command gains, not yet quoted.
    flags: Sequence[str]


class UnclearData(CannotRun):
    """Only the user can say how the data is meant. ``str()`` shows the flags, and ``text`` whole commands."""

    def __init__(self, reason: str, offers: Sequence[Offer]) -> None:
        self.reason = reason
        self.offers = offers
        super().__init__(self.text(()))

    def text(self, command: Sequence[str]) -> str:
        """``command`` holds the words that the user has typed."""
        lines = [self.reason]
        if len(self.offers) > _MOST_OFFERS:
            lines.append(f'These are the first {_MOST_OFFERS} of {count(len(self.offers), "way")} to read it.')
        for offer in self.offers[:_MOST_OFFERS]:
            lines.append(f'{offer.meaning}:')
            lines.append(f'  {command_line(*_with_flags(command, offer.flags))}')
        return '\n'.join(lines)


def _with_flags(command: Sequence[str], flags: Sequence[str]) -> list[str]:
    replaced = {word.partition('=')[0] for word in flags}.intersection(_REPLACED_FLAGS)
    kept = []
    words = iter(command)
    for word in words:
        if word in replaced:
            next(words, None)  # Its value.
        elif word.partition('=')[0] not in replaced:
            kept.append(word)
    return [*kept, *flags]


def each_with(flag: str, values: Sequence[str]) -> list[str]:
    """``--masks a --masks b``."""
    return list(itertools.chain.from_iterable((flag, value) for value in values))
