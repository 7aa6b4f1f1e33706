"""A log or bug report as searchable text.

All white space is folded to single spaces, so a report that lost its line breaks reads like one that kept them.
"""

from __future__ import annotations

import codecs
import collections
import itertools
import re
from dataclasses import dataclass, field
from typing import BinaryIO, Iterable, Iterator

from mmseg_guard.common.files import encoding_of
from mmseg_guard.system.crash import Crash, find_crashes

CHUNK_BYTES = 1 << 20
# Of a longer log the start (environment and config) and the end (the crash) are kept.
HEAD_CHUNKS, TAIL_CHUNKS = 16, 240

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
    # UTF-8 and not str: one emoji would make Python store every character in four bytes.
    text: bytes = field(repr=False)
    # The CUDA errors, those with a traceback first.
    crashes: tuple[Crash, ...] = ()
    middle_dropped: bool = False

    def find_all(self, literal: str, then: str = '') -> Iterator[Quote]:
        """Each place where ``literal`` is followed by the regular expression ``then``.

        Every repeat in ``then`` must have an upper bound, which keeps the search linear in the length of the log.
        """
        start = self.text.find(literal.encode())
        if start >= 0:
            for match in re.compile((re.escape(literal) + then).encode()).finditer(self.text, start):
                text, *groups = (part.decode('utf-8', 'replace') for part in (match[0], *match.groups(b'')))
                yield Quote(text.strip(), tuple(groups))

    def find(self, literal: str, then: str = '') -> Quote | None:
        return next(self.find_all(literal, then), None)

    def find_any(self, *literals: str) -> Quote | None:
        return next(filter(None, map(self.find, literals)), None)


def parse_log(text: str) -> LogFacts:
    return _facts([_fold(text)])


def read_log(stream: BinaryIO) -> LogFacts:
    chunks = map(_fold, _whole_words(_decoded(stream)))
    head = list(itertools.islice(chunks, HEAD_CHUNKS))
    tail = collections.deque(itertools.islice(chunks, TAIL_CHUNKS), TAIL_CHUNKS)
    middle_dropped = False
    for chunk in chunks:
        tail.append(chunk)
        middle_dropped = True
    return _facts([*head, *tail], middle_dropped)


def _facts(chunks: Iterable[bytes], middle_dropped: bool = False) -> LogFacts:
    text = b' '.join(filter(None, chunks))
    return LogFacts(text, find_crashes(text), middle_dropped)


def _decoded(stream: BinaryIO) -> Iterator[str]:
    chunks = iter(lambda: stream.read(CHUNK_BYTES), b'')
    # A log that was emptied while its run went on starts with a hole.
    start = next(filter(None, (chunk.lstrip(b'\0') for chunk in chunks)), b'')
    return codecs.iterdecode(itertools.chain([start], chunks), encoding_of(start), 'replace')


def _whole_words(chunks: Iterable[str]) -> Iterator[str]:
    """The same text, cut at white space where there is any."""
    rest = ''
    for chunk in chunks:
        cut = max(chunk.rfind(' '), chunk.rfind('\n')) + 1 or len(chunk)
        yield rest + chunk[:cut]
        rest = chunk[cut:]
    yield rest


def _fold(text: str) -> bytes:
    for spelling, plain in _RESPELLINGS:
        if spelling[0] in text:
            text = text.replace(spelling, plain)
    plain_text = _RANK_PREFIX.sub(b' ', _COLOUR.sub(b'', text.encode('utf-8', 'replace')))
    return b' '.join(plain_text.split())
