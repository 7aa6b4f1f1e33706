"""`mmseg-guard doctor LOG`: reading a log of any size and encoding. checks/log.py ranks the causes."""

from __future__ import annotations

import codecs
import collections
import itertools
import sys
from typing import BinaryIO, Iterable, Iterator

from mmseg_guard.checks.log import rank_causes
from mmseg_guard.common.files import encoding_of
from mmseg_guard.core.report import Report
from mmseg_guard.errors import CannotRun
from mmseg_guard.system.log import LogFacts, fold

_MEGABYTE = 1 << 20
CHUNK_BYTES = _MEGABYTE
# Of a longer log the start (environment and config) and the end (the crash) are kept.
HEAD_CHUNKS, TAIL_CHUNKS = 16, 240

# The first bytes of gzip, zip, xz and zstd, and of PNG and JPEG.
_ARCHIVE_MARKS = (b'\x1f\x8b\x08', b'PK\x03\x04', b'\xfd7zXZ', b'\x28\xb5\x2f\xfd')
_IMAGE_MARKS = (b'\x89PNG', b'\xff\xd8\xff')
_MARK_BYTES = 8


def diagnose_log_file(path: str) -> Report:
    """The likely causes of what the log shows. ``-`` is standard input."""
    name = 'standard input' if path == '-' else path
    try:
        if path == '-':
            log = _read_text(sys.stdin.buffer, name)
        else:
            with open(path, 'rb') as stream:
                log = _read_text(stream, name)
    except OSError as error:
        raise CannotRun(f'cannot read the log {name}: {error.strerror or error}') from None
    if not log.text:
        raise CannotRun(f'{name} is empty. Tracebacks go to standard error, so save it too: COMMAND > run.log 2>&1')
    return rank_causes(log)


def _read_text(stream: BinaryIO, name: str) -> LogFacts:
    start = stream.peek(_MARK_BYTES) if hasattr(stream, 'peek') else b''
    if start.startswith(_ARCHIVE_MARKS):
        raise CannotRun(f'{name} is an archive or a checkpoint, not text. Unpack the log first')
    if start.startswith(_IMAGE_MARKS):
        raise CannotRun(f'{name} is an image. doctor reads the text of a log; for masks, use: mmseg-guard scan')
    return read_log(stream)


def read_log(stream: BinaryIO) -> LogFacts:
    """Memory stays bounded, since the middle of a very long log is dropped."""
    chunks = map(fold, _whole_words(_decoded(stream)))
    head = list(itertools.islice(chunks, HEAD_CHUNKS))
    tail = collections.deque(itertools.islice(chunks, TAIL_CHUNKS), maxlen=TAIL_CHUNKS)
    is_cut = False
    for chunk in chunks:
        tail.append(chunk)
        is_cut = True
    text = b' '.join(chunk for chunk in (*head, *tail) if chunk)
    return LogFacts.of(text, _why_cut() if is_cut else '')


def _why_cut() -> str:
    head = HEAD_CHUNKS * CHUNK_BYTES // _MEGABYTE
    tail = TAIL_CHUNKS * CHUNK_BYTES // _MEGABYTE
    return f'only the first {head} MB and the last {tail} MB are searched'


def _decoded(stream: BinaryIO) -> Iterator[str]:
    chunks = iter(lambda: stream.read(CHUNK_BYTES), b'')
    start = b''
    for chunk in chunks:
        # A log that was emptied while its run went on starts with a hole.
        start = chunk.lstrip(b'\0')
        if start:
            break
    return codecs.iterdecode(itertools.chain([start], chunks), encoding_of(start), 'replace')


def _whole_words(chunks: Iterable[str]) -> Iterator[str]:
    """The same text, cut at white space where there is any."""
    rest = ''
    for chunk in chunks:
        last_space = max(chunk.rfind(' '), chunk.rfind('\n'))
        cut = last_space + 1 if last_space >= 0 else len(chunk)
        yield rest + chunk[:cut]
        rest = chunk[cut:]
    yield rest
