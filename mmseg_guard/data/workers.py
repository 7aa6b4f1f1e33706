"""Measuring files on every core.

Workers are fresh interpreters fed through pipes. Forking would copy a training process with its threads and CUDA
context, and multiprocessing's spawn would run the user's script again. A worker ends when its pipe closes.
"""

from __future__ import annotations

import contextlib
import math
import os
import pickle
import queue
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Optional, Sequence, Tuple

from mmseg_guard.data.decode import ProblemKind
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.measure import Facts, Problem, measure_file

# The name of a measurement, the paths or bytes that it reads, and the run's decoder for them.
Job = Tuple[str, Any, Optional[Decoder]]

_BOOT = (
    'import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);'
    'from mmseg_guard.data.workers import serve; serve()'
)
# A container's quota and its period: in one file under cgroup v2, and in two under v1.
_QUOTA_FILES = (['cpu.max'], ['cpu/cpu.cfs_quota_us', 'cpu/cpu.cfs_period_us'])
_DIED = Problem(ProblemKind.UNSUPPORTED, 'the process that decoded it died twice: out of memory, or a decoder crash')
_ONE_THREAD = {'OMP_NUM_THREADS': '1', 'MKL_NUM_THREADS': '1', 'OPENBLAS_NUM_THREADS': '1'}


def usable_cores() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1
    for files in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):
            words = []
            for name in files:
                with open(f'/sys/fs/cgroup/{name}') as stream:
                    words += stream.read().split()
            quota, period = map(int, words)
            if quota > 0:
                return max(1, min(cores, math.ceil(quota / period)))
    return cores


def measure_all(jobs: Sequence[Job]) -> list[Facts]:
    return [measure_file(*job) for job in jobs]


def serve() -> None:
    """The main loop of a worker. What a decoder prints goes to stderr, and not into the replies."""
    replies = os.fdopen(os.dup(1), 'wb')
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(measure_all(pickle.load(sys.stdin.buffer)), replies)
            replies.flush()


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def measure(self, jobs: Sequence[Job]) -> list[Facts] | None:
        """None if the process died. The next call starts another."""
        if self._closed:
            return None
        try:
            process = self._process or self._start()
            assert process.stdin and process.stdout
            pickle.dump(jobs, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except Exception:
            self.stop()
            return None

    def measure_alone(self, job: Job) -> Facts:
        """It is tried twice, since a process may also be killed for what another one did."""
        results = self.measure([job]) or self.measure([job])
        return results[0] if results else _DIED

    def _start(self) -> subprocess.Popen[bytes]:
        process = self._process = subprocess.Popen(
            [sys.executable, '-c', _BOOT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **_ONE_THREAD},
        )
        assert process.stdin
        pickle.dump(sys.path, process.stdin)
        return process

    def kill(self) -> None:
        """For good, and from another thread: a ``measure`` that is waiting returns."""
        self._closed = True
        process = self._process
        if process:
            process.kill()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with contextlib.suppress(OSError, ValueError):
                process.communicate()


class WorkerPool:
    """Processes start on first use, so a scan served from the cache starts none."""

    def __init__(self, size: int) -> None:
        self._workers = [_Worker() for _ in range(size)]
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(size)

    def submit(self, jobs: Sequence[Job]) -> Future[list[Facts] | None]:
        """The future holds None if no worker can run here at all."""
        return self._threads.submit(self._run, jobs)

    def _run(self, jobs: Sequence[Job]) -> list[Facts] | None:
        worker = self._idle.get()
        try:
            results = worker.measure(jobs)
            if results is not None:
                return results
            can_start = worker.measure([]) is not None
            if not can_start:
                return None
            # One at a time, so that a file which kills its decoder is the only one lost.
            return [worker.measure_alone(job) for job in jobs]
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown()
        for worker in self._workers:
            worker.stop()
