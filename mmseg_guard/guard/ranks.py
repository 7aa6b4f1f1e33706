"""Sharing the start-up scan among ranks, agreeing on its verdict, and gathering what they see of a validation.

Ranks meet every couple of seconds, whatever each has managed, so none waits long enough to time out. Every meeting is
the same collective, so a rank that has fallen out of step still pairs up with the others.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import hashlib
import math
import os
import queue
import threading
import warnings
from typing import Any, Iterator

import torch
import torch.distributed as dist

from mmseg_guard.core.findings import Finding
from mmseg_guard.data.scan import Measured, ScanRequest, scan_files
from mmseg_guard.data.workers import usable_cores
from mmseg_guard.errors import describe_error
from mmseg_guard.system.environment import version_numbers

_ROUND_SECONDS = 2.0
_MOST_PER_ROUND = 2000


def _can_send_objects() -> bool:
    # Under NCCL, torch 1.7 uses the GPU that has the number of the global rank, which a second machine lacks.
    picks_wrong_gpu = version_numbers(str(torch.__version__)) < (1, 8) and dist.get_backend() == 'nccl'
    return hasattr(dist, 'all_gather_object') and not picks_wrong_gpu


def cores_for_one_rank(ranks: int) -> int:
    """A rank's share of the cores of its own machine."""

    def number(name: str) -> int:
        value = os.environ.get(name, '')
        return int(value) if value.isdecimal() else 0

    cores, neighbours = usable_cores(), number('LOCAL_WORLD_SIZE') or number('OMPI_COMM_WORLD_LOCAL_SIZE')
    if not neighbours and number('SLURM_NTASKS') == ranks and number('SLURM_CPUS_PER_TASK'):
        return min(cores, number('SLURM_CPUS_PER_TASK'))
    machines = number('SLURM_STEP_NUM_NODES') or number('SLURM_NNODES') or 1
    return max(1, cores // (neighbours or math.ceil(ranks / machines)))


class Ranks:
    """With one process, or where objects cannot be sent, each method acts alone."""

    def __init__(self) -> None:
        running = dist.is_available() and dist.is_initialized()
        self.rank: int = dist.get_rank() if running else 0
        self.count: int = dist.get_world_size() if running else 1
        self._can_share = self.count > 1 and _can_send_objects()
        self._jobs = cores_for_one_rank(self.count)

    def _exchange(self, message: Any) -> list[Any]:
        messages = [None] * self.count
        try:
            dist.all_gather_object(messages, message)
        except Exception as error:
            # Each rank can check everything by itself, so this must not end the run.
            self._can_share = False
            warnings.warn(f'mmseg_guard: each rank checks alone ({describe_error(error)})', stacklevel=1)
            return [('failed', [])]
        return messages

    def scan(self, request: ScanRequest) -> Iterator[Measured]:
        """Every rank gets every file's facts, having read only its own share."""
        done = 0
        if self._can_share:
            topic = hashlib.sha256(repr(request.pairs).encode('utf-8', 'backslashreplace')).hexdigest()
            share = dataclasses.replace(request, pairs=request.pairs[self.rank :: self.count])
            received: list[collections.deque[Measured]] = [collections.deque() for _ in range(self.count)]
            with contextlib.closing(_Background(scan_files(share, self._jobs))) as own:
                while done < len(request.pairs):
                    # A fast rank holds back, so that its results do not pile up on every other.
                    batch = own.take() if len(received[self.rank]) < _MOST_PER_ROUND else []
                    messages = self._exchange((topic if not own.failed else 'failed', batch))
                    if any(about != topic for about, _ in messages):
                        break
                    for inbox, (_, results) in zip(received, messages):
                        inbox.extend(results)
                    while done < len(request.pairs) and received[done % self.count]:
                        yield received[done % self.count].popleft()
                        done += 1
        yield from scan_files(dataclasses.replace(request, pairs=request.pairs[done:]), self._jobs)

    def gather(self, share: Any) -> list[Any]:
        """The share of each rank, or only this one's where they cannot be sent. Every rank must call it."""
        messages = self._exchange(('share', share)) if self._can_share else []
        if messages and all(about == 'share' for about, _ in messages):
            return [received for _, received in messages]
        return [share]

    def agree(self, errors: list[Finding]) -> list[Finding]:
        """The errors of the first rank that has any."""
        while self._can_share:
            messages = self._exchange(('verdict', errors))
            if all(about == 'verdict' for about, _ in messages):
                return next((found for _, found in messages if found), [])
        return errors


class _Background:
    """Scans in a thread, so that one huge file cannot keep its rank from the next meeting."""

    def __init__(self, results: Iterator[Measured]) -> None:
        self._queue: queue.Queue[Measured] = queue.Queue()
        self._ready, self._stop = threading.Event(), threading.Event()
        self._finished = self.failed = False
        self._thread = threading.Thread(target=self._fill, args=(results,), daemon=True)
        self._thread.start()

    def _fill(self, results: Any) -> None:
        try:
            with contextlib.closing(results):
                for result in results:
                    self._queue.put(result)
                    while self._queue.qsize() >= _MOST_PER_ROUND and not self._stop.is_set():
                        self._ready.set()
                        self._stop.wait(0.01)
                    if self._stop.is_set():
                        return
        except Exception:
            self.failed = True
        finally:
            self._finished = True
            self._ready.set()

    def take(self) -> list[Measured]:
        if not self._finished:
            self._ready.wait(_ROUND_SECONDS)
            self._ready.clear()
        return [self._queue.get() for _ in range(self._queue.qsize())]

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
