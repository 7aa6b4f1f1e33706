"""Checks for plain PyTorch and Lightning. Nothing here needs mmcv, or even torch."""

from __future__ import annotations

import collections
from typing import Any, Callable

from mmseg_guard.common.arguments import require_int
from mmseg_guard.core.model import Contract
from mmseg_guard.labels.validity import as_array, labels_pass
from mmseg_guard.render.text import guard_error
from mmseg_guard.rules.samples import out_of_range

# A few batches' worth: the GPU runs only that far behind Python.
_SOURCES_KEPT = 32
_recent_sources: collections.deque[str] = collections.deque(maxlen=_SOURCES_KEPT)
_checks_in_use: set[str] = set()


def recent_sources() -> tuple[str, ...]:
    """The sources of the last labels that passed in this process, newest first."""
    return tuple(reversed(_recent_sources))


def labels_were_checked() -> bool:
    """Whether this process has used `check_labels` or `GuardedDataset`."""
    return bool(_checks_in_use)


def _contract(num_classes: int, ignore_index: int | None) -> Contract:
    ignored = None if ignore_index is None else require_int('ignore_index', ignore_index)
    return Contract(require_int('num_classes', num_classes, least=1), ignored)


def _check(labels: Any, contract: Contract, name_source: Callable[[], str]) -> None:
    array = as_array(labels)
    if not labels_pass(array, contract):
        raise guard_error([out_of_range(array, contract, name_source())])


def check_labels(labels: Any, num_classes: int, ignore_index: int | None, source: object = None) -> None:
    """Raise ``GuardError`` unless every label is in ``0..num_classes - 1`` or equals ``ignore_index``.

    Args:
        labels: An array or tensor of any rank, as the loss will get it. A CUDA tensor is copied to the CPU, which
            waits for the GPU, so check before the transfer.
        num_classes: How many classes the loss expects.
        ignore_index: The value that the loss ignores (torch's default is -100), or None if it ignores nothing.
        source: A file name, or anything else that tells you where the labels came from.
    """
    name = '' if source is None else str(source)
    _check(labels, _contract(num_classes, ignore_index), lambda: name)
    _checks_in_use.add('check_labels')
    if name:
        _recent_sources.append(name)


class GuardedDataset:
    """A map-style dataset that checks the labels of each sample and hands the sample on untouched.

    Args:
        dataset: The dataset to wrap. Its other attributes stay reachable through the wrapper.
        get_label: Finds the labels in a sample: a function, a dict key or a tuple position.
        num_classes: As for ``check_labels``.
        ignore_index: As for ``check_labels``.
        get_source: Names the file behind an index. It is called only for a bad sample.
    """

    def __init__(
        self,
        dataset: Any,
        get_label: Callable[[Any], Any] | str | int,
        num_classes: int,
        ignore_index: int | None,
        get_source: Callable[[int], object] | None = None,
    ) -> None:
        if not (hasattr(dataset, '__getitem__') and hasattr(dataset, '__len__')):
            raise ValueError('GuardedDataset wraps a map-style dataset; in an iterable one, call check_labels')
        self.dataset = dataset
        self._get_label, self._get_source = get_label, get_source
        self._contract = _contract(num_classes, ignore_index)
        # Samples are checked in loader workers, which cannot tell this process so.
        _checks_in_use.add('GuardedDataset')

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        sample = self.dataset[index]
        labels = self._get_label(sample) if callable(self._get_label) else sample[self._get_label]
        _check(labels, self._contract, lambda: self._name(index))
        return sample

    def _name(self, index: int) -> str:
        name = f'sample {index} of {type(self.dataset).__name__}'
        return f'{self._get_source(index)} ({name})' if self._get_source else name

    def __getattr__(self, name: str) -> Any:
        # Forwarding __getitems__ would let a DataLoader fetch round the check.
        if name.startswith('_') or name == 'dataset':
            raise AttributeError(name)
        return getattr(self.dataset, name)
