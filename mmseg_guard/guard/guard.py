"""What the hook does, whichever runner calls it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import math
import sys
import time
from typing import Any, Callable, Iterator, Mapping, Sequence

from mmseg_guard.checks.causes import finish
from mmseg_guard.checks.custom_code import with_heads_matched
from mmseg_guard.checks.options import Options
from mmseg_guard.checks.run import diagnose
from mmseg_guard.common.garbage import collecting_rarely
from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.core.dataset import VAL, Pair, Split
from mmseg_guard.core.failure import FIRST_VALIDATION
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.history import State
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.errors import GuardError, Unknown
from mmseg_guard.guard.crash import LastMoments, batch_check_is_proof, explain_crash
from mmseg_guard.guard.first_validation import LiveRun, validate_first
from mmseg_guard.guard.label_watch import LabelWatch
from mmseg_guard.guard.late_faults import find_late_faults
from mmseg_guard.guard.learning_watch import LearningWatch
from mmseg_guard.guard.loss_watch import LossWatch, Trainee
from mmseg_guard.guard.plan_watch import LivePlan, PlanWatch
from mmseg_guard.guard.ranks import Ranks
from mmseg_guard.guard.reporter import Reporter
from mmseg_guard.hook import HookSettings
from mmseg_guard.openmmlab.label_maps import BatchLabels, batch_labels
from mmseg_guard.pytorch.cuda_errors import is_cuda_error
from mmseg_guard.pytorch.environment import collect_environment
from mmseg_guard.render.error_file import write_error_file
from mmseg_guard.render.progress import show_progress
from mmseg_guard.render.text import render_finding, render_findings
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.rules.data.labels_unchecked import batch_without_labels

# Per dataset. Training waits for them, and `check` decodes more.
_IMAGES_DECODED = 32
_BATCHES = 'the labels of each batch'


def _errors(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == ERROR]


class Guard:
    """One guarded run. The only exceptions that leave it are a halt, and the run's own."""

    def __init__(self, settings: HookSettings, work_dir: str | None, logger: logging.Logger) -> None:
        self._settings, self._logger = settings, logger
        self._ranks = Ranks()
        self._reporter = Reporter(settings, work_dir, logger, self._ranks.rank)
        self._report = self._reporter.report
        self._started = time.time()
        self.spec = RunSpec(Framework(), ())
        self.learning = LearningWatch(self._reporter, self._ranks, settings.ignore)
        # None in a run that does not train.
        self._losses: LossWatch | None = None
        # In 0.x, while a metric is watched: it is told the files of each mask that is loaded for it.
        self.on_scored_pair: Callable[[Pair], None] | None = None
        # None where the batches cannot be checked.
        self._labels: LabelWatch | None = None
        self._plan: PlanWatch | None = None
        self._environment: Any = None
        self._batch: Any = None
        self._is_ready = False

    # Before the first iteration.

    def start(self, model: Any, read_run: Callable[[Report], RunSpec]) -> None:
        """Check the config, the files and the environment. ``get_ready`` must follow."""
        self._reporter.keep_earlier_training()
        with borrowed_randomness(), collecting_rarely():
            self._check_at_start(model, read_run)
        self._reporter.warn_of_crashes()
        if self._report.errors and self._settings.halts:
            self._reporter.note_halt()
            self._record_on_first_rank()
        agreed = self._ranks.agree(self._report.errors)
        if agreed and not self._report.errors:
            if self._settings.halts:
                self._reporter.note_halt()
            self._reporter.record(agreed)
        halting = self._report.errors if self._settings.halts else []
        for finding in self._report.findings:
            if self._ranks.rank == 0 and finding not in halting:
                self._logger.warning(f'mmseg_guard:\n{render_finding(finding)}')
        if halting:
            self._reporter.halt(halting)

    def _record_on_first_rank(self) -> None:
        """Before the ranks next meet, or this could overwrite the report of one that fails afterwards."""
        if self._ranks.rank == 0:
            with borrowed_randomness():
                self._reporter.record()

    def _check_at_start(self, model: Any, read_run: Callable[[Report], RunSpec]) -> None:
        report, settings, never_fatal = self._report, self._settings, self._reporter.never_fatal
        with never_fatal('the config, the masks and the batches'):
            self.spec = self.learning.spec = with_heads_matched(read_run(report))
        with never_fatal('the environment'):
            self._environment = collect_environment(model, self.spec.logits_shape)
            run_checks(self._environment, report)
        with never_fatal('the config and the masks'):
            if self.spec.heads:
                self._labels = LabelWatch(self.spec, model, settings, self._reporter)
                report.note_checked(_BATCHES)
            options = Options(settings.ignore, settings.limit, scan=self._ranks.scan, images=_IMAGES_DECODED)
            if self._ranks.rank == 0:
                options = dataclasses.replace(options, progress=functools.partial(show_progress, log=self._logger.info))
            diagnose(self.spec, options, report)

    def get_ready(self, plan: Callable[[], LivePlan], live_run: Callable[[], LiveRun] | None = None) -> None:
        """Once the weights are loaded: judge the plan, look ahead in a run that will train, and sum it all up."""
        if self._is_ready:
            return
        self._is_ready = True
        findings = self._judge_plan(plan)
        # A model may talk to the other ranks when it validates, so all of them must try it or none.
        has_errors = self._ranks.agree(_errors(findings)) or self._report.errors
        if live_run and self._settings.validates_first and self._report.run and not has_errors:
            findings += self._look_ahead(live_run)
        if not findings:
            self._record_on_first_rank()
        agreed = self._ranks.agree(_errors(findings))
        self._reporter.tell_plan()
        self._reporter.tell(findings if _errors(findings) else agreed + findings)
        self._reporter.sum_up(checks_batches=self._labels is not None, worth_naming=FIRST_VALIDATION)

    def _judge_plan(self, plan: Callable[[], LivePlan]) -> list[Finding]:
        findings = []
        if self._ranks.rank == 0 and self._report.run:
            with self._reporter.never_fatal('the plan of the run'), borrowed_randomness():
                self._plan = PlanWatch(plan(), self._report)
                findings = self._plan.judge(self.spec)
            self._reporter.warn_of_crashes()
        return finish(Report(findings), self._settings.ignore, self.spec.fix_command).findings

    def _look_ahead(self, live_run: Callable[[], LiveRun]) -> list[Finding]:
        """What would end the run at a late batch, or at its first validation."""
        findings = []
        try:
            live = live_run()
            findings += find_late_faults(live, self.spec)
            failures = validate_first(live, self._report, self._ranks.count, self._logger)
            causes = self._errors_in_unread_masks() if failures else []
            if causes:
                return causes
            findings += failures
        except Unknown as reason:
            self._report.note_skipped(FIRST_VALIDATION, str(reason))
        except Exception as error:
            if is_cuda_error(error):
                # The device is lost for good, so the run cannot go on. No label has been used yet.
                self._explain(error, LastMoments(self.spec, self._environment, None, (), labels_verified=True))
                raise
            self._report.note_crash(FIRST_VALIDATION, error)
            self._reporter.warn_of_crashes()
        return finish(Report(findings), self._settings.ignore, self.spec.fix_command).findings

    def _errors_in_unread_masks(self) -> list[Finding]:
        """A validation mask that a limited scan left out may be why validation fails."""
        if self._settings.limit is None:
            return []
        validation = dataclasses.replace(self.spec, datasets=tuple(self.spec.split(VAL)))
        with borrowed_randomness():
            return diagnose(validation, Options(self._settings.ignore, images=0)).errors

    # At each step.

    @contextlib.contextmanager
    def _watching_labels(self) -> Iterator[None]:
        """Labels that cannot be seen, or a bug of ours, end the checks of batches and not the run."""
        try:
            yield
        except GuardError:
            raise
        except Exception as error:
            if is_cuda_error(error):
                raise
            self._abandon_step()
            self._labels = None
            self._report.checked.remove(_BATCHES)
            if isinstance(error, Unknown):
                self._report.note_skipped(_BATCHES, str(error))
                self._reporter.tell([batch_without_labels(str(error))])
            else:
                self._report.note_crash(_BATCHES, error)
                self._reporter.warn_of_crashes()
            self._reporter.record()

    def check_batch(self, batch: Any, split: Split) -> None:
        """Just before the model gets it. A training batch needs ``end_training_step`` afterwards."""
        self._batch = batch
        if self._labels:
            with self._watching_labels():
                self._labels.before_step(list(batch_labels(batch)), split)

    def check_samples(self, samples: Sequence[BatchLabels], split: Split) -> None:
        """For the labels that 0.x gives its metric, which are in no batch."""
        if self.on_scored_pair:
            self.on_scored_pair(samples[0].pair)
        if self._labels:
            with self._watching_labels():
                self._labels.before_step(samples, split)

    def forget_scored_pairs(self) -> None:
        self.on_scored_pair = None

    def check_outputs(self, outputs: Any, split: Split) -> None:
        """After a validation or test step of 1.x."""
        if self._labels:
            with self._watching_labels():
                self._labels.after_scoring(outputs, split)

    def end_training_step(self) -> None:
        if self._labels:
            with self._watching_labels():
                self._labels.after_training()

    def _abandon_step(self) -> None:
        if self._labels:
            with self._reporter.never_fatal('the labels at the loss'):
                self._labels.abandon_step()

    def check_rate(self, iteration: int) -> None:
        """Once the other hooks have set the rate of this iteration, which is counted from 0."""
        if self._plan is None:
            return
        try:
            findings = self._plan.see_iteration(iteration)
        except Exception as error:
            self._plan, findings = None, []
            self._report.note_crash('the real learning rate', error)
            self._reporter.warn_of_crashes()
        self._reporter.tell(findings)

    def begin_training(self, trainee: Callable[[], Trainee], start: int, iterations: int | None) -> None:
        """``start`` is the number of iterations that a resumed run has behind it."""
        with self._reporter.never_fatal('that the loss is finite'):
            self._losses = LossWatch(trainee(), self.spec.config, self._started)
        history = self.learning.history
        history.start = history.iteration = start
        history.iterations = iterations

    def check_loss(self, terms: Mapping[str, float], iteration: int) -> None:
        """After each training step, with the terms whose sum is its loss."""
        history = self.learning.history
        history.iteration = iteration
        finite = [value for value in terms.values() if math.isfinite(value)]
        if finite:
            history.loss.add(iteration, sum(finite))
        if len(finite) < len(terms) and self._losses:
            self._tell_of_loss(self._losses.explain, terms, iteration, self._labels, self._batch)

    def _tell_of_loss(self, explain: Callable[..., list[Finding]], *arguments: Any) -> None:
        findings = []
        with self._reporter.never_fatal('that the loss is finite'), borrowed_randomness():
            findings = explain(*arguments)
        self._reporter.tell(findings)

    # At the end.

    def finish(self) -> None:
        """After a run that has come to its end."""
        history = self.learning.history
        if history.state is not State.RUNNING or self._ranks.rank != 0:
            return
        if self._losses and history.trained:
            self._tell_of_loss(self._losses.at_the_end, history.iteration)
        history.state = State.FINISHED
        with self._reporter.never_fatal('that the run learns'):
            self.learning.judge()
        self._reporter.tell_result()

    # When the run crashes.

    def run_stage(
        self, iteration: Callable[[], int], stage: Callable[..., Any], *arguments: Any, **keywords: Any
    ) -> Any:
        """Run one of the runner's own functions. An exception is explained, and goes on unchanged."""
        try:
            return stage(*arguments, **keywords)
        except Exception as error:
            self._abandon_step()
            with self._reporter.never_fatal('the cause of the crash'):
                self._explain(error, self._last_moments(iteration()))
            raise
        finally:
            self._abandon_step()

    def _last_moments(self, iteration: int) -> LastMoments:
        files = self._labels.recent_files() if self._labels else ()
        all_passed = self._labels is not None and not self._reporter.bad_batches.count
        verified = all_passed and batch_check_is_proof(self.spec, self._report, self._settings.ignore)
        return LastMoments(self.spec, self._environment, iteration, files, verified, self._report.errors)

    def _explain(self, error: Exception, moments: LastMoments) -> None:
        if error is self._reporter.last_failure:
            return
        self._reporter.last_failure = error
        self.learning.history.state = State.HALTED if isinstance(error, GuardError) else State.CRASHED
        findings = explain_crash(error, moments)
        if findings and not isinstance(error, GuardError):
            findings = finish(Report(findings), self._settings.ignore).findings
            # Teardown may abort in C++ before Python prints anything.
            print(f'\n{render_findings(findings)}\n', file=sys.stderr, flush=True)
        # Where one rank dies, the others fail with nothing to say, and must not overwrite its report.
        if findings or self._ranks.count == 1:
            self._reporter.record(findings)
        if findings:
            write_error_file(render_findings(findings))
