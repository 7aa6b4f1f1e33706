"""What a run has done so far: its loss, its scores, and how it ended."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Sequence

from mmseg_guard.common.values import TextEnum
from mmseg_guard.core.dataset import VAL, Split

if TYPE_CHECKING:
    import numpy as np

# The most points of the loss, and the most validations, that are kept. Enough to draw them.
MOST_POINTS = 200


class State(TextEnum):
    """Where a run stands."""

    # Also that of a run that was killed, since it could not say so.
    RUNNING = 'running'
    FINISHED = 'finished'
    HALTED = 'halted'
    CRASHED = 'crashed'


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


@dataclass(frozen=True)
class Scores:
    """One validation or test. The lists are by class, in shares of 1."""

    iteration: int
    # None for a class that is neither labelled nor predicted.
    iou: tuple[float | None, ...]
    # The share of its pixels that were found. None for a class that is not labelled.
    recall: tuple[float | None, ...]
    # Its predicted pixels for each labelled one. None where that is not known.
    predicted: tuple[float | None, ...]
    # The share of all labelled pixels that were found.
    accuracy: float | None = None
    # For the classes that fit the predictions far better under another number: that number.
    renumbering: tuple[tuple[int, int], ...] = ()
    split: Split = VAL

    @property
    def labelled(self) -> list[int]:
        """The classes that the labels hold."""
        return [label for label, recall in enumerate(self.recall) if recall is not None]

    @property
    def mean_iou(self) -> float | None:
        return _mean(self.iou)

    @property
    def skill(self) -> float | None:
        """0 for a model that ignores the image, whichever classes it predicts, and 1 for a perfect one."""
        recall, classes = _mean(self.recall), len(self.labelled)
        if recall is None or classes < 2:
            return None
        return (recall - 1 / classes) / (1 - 1 / classes)


@dataclass(frozen=True, eq=False)
class Doubt:
    """A pair whose labels a confident model disagrees with."""

    # About 1 where the model is sure that a whole object is of another class.
    doubt: float
    mask: str
    image: str | None
    # The label and the prediction of most of the disagreement.
    label: int
    predicted: int
    # Small copies of both maps, which only the most doubtful pairs keep.
    labels: np.ndarray | None = None
    predictions: np.ndarray | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ('mask', 'image', 'doubt', 'label', 'predicted')}


class LossCurve:
    """The loss as the means of equally long stretches. They double in length as the run goes on."""

    def __init__(self) -> None:
        self._points: list[tuple[int, float]] = []
        self._stretch = 1
        self._sum, self._count, self._iteration = 0.0, 0, 0

    def add(self, iteration: int, loss: float) -> None:
        self._sum += loss
        self._count += 1
        self._iteration = iteration
        if self._count < self._stretch:
            return
        self._points.append((iteration, self._sum / self._count))
        self._sum, self._count = 0.0, 0
        if len(self._points) == MOST_POINTS:
            neighbours = zip(self._points[::2], self._points[1::2])
            self._points = [(end, (first + second) / 2) for (_, first), (end, second) in neighbours]
            self._stretch *= 2

    @property
    def points(self) -> list[tuple[int, float]]:
        """The last iteration of each stretch, and its mean."""
        unfinished = [(self._iteration, self._sum / self._count)] if self._count else []
        return [point for point in self._points + unfinished if math.isfinite(point[1])]


@dataclass(eq=False)
class History:
    """A test has no iterations, and one entry of scores."""

    state: State = State.RUNNING
    # The iteration that it went on from, the last one that it has made, and its planned length.
    start: int = 0
    iteration: int = 0
    iterations: int | None = None
    loss: LossCurve = field(default_factory=LossCurve)
    scores: list[Scores] = field(default_factory=list)
    class_names: tuple[str, ...] = ()
    # Of the last scores: the pixels of each label (a row) by prediction (a column), and the pairs, worst first.
    confusion: np.ndarray | None = None
    doubts: Sequence[Doubt] = ()

    @property
    def trained(self) -> int:
        """How many iterations this run has made."""
        return self.iteration - self.start

    @property
    def best(self) -> Scores | None:
        return max(self.scores, key=lambda scores: scores.mean_iou or 0, default=None)

    def add_scores(self, scores: Scores) -> None:
        """Of a run with very many, every other one of the older half is forgotten."""
        self.scores.append(scores)
        if len(self.scores) > MOST_POINTS:
            older, best = self.scores[: MOST_POINTS // 2], self.best
            kept = [entry for place, entry in enumerate(older) if place % 2 == 0 or entry is best]
            self.scores[: len(older)] = kept

    def name_of(self, label: int) -> str:
        """Such as ``1 "road"``."""
        return f'{label} "{self.class_names[label]}"' if label < len(self.class_names) else str(label)

    def to_dict(self) -> dict[str, Any]:
        scores = [
            {'iteration': one.iteration, 'split': str(one.split), 'mean_iou': one.mean_iou, 'iou': list(one.iou)}
            for one in self.scores
        ]
        return {
            'state': str(self.state),
            'iteration': self.iteration,
            'loss': [list(point) for point in self.loss.points],
            'classes': list(self.class_names),
            'scores': scores,
            'confusion': [] if self.confusion is None else self.confusion.tolist(),
            'doubtful_masks': [doubt.to_dict() for doubt in self.doubts],
        }
