"""Following labels from a dataset to the model, through the user's own wrappers and data preprocessor."""

from __future__ import annotations

import contextlib
import copy
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from mmseg_guard.core.dataset import Observed
from mmseg_guard.labels.validity import has_channels
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.label_maps import label_maps, labels_in, paint
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.tracing import as_plane, borrowed_randomness

_INDEXES_TRIED = 8


def preprocessed(preprocessor: Component, batch: Any, training: bool) -> Any:
    """What a new copy of the preprocessor makes of a batch. The run's own may be on the GPU."""
    fresh = installed().build_preprocessor(preprocessor.config) if preprocessor.config else None
    return (fresh or copy.deepcopy(preprocessor.built))(batch, training)


@contextlib.contextmanager
def _always_giving(dataset: Any, sample: Any) -> Iterator[list[Any]]:
    """A wrapper chooses its own indexes, so the dataset answers every one alike. Gives the indexes that were asked."""
    real, asked = type(dataset), []

    def answer(_: Any, index: Any) -> Any:
        asked.append(index)
        return copy.deepcopy(sample)

    dataset.__class__ = type(real.__name__, (real,), {'__getitem__': answer})
    try:
        yield asked
    finally:
        dataset.__class__ = real


@dataclass(frozen=True, eq=False)
class Handover:
    """The user's code between one dataset and the model."""

    dataset: Any
    # Outermost first.
    wrappers: Sequence[Component]
    preprocessor: Component | None
    training: bool
    map_name: str = ''

    @property
    def names(self) -> list[str]:
        return [part.name for part in (*self.wrappers, self.preprocessor) if part]

    def after(self, observe: Callable[[int], Observed], index: int) -> Observed:
        """What the model gets of the labels that the dataset's pipeline makes of this mask."""
        before = observe(index)
        with borrowed_randomness(index):
            sample = self.dataset[index]
        labels = self._handed_over(sample, before.labels)
        if labels is None or (self.wrappers and self._drops(sample)):
            return before._replace(dropped_by=self.names[0])
        if has_channels(labels) == has_channels(before.labels) and np.array_equal(
            np.unique(labels), np.unique(before.labels)
        ):
            return before
        return before._replace(labels=labels, changed_by=' or '.join(self.names))

    def _drops(self, sample: Any) -> bool:
        """Whether the model gets the same labels, whatever this dataset gives. Domain adaptation does that."""
        plain = [self._handed_over(sample, np.full((1, 1), value), preprocess=False) for value in (0, 1)]
        return np.array_equal(*plain) and len(np.unique(plain[0])) > 1  # type: ignore[arg-type]

    def _handed_over(self, sample: Any, labels: np.ndarray, preprocess: bool = True) -> np.ndarray | None:
        sample = copy.deepcopy(sample)
        for found in label_maps(sample):
            # A crop may have missed the few pixels that matter.
            if found.name == self.map_name and labels.ndim == 2:
                paint(found, labels)
        with borrowed_randomness(0):
            given = self._wrapped(sample) if self.wrappers else sample
            if self.preprocessor and preprocess:
                given = preprocessed(self.preprocessor, installed().collate([given]), self.training)
        result = labels_in(given, self.map_name)
        return None if result is None else as_plane(result)

    def _wrapped(self, sample: Any) -> Any:
        wrapper = self.wrappers[0].built
        total = len(wrapper)
        with _always_giving(self.dataset, sample) as asked:
            for index in dict.fromkeys(step * (total - 1) // _INDEXES_TRIED for step in range(_INDEXES_TRIED + 1)):
                given = wrapper[index]
                if asked:
                    return given
        raise ValueError(f'{self.wrappers[0].name} did not ask this dataset for a sample')
