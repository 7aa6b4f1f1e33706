"""Seeing the predictions of mmseg 0.x, where they meet their labels in its metric."""

from __future__ import annotations

import collections
import functools
import inspect
import sys
from typing import Any, Callable, Iterable, Mapping

import numpy as np

from mmseg_guard.core.dataset import Pair, Split
from mmseg_guard.errors import Unknown
from mmseg_guard.guard.guard import Guard
from mmseg_guard.guard.patches import Patches
from mmseg_guard.guard.tally import Predicted, Tally, chances_on_the_grid
from mmseg_guard.labels import ops

# The one defines the metric's function, and the other has imported it by name.
_METRIC_MODULES = ('mmseg.core.evaluation.metrics', 'mmseg.datasets.custom')
# The metric counts in float32.
_TOLERANCE = 1e-3


@functools.lru_cache(maxsize=None)
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)


def _scored_labels(given: Mapping[str, Any]) -> np.ndarray:
    """A copy, as the metric will make them."""
    stored = given.get('label')
    if not isinstance(stored, np.ndarray):
        raise Unknown('the metric reads its labels from files')
    labels = stored.copy()
    for old, new in (given.get('label_map') or {}).items():
        labels[stored == old] = new
    return ops.reduce_zero(labels) if given.get('reduce_zero_label') else labels


def _require_agreement(confusion: np.ndarray, areas: Iterable[Any]) -> None:
    """The real metric outranks our reading of it."""
    found, _, _, labelled = map(np.asarray, areas)
    for ours, theirs in ((confusion.diagonal(), found), (confusion.sum(axis=1), labelled)):
        if np.abs(ours - theirs).sum() > _TOLERANCE * ours.sum():
            raise Unknown('the metric counts the pixels in another way')


class Scoring(Patches):
    """One validation or test, until it is closed.

    Args:
        scores_each_batch: mmseg's ``pre_eval``. Without it the metric gets all predictions at the end, on rank 0, and
            how sure the model was is lost.
    """

    def __init__(self, guard: Guard, split: Split, model: Any, loader: Any, scores_each_batch: bool) -> None:
        super().__init__()
        self._guard, self._split = guard, split
        self._loader, self._scores_each_batch = loader, scores_each_batch
        # The dataset loads each mask just before the metric gets it, in the same order.
        self._pairs: collections.deque[Pair] = collections.deque()
        self._chances: collections.deque[np.ndarray] = collections.deque()
        guard.learning.begin_scoring(split)
        if not any(dataset.custom_code for dataset in guard.spec.split(split)):
            guard.on_scored_pair = self._pairs.append
            self.callback(guard.forget_scored_pairs)
        self.metric_inputs(filter(None, map(sys.modules.get, _METRIC_MODULES)), self._see_metric)
        if scores_each_batch:
            self.model_probabilities(getattr(model, 'module', model), self._see_probabilities)

    def _see_probabilities(self, infer: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """With test-time augmentation, the last view stands for all."""
        probabilities = infer(*arguments, **keywords)
        self._chances.clear()
        if getattr(probabilities, 'ndim', 0) == 4:
            grids = (chances_on_the_grid(image, are_logits=False) for image in probabilities)
            self._guard.learning.count(lambda _: self._chances.extend(grids))
        return probabilities

    def _see_metric(self, score: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        learning, samples = self._guard.learning, []
        # First, since the metric changes the labels in place.
        learning.count(lambda _: samples.append(self._sample(_signature(score).bind(*arguments, **keywords).arguments)))
        areas = score(*arguments, **keywords)
        is_repeat = self._scores_each_batch and learning.is_a_repeat(self._loader)
        if samples and not is_repeat:
            learning.count(functools.partial(self._add, samples[0], areas))
        return areas

    def _sample(self, given: Mapping[str, Any]) -> Predicted:
        predictions = given.get('pred_label')
        if not isinstance(predictions, np.ndarray):
            raise Unknown('efficient_test keeps the predictions in files')
        pair = self._pairs.popleft() if self._pairs else Pair('')
        chances = self._chances.popleft() if self._chances else None
        maps = _scored_labels(given), predictions.astype(np.int16)
        return Predicted(*maps, given['num_classes'], given['ignore_index'], pair, chances)

    @staticmethod
    def _add(sample: Predicted, areas: Iterable[Any], tally: Tally) -> None:
        _require_agreement(tally.add(sample), areas)
