"""The time and memory that a rehearsal may use."""

from __future__ import annotations

import contextlib
import signal
import sys
import time
from dataclasses import dataclass
from typing import Any, Iterator, NoReturn

# So that slow training leaves time for validation.
_SHARE_OF_ONE_STEP = 0.5
_SHARE_KEPT_FROM_TRAINING = 0.4
# A busy machine may give the child a tenth of a core, and a new Python must first import mmseg.
_CLOCK_SECONDS_PER_SECOND = 10
_CLOCK_SECONDS_TO_START = 60
# If the run's code swallows the interruption, it comes again.
_SECONDS_BETWEEN_INTERRUPTIONS = 1


@dataclass(frozen=True)
class Budget:
    """What --rehearse-seconds and --rehearse-gb set."""

    # Processor time, so that a busy machine gives the same result as an idle one.
    seconds: float = 90
    gigabytes: float = 3

    @property
    def seconds_on_the_clock(self) -> float:
        """When the parent gives up on a child that waits, or is stuck inside one operation."""
        return _CLOCK_SECONDS_TO_START + _CLOCK_SECONDS_PER_SECOND * self.seconds


class OutOfTime(BaseException):
    """Not an Exception, so that the run's own code does not catch it."""


def _interrupt(number: int, frame: Any) -> NoReturn:
    raise OutOfTime


def limit_memory(budget: Budget) -> None:
    """Past the limit an allocation raises, and the next case can still be tried. Only Linux has such a limit."""
    if sys.platform != 'linux':
        return
    import resource

    with open('/proc/self/status', encoding='utf-8') as status:
        used = next(int(line.split()[1]) * 1024 for line in status if line.startswith('VmData:'))
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    wanted = used + int(budget.gigabytes * 1e9)
    if soft != resource.RLIM_INFINITY:
        wanted = min(wanted, soft)
    resource.setrlimit(resource.RLIMIT_DATA, (wanted, hard))


class Clock:
    """Shares out the processor time of a budget."""

    def __init__(self, budget: Budget) -> None:
        self._end = time.process_time() + budget.seconds
        self._kept_from_training = budget.seconds * _SHARE_KEPT_FROM_TRAINING
        self._longest_step = budget.seconds * _SHARE_OF_ONE_STEP

    @contextlib.contextmanager
    def step(self, training: bool = False) -> Iterator[None]:
        """Raises OutOfTime. Windows has no timer, so there a step that has begun runs to its end."""
        left = self._end - time.process_time()
        if training:
            left -= self._kept_from_training
        left = min(left, self._longest_step)
        if left <= 0:
            raise OutOfTime
        if sys.platform == 'win32':
            yield
            return
        signal.signal(signal.SIGPROF, _interrupt)
        signal.setitimer(signal.ITIMER_PROF, left, _SECONDS_BETWEEN_INTERRUPTIONS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
