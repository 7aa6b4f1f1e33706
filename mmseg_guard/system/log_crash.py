"""CUDA errors in a log, each with the traceback that led to it."""

from __future__ import annotations

import heapq
import re
from dataclasses import dataclass
from typing import Iterator

from mmseg_guard.core.failure import Frame
from mmseg_guard.system.tracebacks import FRAME, frame_at

__all__ = ['Crash', 'Frame', 'find_crashes']

MAX_CRASHES = 20
# How far before an error its traceback may begin, and how far its last frame may be.
TRACEBACK_BYTES, LAST_FRAME_BYTES = 16_000, 1_500

# Each begins with a literal, which is looked for first because that is much the faster search.
_ERRORS = (
    (b'CUDA error', rb' ?: ?'),
    (b'CUDA kernel failed', rb' ?: ?'),
    (b'cuda runtime error', rb' \(\d{1,3}\) ?: ?'),
    (b'cuDNN error', rb': '),
    (b'merge_sort: failed to synchronize', rb''),
    (b'cudaErrorIllegalAddress', rb''),
    (b'illegal memory access', rb''),
    (b'device-side assert triggered', rb''),
    (b'no kernel image is available', rb''),
    (b'invalid device function', rb''),
)
_MESSAGE_BYTES = 160
# With its line breaks gone, a message ends where something known begins.
_MESSAGE_END = re.compile(
    r'(?<=encountered)|(?<=triggered)|(?<=on the device)|(?<=device function)|(?<=launch failure)|(?<=out of memory)|'
    r'(?<=_FAILED)|(?<=_ERROR)|(?<=_INITIALIZED)|(?<=device ordinal)|(?<=runtime version)|'
    r' ?(?:CUDA kernel errors|Search for|terminate called|Exception raised|Traceback|File "|`|\. )'
)
_OUT_OF_MEMORY = re.compile('out of memory|ALLOC_FAILED')
# Errors that a stray read or write can cause, also when a library is the first to notice.
_STRAY_ACCESS = re.compile(
    'illegal|IllegalAddress|device-side assert|misaligned address|launch failure|failed to synchronize|'
    'STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR|MAPPING_ERROR)'
)
_EXCEPTION = re.compile(r'(?:Error|Exception|Interrupt): ')


@dataclass(frozen=True)
class Crash:
    message: str
    frames: tuple[Frame, ...] = ()

    @property
    def is_stray_access(self) -> bool:
        return bool(_STRAY_ACCESS.search(self.message))

    def ends_in(self, pattern: str) -> bool:
        """Whether the last frame's path, function or code matches."""
        return any(frame.matches(pattern) for frame in self.frames[-1:])


def find_crashes(text: bytes) -> tuple[Crash, ...]:
    """The distinct CUDA errors of folded text. Running out of memory is not one."""
    traced: dict[Crash, None] = {}
    bare: dict[Crash, None] = {}
    previous_end = 0
    for start, end in heapq.merge(*(_spans(text, literal, then) for literal, then in _ERRORS)):
        if start < previous_end:
            continue
        message = _message(text, start, end)
        # The window stops at the error before, so that no byte is read twice.
        frames = _frames(text[max(previous_end, start - TRACEBACK_BYTES) : start])
        previous_end = max(end, start + len(message))
        kept = traced if frames else bare
        if len(kept) < MAX_CRASHES and not _OUT_OF_MEMORY.search(message):
            kept[Crash(message, frames)] = None
        if len(traced) == MAX_CRASHES:
            break
    return (*traced, *bare)


def _spans(text: bytes, literal: bytes, then: bytes) -> Iterator[tuple[int, int]]:
    start = text.find(literal)
    if start >= 0:
        yield from (match.span() for match in re.compile(re.escape(literal) + then).finditer(text, start))


def _message(text: bytes, start: int, end: int) -> str:
    message = text[start : start + _MESSAGE_BYTES].decode('utf-8', 'replace')
    stop = _MESSAGE_END.search(message, end - start)
    return message[: stop.start() if stop else 80].strip()


def _frames(before_error: bytes) -> tuple[Frame, ...]:
    if b'.py' not in before_error:
        return ()
    window = before_error.decode('utf-8', 'replace').rpartition('most recent call last')[2]
    matches = list(FRAME.finditer(window))
    if not matches:
        return ()
    gap = window[matches[-1].end() :]
    # An exception that is named well before the CUDA error owns this traceback.
    if len(gap) > LAST_FRAME_BYTES or _EXCEPTION.search(gap[:-60]):
        return ()
    return tuple(frame_at(window, match, len(window)) for match in matches)
