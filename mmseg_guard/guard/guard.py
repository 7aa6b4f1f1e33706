"""What the hook does, whichever runner calls it."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import logging
import math
import os
import sys
from typing import Any, Callable, Iterable, Iterator, NoReturn, Sequence

from mmseg_guard.checks.causes import finish
from mmseg_guard.checks.custom_code import with_heads_matched
from mmseg_guard.checks.options import Options
from mmseg_guard.checks.run import diagnose
from mmseg_guard.checks.verified import batch_check_is_proof
from mmseg_guard.common.throttle import Throttle
from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import TRAIN, VAL, Pair, Split
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.errors import GuardError, Unknown
from mmseg_guard.guard.batches import BatchChecker
from mmseg_guard.guard.behind import OwnCodeWatch
from mmseg_guard.guard.crash import LastMoments, explain_crash
from mmseg_guard.guard.error_file import leave_last_words
from mmseg_guard.guard.loss_watch import LossWatch
from mmseg_guard.guard.ranks import Ranks
from mmseg_guard.guard.report_files import ReportFiles
from mmseg_guard.guard.settings import Settings
from mmseg_guard.openmmlab.label_maps import batch_samples
from mmseg_guard.openmmlab.read.tracing import borrowed_randomness
from mmseg_guard.openmmlab.samples import BatchLabels
from mmseg_guard.pytorch.environment import collect_environment
from mmseg_guard.rehearsal.first_validation import FIRST_VALIDATION, validate_first
from mmseg_guard.render.progress import show_progress
from mmseg_guard.render.text import CRASH_NOTE, guard_error, printable, render_finding, render_findings, verdict
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.rules.data.labels_unchecked import batch_without_labels
from mmseg_guard.rules.failures.run_fails import RUN_FAILS

_BATCHES_REMEMBERED = 3
_IMAGES_DECODED = 32
_BATCHES = 'the labels of each batch'


class Guard:
    """One guarded run. Only a ``GuardError`` that we mean to raise ever leaves it."""

    def __init__(self, settings: Settings, work_dir: str | None, logger: logging.Logger) -> None:
        self._settings, self._logger = settings, logger
        self._ranks = Ranks()
        self._files = ReportFiles(os.path.join(work_dir, 'mmseg_guard') if work_dir else None, logger)
        self._report = Report()
        self._spec: RunSpec | None = None
        self._checker: BatchChecker | None = None
        self._custom_code: OwnCodeWatch | None = None
        self._environment: Any = None
        self._recent: collections.deque[list[Pair]] = collections.deque(maxlen=_BATCHES_REMEMBERED)
        self._batch: Any = None
        self._samples: Sequence[BatchLabels] = ()
        self._bad_batches, self._losses = Throttle(), LossWatch(logger)
        self._crashes_told = 0
        self._last_failure: BaseException | None = None

    @contextlib.contextmanager
    def _never_fatal(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._report.note_crash(what, error)
            self._warn_of_crashes()

    def _warn_of_crashes(self) -> None:
        for skip in self._report.crashed[self._crashes_told :]:
            self._logger.warning(printable(f'mmseg_guard: not checked: {skip}\n{CRASH_NOTE}'))
        self._crashes_told = len(self._report.crashed)

    def start(self, model: Any, read_run: Callable[[Report], RunSpec]) -> RunSpec | None:
        """Check all that can be checked before the first iteration."""
        with borrowed_randomness():
            self._check_at_start(model, read_run)
            # Before the ranks part, or this could overwrite the report of one that fails on its first batch.
            if self._ranks.rank == 0:
                self._files.write(self._report)
        self._warn_of_crashes()
        agreed = self._ranks.agree(self._report.errors)
        if agreed and not self._report.errors:
            self._record(agreed)
        halting = self._report.errors if self._settings.halts else []
        for finding in self._report.findings if self._ranks.rank == 0 else ():
            if finding not in halting:
                self._logger.warning(f'mmseg_guard:\n{render_finding(finding)}')
        if halting:
            self._halt(halting)
        self._logger.info(self._summary())
        for split in self._report.splits if self._ranks.rank == 0 else ():
            for note in split.notes:
                self._logger.info(printable(f'mmseg_guard: {split.name}: {note}'))
        return self._spec

    def _check_at_start(self, model: Any, read_run: Callable[[Report], RunSpec]) -> None:
        report, settings = self._report, self._settings
        with self._never_fatal('the config, the masks and the batches'):
            self._spec = read_run(report)
        spec = self._spec or RunSpec(Framework(), ())
        with self._never_fatal('the environment'):
            self._environment = collect_environment(model, spec.logits_shape)
            run_checks(self._environment, report)
        with self._never_fatal('the config and the masks'):
            if spec.heads:
                spec = self._spec = with_heads_matched(spec)
                self._checker = BatchChecker(spec, settings.ignore)
                self._custom_code = OwnCodeWatch(self._checker, model, self._report_at_the_loss)
                report.note_checked(_BATCHES)
            options = Options(settings.ignore, settings.limit, scan=self._ranks.scan, images=_IMAGES_DECODED)
            if self._ranks.rank == 0:
                options = dataclasses.replace(options, progress=functools.partial(show_progress, log=self._logger.info))
            diagnose(spec, options, report)

    def validate_first(self, runner: Any, train_loader: Any) -> None:
        """Find what would end the run at its first validation, or at a late batch. The weights must be loaded."""
        if not self._settings.validates_first:
            return
        findings = []
        with self._never_fatal(FIRST_VALIDATION):
            findings = validate_first(runner, train_loader, self._report, self._settings.ignore, self._logger)
            if any(finding.code == RUN_FAILS for finding in findings):
                findings = self._errors_in_unread_masks() or findings
        errors = [finding for finding in findings if finding.severity == ERROR]
        agreed = self._ranks.agree(errors)
        findings = findings if errors else agreed + findings
        if findings:
            self._report_while_running(findings)
        elif self._ranks.rank == 0:
            self._record([])

    def _errors_in_unread_masks(self) -> list[Finding]:
        """A validation mask that a limited scan left out may be why validation fails."""
        if self._spec is None or self._settings.limit is None:
            return []
        validation = dataclasses.replace(self._spec, datasets=tuple(self._spec.split(VAL)))
        with borrowed_randomness():
            return diagnose(validation, Options(self._settings.ignore, images=0)).errors

    def _summary(self) -> str:
        report = self._report
        masks = listing(f'{split.masks:,} {split.name}' for split in report.splits)
        scope = 'the config' if self._checker else 'the environment'
        scope = f'the config and {masks} masks' if masks else scope
        has_verdict = report.errors or not (report.crashed or report.read_no_label)
        clauses = [f'{verdict(report)} in {scope}' if has_verdict else f'{verdict(report)}; looked at {scope}']
        if self._checker:
            clauses.append('each batch will be checked')
        if report.skips:
            clauses.append(f'{count(len(report.skips), "check")} skipped')
        return printable(f'mmseg_guard: {"; ".join(clauses)}{self._files.mention("; see ")}')

    def _halt(self, findings: Sequence[Finding]) -> NoReturn:
        error = self._last_failure = guard_error(findings, self._files.mention('The report, with pictures: '))
        self._logger.error(f'mmseg_guard halted the run: {listing(dict.fromkeys(item.code for item in findings))}')
        leave_last_words(str(error))
        raise error

    def _record(self, findings: Sequence[Finding]) -> None:
        self._report.findings[:0] = findings
        self._files.write(self._report)

    def _report_while_running(self, findings: Sequence[Finding]) -> None:
        self._record(findings)
        if self._settings.halts and any(finding.severity == ERROR for finding in findings):
            self._halt(findings)
        # On ranks other than 0, only errors reach the console.
        level = logging.ERROR if self._ranks.rank else logging.WARNING
        self._logger.log(level, f'mmseg_guard:\n{render_findings(findings)}')

    def check_batch(self, batch: Any, split: Split) -> None:
        if self._checker:
            self._batch = batch
            self.check_samples(batch_samples(batch), split, batch)

    def check_samples(self, samples: Iterable[BatchLabels], split: Split, batch: Any = None) -> None:
        if self._checker is None:
            return
        try:
            findings = self._find_bad_labels(self._checker, list(samples), split, batch)
        except Exception as error:
            self._checker = None
            self._report.checked.remove(_BATCHES)
            if isinstance(error, Unknown):
                self._report.note_skipped(_BATCHES, str(error))
                self._warn_while_running([batch_without_labels(str(error))])
            else:
                self._report.note_crash(_BATCHES, error)
                self._warn_of_crashes()
            self._record([])
        else:
            if findings:
                self._report_while_running(findings)

    def _find_bad_labels(
        self, checker: BatchChecker, samples: list[BatchLabels], split: Split, batch: Any
    ) -> list[Finding]:
        if not samples and split == TRAIN and not self._recent:
            raise Unknown('a training batch holds no label map under a key that we know')
        self._samples = samples
        self._recent.appendleft([sample.pair for sample in samples])
        scored_in_its_own_way = split != TRAIN and any(item.custom_metric for item in checker.spec.split(split))
        failed = [] if scored_in_its_own_way else [item for item in samples if not checker.labels_pass(item, split)]
        assert self._custom_code
        bad = self._custom_code.proven_bad(batch, samples, failed, split)
        if bad is not None:
            return self._throttled(functools.partial(checker.diagnose_labels, bad, split))
        filled = checker.first_badly_filled(samples) if split == TRAIN else None
        return [] if filled is None else self._throttled(functools.partial(checker.diagnose_filling, filled, samples))

    def _throttled(self, diagnose_it: Callable[[], list[Finding]]) -> list[Finding]:
        self._bad_batches.tick()
        if self._settings.halts or self._bad_batches.in_full:
            return diagnose_it()
        if self._bad_batches.at_milestone:
            self._logger.warning(f'mmseg_guard: {self._bad_batches.count:,} batches with bad labels so far')
        return []

    def _report_at_the_loss(self, diagnose_it: Callable[[], list[Finding]]) -> None:
        findings = []
        with self._never_fatal('the labels at the loss'):
            findings = self._throttled(diagnose_it)
        if findings:
            self._report_while_running(findings)

    def _warn_while_running(self, findings: Sequence[Finding]) -> None:
        wanted = [finding for finding in findings if finding.code not in self._settings.ignore]
        if wanted:
            self._report_while_running(wanted)

    def _end_step(self) -> None:
        with self._never_fatal('the labels at the loss'):
            self._warn_while_running(self._custom_code.end_step() if self._custom_code else [])

    def after_step(self, loss: float | None, iteration: int) -> None:
        self._end_step()
        if loss is None or math.isfinite(loss):
            return
        findings = []
        with self._never_fatal('that the loss is finite'):
            findings = self._losses.explain(loss, iteration, self._checker, self._samples, self._batch)
        findings = [finding for finding in findings if finding.code not in self._settings.ignore]
        if findings:
            self._report_while_running(findings)

    def watching(self, loop: Callable[..., Any], iteration: Callable[[], int]) -> Callable[..., Any]:
        """No hook is told of an exception, so the runner's loop is wrapped. The exception goes on unchanged."""

        @functools.wraps(loop)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            try:
                return loop(*arguments, **keywords)
            except Exception as error:
                if error is not self._last_failure:
                    self._last_failure = error
                    with self._never_fatal('the cause of the crash'):
                        self._explain(error, iteration())
                raise
            finally:
                self._end_step()

        return watched

    def _labels_are_verified(self) -> bool:
        """Whether every label that has reached the loss is known to be valid."""
        if self._spec is None or self._checker is None or self._bad_batches.count:
            return False
        return batch_check_is_proof(self._spec, self._report, self._settings.ignore)

    def _explain(self, error: Exception, iteration: int) -> None:
        pairs = [pair for batch in self._recent for pair in batch]
        files = self._checker.mask_names(pairs) if self._checker else ()
        verified = self._labels_are_verified()
        moments = LastMoments(self._spec, self._environment, iteration, files, verified, self._report.errors)
        findings = explain_crash(error, moments)
        if findings and not isinstance(error, GuardError):
            findings = finish(Report(findings), self._settings.ignore).findings
            # Teardown may abort in C++ before Python prints anything.
            print(f'\n{render_findings(findings)}\n', file=sys.stderr, flush=True)
        if findings:
            self._record(findings)
            leave_last_words(render_findings(findings))
