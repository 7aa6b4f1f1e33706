"""Faults that wait for a late training batch. The live model is not used: a rehearsal builds its own."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Iterable, Sequence

import torch

from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.failure import Stage
from mmseg_guard.core.model import LossKind
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.hard_batches import split_facts
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rehearsal.budget import Budget
from mmseg_guard.rehearsal.cases import NO_BATCH, ORDINARY
from mmseg_guard.rehearsal.outcome import Failed, NotChecked, Passed, Proof
from mmseg_guard.rehearsal.run import make_request, run_request
from mmseg_guard.rehearsal.runs import is_built_in, weight_shapes

if TYPE_CHECKING:
    from mmseg_guard.rehearsal.runs import LiveRun

# The other ranks wait meanwhile.
_BUDGET = Budget(seconds=40)
_NOT_LATE = (ORDINARY, NO_BATCH)
_WHAT = 'rare training batches'


def rehearse_like(live: LiveRun, run: MeasuredRun, stages: Iterable[Stage], last: Sequence[int] = ()) -> list[Any]:
    """A rehearsal of the config, which stops if that does not give the live model."""
    if not (hasattr(run.spec.config, 'merge_from_dict') and run.spec.config.get('model')):
        return [NotChecked('the rehearsal', 'this run has no config')]
    request = make_request(live.config_to_rehearse(run.spec.config), run, _BUDGET, stages)
    return run_request(dataclasses.replace(request, last_batch=last, live_weights=weight_shapes(live.model)))


def _last_batch_of_one(live: LiveRun) -> Sequence[int]:
    loader = live.train_loader
    layers = [layer for layer in live.model.modules() if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm)]
    if not layers or any('Sync' in type(layer).__name__ for layer in layers):
        return ()
    batches: Any = getattr(loader, 'batch_sampler', None)
    # Worked out from the lengths, since reading a sampler would draw from its stream.
    if type(batches) is not torch.utils.data.BatchSampler or not is_built_in(type(batches.sampler)):
        return ()
    has_end = not batches.drop_last and 'Infinite' not in type(batches.sampler).__name__
    return (
        [0] if has_end and len(batches.sampler) % batches.batch_size == 1 and 1 < len(loader) <= live.iterations else ()
    )


def _sizes_may_differ(live: LiveRun, run: MeasuredRun) -> bool:
    steps = [step for dataset in run.spec.split(TRAIN) for step in dataset.steps]
    if (run.spec.batch_size or 1) == 1 or any(step.role == Role.CROP for step in steps):
        return False
    at_random = any(
        step.role == Role.RESIZE and (step.name != 'Resize' or step.arguments.get('ratio_range')) for step in steps
    )
    return at_random or len(set(split_facts(run, TRAIN).resized) - {None}) > 1


def _mosaic_may_be_alone(live: LiveRun, run: MeasuredRun) -> bool:
    mixes = any(step.name == 'RandomMosaic' for dataset in run.spec.split(TRAIN) for step in dataset.steps)
    return mixes and type(live.train_loader.dataset).__name__ != 'MultiImageMixDataset'


def _loss_may_need_labels(live: LiveRun, run: MeasuredRun) -> bool:
    one_channel = any(
        head.out_channels == 1 and loss.kind == LossKind.SIGMOID for head in run.spec.heads for loss in head.losses
    )
    return one_channel and any(stats.ignored_share for stats in run.stats if stats.dataset.split == TRAIN)


def find_late_faults(live: LiveRun, run: MeasuredRun) -> list[Any]:
    """A rehearsal takes seconds, so it starts only where the run has what such a fault needs."""
    if live.train_loader is None:
        return []
    last = _last_batch_of_one(live)
    if not (last or any(sign(live, run) for sign in (_sizes_may_differ, _mosaic_may_be_alone, _loss_may_need_labels))):
        return []
    events = rehearse_like(live, run, [Stage.TRAIN], last)
    # The real run is about to try an ordinary batch, and its word counts for more.
    failed = [event for event in events if isinstance(event, Failed) and event.proof is not Proof.NONE]
    late = [event for event in failed if event.failure.stage is Stage.TRAIN and event.failure.case not in _NOT_LATE]
    if late:
        return late
    if any(isinstance(event, Passed) and event.stage is Stage.TRAIN for event in events):
        return [Passed(Stage.TRAIN, _WHAT)]
    reasons = [event.reason for event in events if isinstance(event, NotChecked)]
    return [NotChecked(_WHAT, reasons[0] if reasons else 'the config alone does not give a run that trains')]
