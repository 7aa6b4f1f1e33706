"""The Python exceptions in a log, as the same records that a live run gives."""

from __future__ import annotations

import dataclasses
import itertools
import re
from typing import Iterator, Match, NamedTuple

from mmseg_guard.core.failure import Failure, Frame, Stage, stage_of

# Of a log with more tracebacks, this many are read from its start and from its end.
_MAX_TRACEBACKS = 12
# A RecursionError prints a thousand frames.
_TRACEBACK_BYTES, _TEXT_LENGTH = 400_000, 600
_START = b'most recent call last)'

# Python's form, and the two of IPython.
FRAME = re.compile(r'\.py(?:\\?"?, line (\d{1,7}), in|:(\d{1,7}),? in| in(?= \w{1,80}\()) ([\w<>]{1,80})')
_PATH_START = re.compile(r'[^\s"\']*')
# A name followed by its text, or one of the few that often have none. A line of code that raises is neither.
_EXCEPTION = re.compile(
    r'(?<![^\s)\]])(?<!raise )(?<!except )(?:\w{1,40}\.){0,4}'
    r'(?:(\w{0,60}(?:Error|Exception)|(?<=cv2\.)error): ?'
    r'|(AssertionError|StopIteration|NotImplementedError|KeyboardInterrupt)(?!\S))'
)
_AFTER_CODE = re.compile(r' ?(?:File |[~^]{3}|(?:torch\.)?(?:Runtime|Accelerator)Error)')
_CHAINED = re.compile('During handling of the above|The above exception was')
# With its line breaks gone, a text ends where something known begins.
_TEXT_END = re.compile(
    rf' ?(?:{_CHAINED.pattern}|(?:Original )?Traceback \(|Exception ignored|\[?(?:\d{{4}}-)?\d\d[-/]\d\d \d\d:\d\d'
    r'|(?:ERROR|WARNING):torch|```)'
)
_IN_WORKER = re.compile(r'Caught \w+ in (?:DataLoader worker|replica|pin memory)')


class _Link(NamedTuple):
    """One traceback, and whether the next one was raised while it was handled."""

    failure: Failure
    chained: bool


def frame_at(window: str, match: Match[str], end: int) -> Frame:
    """The frame that ``match`` found. Its line of code stops before ``end``."""
    # Matched backwards: searching forwards for the start of a path takes quadratic time.
    stem = _PATH_START.findall(window[max(0, match.start() - 200) : match.start()][::-1])[0][::-1]
    code = _AFTER_CODE.split(window[match.end() : min(end, match.end() + 300)])[0][:160].strip(' >')
    return Frame(stem.replace('\\', '/') + '.py', match[1] or match[2] or '', match[3], code)


def find_failures(text: bytes) -> tuple[Failure, ...]:
    """The distinct exceptions of folded text, in order. Where it has no traceback, its error lines stand for them."""
    links = [link for link in map(_read_traceback, _windows(text)) if link]
    failures = _joined(links) if links else _without_traceback(text)
    return tuple(dict.fromkeys(dataclasses.replace(item, stage=stage_of(item.frames)) for item in failures))


def _windows(text: bytes) -> Iterator[str]:
    first = list(itertools.islice(_positions(text, _START), _MAX_TRACEBACKS))
    last = [len(text)]
    while first and len(last) <= _MAX_TRACEBACKS and last[-1] > first[-1]:
        last.append(text.rfind(_START, 0, last[-1]))
    starts = sorted({*first, *last})
    for start in starts[:-1]:
        window = text[start + len(_START) : start + _TRACEBACK_BYTES]
        yield window.partition(_START)[0].decode('utf-8', 'replace')


def _positions(text: bytes, literal: bytes) -> Iterator[int]:
    position = text.find(literal)
    while position >= 0:
        yield position
        position = text.find(literal, position + 1)


def _read_traceback(window: str) -> _Link | None:
    matches, frames = list(FRAME.finditer(window)), []
    for match, end in zip(matches, [*(later.start() for later in matches[1:]), len(window)]):
        error = _EXCEPTION.search(window, match.end(), end)
        frames.append(frame_at(window, match, error.start() if error else end))
        if error:
            return _Link(_failure(window, error, tuple(frames)), bool(_CHAINED.search(window, error.end())))
    return None


def _failure(window: str, error: Match[str], frames: tuple[Frame, ...] = ()) -> Failure:
    text = _TEXT_END.split(window[error.end() : error.end() + _TEXT_LENGTH])[0] if error[1] else ''
    return Failure(Stage.UNKNOWN, error[1] or error[2], text.strip(), frames)


def _joined(links: list[_Link]) -> list[Failure]:
    """A loader worker and a registry each show one exception as two tracebacks."""
    failures = [links[0].failure]
    for before, (failure, _) in zip(links, links[1:]):
        earlier = failures[-1]
        if _IN_WORKER.match(earlier.text):
            failures[-1] = dataclasses.replace(failure, frames=earlier.frames + failure.frames)
        elif before.chained and only_repeats(failure, earlier):
            failures[-1] = dataclasses.replace(failure, frames=failure.frames + earlier.frames)
        else:
            failures.append(failure)
    return failures


def only_repeats(outer: Failure, inner: Failure) -> bool:
    """Whether ``outer`` is ``inner`` raised again, with the name of a class put before its text."""
    outer_text, inner_text = (re.sub(r'[\\\'"]', '', failure.text) for failure in (outer, inner))
    return outer.error_type == inner.error_type and inner_text[:100] in outer_text


def _without_traceback(text: bytes) -> list[Failure]:
    """What users paste: the last line alone, with or without the name of the exception."""
    window = text[-_TRACEBACK_BYTES:].decode('utf-8', 'replace')
    errors = itertools.islice(_EXCEPTION.finditer(window), _MAX_TRACEBACKS)
    failures = [_failure(window, error) for error in errors]
    return failures or ([Failure(Stage.UNKNOWN, '', window)] if 0 < len(window) <= _TEXT_LENGTH else [])
