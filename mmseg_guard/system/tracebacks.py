"""The one reader of tracebacks. Those of a log and of a live exception give the same records.

The text of a log is folded: all its white space is single spaces.
"""

from __future__ import annotations

import dataclasses
import itertools
import linecache
import re
import traceback
from typing import Iterator, Match, NamedTuple

from mmseg_guard.common.sampling import first_places
from mmseg_guard.core.failure import Failure, Frame, Stage, stage_of

# Of a log with more tracebacks, this many are read from its start and from its end.
_MAX_TRACEBACKS = 12
# A RecursionError prints a thousand frames.
_TRACEBACK_BYTES = 400_000
# How much is kept of an error's text, a path and a line of code. In folded text nothing else bounds them.
_TEXT_LENGTH, _PATH_LENGTH, _CODE_LENGTH = 600, 200, 160
# How far the end of a line of code is looked for.
_CODE_SEARCH_LENGTH = 300
# How far after its last frame an error may stand. A notebook prints several lines of code there.
_LAST_FRAME_LENGTH = 1_500
# Room for the name of an exception, and a few words, before a message that belongs to it.
_LEAD_IN_LENGTH = 60
# This much of an error's text is enough to know it again.
_REPEATED_LENGTH = 100

_HEADING = 'most recent call last'
_START = f'{_HEADING})'.encode()
# Python's form, and the two of IPython.
_FRAME = re.compile(r'\.py(?:\\?"?, line (\d{1,7}), in|:(\d{1,7}),? in| in(?= \w{1,80}\()) ([\w<>]{1,80})')
_PATH = re.compile(r'[^\s"\']*')
# A name followed by its text, or one of the few that often have none. A line of code that raises is neither.
_EXCEPTION = re.compile(
    r'(?<![^\s)\]])(?<!raise )(?<!except )(?:\w{1,40}\.){0,4}'
    r'(?:(\w{0,60}(?:Error|Exception)|(?<=cv2\.)error): ?'
    r'|(AssertionError|StopIteration|NotImplementedError|KeyboardInterrupt)(?!\S))'
)
# The end of any exception's name, even where a lost line break has joined it to the code before.
_END_OF_NAME = re.compile(r'(?:Error|Exception|Interrupt): ')
_AFTER_CODE = re.compile(r' ?(?:File |[~^]{3}|(?:torch\.)?(?:Runtime|Accelerator)Error)')
_CHAINED = re.compile('During handling of the above|The above exception was')
# With its line breaks gone, a text ends where something known begins.
_TEXT_END = re.compile(
    rf' ?(?:{_CHAINED.pattern}|(?:Original )?Traceback \(|Exception ignored|\[?(?:\d{{4}}-)?\d\d[-/]\d\d \d\d:\d\d'
    r'|(?:ERROR|WARNING):torch|```)'
)
_IN_WORKER = re.compile(r'Caught \w+ in (?:DataLoader worker|replica|pin memory)')


class _LoggedFrame(NamedTuple):
    frame: Frame
    # Where its line of code starts in the text.
    code_start: int
    # The exception that is named between this frame and the next.
    error: Match[str] | None


class _Traceback(NamedTuple):
    failure: Failure
    # Whether the next one was raised while this one was handled.
    chained: bool


def frames_of(error: BaseException) -> tuple[Frame, ...]:
    """The frames of a live exception, outermost first. No variable is read."""
    frames = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        path, function = frame.f_code.co_filename, frame.f_code.co_name
        code = linecache.getline(path, line).strip()[:_CODE_LENGTH]
        frames.append(Frame(path.replace('\\', '/'), str(line), function, code))
    return tuple(frames)


def frames_before(text: bytes) -> tuple[Frame, ...]:
    """The frames that lead to the error whose message follows ``text``. Empty if that has no traceback."""
    if b'.py' not in text:
        return ()
    window = text.decode('utf-8', 'replace').rpartition(_HEADING)[2]
    logged = list(_read_frames(window))
    if not logged:
        return ()
    gap = window[logged[-1].code_start :]
    belongs_to_another = _END_OF_NAME.search(gap[:-_LEAD_IN_LENGTH])
    if belongs_to_another or len(gap) > _LAST_FRAME_LENGTH:
        return ()
    return tuple(item.frame for item in logged)


