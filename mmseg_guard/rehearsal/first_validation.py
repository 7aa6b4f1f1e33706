"""Validating before the first iteration, and working out the faults that wait for a late batch.

Only the model's forward pass runs in the training process. Loading and scoring run in a fork, so the dataset, the
metric and whatever random generators they use are never touched.
"""

from __future__ import annotations

import copy
import functools
import itertools
import logging
import pickle
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple, Sequence

import torch

from mmseg_guard.checks.causes import finish
from mmseg_guard.checks.failures import explain_failure
from mmseg_guard.common import isolation
from mmseg_guard.common.wording import count
from mmseg_guard.core.dataset import VAL
from mmseg_guard.core.failure import Stage
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.data.hard_batches import split_facts
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import Unknown
from mmseg_guard.guard.ranks import Ranks
from mmseg_guard.openmmlab.capture import capture_failure
from mmseg_guard.rehearsal import cases
from mmseg_guard.rehearsal.child import in_fork
from mmseg_guard.rehearsal.excuses import is_our_call
from mmseg_guard.rehearsal.isolation import isolate
from mmseg_guard.rehearsal.keep_state import unchanged
from mmseg_guard.rehearsal.late_faults import find_late_faults, rehearse_like
from mmseg_guard.rehearsal.loading import batches_of, load_batch, require_indexes
from mmseg_guard.rehearsal.outcome import Failed, NotChecked, Passed, Proof, judge
from mmseg_guard.rehearsal.run import findings_of, runner_adapter
from mmseg_guard.rehearsal.runs import CannotRehearse, is_lazy
from mmseg_guard.rules.failures.run_fails import RUN_FAILS

if TYPE_CHECKING:
    from mmseg_guard.rehearsal.runs import LiveRun, LiveValidation

MOST_BATCHES = 6
_SECONDS = 120
FIRST_VALIDATION = 'validation before training'


def validate_first(
    runner: Any, train_loader: Any, report: Report, ignore: Sequence[str], logger: logging.Logger
) -> list[Finding]:
    """What would end this run at its first validation or at a late batch. ``report`` is that of the start-up checks."""
    run: MeasuredRun | None = report.run
    if run is None or not run.spec.heads or report.errors:
        return []
    live, ranks = runner_adapter().LiveRun(runner, train_loader), Ranks()
    events = []
    with unchanged(live.model, live.other_state(), logger):
        try:
            events += _validate(live, run, ranks.count)
        except (CannotRehearse, Unknown) as reason:
            events.append(NotChecked(FIRST_VALIDATION, str(reason)))
        if ranks.rank == 0 and not any(isinstance(event, Failed) for event in events):
            events += find_late_faults(live, run)
    return finish(Report(findings_of(events, run.spec.config, report)), ignore, run.spec.fix_command).findings


def _choose(loader: Any, facts: cases.SplitFacts, ranks: int) -> tuple[list[cases.Case], int]:
    facts = facts if facts.fit(len(loader.dataset)) else cases.SplitFacts()
    chosen, left = cases.evaluation_cases(batches_of(loader), facts, MOST_BATCHES)
    if ranks > 1:
        # Each rank has its own batches. A model may talk to the other ranks, so all must run as many.
        chosen = list(itertools.islice(itertools.cycle(chosen), min(MOST_BATCHES, max(1, len(set(facts.stored))))))
    return chosen, left


def _require_plain(model: torch.nn.Module) -> None:
    if any(map(is_lazy, model.parameters())):
        raise CannotRehearse('the model makes some weights in its first step')


class _Loaded(NamedTuple):
    batches: Sequence[tuple[cases.Case, Any]]
    sizes_left_out: int


