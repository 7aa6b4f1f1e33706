"""Running a job in a child process that has a folder of its own."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from typing import Any, Callable, Iterator, Sequence

from mmseg_guard.common import isolation
from mmseg_guard.errors import Unknown, debugging

# Called with an empty folder. What it yields must be picklable.
Job = Callable[[str], Iterator[Any]]

_REPLY = 'reply.pickle'
_START = (
    'import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); '
    'from mmseg_guard.rehearsal.child import serve; serve(sys.argv[1])'
)


class CannotHandOver(Unknown):
    """A new Python would not have what the job needs."""


def in_fork(job: Job, seconds: float) -> list[Any]:
    """A fork needs no second import of mmseg, and knows the classes that a notebook registered."""
    with tempfile.TemporaryDirectory(prefix='mmseg_guard_') as folder:
        return isolation.in_child(lambda: list(job(folder)), seconds)


def in_new_python(job: Job, seconds: float, imports: Sequence[str]) -> list[Any]:
    """``job`` must be picklable. The modules in ``imports`` register the user's classes."""
    try:
        request = b''.join(pickle.dumps(part) for part in (sys.path, list(imports), job))
    except (pickle.PicklingError, TypeError, AttributeError):
        raise CannotHandOver('the config cannot be handed to another process') from None
    environment = {**os.environ, 'CUDA_VISIBLE_DEVICES': '', 'OMP_NUM_THREADS': '1'}
    output = None if debugging() else subprocess.DEVNULL
    with tempfile.TemporaryDirectory(prefix='mmseg_guard_') as folder:
        command = [sys.executable, '-c', _START, folder]
        try:
            subprocess.run(
                command, input=request, stdout=output, stderr=output, env=environment, timeout=seconds, check=True
            )
        except subprocess.TimeoutExpired:
            raise Unknown(f'it did not end within {seconds:.0f} seconds') from None
        except subprocess.CalledProcessError:
            raise Unknown('the process that ran it died') from None
        with open(os.path.join(folder, _REPLY), 'rb') as reply:
            return pickle.load(reply)


def serve(folder: str) -> None:
    for name in pickle.load(sys.stdin.buffer):
        __import__(name)
    items = list(pickle.load(sys.stdin.buffer)(folder))
    with open(os.path.join(folder, _REPLY), 'wb') as reply:
        pickle.dump(items, reply)
