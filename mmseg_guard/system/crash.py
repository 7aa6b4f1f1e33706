"""CUDA errors: finding them in a log, and what a process still knows after one."""

from __future__ import annotations

import heapq
import re
from dataclasses import dataclass
from typing import Iterator

from mmseg_guard.core.failure import Frame
from mmseg_guard.system.tracebacks import frames_before

# Every rank repeats the error many times. This many distinct ones are enough to tell the cause.
_MAX_CRASHES = 20
# How far before an error its traceback may begin.
_TRACEBACK_BYTES = 16_000

# Each begins with a literal, which is looked for first because that is much the faster search.
_ERRORS = (
    (b'CUDA error', rb' ?: ?'),
    (b'CUDA kernel failed', rb' ?: ?'),
    (b'cuda runtime error', rb' \(\d{1,3}\) ?: ?'),
    (b'cuDNN error', rb': '),
    (b'Unable to find a valid cuDNN algorithm', rb''),
    (b'unable to find an engine to execute', rb''),
    (b'merge_sort: failed to synchronize', rb''),
    (b'cudaErrorIllegalAddress', rb''),
    (b'illegal memory access', rb''),
    (b'device-side assert triggered', rb''),
    (b'no kernel image is available', rb''),
    (b'invalid device function', rb''),
)
# How far the end of a message is looked for, and how much is quoted where none is found.
_MESSAGE_BYTES, _UNENDED_LENGTH = 160, 80
# With its line breaks gone, a message ends where something known begins.
_MESSAGE_END = re.compile(
    r'(?<=encountered)|(?<=triggered)|(?<=on the device)|(?<=device function)|(?<=launch failure)|(?<=out of memory)|'
    r'(?<=_FAILED)|(?<=_ERROR)|(?<=_INITIALIZED)|(?<=device ordinal)|(?<=runtime version)|'
    r'(?<=to run convolution)|(?<=this computation)|'
    r' ?(?:CUDA kernel errors|Search for|terminate called|Exception raised|Traceback|File "|`|\. )'
)
_OUT_OF_MEMORY = re.compile('out of memory|ALLOC_FAILED')
# Errors that a stray read or write can cause, also when a library is the first to notice.
_STRAY_ACCESS = re.compile(
    'illegal|IllegalAddress|device-side assert|misaligned address|launch failure|failed to synchronize|'
    'STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR|MAPPING_ERROR)'
)
# What cuDNN and cuBLAS say when they cannot start their work. An earlier stray access is one reason, and a full GPU
# or a broken install are others.
_LIBRARY_GAVE_UP = re.compile('STATUS_NOT_INITIALIZED|valid cuDNN algorithm|find an engine')


@dataclass(frozen=True)
class Crash:
    """One CUDA error, with the traceback that led to it."""

    message: str
    frames: tuple[Frame, ...] = ()

    @property
    def is_stray_access(self) -> bool:
        """Whether a kernel read or wrote outside its tensor, as it does with a label out of range."""
        return bool(_STRAY_ACCESS.search(self.message))

    @property
    def library_gave_up(self) -> bool:
        """Whether cuDNN or cuBLAS could not start its work, for a reason that it does not give."""
        return bool(_LIBRARY_GAVE_UP.search(self.message))

    @property
    def may_be_a_label(self) -> bool:
        """Whether a label out of range can end in this message."""
        return self.is_stray_access or self.library_gave_up

    def ends_in(self, pattern: str) -> bool:
        """Whether the last frame's path, function or code matches."""
        return bool(self.frames) and self.frames[-1].matches(pattern)


@dataclass(frozen=True)
class CrashFacts:
    """What a process still knows, on the CPU, after a CUDA error."""

    crash: Crash
    iteration: int | None = None
    recent_files: tuple[str, ...] = ()
    labels_verified: bool = False
    # The codes of the environment rules, by outcome. An unknown one comes with the reason.
    ruled_out: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()
    unknown: tuple[tuple[str, str], ...] = ()
    # Why labels that were checked are still not ruled out.
    labels_doubt: str = ''


def find_crashes(text: bytes) -> tuple[Crash, ...]:
    """The distinct CUDA errors of folded text, those with a traceback first. Running out of memory is not one."""
    traced: list[Crash] = []
    bare: list[Crash] = []
    for crash in _all_crashes(text):
        kept = traced if crash.frames else bare
        if len(kept) < _MAX_CRASHES and not _OUT_OF_MEMORY.search(crash.message) and crash not in kept:
            kept.append(crash)
        if len(traced) == _MAX_CRASHES:
            break
    return (*traced, *bare)


def _all_crashes(text: bytes) -> Iterator[Crash]:
    spans = [_spans(text, literal, then) for literal, then in _ERRORS]
    previous_end = 0
    for start, end in heapq.merge(*spans):
        if start < previous_end:
            continue
        message = _message(text, start, end)
        # The window stops at the error before, so that no byte is read twice.
        window_start = max(previous_end, start - _TRACEBACK_BYTES)
        yield Crash(message, frames_before(text[window_start:start]))
        previous_end = max(end, start + len(message))


def _spans(text: bytes, literal: bytes, then: bytes) -> Iterator[tuple[int, int]]:
    start = text.find(literal)
    if start < 0:
        return
    for match in re.compile(re.escape(literal) + then).finditer(text, start):
        yield match.span()


def _message(text: bytes, start: int, end: int) -> str:
    message = text[start : start + _MESSAGE_BYTES].decode('utf-8', 'replace')
    stop = _MESSAGE_END.search(message, end - start)
    length = stop.start() if stop else _UNENDED_LENGTH
    return message[:length].strip()
