"""Noticing a loss that is not finite."""

from __future__ import annotations

import logging
from typing import Sequence

import numpy as np

from mmseg_guard.common.throttle import Throttle
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.guard.label_watch import LabelWatch
from mmseg_guard.labels.validity import as_array
from mmseg_guard.openmmlab.batches import images_in
from mmseg_guard.openmmlab.label_maps import BatchLabels
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.rules.data.non_finite_image import NonFiniteBatch
from mmseg_guard.rules.data.non_finite_loss import NonFiniteLoss


def _non_finite_images(batch: object, samples: Sequence[BatchLabels]) -> tuple[tuple[str, int], ...] | None:
    """Each such image's path, and how many such values it has. None if the batch holds no image that we can find."""
    numbers = [int(np.count_nonzero(~np.isfinite(as_array(image)))) for image in images_in(batch)]
    if not numbers:
        return None
    paths = [sample.pair.image or '' for sample in samples]
    if len(paths) != len(numbers):
        # An image may have several label maps.
        paths = list(dict.fromkeys(paths))
    if len(paths) != len(numbers):
        paths = [''] * len(numbers)
    return tuple((path, number) for path, number in zip(paths, numbers) if number)


class LossWatch:
    """Explains the first such loss, names the first image that causes one, and counts the rest."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self._bad_losses = Throttle()
        self._has_named_an_image = False

    def explain(self, loss: float, iteration: int, labels: LabelWatch | None, batch: object) -> list[Finding]:
        """For a loss that is not finite. ``batch`` is what the loader gave."""
        self._bad_losses.tick()
        found = Report()
        samples = labels.samples if labels else ()
        images = None if self._has_named_an_image else _non_finite_images(batch, samples)
        if images:
            self._has_named_an_image = True
            run_checks(NonFiniteBatch(iteration, images), found)
        elif self._bad_losses.count == 1 and labels:
            files = labels.checker.mask_names([sample.pair for sample in samples])
            images_are_finite = images == ()
            ignored_share = labels.checker.ignored_share(samples)
            run_checks(NonFiniteLoss(iteration, loss, files, ignored_share, images_are_finite), found)
        elif self._bad_losses.at_milestone:
            self._logger.warning(f'mmseg_guard: the loss was not finite in {self._bad_losses.count:,} iterations')
        return found.findings
