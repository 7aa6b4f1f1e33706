"""Waiting for the sandbox, and telling a child that is stuck from one whose disk or store is slow. For Linux."""

from __future__ import annotations

import contextlib
import glob
import select
import time
from typing import NamedTuple

from mmseg_guard.errors import Unknown

_MILLISECONDS_BETWEEN_LOOKS = 500
# Where every thread waits for a lock, only a time-out can wake one.
_SECONDS_ON_LOCKS = 3
# A sleep or a read from a pipe may well end, so it gets longer.
_SECONDS_IDLE = 15
# Of the fields after the name in /proc/PID/stat.
_STATE, _SESSION, _PROCESSOR_TIMES = 0, 3, slice(11, 15)
_READY_OR_ON_DISK = ('R', 'D')
# Where the kernel keeps a thread that waits for a mounted store, such as sshfs or s3fs.
_STORE_WAITS = ('request_wait_answer', 'fuse', 'nfs', 'rpc_')
_LOCK_WAITS = ('futex', 'lock_inode_wait', 'setlk')


class _Thread(NamedTuple):
    state: str
    ticks: int
    # The kernel function in which it sleeps.
    waits_in: str

    def is_held_up(self) -> bool:
        """By a busy machine or slow storage, and not by its own code."""
        return self.state in _READY_OR_ON_DISK or any(name in self.waits_in for name in _STORE_WAITS)

    def waits_for_a_lock(self) -> bool:
        return any(name in self.waits_in for name in _LOCK_WAITS)


def _read(path: str) -> str:
    with open(path, encoding='utf-8', errors='replace') as stream:
        return stream.read()


def _status(folder: str) -> list[str]:
    return _read(f'{folder}/stat').rpartition(')')[2].split()


def _thread(folder: str) -> _Thread:
    fields = _status(folder)
    ticks = sum(map(int, fields[_PROCESSOR_TIMES]))
    try:
        return _Thread(fields[_STATE], ticks, _read(f'{folder}/wchan'))
    except OSError:
        return _Thread(fields[_STATE], ticks, '')


def _threads_below(keeper: int) -> list[_Thread]:
    """Those of every other process in the session that ``keeper`` leads."""
    threads: list[_Thread] = []
    for process in glob.glob('/proc/[0-9]*'):
        # A process may end while we look.
        with contextlib.suppress(OSError, IndexError):
            if process != f'/proc/{keeper}' and int(_status(process)[_SESSION]) == keeper:
                threads += map(_thread, glob.glob(f'{process}/task/*'))
    return [thread for thread in threads if thread.state != 'Z']


def wait_for_reply(pipe: int, keeper: int, seconds: float, network: bool) -> None:
    """Return once ``pipe`` can be read. With ``network``, a child that is idle may be waiting for its store."""
    waiting = select.poll()
    waiting.register(pipe)
    start = last_progress = last_without_lock = time.monotonic()
    ticks_before = 0
    while not waiting.poll(_MILLISECONDS_BETWEEN_LOOKS):
        now, threads = time.monotonic(), _threads_below(keeper)
        if now - start > seconds:
            raise Unknown(f'it did not end within {seconds:.0f} seconds')
        ticks = sum(thread.ticks for thread in threads)
        if not threads or ticks != ticks_before or any(thread.is_held_up() for thread in threads):
            last_progress = last_without_lock = now
        elif not all(thread.waits_for_a_lock() for thread in threads):
            last_without_lock = now
        ticks_before = ticks
        if now - last_without_lock > _SECONDS_ON_LOCKS:
            raise Unknown('it waits for a lock or a thread that the trial does not have')
        if now - last_progress > _SECONDS_IDLE and not network:
            raise Unknown(f'it did nothing for {_SECONDS_IDLE} seconds')
