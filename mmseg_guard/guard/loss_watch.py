"""Noticing a loss that is not finite."""

from __future__ import annotations

import logging
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

from mmseg_guard.common.throttle import Throttle
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.guard.batches import BatchChecker
from mmseg_guard.labels.validity import as_array
from mmseg_guard.openmmlab.samples import BatchLabels
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.rules.data.non_finite_image import NonFiniteBatch
from mmseg_guard.rules.data.non_finite_loss import NonFiniteLoss


def _images(value: Any) -> Iterator[np.ndarray]:
    """Each image of a batch, however its loader has nested them."""
    if isinstance(value, Mapping):
        yield from _images(value.get('inputs', value.get('img')))
    elif type(value).__name__ == 'DataContainer':
        yield from _images(value.data)
    elif isinstance(value, (list, tuple)):
        yield from (image for member in value for image in _images(member))
    elif hasattr(value, 'ndim'):
        yield from as_array(value) if value.ndim > 3 else [as_array(value)]


def _non_finite_images(batch: object, samples: Sequence[BatchLabels]) -> tuple[tuple[str, int], ...] | None:
    """None if the batch holds no image that we can find."""
    numbers = [image.size - int(np.count_nonzero(np.isfinite(image))) for image in _images(batch)]
    paths = [sample.pair.image or '' for sample in samples]
    if len(paths) != len(numbers):
        paths = list(dict.fromkeys(paths))
    named = zip(paths if len(paths) == len(numbers) else [''] * len(numbers), numbers)
    return tuple(entry for entry in named if entry[1]) if numbers else None


class LossWatch:
    def __init__(self, logger: logging.Logger) -> None:
        self._logger, self._bad_losses = logger, Throttle()
        self._has_named_an_image = False

    def explain(
        self, loss: float, iteration: int, checker: BatchChecker | None, samples: Sequence[BatchLabels], batch: object
    ) -> list[Finding]:
        """For a loss that is not finite. ``batch`` is what the loader gave, and ``samples`` are its labels."""
        self._bad_losses.tick()
        found = Report()
        images = None if self._has_named_an_image else _non_finite_images(batch, samples)
        if images:
            self._has_named_an_image = True
            run_checks(NonFiniteBatch(iteration, images), found)
        elif self._bad_losses.count == 1 and checker:
            files = checker.mask_names([sample.pair for sample in samples])
            run_checks(NonFiniteLoss(iteration, loss, files, checker.ignored_share(samples), images == ()), found)
        elif self._bad_losses.at_milestone:
            self._logger.warning(f'mmseg_guard: the loss was not finite in {self._bad_losses.count:,} iterations')
        return found.findings
