"""Validating a few hard batches before the first iteration, in the training process.

It uses the live model on its device, a copy of a validation set whose code is all built in, and a throwaway built-in
metric. Afterwards the model and the random streams are restored.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import logging
import threading
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import torch

from mmseg_guard.checks.failures import explain_failure
from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import VAL
from mmseg_guard.core.failure import FIRST_VALIDATION, Stage
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.hard_batches import SplitFacts, hardest_batches, split_facts
from mmseg_guard.errors import GuardError, Unknown
from mmseg_guard.guard.model_state import custom_layers, restoring
from mmseg_guard.openmmlab.capture import capture_failure
from mmseg_guard.openmmlab.read.built_in import is_built_in
from mmseg_guard.openmmlab.read.datasets import custom_code_in_loading
from mmseg_guard.openmmlab.read.tracing import without_opencv_threads
from mmseg_guard.openmmlab.read.walk import built_leaves
from mmseg_guard.pytorch.cuda_errors import is_cuda_error
from mmseg_guard.rules.custom_code import may_need_training_first

# The oddest, the smallest and the largest sizes fit in so many, and training waits for each.
MOST_BATCHES = 6
# No training step and no hook moves a tensor that the model's own code has left on the CPU.
_MIXED_DEVICES = ('to be on the same device', 'and weight type')


class Validation(NamedTuple):
    """What validating first needs of a runner."""

    loader: Any
    predict: Callable[[Any], Any]
    # Makes the metric for a copy of the loader's dataset. It has ``add(batch, samples, predictions)`` and ``finish()``.
    new_metric: Callable[[Any], Any]


class LiveRun(NamedTuple):
    """A run that is about to train."""

    # Without its parallel wrapper.
    model: Any
    hooks: Sequence[Any]
    train_loader: Any
    iterations_left: int
    # Gives None if the run never validates. It may raise ``Unknown``.
    validation: Callable[[], Validation | None]


def left_to_check(custom_code: Sequence[str]) -> Unknown:
    """The reason for not validating first."""
    return Unknown(f'it would run {listing(custom_code, 3)}, which is custom code; mmseg-guard check tries it')


def validate_first(live: LiveRun, report: Report, ranks: int, logger: logging.Logger) -> list[Finding]:
    """What would end the run's first validation. Raises ``Unknown`` where it cannot be tried, and any CUDA error."""
    validation = live.validation()
    if validation is None:
        return []
    spec = report.run.spec
    _require_built_in_data(validation.loader, spec)
    with restoring(live.model), _muted(logger), without_opencv_threads():
        dataset = _copy_of(validation.loader.dataset)
        batches, sizes_left_out = _choose(validation.loader, split_facts(report.run, VAL), ranks)
        findings = _validate(validation, dataset, batches, live, spec)
    if not findings:
        report.note_checked(f'{FIRST_VALIDATION}, on {count(len(batches), "hard batch")}')
    if sizes_left_out and not findings:
        what = f'{FIRST_VALIDATION} on {count(sizes_left_out, "more image size")}'
        report.note_skipped(what, f'only {MOST_BATCHES} batches are tried')
    return findings


def _require_built_in_data(loader: Any, spec: RunSpec) -> None:
    if getattr(loader, 'batch_sampler', None) is None or isinstance(loader.dataset, torch.utils.data.IterableDataset):
        raise Unknown('its loader does not fetch samples by index')
    if 'Infinite' in type(loader.sampler).__name__:
        raise Unknown('its sampler never ends, and cannot be read twice')
    names = [name for leaf in built_leaves('', None, loader.dataset) for name in custom_code_in_loading(leaf)]
    names += [type(part).__name__ for part in (loader.sampler, loader.batch_sampler) if not is_built_in(type(part))]
    # The preprocessor is a part of the model.
    names += [name for member in spec.split(VAL) for name in member.custom_code if name not in spec.custom_preprocessor]
    if names:
        raise left_to_check(list(dict.fromkeys(names)))


def _copy_of(dataset: Any) -> Any:
    """A step may keep a client or a generator of its own."""
    try:
        return copy.deepcopy(dataset)
    except Exception:
        raise Unknown('the validation set cannot be copied') from None


@contextlib.contextmanager
def _muted(logger: logging.Logger) -> Iterator[None]:
    """The throwaway metric would log its scores. Other threads still get through."""
    this_thread = threading.get_ident()

    def is_of_another_thread(record: logging.LogRecord) -> bool:
        return threading.get_ident() != this_thread

    logger.addFilter(is_of_another_thread)
    try:
        yield
    finally:
        logger.removeFilter(is_of_another_thread)


def _choose(loader: Any, facts: SplitFacts, ranks: int) -> tuple[list[tuple[int, ...]], int]:
    if not facts.fit(len(loader.dataset)):
        facts = SplitFacts()
    chosen, sizes_left_out = hardest_batches(list(loader.batch_sampler), facts, MOST_BATCHES)
    if not chosen:
        raise Unknown('the validation set gives no batch')
    if ranks > 1:
        # Each rank has its own batches. A model may talk to the other ranks, so all must run as many.
        same_on_all = min(MOST_BATCHES, max(1, len(set(facts.stored))))
        chosen = list(itertools.islice(itertools.cycle(chosen), same_on_all))
    return chosen, sizes_left_out


def _validate(
    validation: Validation, dataset: Any, batches: Sequence[Sequence[int]], live: LiveRun, spec: RunSpec
) -> list[Finding]:
    metric, batch = validation.new_metric(dataset), None
    try:
        for samples in batches:
            batch = None
            batch = validation.loader.collate_fn([dataset[sample] for sample in samples])
            metric.add(batch, samples, validation.predict(batch))
        batch = None
        metric.finish()
    except GuardError as error:
        # One of our transforms raised it.
        return list(error.findings)
    except Exception as error:
        if is_cuda_error(error):
            raise
        return [_explain(error, batch, live, spec)]
    return []


def _explain(error: Exception, batch: Any, live: LiveRun, spec: RunSpec) -> Finding:
    """No step has trained here and no validation hook has run, and custom code may need either."""
    finding = explain_failure(capture_failure(error, Stage.VAL, batch=batch, case=FIRST_VALIDATION), spec.config)
    custom_hooks = [type(hook).__name__ for hook in live.hooks if not is_built_in(type(hook))]
    custom_code = custom_layers(live.model) + custom_hooks
    is_proven = finding.code != 'run-fails' or any(words in str(error) for words in _MIXED_DEVICES)
    if is_proven or not custom_code:
        return finding
    return may_need_training_first(finding, custom_code, spec.check_command)
