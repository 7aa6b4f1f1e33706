"""What the child process does: build the real run, then train and validate on the hard cases."""

from __future__ import annotations

import contextlib
import copy
import functools
import gc
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Callable, Generator, Iterator, Mapping, Sequence

import numpy as np
import torch

from mmseg_guard.common.wording import count
from mmseg_guard.core.failure import Stage
from mmseg_guard.rehearsal import cases
from mmseg_guard.rehearsal.budget import Budget, Clock, OutOfTime, limit_memory
from mmseg_guard.rehearsal.cases import Case, SplitFacts
from mmseg_guard.rehearsal.excuses import is_about_form, why_not_proven
from mmseg_guard.rehearsal.isolation import isolate
from mmseg_guard.rehearsal.loading import (
    batches_of,
    find_ignored_crops,
    load_batch,
    require_indexes,
    shapes_in,
    shuffles,
)
from mmseg_guard.rehearsal.outcome import CannotFork, Failed, NotChecked, Passed, Proof, is_over_budget, judge
from mmseg_guard.rehearsal.runs import CannotRehearse, Progress, weight_shapes
from mmseg_guard.rehearsal.shortcuts import Shortcuts
from mmseg_guard.rehearsal.weights import settle_weights

if TYPE_CHECKING:
    from mmseg_guard.rehearsal.runs import RehearsedRun

# The most batches that are tried of the validation split, and of the test split.
MOST_BATCHES = 24
MOST_BATCHES_OF_A_LARGE_MODEL = 8


@dataclass(frozen=True)
class RehearsalJob:
    run_class: type[RehearsedRun]
    config: Any
    # Of the stages to rehearse.
    facts: Mapping[Stage, SplitFacts]
    budget: Budget
    # From the hook, which knows the real run: its short last batch or (), and the shapes of its weights.
    last_batch: Sequence[int] | None = None
    live_weights: Sequence[tuple[int, ...]] | None = None

    def __call__(self, folder: str) -> Iterator[Any]:
        isolate(folder, network=any(facts.is_remote for facts in self.facts.values()))
        limit_memory(self.budget)
        # The parent's objects need no collecting, and a pass over them would copy their pages.
        gc.freeze()
        # The parent may be inside `no_grad`.
        torch.set_grad_enabled(True)
        try:
            torch.zeros((), requires_grad=True).clone().backward()
        except RuntimeError:
            yield CannotFork()
        else:
            yield from _Rehearsal(self, folder).events()


def _mentions_sync_batch_norm(value: Any) -> bool:
    if isinstance(value, Mapping):
        return 'Sync' in str(value.get('type', '')) or _mentions_sync_batch_norm(list(value.values()))
    return isinstance(value, (list, tuple)) and any(map(_mentions_sync_batch_norm, value))


def _error_without_batches(run: RehearsedRun) -> Exception:
    """Returned, since a generator cannot pass a StopIteration on."""
    try:
        run.fetch_as_the_runner_does()
    except Exception as error:
        return error
    return CannotRehearse('the training set gives no whole batch')


