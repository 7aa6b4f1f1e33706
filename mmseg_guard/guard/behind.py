"""Following the labels of a batch through the user's own code, which gets them before the loss does."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Sequence

from mmseg_guard.checks.custom_code import AtTheLoss, follow_to_loss
from mmseg_guard.common.isolation import in_child
from mmseg_guard.common.wording import listing, value_text
from mmseg_guard.core.dataset import TRAIN, Split
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.model import LossInput
from mmseg_guard.errors import Unknown
from mmseg_guard.guard.batches import BatchChecker
from mmseg_guard.labels.validity import distinct_values, has_channels
from mmseg_guard.openmmlab.label_maps import batch_samples
from mmseg_guard.openmmlab.loss_spy import watching_losses
from mmseg_guard.openmmlab.samples import BatchLabels
from mmseg_guard.rules.custom_code import made_in_the_model
from mmseg_guard.rules.data.labels_unchecked import loss_not_watched

# The user's code may also spoil labels that are right, which shows at once.
_FIRST_STEPS_WATCHED = 3
_CHANNELS = 'channels'


def _marks(sample: BatchLabels, split: Split) -> set[object]:
    values: Any = [_CHANNELS] if has_channels(sample.labels) else distinct_values(sample.labels)
    return {(split, sample.map_name, str(value)) for value in values}


def _class_ids(sample: BatchLabels) -> list[int]:
    """Empty for labels that a trial cannot paint."""
    is_plain = not has_channels(sample.labels) and sample.labels.dtype.kind != 'f'
    return [int(value) for value in distinct_values(sample.labels)] if is_plain else []


class OwnCodeWatch:
    """Each value is followed once. After that, a run whose code remaps its labels waits for nothing."""

    def __init__(
        self, checker: BatchChecker, model: Any, report: Callable[[Callable[[], list[Finding]]], None]
    ) -> None:
        self._checker, self._spec, self._model, self._report = checker, checker.spec, model, report
        preprocessor = [self._spec.preprocessor.name] if self._spec.preprocessor and self._spec.preprocess else []
        self._names = (*preprocessor, *self._spec.custom_code)
        self._cleared: set[object] = set()
        self._step = contextlib.ExitStack()
        self._steps_watched = 0
        self._sees_losses = self._warned = self._survived_a_trial = False
        self._samples: Sequence[BatchLabels] = ()
        self._in_doubt: list[BatchLabels] = []

    def proven_bad(
        self, batch: Any, samples: Sequence[BatchLabels], failed: list[BatchLabels], split: Split
    ) -> BatchLabels | None:
        """The first of the ``failed`` samples that is wrong for certain. Those in doubt are watched at the loss."""
        if not self._names:
            return next(iter(failed), None)
        new = [sample for sample in failed if not _marks(sample, split) <= self._cleared]
        bad, doubtful = self._sort(batch, samples, new, split) if new else (None, [])
        if bad is None:
            self._cleared.update(*(_marks(sample, split) for sample in new))
            if split == TRAIN and (doubtful or self._steps_watched < _FIRST_STEPS_WATCHED):
                self._watch_this_step(samples, doubtful)
        return bad

    def _sort(
        self, batch: Any, samples: Sequence[BatchLabels], new: list[BatchLabels], split: Split
    ) -> tuple[BatchLabels | None, list[BatchLabels]]:
        given = [(sample, _class_ids(sample)) for sample in new]
        if self._spec.preprocess and batch is not None:
            try:
                replayed = in_child(functools.partial(self._replay, batch, split))
            except Exception:
                return None, new
            if len(replayed) != len(samples):
                return None, new
            failing = [(sample, ids) for sample, (fine, ids) in zip(samples, replayed) if not fine]
            given = [(sample, ids) for sample, ids in failing if any(sample is item for item in new)]
            new = [sample for sample, _ in given]
        if not new or split != TRAIN or not self._spec.custom_code:
            return next(iter(new), None), []
        # A sampler, a matcher or a loss that we cannot watch would reach the GPU unseen, so the CPU tries first.
        # A model that has corrected one value is trusted with the next, as long as we see its loss.
        tried = [] if self._sees_losses and self._survived_a_trial else given
        bad = next((sample for sample, ids in tried if self._fails_on_the_cpu(ids, sample.map_name)), None)
        self._survived_a_trial = self._survived_a_trial or bad is None
        return bad, new

    def _replay(self, batch: Any, split: Split) -> list[tuple[bool, list[int]]]:
        assert self._spec.preprocess
        samples = batch_samples(self._spec.preprocess(batch, split == TRAIN))
        return [(self._checker.labels_pass(sample, split), _class_ids(sample)) for sample in samples]

    def _fails_on_the_cpu(self, values: list[int], map_name: str) -> bool:
        if not values or len(self._spec.head_of) > 1:
            return False
        try:
            return follow_to_loss(self._spec, values, self._spec.contract(), map_name) is AtTheLoss.WRONG
        except Unknown:
            return False

    def _watch_this_step(self, samples: Sequence[BatchLabels], doubtful: list[BatchLabels]) -> None:
        self._steps_watched += 1
        self._samples, self._in_doubt = samples, doubtful
        self._step.enter_context(watching_losses(self._model, self._hear))

    def _hear(self, seen: LossInput) -> None:
        self._sees_losses = True
        if seen.illegal:
            self._cleared.clear()
            self._report(functools.partial(self._diagnose, seen))

    def _diagnose(self, seen: LossInput) -> list[Finding]:
        # Of several label maps, the one that this loss got is the one with its values.
        holders = [sample for sample in self._samples if distinct_values(sample.labels) & set(seen.illegal)]
        if holders:
            sample = min(holders, key=lambda sample: len(distinct_values(sample.labels) - seen.labels))
            return self._checker.diagnose_labels(sample, TRAIN, seen.contract)
        files = self._checker.mask_names([sample.pair for sample in self._in_doubt or self._samples])
        return [made_in_the_model(seen, self._names, files)]

    def end_step(self) -> list[Finding]:
        """A warning, once, where a doubtful label went into a loss that could not be watched."""
        self._step.close()
        doubtful, self._in_doubt = self._in_doubt, []
        if not doubtful or self._sees_losses or self._warned:
            return []
        self._warned, contract = True, self._checker.contracts(TRAIN)[0]
        values = sorted(value for value in distinct_values(doubtful[0].labels) if not contract.allows(value))
        files = self._checker.mask_names([doubtful[0].pair])
        return [loss_not_watched(self._names, listing(map(value_text, values), 6), files)]