def _validate(live: LiveRun, run: MeasuredRun, ranks: int) -> list[Any]:
    validation = live.validation()
    if validation is None:
        return []
    require_indexes(validation.loader)
    _require_plain(live.model)
    if not isolation.CAN_FORK and any(dataset.custom_code for dataset in run.spec.split(VAL)):
        raise CannotRehearse('only on Linux can your own loading code be run apart from the training')
    facts = split_facts(run, VAL)
    events = _apart(functools.partial(_load, validation, facts, ranks), facts)
    if not isinstance(events[0], _Loaded):
        return _confirmed(events, live, run)
    (batches, left), steps = events[0], []
    for case, batch in batches:
        try:
            steps.append((case, batch, validation.predict(batch)))
        except Exception as error:
            if is_our_call(error):
                raise CannotRehearse('this model is not called as mmseg calls its own') from error
            failure = capture_failure(error, Stage.VAL, batch=batch, case=FIRST_VALIDATION)
            return _confirmed([Failed(failure)], live, run)
    events = _apart(functools.partial(_score, validation, steps), facts)
    if any(not isinstance(event, NotChecked) for event in events):
        return _confirmed(events, live, run)
    if left:
        sizes = count(left, 'more image size')
        events.append(NotChecked(f'{FIRST_VALIDATION} on {sizes}', f'only {MOST_BATCHES} batches are tried'))
    return [Passed(Stage.VAL, f'{FIRST_VALIDATION}, on {count(len(batches), "hard batch")}'), *events]


def _apart(work: functools.partial[Iterator[Any]], facts: cases.SplitFacts) -> list[Any]:
    """``work``'s first argument is the validation. Without a fork, a copy of it must do."""
    if not isolation.CAN_FORK:
        try:
            validation = copy.deepcopy(work.args[0])
        except Exception:
            raise CannotRehearse('the validation set cannot be copied') from None
        return list(work.func(validation, *work.args[1:]))

    def job(folder: str) -> Iterator[Any]:
        isolate(folder, network=facts.is_remote)
        return work()

    try:
        return in_fork(job, _SECONDS)
    except (pickle.PicklingError, TypeError, AttributeError):
        raise CannotRehearse('its batches cannot be handed from one process to another') from None


def _load(validation: LiveValidation, facts: cases.SplitFacts, ranks: int) -> Iterator[Any]:
    try:
        chosen, left = _choose(validation.loader, facts, ranks)
        if not chosen:
            raise CannotRehearse('the validation set gives no batch')
        yield _Loaded([(case, load_batch(validation.loader, case)) for case in chosen], left)
    except Exception as error:
        yield from judge(error, FIRST_VALIDATION, Stage.VAL, case=FIRST_VALIDATION)


def _score(validation: LiveValidation, steps: Sequence[tuple[cases.Case, Any, Any]]) -> Iterator[Any]:
    batch = None
    try:
        for case, batch, predictions in steps:
            validation.score(batch, [pick.sample for pick in case.picks], predictions)
        batch = None
        validation.finish()
    except Exception as error:
        yield from judge(error, f'the scores of {FIRST_VALIDATION}', Stage.VAL, batch=batch, case=FIRST_VALIDATION)


def _confirmed(events: list[Any], live: LiveRun, run: MeasuredRun) -> list[Any]:
    """No hook has run here and no step has trained, and the user's code may need either.

    So a failure of unknown cause halts only if a rehearsal, which has both, fails in validation too.
    """
    failed = next((event for event in events if isinstance(event, Failed)), None)
    if failed is None or explain_failure(failed.failure, run.spec.config).code != RUN_FAILS:
        return events
    outcomes = [*rehearse_like(live, run, [Stage.TRAIN, Stage.VAL])]
    again = [event.failure for event in outcomes if isinstance(event, Failed) and event.proof is Proof.FULL]
    if any(failure.stage is Stage.VAL and failure.error_type == failed.failure.error_type for failure in again):
        return events
    if any(isinstance(event, Passed) and event.stage is Stage.VAL for event in outcomes) and _is_on_cpu(live.model):
        return [NotChecked(FIRST_VALIDATION, 'this run can validate only after it has begun to train')]
    return [Failed(failed.failure, Proof.NONE)]


def _is_on_cpu(model: torch.nn.Module) -> bool:
    return all(weight.device.type == 'cpu' for weight in model.parameters())
