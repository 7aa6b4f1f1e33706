"""What `fix` writes differently for mmseg 0.x."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.dataset import TRAIN, DatasetSpec
from mmseg_guard.fix.settings import corrections_in, value_at, with_corrections, with_value
from mmseg_guard.fix.target import Loader
from mmseg_guard.openmmlab import evaluation_v0 as evaluation
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.read.walk import config_leaves

PLAIN_DATASET = 'CustomDataset'
# A correction of its own keeps an evaluated dataset from inheriting those of training.
_NO_CORRECTION = {'type': 'RemapLabels', 'mapping': {}}


def own_classes(dataset_class: Any) -> Sequence[str]:
    return getattr(dataset_class, 'CLASSES', None) or ()


def class_arguments(dataset: Mapping[str, Any], names: Sequence[str], palette: Sequence[Any]) -> dict[str, Any]:
    return {'classes': tuple(names), 'palette': list(palette)}


def with_steps(settings: Any, steps: Mapping[str, Sequence[Any]]) -> Any:
    """Evaluation inherits training's corrections, so its pipeline is spelt out only where that would be wrong."""

    def inherited(leaf: Mapping[str, Any]) -> list[Any]:
        return evaluation.inherited_configs(settings, type_name(leaf), leaf.get('data_root'))

    splits = [entry for split, entry in installed().dataset_configs(settings).items() if split != TRAIN]
    leaves = {key: leaf for entry in splits for key, leaf, _ in config_leaves(*entry)}
    before = {key: corrections_in(leaf['pipeline']) or inherited(leaf) for key, leaf in leaves.items()}
    for key in (key for key in steps if key not in leaves):
        pipeline = value_at(settings, f'{key}.pipeline')
        settings = with_value(settings, f'{key}.pipeline', with_corrections(pipeline, steps[key]))
    for key, leaf in leaves.items():
        wanted, own = list(steps.get(key, before[key])), corrections_in(leaf['pipeline'])
        if wanted != (own or inherited(leaf)):
            pipeline = with_corrections(leaf['pipeline'], wanted or [_NO_CORRECTION])
            settings = with_value(settings, f'{key}.pipeline', pipeline)
    return settings


def with_other_pipelines(settings: Any, original: Any) -> Any:
    """Test-time augmentation and inference use the test set's own pipeline, so there are no others."""
    return settings


def other_loaders(config: Any, dataset: DatasetSpec) -> dict[str, Loader]:
    return {}
