"""How long a run trains, at which rate, and when it validates and saves."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, Sequence

from mmseg_guard.core.config_tree import ConfigTree

# Enough to draw the curve, and to tell a share of the run to half a percent.
POINTS_OF_A_CURVE = 200


def curve_points(start: int, end: int) -> list[int]:
    """Evenly spaced iterations, counted from 0, with the first and the last."""
    last = end - 1
    if start > last:
        return []
    return sorted({start + (last - start) * point // POINTS_OF_A_CURVE for point in range(POINTS_OF_A_CURVE + 1)})


class Scheduler(NamedTuple):
    """One stage of the rate. Its ends are counted in epochs if ``by_epoch``, and otherwise in iterations."""

    key: str
    name: str
    begin: int
    end: int
    by_epoch: bool
    # Whether it starts below the optimizer's rate, to reach that at its end.
    warms_up: bool = False
    # The argument that sets its end.
    end_argument: str = 'end'


@dataclass(frozen=True)
class Rates:
    """The learning rate of a parameter that has no multiplier."""

    # The optimizer's own.
    base: float
    # By iteration, at ``curve_points``. Where the real rate is being watched, the later ones are still to come.
    curve: Sequence[tuple[int, float]]
    peak: float
    schedulers: Sequence[Scheduler] = ()
    # False where custom code or a parameter group may use another rate.
    is_certain: bool = True


class Recurring(NamedTuple):
    """The validations or the checkpoints that are still to come."""

    # The setting of their interval.
    key: str
    interval: int
    by_epoch: bool
    times: int


@dataclass(frozen=True)
class Schedule:
    """A whole training run."""

    iterations: int
    # The setting that gives the length.
    length_key: str
    # None where the loop counts iterations.
    epochs: int | None = None
    # The iteration that a resumed run goes on from.
    start: int = 0
    # Per device.
    batch_size: int | None = None
    devices: int = 1
    # The key of a sampler that never ends, if the loop counts epochs.
    endless_sampler: str = ''
    # None where they are not known.
    rates: Rates | None = None
    # None where the run has no such hook or loop, or a custom one.
    validations: Recurring | None = None
    checkpoints: Recurring | None = None
    # The scores by which a best checkpoint is chosen, and the key that lists them.
    best_by: tuple[str, ...] = ()
    best_key: str = ''
    # The names of the scores that validation gives, in order. Empty where they are not known.
    scores: tuple[str, ...] = ()
    config: ConfigTree = field(default_factory=ConfigTree)

    @property
    def iterations_left(self) -> int:
        return max(0, self.iterations - self.start)

    @property
    def resumes_at_its_end(self) -> bool:
        """mmcv saves the number of the iteration under way, and so repeats the last one."""
        return self.start > 0 and self.iterations_left <= 1


class ResumeWish(NamedTuple):
    """A setting that asks to resume, and that the run does not obey."""

    key: str
    # The flag of upstream's train.py that does resume.
    flag: str
    # The checkpoint, if the setting names one that mmseg reads under another key.
    checkpoint: str = ''
    # False where train.py sets the key anew from its flag.
    is_unknown: bool = False
    # True in a run that has started from zero. `check` does not know the command that will start it.
    is_proven: bool = False
