"""What a run is about to do, as the report tells it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Sequence

from mmseg_guard.core.schedule import Schedule


class PartWeights(NamedTuple):
    """What one direct part of the model starts from."""

    part: str
    tensors: int
    loaded: int
    # The file that gave the most of them.
    file: str = ''
    # False where the part may have read weights in a way that we do not see.
    is_known: bool = True


class Recipe(NamedTuple):
    """The batch that the name of a base config gives, as in `8xb2`."""

    name: str
    total_batch: int


@dataclass(frozen=True)
class RunPlan:
    """Each field is None where it is not known."""

    weights: Sequence[PartWeights] | None = None
    schedule: Schedule | None = None
    recipe: Recipe | None = None
    # The training images, each counted once however often a wrapper repeats it.
    images: int | None = None

    @property
    def total_batch(self) -> int | None:
        schedule = self.schedule
        if schedule is None or not schedule.batch_size:
            return None
        return schedule.batch_size * schedule.devices

    @property
    def passes(self) -> float | None:
        """How often the run sees each training image."""
        if not (self.schedule and self.total_batch and self.images):
            return None
        return self.schedule.iterations * self.total_batch / self.images

    def to_dict(self) -> dict[str, Any]:
        plan: dict[str, Any] = {}
        if self.weights is not None:
            plan['weights'] = [part._asdict() for part in self.weights]
        schedule = self.schedule
        if schedule is None:
            return plan
        plan.update(iterations=schedule.iterations, start=schedule.start, devices=schedule.devices)
        plan.update(total_batch=self.total_batch, images=self.images, passes=self.passes)
        plan['recipe'] = self.recipe and self.recipe._asdict()
        plan['validations'] = schedule.validations and schedule.validations.times
        plan['checkpoints'] = schedule.checkpoints and schedule.checkpoints.times
        if schedule.rates:
            plan['rate'] = {'peak': schedule.rates.peak, 'curve': [list(point) for point in schedule.rates.curve]}
        return plan
