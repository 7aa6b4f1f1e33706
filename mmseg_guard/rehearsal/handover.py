"""Following labels from a dataset to the model, through custom wrappers, hooks and the data preprocessor."""

from __future__ import annotations

import contextlib
import copy
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Sequence
from unittest import mock

import numpy as np

from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.common.sampling import spread
from mmseg_guard.core.dataset import TRAIN, DatasetSpec, Observed
from mmseg_guard.errors import Unknown
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.label_maps import PackedLabels, as_plane, label_maps, labels_in
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.tracing import hold_the_same_values
from mmseg_guard.rehearsal import refusals

# A wrapper of several datasets asks each for some of its indexes only.
_INDEXES_TRIED = 8
_NOT_ARGUMENTS = ('type', 'priority', '_scope_')


def paint(found: PackedLabels, labels: np.ndarray) -> None:
    """Put ``labels`` in place of a sample's map, stretched to its size and with every value kept."""
    old = found.arrays[0]
    rows, columns = (np.arange(new) * side // new for new, side in zip(old.shape[-2:], labels.shape))
    plane = labels[np.ix_(rows, columns)].astype(np.int64)
    lost = np.setdiff1d(labels, plane)[: plane.size]
    plane.flat[: lost.size] = lost
    painted = np.broadcast_to(plane, old.shape).copy()
    is_tensor = hasattr(old, 'new_tensor')
    found.replace(old.new_tensor(painted) if is_tensor else painted.astype(old.dtype))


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
    """The custom code between one dataset and the model. Its methods are for the sandbox."""

    dataset: DatasetSpec
    hooks: Sequence[Component]
    preprocessor: Component | None

    @property
    def _wrappers(self) -> Sequence[Component]:
        return self.dataset.tracer.custom_wrappers

    @property
    def names(self) -> list[str]:
        """In the order in which they get the labels."""
        return [part.name for part in (*self._wrappers, *self.hooks, self.preprocessor) if part]

    def after(self, observe: Callable[..., Observed], index: int, draw: int = 0) -> Observed:
        """What the model gets of the labels that the dataset's pipeline makes of this mask."""
        before = observe(index, draw)
        with borrowed_randomness(index):
            sample = self.dataset.tracer.dataset[index]
        with borrowed_randomness(0):
            labels = self._labels_of(self._as_batch(self._wrapped(sample, before.labels)))
        if labels is None or self._drops(sample):
            return before._replace(dropped_by=self.names[0])
        if hold_the_same_values(labels, before.labels):
            return before
        return before._replace(labels=labels, changed_by=' or '.join(self.names))

    def _labels_of(self, packed: Any) -> np.ndarray | None:
        labels = labels_in(packed, self.dataset.map_name)
        return None if labels is None else as_plane(labels)

    def _drops(self, sample: Any) -> bool:
        """Whether the model gets the same labels, whatever this dataset gives. Domain adaptation does that."""
        if not self._wrappers:
            return False
        outcomes = []
        for value in (0, 1):
            with borrowed_randomness(0):
                outcomes.append(self._labels_of(self._wrapped(sample, np.full((1, 1), value))))
        first, second = outcomes
        return first is not None and second is not None and np.array_equal(first, second) and first.min() < first.max()

    def _wrapped(self, sample: Any, labels: np.ndarray) -> Any:
        """What the outermost wrapper makes of this sample with these labels."""
        sample = copy.deepcopy(sample)
        for found in label_maps(sample):
            # A crop may have missed the few pixels that matter.
            if found.name == self.dataset.map_name and labels.ndim == 2:
                paint(found, labels)
        if not self._wrappers:
            return sample
        wrapper = self._wrappers[0]
        total = len(wrapper.built)
        with _always_giving(self.dataset.tracer.dataset, sample) as asked:
            for index in (*spread(total, _INDEXES_TRIED), total - 1):
                given = wrapper.built[index]
                if asked:
                    return given
        raise ValueError(f'{wrapper.name} did not ask this dataset for a sample')

    def _as_batch(self, sample: Any) -> Any:
        """After the hooks and the preprocessor. Each is built anew, and a hook gets a stand-in for its runner."""
        if not self.hooks and not self.preprocessor:
            return sample
        framework, split = installed(), self.dataset.split
        batch = framework.collate([sample])
        if self.hooks and not refusals.come_from_the_kernel():
            raise Unknown('a custom hook is called only where the kernel keeps it from writing files')
        runner = mock.MagicMock(iter=0, inner_iter=0, epoch=0, max_iters=1, max_epochs=1, rank=0)
        for hook in self.hooks:
            assert hook.cls
            arguments = {name: value for name, value in hook.config.items() if name not in _NOT_ARGUMENTS}
            framework.show_batch(hook.cls(**arguments), runner, split, batch)
        if self.preprocessor:
            return framework.build_preprocessor(self.preprocessor.config)(batch, split == TRAIN)
        return batch