def find_failures(text: bytes) -> tuple[Failure, ...]:
    """The distinct exceptions of folded text, in order. Where it has no traceback, its error lines stand for them."""
    tracebacks = [found for found in map(_read_traceback, _windows(text)) if found]
    failures = _joined(tracebacks) if tracebacks else _without_traceback(text)
    staged = [dataclasses.replace(failure, stage=stage_of(failure.frames)) for failure in failures]
    return tuple(dict.fromkeys(staged))


def only_repeats(outer: Failure, inner: Failure) -> bool:
    """Whether ``outer`` is ``inner`` raised again, with the name of a class put before its text."""
    if outer.error_type != inner.error_type:
        return False
    return _unquoted(inner.text)[:_REPEATED_LENGTH] in _unquoted(outer.text)


def _unquoted(text: str) -> str:
    """A KeyError quotes its text, and escapes the quotes in it, each time that it is raised again."""
    return re.sub(r'[\\\'"]', '', text)


def _windows(text: bytes) -> Iterator[str]:
    """The text of each traceback, up to the start of the next."""
    for start in sorted({*first_places(_START, text, _MAX_TRACEBACKS), *_last_starts(text)}):
        window = text[start + len(_START) : start + _TRACEBACK_BYTES]
        yield window.partition(_START)[0].decode('utf-8', 'replace')


def _last_starts(text: bytes) -> Iterator[int]:
    position = len(text)
    for _ in range(_MAX_TRACEBACKS):
        position = text.rfind(_START, 0, position)
        if position < 0:
            return
        yield position


def _read_frames(window: str) -> Iterator[_LoggedFrame]:
    matches = list(_FRAME.finditer(window))
    ends = [later.start() for later in matches[1:]] + [len(window)]
    for match, end in zip(matches, ends):
        error = _EXCEPTION.search(window, match.end(), end)
        code_end = error.start() if error else end
        code = _code(window, match.end(), code_end)
        line = match[1] or match[2] or ''
        yield _LoggedFrame(Frame(_path(window, match.start()), line, match[3], code), match.end(), error)


def _path(window: str, suffix_start: int) -> str:
    # Matched backwards: searching forwards for the start of a path takes quadratic time.
    backwards = window[max(0, suffix_start - _PATH_LENGTH) : suffix_start][::-1]
    stem = _PATH.findall(backwards)[0][::-1]
    return stem.replace('\\', '/') + '.py'


def _code(window: str, start: int, end: int) -> str:
    text = window[start : min(end, start + _CODE_SEARCH_LENGTH)]
    return _AFTER_CODE.split(text)[0][:_CODE_LENGTH].strip(' >')


def _read_traceback(window: str) -> _Traceback | None:
    """None for one that is cut off before its exception."""
    frames = []
    for frame, _, error in _read_frames(window):
        frames.append(frame)
        if error:
            chained = bool(_CHAINED.search(window, error.end()))
            return _Traceback(_failure(window, error, tuple(frames)), chained)
    return None


def _failure(window: str, error: Match[str], frames: tuple[Frame, ...] = ()) -> Failure:
    name_with_text, bare_name = error.groups()
    if bare_name:
        return Failure(Stage.UNKNOWN, bare_name, '', frames)
    text = _TEXT_END.split(window[error.end() : error.end() + _TEXT_LENGTH])[0]
    return Failure(Stage.UNKNOWN, name_with_text, text.strip(), frames)


def _joined(tracebacks: list[_Traceback]) -> list[Failure]:
    """A loader worker and a registry each show one exception as two tracebacks."""
    failures = [tracebacks[0].failure]
    for before, (failure, _) in zip(tracebacks, tracebacks[1:]):
        earlier = failures[-1]
        if _IN_WORKER.match(earlier.text):
            failures[-1] = dataclasses.replace(failure, frames=earlier.frames + failure.frames)
        elif before.chained and only_repeats(failure, earlier):
            failures[-1] = dataclasses.replace(failure, frames=failure.frames + earlier.frames)
        else:
            failures.append(failure)
    return failures


def _without_traceback(text: bytes) -> list[Failure]:
    """What users paste: the last line alone, with or without the name of the exception."""
    window = text[-_TRACEBACK_BYTES:].decode('utf-8', 'replace')
    errors = list(itertools.islice(_EXCEPTION.finditer(window), _MAX_TRACEBACKS))
    if errors:
        return [_failure(window, error) for error in errors]
    if 0 < len(window) <= _TEXT_LENGTH:
        return [Failure(Stage.UNKNOWN, '', window)]
    return []
