"""What one validation or test shows: its confusion matrix, and its most doubtful pairs. Its size is bounded."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Iterable, NamedTuple

import numpy as np
import torch

from mmseg_guard.core.dataset import Pair
from mmseg_guard.core.history import Doubt
from mmseg_guard.errors import Unknown
from mmseg_guard.labels.confusion import count_pixels
from mmseg_guard.labels.doubt import disagreement, grid_step

# The matrix then takes 8 MB.
MOST_CLASSES = 1000
DOUBTS_LISTED, DOUBTS_DRAWN = 100, 8
_DRAWN_SIDE = 360


class Predicted(NamedTuple):
    """One sample, as its metric gets it."""

    labels: np.ndarray
    predictions: np.ndarray
    classes: int
    ignore_index: int | None
    # Without a mask or an image, it is counted and not ranked.
    pair: Pair
    # The model's probabilities on the grid, where they were seen.
    chances: np.ndarray | None = None


def small_integers(tensor: Any) -> np.ndarray:
    """H x W. The cast comes first, since it makes the copy from a GPU four times as small."""
    return tensor.detach().to(torch.int16).cpu().numpy().reshape(tensor.shape[-2:])


def chances_on_the_grid(scores: Any, are_logits: bool) -> np.ndarray:
    """From C x H x W. mmseg has already made a probability of a single channel."""
    step = grid_step(*scores.shape[-2:])
    grid = scores.detach()[:, ::step, ::step].float()
    if len(grid) == 1:
        grid = torch.cat([1 - grid, grid])
    elif are_logits:
        grid = grid.softmax(dim=0)
    return grid.cpu().numpy().copy()


class Tally:
    """Ranks send theirs to each other."""

    def __init__(self) -> None:
        self.confusion: np.ndarray | None = None
        # The worst first.
        self.doubts: list[Doubt] = []

    def add(self, sample: Predicted) -> np.ndarray:
        """Gives the sample's own confusion matrix."""
        if sample.classes > MOST_CLASSES:
            raise Unknown(f'there are over {MOST_CLASSES:,} classes')
        if sample.labels.ndim != 2 or sample.labels.shape != sample.predictions.shape:
            raise Unknown('a prediction and its labels are not two maps of one size')
        confusion = count_pixels(sample.labels, sample.predictions, sample.classes, sample.ignore_index)
        self._count(confusion)
        if any(sample.pair):
            self._rank(sample)
        return confusion

    def merge(self, other: Tally) -> None:
        if other.confusion is not None:
            self._count(other.confusion)
        self._keep(other.doubts)

    def _count(self, confusion: np.ndarray) -> None:
        if self.confusion is None:
            self.confusion = np.zeros_like(confusion)
        if self.confusion.shape != confusion.shape:
            raise Unknown('the datasets of this split have different classes')
        self.confusion += confusion

    def _rank(self, sample: Predicted) -> None:
        step = grid_step(*sample.labels.shape)
        labels, predictions = sample.labels[::step, ::step], sample.predictions[::step, ::step]
        chances = sample.chances
        if chances is not None and (chances.shape[1:] != labels.shape or len(chances) < sample.classes):
            chances = None
        found = disagreement(labels, predictions, chances, sample.classes, sample.ignore_index)
        if found is None or not self._is_among(found.doubt, DOUBTS_LISTED):
            return
        doubt = Doubt(found.doubt, sample.pair.mask, sample.pair.image, found.label, found.predicted)
        if self._is_among(found.doubt, DOUBTS_DRAWN):
            step = math.ceil(max(sample.labels.shape) / _DRAWN_SIDE)
            labels, predictions = sample.labels[::step, ::step].copy(), sample.predictions[::step, ::step].copy()
            doubt = dataclasses.replace(doubt, labels=labels, predictions=predictions)
        self._keep([doubt])

    def _is_among(self, doubt: float, worst: int) -> bool:
        return len(self.doubts) < worst or doubt > self.doubts[worst - 1].doubt

    def _keep(self, doubts: Iterable[Doubt]) -> None:
        self.doubts = sorted([*self.doubts, *doubts], key=lambda entry: -entry.doubt)[:DOUBTS_LISTED]
        for place, doubt in enumerate(self.doubts):
            if place >= DOUBTS_DRAWN and doubt.labels is not None:
                self.doubts[place] = dataclasses.replace(doubt, labels=None, predictions=None)
