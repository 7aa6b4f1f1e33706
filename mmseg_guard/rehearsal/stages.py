"""What runs in the sandbox: build the real run, then train, validate and test on the hard cases."""

from __future__ import annotations

import contextlib
import copy
import functools
import tempfile
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Mapping

import numpy as np
import torch

from mmseg_guard.common.wording import count
from mmseg_guard.core.config_tree import type_name, walk_dicts
from mmseg_guard.core.failure import Stage
from mmseg_guard.data.hard_batches import SplitFacts
from mmseg_guard.errors import Unknown
from mmseg_guard.openmmlab.batches import shapes_in
from mmseg_guard.rehearsal import cases, loading
from mmseg_guard.rehearsal.budget import Budget, Clock, OutOfTime, limit_memory
from mmseg_guard.rehearsal.cases import Case
from mmseg_guard.rehearsal.inconclusive import is_over_budget
from mmseg_guard.rehearsal.outcome import Event, Failed, NotChecked, Passed, Proof, judge
from mmseg_guard.rehearsal.runs import Progress, RehearsedRun
from mmseg_guard.rehearsal.shortcuts import Shortcuts
from mmseg_guard.rehearsal.weights import settle_weights

REHEARSAL = 'the rehearsal'
THE_START = 'the start of the run'
# The most batches that are tried of the validation split, and of the test split. More would not fit the budget.
_MOST_BATCHES = 24
_MOST_BATCHES_OF_A_LARGE_MODEL = 8
_USUAL_CHANNELS = 3


@dataclass(frozen=True)
class RehearsalJob:
    """The work for the sandbox. It can be pickled."""

    run_class: type[RehearsedRun]
    config: Any
    # Of the stages to rehearse.
    facts: Mapping[Stage, SplitFacts]
    budget: Budget

    def __call__(self) -> list[Event]:
        limit_memory(self.budget)
        loading.start_no_workers()
        # The parent may be inside `no_grad`.
        torch.set_grad_enabled(True)
        return _Rehearsal(self).events()


def _syncs_batch_norm(config: Any) -> bool:
    return bool(config.get('sync_bn')) or any('Sync' in type_name(part) for _, part in walk_dicts(config.get('model')))


