"""Reading a config for `check` and `fix`, which may run its custom code to see what becomes of a label."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Sequence

from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.model import LossTrial, PlantedLabels
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.openmmlab.read.run import RunParts, batch_hooks, read_config
from mmseg_guard.rehearsal.handover import Handover
from mmseg_guard.rehearsal.loss_trial import try_step
from mmseg_guard.rehearsal.sandbox import in_sandbox

# A large model is built, and takes one step at full size.
_SECONDS_FOR_A_STEP = 180


def read_with_trials(config: Any, report: Report, data: bool = True, overrides: Sequence[str] = ()) -> RunSpec:
    """As ``read_config``. The rules can then have custom code tried, in the sandbox."""
    spec = read_config(config, report, data, overrides, in_sandbox)
    parts: RunParts = spec.parts
    spec = dataclasses.replace(spec, datasets=tuple(_with_handover(dataset, parts) for dataset in spec.datasets))
    if parts.training_set is None:
        return spec
    return dataclasses.replace(spec, try_loss=_LossTrials(config, parts.training_set))


def _with_handover(dataset: DatasetSpec, parts: RunParts) -> DatasetSpec:
    if dataset.observe is None or dataset.bypasses_pipeline:
        return dataset
    handover = Handover(dataset, batch_hooks(parts.hooks, dataset.split), parts.custom_preprocessor)
    if not handover.names:
        return dataset
    more_maps = tuple(_with_handover(other, parts) for other in dataset.more_maps)
    return dataclasses.replace(dataset, observe=functools.partial(handover.after, dataset.observe), more_maps=more_maps)


class _LossTrials:
    """Each set of labels is tried once."""

    def __init__(self, config: Any, training_set: Any) -> None:
        self._try_step = functools.partial(try_step, config, training_set)
        self._known: dict[PlantedLabels, LossTrial] = {}

    def __call__(self, planted: PlantedLabels) -> LossTrial:
        if planted not in self._known:
            try:
                self._known[planted] = in_sandbox(functools.partial(self._try_step, planted), _SECONDS_FOR_A_STEP)
            except Unknown:
                raise
            except Exception as error:
                raise Unknown(f'it raised {describe_error(error)}') from error
        return self._known[planted]
