"""Watching the training steps in which custom code gets the labels before the loss does.

A step is doubtful while its batch holds a value that has not yet passed through a few watched steps. Only what is seen
at an operation of such a step is an error.
"""

from __future__ import annotations

import collections
import contextlib
import functools
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import numpy as np

from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.model import LossInput
from mmseg_guard.guard.batches import BatchChecker, whole_labels
from mmseg_guard.guard.index_watch import watching_indexes
from mmseg_guard.guard.origin import BadBatch
from mmseg_guard.labels.validity import distinct_values, has_channels
from mmseg_guard.openmmlab.label_maps import BatchLabels
from mmseg_guard.rules.custom_code import made_in_the_model
from mmseg_guard.rules.data.labels_unchecked import loss_not_seen

# Custom code may spoil even a legal label, which shows at once.
_WATCHES_OF_A_LEGAL_VALUE = 3
# A loss that samples its pixels may miss a stray one for a while. A run that remaps every batch must stop waiting.
_WATCHES_OF_AN_ILLEGAL_VALUE = 20
# More planes than this are one-hot classes or a volume, and not one task each.
_MOST_CHANNELS = 8


class _Value(NamedTuple):
    """A label, and where a batch holds it. Each map and each channel may go to another head."""

    label: float
    map_name: str = ''
    channel: int = 0


def channels_of(labels: np.ndarray) -> list[np.ndarray]:
    """The planes of a label map, whether its channels come first or last."""
    if has_channels(labels):
        return list(np.moveaxis(labels, -1, 0))
    if labels.ndim == 3 and len(labels) <= _MOST_CHANNELS:
        return list(labels)
    return [labels]


def _values_in(sample: BatchLabels) -> set[_Value]:
    values: set[_Value] = set()
    for channel, plane in enumerate(channels_of(sample.labels)):
        labels = distinct_values(np.nan_to_num(whole_labels(plane), nan=-1))
        values.update(_Value(label, sample.map_name, channel) for label in labels)
    return values


class StepWatch:
    """``report`` is given a function that words the error, and may raise."""

    def __init__(
        self,
        checker: BatchChecker,
        model: Any,
        bad_batch: BadBatch,
        report: Callable[[Callable[[], list[Finding]]], None],
    ) -> None:
        self._checker, self._model, self._bad_batch, self._report = checker, model, bad_batch, report
        self._contract = checker.contracts(TRAIN)[0]
        self._times_watched: collections.Counter[_Value] = collections.Counter()
        self._watching = contextlib.ExitStack()
        # Of the step under way.
        self._samples: Sequence[BatchLabels] = ()
        self._doubtful: list[BatchLabels] = []
        self._values: set[_Value] = set()
        self._has_failed = False
        self.seen: list[LossInput] = []

    def _is_doubtful(self, value: _Value) -> bool:
        is_legal = self._contract.allows(value.label)
        enough = _WATCHES_OF_A_LEGAL_VALUE if is_legal else _WATCHES_OF_AN_ILLEGAL_VALUE
        return self._times_watched[value] < enough

    def _padding(self, sample: BatchLabels) -> set[_Value]:
        """What the preprocessor will add."""
        preprocessor = self._checker.spec.preprocessor
        if preprocessor is None or not self._checker.will_be_padded(sample, self._samples):
            return set()
        return {_Value(fill.value, 'padding') for fill in preprocessor.fills}

    def begin(self, samples: Sequence[BatchLabels], in_any_case: bool = False) -> None:
        """Watch the step that gets these labels, if it is doubtful."""
        self._samples, self._doubtful, self._values = samples, [], set()
        self._has_failed, self.seen = False, []
        for sample in samples:
            new = set(filter(self._is_doubtful, _values_in(sample) | self._padding(sample)))
            self._values |= new
            if new:
                self._doubtful.append(sample)
        if self._doubtful or in_any_case:
            self._watching.enter_context(watching_indexes(self._model, self._hear))

    def _hear(self, seen: LossInput) -> None:
        self.seen.append(seen)
        if seen.illegal and not self._has_failed:
            self._has_failed = True
            self._report(functools.partial(self._diagnose, seen))

    def _planes(self) -> Iterator[tuple[BatchLabels, int, set[float]]]:
        for sample in self._samples:
            for channel, plane in enumerate(channels_of(sample.labels)):
                yield sample, channel, distinct_values(plane)

    def _diagnose(self, seen: LossInput) -> list[Finding]:
        holders = [
            (sample, channel, values) for sample, channel, values in self._planes() if values & set(seen.illegal)
        ]
        if not holders:
            failing = [sample for sample in self._doubtful if not self._checker.labels_pass(sample, TRAIN)]
            files = self._checker.mask_names([sample.pair for sample in failing or self._samples])
            return [made_in_the_model(seen, self._checker.spec.custom_in_step, files)]
        # Of several maps or channels, the one that this operation got is the one with its values.
        sample, channel, _ = min(holders, key=lambda holder: len(holder[2] - seen.labels))
        return self._bad_batch.at_the_loss(sample, channels_of(sample.labels), channel, seen)

    def end(self) -> list[Finding]:
        """A warning if a value that is no class went into a step that showed no loss."""
        self._watching.close()
        values, self._values = self._values, set()
        if not self._has_failed:
            self._times_watched.update(values)
        illegal = sorted({value.label for value in values if not self._contract.allows(value.label)})
        failing = [sample for sample in self._doubtful if not self._checker.labels_pass(sample, TRAIN)]
        if self.seen or not illegal or not failing:
            return []
        files = self._checker.mask_names([failing[0].pair])
        return [loss_not_seen(self._checker.spec, illegal, files)]
