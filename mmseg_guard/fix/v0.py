"""What `fix` writes differently for mmseg 0.x."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.dataset import TEST, TRAIN, DatasetSpec
from mmseg_guard.fix.settings import corrections_in, with_corrections_in, with_value
from mmseg_guard.fix.target import Loader
from mmseg_guard.openmmlab import evaluation_v0 as evaluation
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.datasets import passes_arguments_on
from mmseg_guard.openmmlab.read.walk import config_leaves

PLAIN_DATASET = 'CustomDataset'
# A correction of its own keeps an evaluated dataset from inheriting those of training.
_NO_CORRECTION = {'type': 'RemapLabels', 'mapping': {}}


def built_in_classes(dataset_class: Any) -> Sequence[str]:
    return getattr(dataset_class, 'CLASSES', None) or ()


def class_arguments(dataset: Mapping[str, Any], names: Sequence[str], palette: Sequence[Any]) -> dict[str, Any]:
    return {'classes': tuple(names), 'palette': list(palette)}


def with_steps(settings: Any, steps: Mapping[str, Sequence[Any]]) -> Any:
    """Evaluation inherits training's corrections, so its pipeline is spelt out only where that would be wrong."""

    evaluated = {}
    for split, entry in installed().dataset_configs(settings).items():
        if split != TRAIN:
            evaluated.update({key: leaf for key, leaf, _ in config_leaves(*entry)})

    def in_effect(leaf: Mapping[str, Any]) -> list[Any]:
        inherited = evaluation.inherited_configs(settings, type_name(leaf), leaf.get('data_root'))
        return corrections_in(leaf['pipeline']) or inherited

    before = {key: in_effect(leaf) for key, leaf in evaluated.items()}
    for key in steps:
        if key not in evaluated:
            settings = with_corrections_in(settings, key, steps[key])
    for key, leaf in evaluated.items():
        wanted = list(steps.get(key, before[key]))
        if wanted != in_effect(leaf):
            settings = with_corrections_in(settings, key, wanted or [_NO_CORRECTION])
    return settings


def with_other_pipelines(settings: Any, original: Any) -> Any:
    """Test-time augmentation and inference use the test set's own pipeline, so there are no others."""
    return settings


def _test_sets(settings: Any) -> list[tuple[str, Any]]:
    entry = installed().dataset_configs(settings).get(TEST)
    return [(key, leaf) for key, leaf, _ in config_leaves(*entry) if leaf.get('pipeline')] if entry else []


def for_inference_alone(settings: Any) -> Any:
    """``inference_segmentor`` builds the test set's pipeline, so its corrections go into an argument of the dataset.

    Stock mmseg refuses that argument. So it is also given where they are inherited, or test.py would silently score
    uncorrected labels.
    """
    for key, leaf in _test_sets(settings):
        own = corrections_in(leaf['pipeline'])
        inherited = evaluation.inherited_configs(settings, type_name(leaf), leaf.get('data_root'))
        dataset_class = Component(key, leaf, registry='DATASETS').cls
        if (own or inherited) and dataset_class and passes_arguments_on(dataset_class):
            settings = with_corrections_in(settings, key, [])
            settings = with_value(settings, f'{key}.{evaluation.STEPS_ARGUMENT}', own)
    return settings


def as_edited(settings: Any) -> Any:
    for key, leaf in _test_sets(settings):
        if evaluation.STEPS_ARGUMENT in leaf:
            arguments = dict(leaf)
            steps = arguments.pop(evaluation.STEPS_ARGUMENT)
            settings = with_corrections_in(
                with_value(settings, key, arguments), key, steps or corrections_in(leaf['pipeline'])
            )
    return settings


def other_loaders(config: Any, dataset: DatasetSpec) -> dict[str, Loader]:
    return {}
