"""Telling whether files have changed, without waiting for a network disk one file at a time."""

from __future__ import annotations

import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Iterator, Sequence

# On a file system that keeps whole seconds, a second edit within this time would leave the stamp unchanged.
_COARSE_CLOCK_SECONDS = 2
# A local stat takes a few microseconds, and threads would only slow it down.
_SLOW_SECONDS = 0.0002
# Few are timed at once, so that a slow disk is noticed early. Then many are asked for, to pay for the threads.
_TRIED_ALONE = 8
_DONE_TOGETHER = 1024
_THREADS = 32


def stamp_of(path: str) -> bytes | None:
    """What changes when the file does. None if it cannot be trusted to."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    changed = status.st_ctime_ns
    if changed % 10**9 == 0 and time.time() - status.st_ctime < _COARSE_CLOCK_SECONDS:
        return None
    return b'%d %d %d %d;' % (status.st_ino, status.st_size, status.st_mtime_ns, changed)


def stamps_of(paths: Sequence[str]) -> Iterator[bytes | None]:
    """In order. Whenever a few prove slow, the next thousand are asked for together."""
    done, slow_runs = 0, 0
    while done < len(paths):
        start = time.perf_counter()
        stamps = list(map(stamp_of, paths[done : done + _TRIED_ALONE]))
        was_slow = time.perf_counter() - start > _SLOW_SECONDS * len(stamps)
        slow_runs = slow_runs + 1 if was_slow else 0
        # One slow run may be no more than another process's turn on the core.
        if slow_runs > 1:
            with ThreadPoolExecutor(_THREADS) as threads:
                stamps += threads.map(stamp_of, paths[done + _TRIED_ALONE : done + _DONE_TOGETHER])
        done += len(stamps)
        yield from stamps
