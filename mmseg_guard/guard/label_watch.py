"""Following the labels of each batch to the loss or the metric, as far as they can be seen."""

from __future__ import annotations

import collections
import functools
from typing import Any, Sequence

from mmseg_guard.checks.options import Options
from mmseg_guard.core.dataset import TRAIN, Pair, Split
from mmseg_guard.core.run import RunSpec
from mmseg_guard.errors import Unknown
from mmseg_guard.guard.batches import BatchChecker
from mmseg_guard.guard.origin import BadBatch
from mmseg_guard.guard.reporter import Reporter
from mmseg_guard.guard.steps import StepWatch
from mmseg_guard.guard.white_foreground import WhiteForeground
from mmseg_guard.hook import HookSettings
from mmseg_guard.openmmlab.label_maps import BatchLabels, batch_labels
from mmseg_guard.rules.data import labels_unchecked

# A CUDA error may surface a step or two after the one that caused it.
_BATCHES_REMEMBERED = 3


class LabelWatch:
    """Where only built-in code is still to get a batch, its CPU copy is the proof. Otherwise its step is watched."""

    def __init__(self, spec: RunSpec, model: Any, settings: HookSettings, reporter: Reporter) -> None:
        self._spec, self._reporter = spec, reporter
        self.checker = BatchChecker(spec, settings.ignore)
        self._bad_batch = BadBatch(self.checker, settings)
        self._white = WhiteForeground(spec, Options(settings.ignore, settings.limit))
        self._steps = None
        if spec.custom_in_step and 'label-out-of-range' not in settings.ignore:
            if spec.config.get('compile'):
                reporter.report.note_skipped('the labels at the loss', 'watching would change what torch compiles')
            else:
                self._steps = StepWatch(self.checker, model, self._bad_batch, reporter.tell_of_bad_batch)
        self._recent: collections.deque[list[Pair]] = collections.deque(maxlen=_BATCHES_REMEMBERED)
        self._outputs_are_doubtful = False
        self.samples: Sequence[BatchLabels] = ()

    def recent_files(self) -> tuple[str, ...]:
        """The masks of the last batches, newest first."""
        return self.checker.mask_names([pair for batch in self._recent for pair in batch])

    def before_step(self, samples: Sequence[BatchLabels], split: Split) -> None:
        """Raises ``Unknown`` where the labels cannot be seen."""
        if not samples and split == TRAIN and not self._recent:
            raise Unknown('a training batch holds no label map under a key that we know')
        self.samples = samples
        self._recent.appendleft([sample.pair for sample in samples])
        if split == TRAIN:
            self._before_training(samples)
        elif not any(dataset.custom_metric for dataset in self._spec.split(split)):
            self._before_scoring(samples, split)

    def _tell_of_first_bad(self, samples: Sequence[BatchLabels], split: Split) -> bool:
        bad = next((sample for sample in samples if not self.checker.labels_pass(sample, split)), None)
        if bad is not None:
            self._reporter.tell_of_bad_batch(functools.partial(self._bad_batch.in_the_batch, bad, split))
        return bad is not None

    def _before_training(self, samples: Sequence[BatchLabels]) -> None:
        reaches_a_loss_as_it_is = not (self._spec.custom_code or self._spec.custom_preprocessor)
        if reaches_a_loss_as_it_is:
            if self._tell_of_first_bad(samples, TRAIN):
                return
            filled = self.checker.first_badly_filled(samples)
            if filled is not None:
                self._reporter.tell_of_bad_batch(functools.partial(self.checker.diagnose_filling, filled, samples))
        may_be_white = self._white.see_batch(samples)
        if self._steps:
            self._steps.begin(samples, in_any_case=may_be_white)

    def _before_scoring(self, samples: Sequence[BatchLabels], split: Split) -> None:
        if self._spec.custom_predictors or self._spec.custom_preprocessor:
            self._outputs_are_doubtful = not all(self.checker.labels_pass(sample, split) for sample in samples)
        else:
            self._tell_of_first_bad(samples, split)

    def after_scoring(self, outputs: Any, split: Split) -> None:
        """In 1.x the metric takes the labels from the model's outputs, and launches no kernel that they can break."""
        if self._outputs_are_doubtful:
            self._outputs_are_doubtful = False
            self._tell_of_first_bad(list(batch_labels(outputs, may_wait=True)), split)

    def after_training(self) -> None:
        """Stop watching the step, and say what it showed."""
        warnings = self._steps.end() if self._steps else []
        was_warned = any(finding.code == labels_unchecked.CODE for finding in self._reporter.report.findings)
        if not was_warned:
            self._reporter.tell(warnings)
        self._reporter.tell(self._white.see_step(self._steps.seen if self._steps else ()))

    def abandon_step(self) -> None:
        """After an exception."""
        if self._steps:
            self._steps.end()