class _Rehearsal:
    def __init__(self, job: RehearsalJob) -> None:
        self._job, self._clock, self._progress = job, Clock(job.budget), Progress()
        self._run = job.run_class(job.config, tempfile.gettempdir(), self._progress)
        self._shortcuts = Shortcuts()
        # Building the run edits its config.
        self._syncs_batch_norm = _syncs_batch_norm(job.config)
        self._has_started = False
        # What is being tried, for the message of a failure.
        self._case = ''
        self._batch: Any = None

    def events(self) -> list[Event]:
        events = self._attempt(REHEARSAL, self._start)
        if not self._has_started:
            return events
        for stage in self._job.facts:
            self._progress.at('', stage)
            self._shortcuts.begin_stage()
            self._case, self._batch = '', None
            rehearse = self._train if stage is Stage.TRAIN else functools.partial(self._evaluate, stage)
            events += self._attempt(stage.value, rehearse)
        return events

    def _attempt(self, what: str, work: Callable[[], Iterator[Event]]) -> list[Event]:
        progress = self._progress
        events: list[Event] = []
        try:
            for event in work():
                events.append(event)
        except (Exception, OutOfTime, SystemExit) as error:
            events += self._judge(error, what)
        progress.notice_refusals()
        if progress.refused:
            # Code that was refused something did not run as it will, whether it then passed or failed.
            events = [event for event in events if not isinstance(event, (Passed, Failed))]
            events.append(NotChecked(what, progress.refused))
        events += progress.left_out
        progress.left_out, progress.refused = [], ''
        return events

    def _judge(self, error: BaseException, what: str) -> list[Event]:
        progress = self._progress
        progress.notice_refusals()
        differs_from_the_run = progress.lacks_a_hook or self._shortcuts.failed_on_made_up_values
        proof = Proof.IF_CAUSE_IS_KNOWN if differs_from_the_run else Proof.FULL
        case = self._case or cases.NO_BATCH
        return judge(error, what, progress.stage, proof, key=progress.key, batch=self._batch, case=case)

    def _start(self) -> Iterator[Event]:
        with self._clock.step():
            self._run.start()
            self._progress.notice_refusals()
            settle_weights(self._run.model)
        self._shortcuts.use_for(self._run.model)
        self._has_started = True
        yield Passed(THE_START)

    @contextlib.contextmanager
    def _trying(self, case: Case, stage: Stage) -> Iterator[None]:
        self._case, self._batch = case.what, None
        self._progress.at('', stage)
        with self._clock.step(training=stage is Stage.TRAIN):
            yield

    def _summary(self, stage: Stage, batches: int) -> Passed:
        how = ', with the large layers by shape only' if self._shortcuts.were_taken else ''
        return Passed(f'{stage.value} on {count(batches, "hard batch")}, on the CPU and with no weights{how}')

    def _facts(self, stage: Stage, loader: Any) -> SplitFacts:
        facts = self._job.facts[stage]
        if facts.fit(len(loader.dataset)):
            return facts
        unknown = NotChecked(f'each image size in {stage.value}', 'the size of each sample is not known')
        self._progress.left_out.append(unknown)
        return SplitFacts()

    def _train(self) -> Iterator[Event]:
        loader = self._run.train_loader
        if loader is None:
            return
        loading.require_indexes(loader)
        if not self._run.iterations and len(loader):
            raise Unknown('the run has no training step')
        facts = self._facts(Stage.TRAIN, loader)
        # Only once: mmengine's endless sampler cannot be read again.
        with self._clock.step():
            epoch = cases.read_epoch(loader.batch_sampler, len(loader), self._run.iterations)
        if not epoch.first:
            yield from self._judge(self._error_without_batches(), Stage.TRAIN.value)
            return
        try:
            yield from self._train_on(self._training_cases(loader, facts, epoch))
            return
        except ValueError as error:
            is_a_batch_of_one = 'more than 1 value per channel' in str(error)
            if not (is_a_batch_of_one and self._syncs_batch_norm):
                raise
            yield from self._doubt_batch_of_one(error)
        yield from self._train_on(map(cases.as_on_two_gpus, self._training_cases(loader, facts, epoch)))

    def _error_without_batches(self) -> Exception:
        """Returned, since a generator cannot pass a StopIteration on."""
        try:
            self._run.fetch_as_the_runner_does()
        except Exception as error:
            return error
        return Unknown('the training set gives no whole batch')

    def _training_cases(self, loader: Any, facts: SplitFacts, epoch: cases.Epoch) -> Iterator[Case]:
        size = cases.batch_size_to_try(len(epoch.first), facts)
        yield from cases.ordinary_cases(epoch, size)
        if loading.shuffles(loader):
            yield from cases.extreme_cases(epoch, facts, size)
        else:
            yield from cases.cases_in_order(epoch.batches, facts)
            if len(epoch.first) > 1:
                return
        self._case, self._batch = 'a mask with many ignored pixels', None
        with self._clock.step():
            ignored = loading.find_ignored_crops(loader, facts, len(epoch.first), self._run.labels_of)
        if ignored:
            yield cases.ignored_crops_case(ignored, epoch, size)

    def _train_on(self, chosen: Iterator[Case]) -> Iterator[Event]:
        shapes_passed, tried = set(), 0
        try:
            for case in chosen:
                with self._trying(case, Stage.TRAIN):
                    self._batch = loading.load_batch(self._run.train_loader, case)
                    shapes = self._shapes_for_the_model(self._batch)
                    is_a_repeat = shapes and case.by_shape and shapes in shapes_passed
                    if not is_a_repeat:
                        self._step(self._run.train_step)
                shapes_passed.add(shapes)
                tried += 1
        except (Exception, OutOfTime) as error:
            if not (tried and is_over_budget(error)):
                raise
            yield from self._judge(error, f'training on {self._case}, and on later cases')
        yield self._summary(Stage.TRAIN, tried)

    def _step(self, step: Callable[[Any], None]) -> None:
        """A step pads its batch in place, so each try gets a copy."""
        values = max((int(np.prod(shape)) for shape in shapes_in(self._batch)), default=0)
        self._shortcuts.run(lambda: step(copy.deepcopy(self._batch)), values)

    def _shapes_for_the_model(self, batch: Any) -> tuple[Any, ...]:
        """Batches that are padded to the same shapes need one step between them."""
        try:
            return tuple(shapes_in(self._run.preprocess(copy.deepcopy(batch))))
        except Exception:
            # The step itself decides.
            return ()

    def _doubt_batch_of_one(self, error: Exception) -> Iterator[Event]:
        what = 'training on a batch of one'
        for event in self._judge(error, what):
            if isinstance(event, Failed):
                yield Failed(event.failure, Proof.NONE)
        yield NotChecked(what, 'it fails on one GPU, and SyncBN can make it work on several')

    def _evaluate(self, stage: Stage) -> Iterator[Event]:
        with self._clock.step():
            loader = self._run.evaluation_loader(stage, self._job.facts[stage].has_labels)
        if loader is None:
            return
        loading.require_indexes(loader)
        facts = self._facts(stage, loader)
        is_large = self._shortcuts.are_needed(_USUAL_CHANNELS * cases.largest_area(facts.resized))
        limit = _MOST_BATCHES_OF_A_LARGE_MODEL if is_large else _MOST_BATCHES
        chosen, sizes_left_out = cases.evaluation_cases(loading.batches_of(loader), facts, limit)
        one_case = f'{stage.value} on some image sizes' if len(chosen) > 1 else stage.value
        tried = 0
        for case in chosen:
            try:
                self._evaluate_case(stage, loader, case)
                tried += 1
            except (Exception, OutOfTime) as error:
                if not is_over_budget(error):
                    raise
                yield from self._judge(error, one_case)
        if sizes_left_out:
            what = f'{stage.value} on {count(sizes_left_out, "more image size")}'
            yield NotChecked(what, f'only the {len(chosen)} hardest batches are tried')
        if tried:
            yield from self._final_scores(stage)
            yield self._summary(stage, tried)

    def _evaluate_case(self, stage: Stage, loader: Any, case: Case) -> None:
        with self._trying(case, stage):
            self._batch = loading.load_batch(loader, case)
            samples = [pick.sample for pick in case.picks]
            self._step(functools.partial(self._run.evaluation_step, stage, samples=samples))

    def _final_scores(self, stage: Stage) -> Iterator[Event]:
        self._batch = None
        try:
            self._run.finish_evaluation(stage)
        except Unknown as reason:
            yield NotChecked(f'the final scores of {stage.value}', str(reason))
