"""How much a confident model disagrees with one mask."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mmseg_guard.labels.confusion import is_scored

# A mask is judged on a grid of about so many pixels, whatever its size.
_PIXELS_JUDGED = 4096
# A label that the model gives this probability, or less, surprises it wholly.
_IMPOSSIBLE = 1e-3
# Every model errs along outlines, where it is unsure. This power leaves what it is sure of.
_SHARPNESS = 4
# A class counts less where it is predicted for under this share of the mask.
_SMALL_AREA = 0.01


class Disagreement(NamedTuple):
    # About 1 where the model is sure that a whole object is of another class.
    doubt: float
    # The label and the prediction that most of it is between.
    label: int
    predicted: int


def grid_step(height: int, width: int) -> int:
    """Every so many rows and columns are judged."""
    return max(1, round(math.sqrt(height * width / _PIXELS_JUDGED)))


def disagreement(
    labels: np.ndarray, predictions: np.ndarray, chances: np.ndarray | None, classes: int, ignore_index: int | None
) -> Disagreement | None:
    """None where the model agrees with every label.

    All three arrays are of the grid. ``chances`` has the model's probabilities, a plane for each class. Without them,
    the model counts as sure everywhere.
    """
    labels, predictions = labels.ravel(), predictions.ravel()
    scored = is_scored(labels, classes, ignore_index) & is_scored(predictions, classes, None)
    wrong = np.flatnonzero(scored & (labels != predictions))
    if not len(wrong):
        return None
    labelled, predicted = labels[wrong].astype(np.intp), predictions[wrong].astype(np.intp)
    surprise = np.ones(len(wrong))
    if chances is not None:
        chance = np.nan_to_num(chances.reshape(len(chances), -1)[labelled, wrong])
        surprise = np.log(np.clip(chance, _IMPOSSIBLE, 1)) / math.log(_IMPOSSIBLE)
    # Each predicted class counts by its share of wrong pixels, so that a small object weighs like a large one.
    areas = np.bincount(predictions[scored], minlength=classes) + _SMALL_AREA * np.count_nonzero(scored)
    weights = surprise**_SHARPNESS / areas[predicted]
    pairs, places = np.unique(labelled * classes + predicted, return_inverse=True)
    label, prediction = divmod(int(pairs[np.bincount(places, weights).argmax()]), classes)
    return Disagreement(float(weights.sum() ** (1 / _SHARPNESS)), label, prediction)
