"""Following up a loss that is not finite. A healthy step costs nothing here, and waits for nothing."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.errors import Unknown
from mmseg_guard.guard.label_watch import LabelWatch
from mmseg_guard.guard.model_state import require_whole_weights
from mmseg_guard.labels.validity import as_array
from mmseg_guard.openmmlab.batches import images_in
from mmseg_guard.openmmlab.label_maps import BatchLabels
from mmseg_guard.pytorch.finite import last_finite_checkpoint, look_at_weights
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.rules.data.non_finite_image import NonFiniteBatch
from mmseg_guard.rules.learning.non_finite_loss import Harm, NonFiniteLoss, has_usual_terms

# A loss scaler starts high, and halves its scale at each overflow. After so many it is below 1.
_SKIPS_OF_A_SCALER = 20
# A term that is nan in every step and does no harm is followed up this rarely.
_LOOK_EVERY = 100


class Trainee(NamedTuple):
    """The model that trains, and what tells of its steps."""

    # Without its parallel wrapper.
    model: Any
    # Whether a loss scaler skips the steps that overflow.
    skips_overflows: bool
    checkpoint_folders: Sequence[str]


def _non_finite_images(batch: object, samples: Sequence[BatchLabels]) -> tuple[tuple[str, int], ...]:
    """Each such image's path, and how many such values it has."""
    counts = [int(np.count_nonzero(~np.isfinite(as_array(image)))) for image in images_in(batch)]
    paths = [sample.pair.image or '' for sample in samples]
    if len(paths) != len(counts):
        # An image may have several label maps.
        paths = list(dict.fromkeys(paths))
    if len(paths) != len(counts):
        paths = [''] * len(counts)
    return tuple((path, number) for path, number in zip(paths, counts) if number)


class LossWatch:
    """Says nothing of the weights before it has looked at them, and tells each kind of harm once."""

    def __init__(self, trainee: Trainee, config: Any, started: float) -> None:
        """``started`` is the time from which a checkpoint is this run's."""
        self._trainee, self._config, self._started = trainee, config, started
        self._told: set[Harm] = set()
        self._harmless_terms: set[str] = set()
        self._next_look = 0
        # The last look: its iteration, the sum of the weights, and for how many steps before it that has stood still.
        self._looked_at, self._sum, self._steps_skipped = -1, math.nan, 0

    def explain(
        self, terms: Mapping[str, float], iteration: int, labels: LabelWatch | None, batch: object
    ) -> list[Finding]:
        """For a step of which some term is not finite. ``batch`` is what the loader gave."""
        bad = {name: value for name, value in terms.items() if not math.isfinite(value)}
        is_old_news = len(bad) < len(terms) and self._harmless_terms.issuperset(bad) and iteration < self._next_look
        if is_old_news or self._told & {Harm.WEIGHTS, Harm.UNKNOWN}:
            return []
        self._next_look = iteration + _LOOK_EVERY
        samples = labels.samples if labels else ()
        images = _non_finite_images(batch, samples)
        if images:
            self._told.add(Harm.WEIGHTS)
            return _findings(NonFiniteBatch(iteration, images))
        harm, tensors = self._harm(iteration)
        if harm is Harm.NONE:
            self._harmless_terms.update(bad)
        if harm is None or harm in self._told:
            return []
        step = NonFiniteLoss(harm, iteration, bad, has_usual_terms(terms), tensors)
        if labels:
            files = labels.checker.mask_names([sample.pair for sample in samples])
            step = dataclasses.replace(step, files=files, ignored_share=labels.checker.ignored_share(samples))
        return self._tell(step)

    def at_the_end(self, iteration: int) -> list[Finding]:
        """The last step may have spoilt the weights, and no later loss shows it."""
        if Harm.WEIGHTS in self._told:
            return []
        harm, tensors = self._harm(iteration)
        if harm not in (Harm.WEIGHTS, Harm.STATISTICS) or harm in self._told:
            return []
        return self._tell(NonFiniteLoss(harm, iteration, {}, tensors=tensors))

    def _tell(self, step: NonFiniteLoss) -> list[Finding]:
        self._told.add(step.harm)
        if step.harm in (Harm.WEIGHTS, Harm.STATISTICS):
            checkpoint = last_finite_checkpoint(self._trainee.checkpoint_folders, self._started)
            step = dataclasses.replace(step, checkpoint=checkpoint)
        return _findings(dataclasses.replace(step, config=ConfigTree.of(self._config)))

    def _harm(self, iteration: int) -> tuple[Harm | None, Sequence[str]]:
        """And the tensors that show it. None where it is too early to say."""
        try:
            require_whole_weights(self._trainee.model)
        except Unknown:
            return Harm.UNKNOWN, ()
        seen = look_at_weights(self._trainee.model)
        follows_a_look = iteration == self._looked_at + 1
        has_moved = follows_a_look and seen.sum != self._sum
        self._steps_skipped = self._steps_skipped + 1 if follows_a_look and not has_moved else 0
        self._looked_at, self._sum = iteration, seen.sum
        if seen.bad_weights:
            return Harm.WEIGHTS, seen.bad_weights
        if seen.bad_statistics:
            return Harm.STATISTICS, seen.bad_statistics
        if not self._trainee.skips_overflows:
            # Gradients that are being accumulated have yet to reach the weights.
            return None if seen.has_bad_gradients else Harm.NONE, ()
        if self._steps_skipped >= _SKIPS_OF_A_SCALER:
            return Harm.SKIPPED_STEPS, ()
        return Harm.NONE if has_moved else None, ()


def _findings(facts: object) -> list[Finding]:
    found = Report()
    run_checks(facts, found)
    if found.crashed:
        # The guard reports it as a bug of ours.
        raise RuntimeError(found.crashed[0].reason)
    return found.findings
