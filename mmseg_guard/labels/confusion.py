"""Counting labels against predictions, and what the counts say."""

from __future__ import annotations

import numpy as np

from mmseg_guard.core.dataset import Split
from mmseg_guard.core.history import Scores

# A class that fits another number this well leaves little doubt by itself.
_CLEAR_FIT = 0.3
# A class that is moved only to make room must still fit a little.
_LEAST_FIT = 0.05
# The moved classes together must fit this many times better than they do now.
_FAR_BETTER = 4
# Where the labels hold only one moved class, the model may simply take it for another.
_LONE_FIT, _LONE_GAIN = 0.8, 0.25
# Under the other numbering the model must be well above chance. One that predicts a single class never is.
_LEAST_SKILL = 0.25


def count_pixels(labels: np.ndarray, predictions: np.ndarray, classes: int, ignore_index: int | None) -> np.ndarray:
    """The pixels of each label (a row) by prediction (a column). Pixels of no class are left out."""
    labels, predictions = labels.ravel(), predictions.ravel()
    # Both maps are mostly flat, so counting their runs is many times quicker than counting their pixels.
    changes = labels[1:] != labels[:-1]
    changes |= predictions[1:] != predictions[:-1]
    ends = np.append(np.flatnonzero(changes), len(labels) - 1)
    lengths = np.diff(np.append(-1, ends))
    rows, columns = labels[ends].astype(np.intp), predictions[ends].astype(np.intp)
    counted = is_scored(rows, classes, ignore_index) & is_scored(columns, classes, None)
    counts = np.bincount((rows * classes + columns)[counted], lengths[counted], classes * classes)
    return counts.astype(np.int64).reshape(classes, classes)


def is_scored(labels: np.ndarray, classes: int, ignore_index: int | None) -> np.ndarray:
    """Which of these labels are a class."""
    is_class = (labels >= 0) & (labels < classes)
    return is_class if ignore_index is None else is_class & (labels != ignore_index)


def _shares(parts: np.ndarray, wholes: np.ndarray) -> tuple[float | None, ...]:
    return tuple(part / whole if whole else None for part, whole in zip(parts.tolist(), wholes.tolist()))


def scores_of(confusion: np.ndarray, iteration: int, split: Split) -> Scores:
    found, labelled, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    return Scores(
        iteration,
        _shares(found, labelled + predicted - found),
        _shares(found, labelled),
        _shares(predicted, labelled),
        float(found.sum() / max(1, labelled.sum())),
        tuple(sorted(better_numbering(confusion).items())),
        split,
    )


def overlaps(confusion: np.ndarray) -> np.ndarray:
    """The IoU of each label (a row) with each prediction (a column)."""
    unions = confusion.sum(axis=1)[:, None] + confusion.sum(axis=0) - confusion
    return confusion / np.maximum(1, unions)


def _best_pairs(fit: np.ndarray, least: float) -> dict[int, int]:
    """Each label with a prediction of its own, the best fits first."""
    pairs: dict[int, int] = {}
    candidates = np.argwhere(fit >= least).tolist()
    for label, predicted in sorted(candidates, key=lambda pair: -fit[pair[0], pair[1]]):
        if label not in pairs and predicted not in pairs.values():
            pairs[label] = predicted
    return pairs


def _as_a_shift(clear: dict[int, int], labelled: list[int], classes: int) -> dict[int, int]:
    """Where all clear classes have moved by one, the classes that the model has not learnt have too."""
    for step in (1, -1):
        if len(clear) > 1 and all((label + step) % classes == predicted for label, predicted in clear.items()):
            return {label: (label + step) % classes for label in labelled}
    return {}


def better_numbering(confusion: np.ndarray) -> dict[int, int]:
    """The new number of each label that moves. Empty unless that fits the predictions far better."""
    fit = overlaps(confusion)
    pixels = confusion.sum(axis=1)
    labelled = np.flatnonzero(pixels).tolist()
    clear = _best_pairs(fit, _CLEAR_FIT)
    moves = {label: predicted for label, predicted in clear.items() if label != predicted}
    if not moves:
        return {}
    moves = _as_a_shift(clear, labelled, len(fit)) or _with_room_made(moves, _best_pairs(fit, _LEAST_FIT), labelled)
    new = sum(fit[label, predicted] for label, predicted in moves.items())
    old = sum(fit[label, label] for label in moves)
    if not moves or new < _FAR_BETTER * old:
        return {}
    if len(moves) == 1:
        return moves if new >= _LONE_FIT and (new - old) / len(labelled) >= _LONE_GAIN else {}
    recall = np.mean([confusion[label, moves.get(label, label)] / pixels[label] for label in labelled])
    chance = 1 / len(labelled)
    return moves if recall - chance >= _LEAST_SKILL * (1 - chance) else {}


def _with_room_made(moves: dict[int, int], loose: dict[int, int], labelled: list[int]) -> dict[int, int]:
    """A class whose number is taken must move too. Empty if it fits nowhere."""
    moves = dict(moves)
    waiting = list(moves.values())
    while waiting:
        label = waiting.pop()
        if label in labelled and label not in moves:
            if label not in loose:
                return {}
            moves[label] = loose[label]
            waiting.append(loose[label])
    return moves
