"""The facts that the rules about learning get, and what they all conclude from them."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, field
from typing import Callable, NamedTuple

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.core.history import History, Scores, State
from mmseg_guard.core.report import Report

# A shorter run is a trial of the set-up, of which nobody expects learning.
SHORTEST_RUN = 20
# A healthy run starts as all background too. It is judged at its half, within these bounds, or else at its end.
_EARLIEST, _LATEST = 100, 5000
_VALIDATIONS_THAT_LAST = 3
# The loss of a model that learns falls by more than this share.
_LEAST_FALL = 0.1
# The loss at the start and at the end is the mean over these shares of the run.
_START, _END = 1 / 30, 1 / 4
_FEWEST_POINTS = 4
# A model with this mIoU has learnt, and one that has gained so much is learning.
_GOOD_SCORE, _LEAST_GAIN = 0.5, 0.02
# Less skill than this is that of a model that ignores the image.
_CHANCE = 0.05
_NAMES_SHOWN = 5


class LossTrend(NamedTuple):
    first: float
    last: float

    @property
    def has_fallen(self) -> bool:
        return self.first - self.last > _LEAST_FALL * abs(self.first)

    def __str__(self) -> str:
        return f'the loss went from {self.first:.3g} to {self.last:.3g}'


@dataclass(frozen=True, eq=False)
class Learning:
    """A run after a validation, or at its end. The hook and `doctor` both make it."""

    history: History
    # What else is known of this run: its earlier findings, its plan, and in the hook its masks.
    report: Report = field(default_factory=Report)
    config: ConfigTree = field(default_factory=ConfigTree)
    # False where the heads may have been trained before, so that the loss need not fall.
    starts_untrained: bool = True
    # In a test: the iterations that its checkpoint was trained for, if it says so.
    tested_after: int | None = None
    # Only from a log, which has no confusion matrix: the share of its training pixels that the model gets right.
    training_accuracy: float | None = None

    @property
    def last(self) -> Scores | None:
        return self.history.scores[-1] if self.history.scores else None

    @property
    def is_over(self) -> bool:
        return self.history.state is State.FINISHED

    @property
    def only_scores(self) -> bool:
        """True for a test, or a validation with no training."""
        return not self.history.iteration

    @property
    def is_due(self) -> bool:
        """Whether a healthy run would have shown some learning by now."""
        history = self.history
        if self.is_over:
            return (history.iteration or self.tested_after or SHORTEST_RUN) >= SHORTEST_RUN
        half = (history.iterations or math.inf) / 2
        return history.iteration >= max(_EARLIEST, min(half, _LATEST))

    def has_lasted(self, holds: Callable[[Scores], object], validations: int = _VALIDATIONS_THAT_LAST) -> bool:
        """Whether the run ends that way, or its last few validations were all so."""
        needed = 1 if self.is_over else validations
        latest = self.history.scores[-needed:]
        return self.is_due and len(latest) == needed and all(map(holds, latest))

    @property
    def loss_trend(self) -> LossTrend | None:
        losses = [loss for _, loss in self.history.loss.points]
        if len(losses) < _FEWEST_POINTS or self.history.trained < SHORTEST_RUN:
            return None
        first, last = losses[: math.ceil(len(losses) * _START)], losses[-math.ceil(len(losses) * _END) :]
        return LossTrend(statistics.mean(first), statistics.mean(last))

    @property
    def is_stalled(self) -> bool:
        """Whether the loss does not fall, and no score speaks for the model."""
        trend, scores = self.loss_trend, self.history.scores
        if trend is None or trend.has_fallen:
            return False
        if not scores:
            return self.starts_untrained
        first, last = scores[0].mean_iou or 0, scores[-1].mean_iou or 0
        if is_at_chance(scores[-1]):
            return True
        return self.starts_untrained and last < _GOOD_SCORE and last - first < _LEAST_GAIN

    def classes_text(self, labels: list[int]) -> str:
        """Such as ``class 1 "road"``."""
        noun = 'class' if len(labels) == 1 else 'classes'
        return f'{noun} {listing(map(self.history.name_of, labels), _NAMES_SHOWN)}'

    @property
    def when(self) -> str:
        """The time of the last scores, in words."""
        last = self.last
        return f'after {count(last.iteration, "iteration")}' if last and last.iteration else 'with these weights'


def is_at_chance(scores: Scores) -> bool:
    return scores.skill is not None and scores.skill < _CHANCE


def score_text(share: float | None) -> str:
    """As mmseg prints a score: out of 100."""
    return 'nan' if share is None else f'{100 * share:.1f}'
