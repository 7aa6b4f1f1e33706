"""What the readers of a schedule share in mmseg 0.x and 1.x."""

from __future__ import annotations

import math
from typing import Any, Iterable, NamedTuple, Sequence

from mmseg_guard.core.run import RunSpec
from mmseg_guard.errors import Unknown
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.walk import built_in_length

# The scores that each of mmseg's metrics adds, in order.
_SCORES = {'mIoU': ('mIoU', 'mAcc'), 'mDice': ('mDice', 'mAcc'), 'mFscore': ('mFscore', 'mPrecision', 'mRecall')}
# A hook that has one of these methods may set the rate.
_METHODS_OF_TRAINING = (
    *('before_train', 'before_epoch', 'before_train_epoch', 'before_iter', 'before_train_iter'),
    *('after_train_iter', 'after_iter', 'after_train_epoch', 'after_epoch'),
)


class Length(NamedTuple):
    """Of a training loop. ``epochs`` is None where it counts iterations."""

    key: str
    iterations: int
    epochs: int | None

    @property
    def per_epoch(self) -> int:
        """A loop that counts iterations has one epoch."""
        return max(1, self.iterations // (self.epochs or 1))

    def units(self, start: int, by_epoch: bool) -> range:
        """The numbers of the epochs or iterations that are still to end, counted from 1."""
        if by_epoch:
            return range(start // self.per_epoch + 1, (self.epochs or 1) + 1)
        return range(start + 1, self.iterations + 1)


def times_due(units: range, interval: int, first: int, at_the_end: bool) -> int:
    """How many of these units are ``first``, or a whole number of intervals after it, or else the last."""
    due = range(first, units.stop, interval) if interval > 0 else range(0)
    past = range(first, units.start, interval) if interval > 0 else range(0)
    adds_one = at_the_end and len(units) > 0 and units[-1] not in due
    return max(0, len(due) - len(past)) + adds_one


def batches_in_an_epoch(spec: RunSpec, batch_size: int | None, drops_last: bool) -> int:
    """On one device, for a run that is not built. Raises ``Unknown``."""
    training_set = spec.parts.training_set
    samples = None if training_set is None else built_in_length(training_set)
    if not samples or not batch_size:
        raise Unknown('it counts epochs, and the size of the training set is not known')
    return samples // batch_size if drops_last else math.ceil(samples / batch_size)


def score_names(metrics: Any) -> tuple[str, ...]:
    """Empty if one of these metrics is not known."""
    listed = [metrics] if isinstance(metrics, str) else list(metrics)
    if not set(listed) <= set(_SCORES):
        return ()
    return tuple(dict.fromkeys(['aAcc', *(score for metric in listed for score in _SCORES[metric])]))


def best_scores(save_best: Any) -> tuple[str, ...]:
    return (save_best,) if isinstance(save_best, str) else tuple(save_best or ())


def may_set_the_rate(hooks: Iterable[Component]) -> bool:
    return not all(hook.runs_built_in(*_METHODS_OF_TRAINING) for hook in hooks)


def rates_now(groups: Sequence[Any]) -> tuple[float, float]:
    """The largest rate of an optimizer's groups, and the largest that they started from."""
    return max(float(group['lr']) for group in groups), max(
        float(group.get('initial_lr', group['lr'])) for group in groups
    )
