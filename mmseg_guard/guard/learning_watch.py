"""Following a run as it learns, from the losses and the predictions that it computes anyway."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from typing import Any, Callable

from mmseg_guard.checks.causes import finish
from mmseg_guard.checks.plan import trying
from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.core.dataset import Split
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.history import Doubt, History, State
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.checkpoint import read_skeleton
from mmseg_guard.errors import Unknown
from mmseg_guard.guard.ranks import Ranks
from mmseg_guard.guard.reporter import Reporter
from mmseg_guard.guard.tally import Tally
from mmseg_guard.labels.confusion import scores_of
from mmseg_guard.pytorch.cuda_errors import is_cuda_error
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.rules.shared.learning import Learning

_PREDICTIONS = 'the predictions against the labels'


class LearningWatch:
    """Each rank counts its own predictions, and rank 0 judges them all."""

    def __init__(self, reporter: Reporter, ranks: Ranks, ignore: tuple[str, ...]) -> None:
        self._reporter, self._ranks, self._ignore = reporter, ranks, ignore
        # Set once the run has been read.
        self.spec = RunSpec(Framework(), ())
        self._report = reporter.report
        self.history = self._report.history = History()
        # The iterations that this runner has trained for, where it goes on to test.
        self.trained_before = 0
        # None between validations, and in one that cannot be watched.
        self._tally: Tally | None = None
        self._samples, self._began = 0, time.monotonic()
        # A later validation may take these back.
        self._standing: list[Finding] = []
        self._codes_told: set[str] = set()

    def begin_scoring(self, split: Split) -> None:
        self._tally, self._samples, self._began = None, 0, time.monotonic()
        datasets = self.spec.split(split)
        custom = [dataset.custom_metric for dataset in datasets if dataset.custom_metric]
        if custom:
            self._report.note_skipped(_PREDICTIONS, f'{custom[0]} may score them in its own way')
        elif datasets and all(dataset.metric_ignore is not None for dataset in datasets):
            self._tally = Tally()

    def skip_scoring(self, reason: str) -> None:
        if self._tally is not None:
            self._report.note_skipped(_PREDICTIONS, reason)
        self._tally = None

    def is_a_repeat(self, loader: Any) -> bool:
        """Call it for each of this rank's samples. A sampler repeats some, to give all ranks as many."""
        self._samples += 1
        place = (self._samples - 1) * self._ranks.count + self._ranks.rank
        return self._ranks.count > 1 and place >= len(loader.dataset)

    def count(self, add: Callable[[Tally], object]) -> None:
        """What cannot be counted, or a bug of ours, costs only the tally of this validation."""
        if self._tally is None:
            return
        try:
            add(self._tally)
        except Unknown as reason:
            self.skip_scoring(str(reason))
        except Exception as error:
            if is_cuda_error(error):
                raise
            self._tally = None
            self._report.note_crash(_PREDICTIONS, error)
            self._reporter.warn_of_crashes()

    def end_scoring(self, split: Split, is_shared: bool) -> None:
        """``is_shared`` says that every rank has a share of the samples, and now comes here."""
        tallies = self._ranks.gather(self._tally) if is_shared else [self._tally]
        self._tally = None
        if self._ranks.rank != 0 or None in tallies:
            return
        if is_shared and len(tallies) < self._ranks.count:
            self._report.note_skipped(_PREDICTIONS, 'the ranks cannot send each other their counts')
            return
        with trying(_PREDICTIONS, self._report):
            whole = Tally()
            for tally in tallies:
                whole.merge(tally)
            if whole.confusion is not None:
                self._note(whole, split)
                self.judge()
        self._reporter.warn_of_crashes()

    def _note(self, tally: Tally, split: Split) -> None:
        assert tally.confusion is not None
        history, datasets = self.history, self.spec.split(split)
        history.confusion = tally.confusion
        history.class_names = datasets[0].class_names or ()
        history.add_scores(scores_of(tally.confusion, history.iteration, split))
        history.doubts = self._with_both_files(tally.doubts, split)

    def _with_both_files(self, doubts: list[Doubt], split: Split) -> list[Doubt]:
        """0.x shows the metric's masks, and not their images."""
        masks = {doubt.mask for doubt in doubts if not doubt.image}
        if not masks:
            return doubts
        listed = (pair for dataset in self.spec.split(split) for pair in dataset.pairs or ())
        image_of = {pair.mask: pair.image for pair in listed if pair.mask in masks}
        return [dataclasses.replace(doubt, image=doubt.image or image_of.get(doubt.mask)) for doubt in doubts]

    def _starts_untrained(self) -> bool:
        parts = self._report.plan.weights
        heads = [part for part in parts or () if part.part != 'backbone']
        has_new_part = any(part.is_known and part.loaded < part.tensors for part in heads)
        return has_new_part and not self.history.start

    def _tested_after(self) -> int | None:
        files = {part.file for part in self._report.plan.weights or ()}
        if self.trained_before or self.history.iteration or len(files) != 1:
            return self.trained_before or None
        with contextlib.suppress(Unknown, AttributeError):
            iterations = read_skeleton(files.pop()).get('meta', {}).get('iter')
            return iterations if isinstance(iterations, int) else None
        return None

    def judge(self) -> None:
        """The report gets the findings that hold now. The log gets each code once."""
        report = self._report
        report.findings = [finding for finding in report.findings if finding not in self._standing]
        found = Report()
        # Weights that are not finite explain whatever follows.
        if not any(finding.code.startswith('non-finite') for finding in report.errors):
            config = ConfigTree.of(self.spec.config)
            run_checks(Learning(self.history, report, config, self._starts_untrained(), self._tested_after()), found)
        report.skips += [skip for skip in found.skips if skip not in report.skips]
        self._reporter.warn_of_crashes()
        if self.history.scores:
            for what in found.checked:
                report.note_checked(what)
        self._standing = finish(Report(found.findings), self._ignore).findings
        report.findings[:0] = self._standing
        new = [finding for finding in self._standing if finding.code not in self._codes_told]
        self._codes_told.update(finding.code for finding in new)
        with borrowed_randomness():
            self._reporter.follow(
                time.monotonic() - self._began, is_urgent=bool(new) or self.history.state is State.FINISHED
            )
        self._reporter.log(new)
