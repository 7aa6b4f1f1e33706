"""A log or bug report as searchable text.

All white space is folded to single spaces, so a report that lost its line breaks reads like one that kept them.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Iterator

from mmseg_guard.system.crash import Crash, find_crashes

_COLOUR = re.compile(rb'\x1b\[[0-9;?]{0,40}[A-Za-z]')
_RANK_PREFIX = re.compile(rb'\[rank\d{1,6}\]:')
# What editors, chat tools and web pages make of plain characters.
_RESPELLINGS = (
    ('\u201c', '"'),
    ('\u201d', '"'),
    ('\u2018', "'"),
    ('\u2019', "'"),
    ('\u00a0', ' '),
    ('\ufeff', ''),
    ('\x00', ''),
    ('&quot;', '"'),
    ('&#39;', "'"),
    ('&lt;', '<'),
    ('&gt;', '>'),
    ('&amp;', '&'),
    ('\n> ', '\n'),
)


@dataclass(frozen=True)
class Quote:
    """Text of the log, with what the pattern captured in it."""

    text: str
    groups: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f'"{self.text}"'


@dataclass(frozen=True)
class LogFacts:
    """Folded text, and the CUDA errors in it."""

    # UTF-8 and not str: one emoji would make Python store every character in four bytes.
    text: bytes = field(repr=False)
    # The CUDA errors, those with a traceback first.
    crashes: tuple[Crash, ...] = ()
    # Why the middle of the log is missing. Empty for a whole log.
    why_cut: str = ''

    @classmethod
    def of(cls, folded: bytes, why_cut: str = '') -> LogFacts:
        return cls(folded, find_crashes(folded), why_cut)

    def find_all(self, literal: str, then: str = '') -> Iterator[Quote]:
        """Each place where ``literal`` is followed by the regular expression ``then``.

        Every repeat in ``then`` must have an upper bound, which keeps the search linear in the length of the log.
        """
        start = self.text.find(literal.encode())
        if start < 0:
            return
        pattern = re.compile((re.escape(literal) + then).encode())
        for match in pattern.finditer(self.text, start):
            groups = tuple(group.decode('utf-8', 'replace') for group in match.groups(b''))
            yield Quote(match[0].decode('utf-8', 'replace').strip(), groups)

    def find(self, literal: str, then: str = '') -> Quote | None:
        """The first of ``find_all``."""
        return next(self.find_all(literal, then), None)

    def find_any(self, *literals: str) -> Quote | None:
        """The first of these texts that the log holds."""
        for literal in literals:
            quote = self.find(literal)
            if quote:
                return quote
        return None


def parse_log(text: str) -> LogFacts:
    """For text that is in memory. `doctor` reads a file piece by piece."""
    return LogFacts.of(fold(text))


def fold(text: str) -> bytes:
    """Without colours, rank prefixes and respellings, and with single spaces for all white space."""
    for spelling, plain in _RESPELLINGS:
        # Looking for one character is much faster than a replace that finds nothing.
        if spelling[0] in text:
            text = text.replace(spelling, plain)
    without_colours = _COLOUR.sub(b'', text.encode('utf-8', 'replace'))
    without_ranks = _RANK_PREFIX.sub(b' ', without_colours)
    return b' '.join(without_ranks.split())