class _Rehearsal:
    def __init__(self, request: RehearsalJob, folder: str) -> None:
        self._request, self._clock, self._progress = request, Clock(request.budget), Progress()
        self._run = request.run_class(request.config, folder, self._progress)
        self._syncs_batch_norm = request.live_weights is None and (
            bool(request.config.get('sync_bn')) or _mentions_sync_batch_norm(request.config.get('model'))
        )
        self._by_shape_only = self._made_up_values = False
        self._case = ''
        self._batch: Any = None

    def events(self) -> Iterator[Any]:
        if not (yield from self._attempt('the rehearsal', self._start)):
            return
        for stage in self._request.facts:
            rehearse = self._train if stage is Stage.TRAIN else self._evaluate
            self._progress.at('', stage)
            self._by_shape_only = self._made_up_values = False
            self._case, self._batch = '', None
            yield from self._attempt(stage.value, functools.partial(rehearse, stage))

    def _attempt(self, what: str, work: Callable[[], Iterator[Any]]) -> Generator[Any, None, bool]:
        try:
            yield from work()
            return True
        except (Exception, OutOfTime, SystemExit) as error:
            yield from self._judge(error, what)
            return False
        finally:
            yield from (NotChecked(*entry) for entry in self._progress.left_out)
            self._progress.left_out.clear()

    def _judge(self, error: BaseException, what: str) -> list[Any]:
        progress = self._progress
        events = judge(
            error,
            what,
            progress.stage,
            key=progress.key,
            batch=self._batch,
            case=self._case or cases.NO_BATCH,
        )
        proof = Proof.IF_CAUSE_IS_KNOWN if progress.lacks_a_hook or self._made_up_values else Proof.FULL
        return [Failed(event.failure, proof) if isinstance(event, Failed) else event for event in events]

    def _start(self) -> Iterator[Any]:
        with self._clock.step():
            self._run.start()
            settle_weights(self._run.model)
        if self._request.live_weights not in (None, weight_shapes(self._run.model)):
            raise CannotRehearse('the train script has changed the model that the config gives')
        self._shortcuts = Shortcuts(self._run.model)
        yield Passed(Stage.START, 'the start of the run')

    def _step(self, step: Callable[[Any], None], batch: Any) -> None:
        """A step pads its batch in place, so it gets a copy."""
        values = max((int(np.prod(shape)) for shape in shapes_in(batch)), default=0)
        if not self._shortcuts.are_needed(values):
            return step(copy.deepcopy(batch))
        self._by_shape_only = True
        try:
            with self._shortcuts.meta_parts():
                return step(copy.deepcopy(batch))
        except Exception as error:
            if is_over_budget(error):
                raise
        try:
            with self._shortcuts.hollow_layers():
                return step(copy.deepcopy(batch))
        except Exception as error:
            if is_over_budget(error) or is_about_form(error) or why_not_proven(error):
                raise
            doubtful = error
        return self._confirm(step, batch, doubtful)

    def _confirm(self, step: Callable[[Any], None], batch: Any, error: Exception) -> None:
        """Made-up numbers may be the cause of ``error``, so the step is run with all its arithmetic."""
        try:
            step(copy.deepcopy(batch))
        except (Exception, OutOfTime) as second:
            self._made_up_values = is_over_budget(second)
            if not self._made_up_values:
                raise
        else:
            return
        raise error

    @contextlib.contextmanager
    def _trying(self, case: Case, stage: Stage) -> Iterator[None]:
        self._case, self._batch = case.what, None
        self._progress.at('', stage)
        with self._clock.step(training=stage is Stage.TRAIN):
            yield

    def _summary(self, stage: Stage, batches: int) -> Passed:
        how = ', with the large layers by shape only' if self._by_shape_only else ''
        return Passed(stage, f'{stage.value} on {count(batches, "hard batch")}, on the CPU and with no weights{how}')

    def _training_cases(self, loader: Any, facts: SplitFacts, epoch: cases.Epoch, size: int) -> Iterator[Case]:
        yield Case(cases.ORDINARY, [cases.Pick(sample) for sample in (list(epoch.first) * size)[:size]])
        last = epoch.last if self._request.last_batch is None else self._request.last_batch
        if last:
            yield cases.last_batch_case(last[:size])
        if not shuffles(loader):
            yield from cases.cases_in_order(epoch.batches, facts)
            if len(epoch.first) > 1:
                return
        else:
            yield from cases.extreme_cases(epoch, facts, size)
        self._case, self._batch = 'a mask with many ignored pixels', None
        with self._clock.step():
            ignored = find_ignored_crops(loader, facts, len(epoch.first), self._run.labels_of)
        if ignored:
            # Too few for a whole batch share theirs with ordinary samples.
            others = [cases.Pick(sample) for sample in cases.with_partners(ignored[0].sample, epoch, size)[1:]]
            picks = ignored * size if len(ignored) == len(epoch.first) else [ignored[0], *others]
            yield Case('a crop whose pixels are all ignored', picks[:size], by_shape=False)

    def _train(self, stage: Stage) -> Iterator[Any]:
        loader = self._run.train_loader
        if loader is None:
            return
        require_indexes(loader)
        if not self._run.iterations and len(loader):
            raise CannotRehearse('the run has no training step')
        facts = self._facts(stage, loader)
        # Only once: mmengine's endless sampler cannot be read again.
        with self._clock.step():
            epoch = cases.read_epoch(loader.batch_sampler, len(loader), self._run.iterations)
        if not epoch.first:
            yield from self._judge(_error_without_batches(self._run), stage.value)
            return
        size = cases.batch_size_to_try(len(epoch.first), facts)
        try:
            yield from self._train_on(self._training_cases(loader, facts, epoch, size))
            return
        except ValueError as error:
            if not (self._syncs_batch_norm and 'more than 1 value per channel' in str(error)):
                raise
            yield from self._doubt_batch_of_one(error)
        yield from self._train_on(map(cases.as_on_two_gpus, self._training_cases(loader, facts, epoch, size)))

    def _train_on(self, chosen: Iterator[Case]) -> Iterator[Any]:
        passed, tried = set(), 0
        try:
            for case in chosen:
                with self._trying(case, Stage.TRAIN):
                    self._batch = load_batch(self._run.train_loader, case)
                    shapes = self._shapes_for_the_model(self._batch)
                    if not (shapes and case.by_shape and shapes in passed):
                        self._step(self._run.train_step, self._batch)
                passed.add(shapes)
                tried += 1
        except (Exception, OutOfTime) as error:
            if not (tried and is_over_budget(error)):
                raise
            yield from self._judge(error, f'training on {self._case}, and on later cases')
        yield self._summary(Stage.TRAIN, tried)

    def _shapes_for_the_model(self, batch: Any) -> tuple[Any, ...]:
        """Batches that are padded to the same shapes need one step between them."""
        try:
            return tuple(shapes_in(self._run.preprocess(copy.deepcopy(batch))))
        except Exception:
            # The step itself decides.
            return ()

    def _doubt_batch_of_one(self, error: Exception) -> Iterator[Any]:
        what = 'training on a batch of one'
        yield from (Failed(item.failure, Proof.NONE) for item in self._judge(error, what) if isinstance(item, Failed))
        yield NotChecked(what, 'it fails on one GPU, and SyncBN can make it work on several')

    def _facts(self, stage: Stage, loader: Any) -> SplitFacts:
        facts = self._request.facts.get(stage, SplitFacts())
        if facts.fit(len(loader.dataset)):
            return facts
        self._progress.leave_out(f'each image size in {stage.value}', 'the size of each sample is not known')
        return SplitFacts()

    def _evaluate(self, stage: Stage) -> Iterator[Any]:
        run = self._run
        with self._clock.step():
            loader = run.evaluation_loader(stage, self._request.facts[stage].has_labels)
        if loader is None:
            return
        require_indexes(loader)
        facts = self._facts(stage, loader)
        is_large = self._shortcuts.are_needed(3 * cases.largest_area(facts.resized))
        limit = MOST_BATCHES_OF_A_LARGE_MODEL if is_large else MOST_BATCHES
        chosen, left = cases.evaluation_cases(batches_of(loader), facts, limit)
        tried = 0
        for case in chosen:
            try:
                with self._trying(case, stage):
                    self._batch = load_batch(loader, case)
                    samples = [pick.sample for pick in case.picks]
                    self._step(functools.partial(run.evaluation_step, stage, samples=samples), self._batch)
                tried += 1
            except (Exception, OutOfTime) as error:
                if not is_over_budget(error):
                    raise
                yield from self._judge(error, f'{stage.value} on some image sizes' if chosen[1:] else stage.value)
        if left:
            yield NotChecked(
                f'{stage.value} on {count(left, "more image size")}',
                f'only the {len(chosen)} hardest batches are tried',
            )
        if tried:
            self._batch = None
            try:
                run.finish_evaluation(stage)
            except CannotRehearse as error:
                yield NotChecked(f'the final scores of {stage.value}', str(error))
            yield self._summary(stage, tried)
