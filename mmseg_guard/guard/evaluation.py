"""Bringing our label corrections, and the hook's check, into the evaluation datasets of mmseg 0.x.

`tools/test.py` reads no hooks, so a dataset gets its corrections when it is built.
"""

from __future__ import annotations

import functools
import os
from typing import Any, Callable, Mapping, NoReturn, Sequence

import numpy as np

from mmseg_guard import transforms
from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.dataset import Pair, Split
from mmseg_guard.core.run import RunSpec
from mmseg_guard.guard.loaded_configs import loaded_configs
from mmseg_guard.guard.patches import PERMANENT
from mmseg_guard.openmmlab.callers import calling_configs
from mmseg_guard.openmmlab.evaluation_v0 import (
    LABELS,
    STEPS_ARGUMENT,
    Corrections,
    built_in_loader,
    corrections_beside,
    corrections_in,
    inherited_configs,
)
from mmseg_guard.openmmlab.label_maps import BatchLabels
from mmseg_guard.openmmlab.read.walk import config_leaves
from mmseg_guard.openmmlab.samples import Results

CheckSamples = Callable[[Sequence[BatchLabels], Split], None]


class CorrectingLoader:
    """Stands in for ``gt_seg_map_loader``, which edits the dict in place."""

    def __init__(self, dataset: Any) -> None:
        self.__wrapped__ = built_in_loader(dataset)
        self._dataset = dataset

    def __call__(self, results: Results) -> Results:
        self.__wrapped__(results)
        Corrections.of(self._dataset).apply(results, bool(self._dataset.reduce_zero_label))
        return results


def _attach(dataset: Any, corrections: Corrections) -> None:
    vars(dataset)[Corrections.ATTRIBUTE] = corrections
    if built_in_loader(dataset) is not None:
        PERMANENT.label_loader(dataset, CorrectingLoader(dataset))


def watch_evaluation(spec: RunSpec, check: CheckSamples) -> None:
    """From now on, ``check`` sees each label map that this run's datasets give a built-in metric."""
    for member in spec.datasets:
        if not member.bypasses_pipeline or member.pairs is None:
            continue
        dataset = member.tracer.dataset
        corrections = Corrections(corrections_beside(dataset, spec.split(Split.TRAIN)))
        if not member.custom_metric:
            corrections.watcher = functools.partial(_check_one, check, member.split)
        if corrections.steps or corrections.watcher or Corrections.of(dataset).steps:
            _attach(dataset, corrections)


def _check_one(check: CheckSamples, split: Split, labels: np.ndarray, pair: Pair) -> None:
    check([BatchLabels(labels, pair)], split)


def correct_evaluation_labels(dataset_class: type) -> None:
    """Datasets that use none of our corrections are left exactly as they are."""
    PERMANENT.evaluation_labels(dataset_class, _build_and_attach, _corrected_maps)


def _build_and_attach(*positional: Any, **keywords: Any) -> None:
    # Named parameters would collide with a config's keys, such as `dataset`.
    build, dataset, *arguments = positional
    given = keywords.pop(STEPS_ARGUMENT, None) or ()
    build(dataset, *arguments, **keywords)
    own = corrections_in(dataset.pipeline) or [_build_step(step) for step in given]
    loads_labels = any(type(step).__name__ == 'LoadAnnotations' for step in dataset.pipeline.transforms)
    if own:
        _attach(dataset, Corrections(own))
    elif not loads_labels:
        pipeline = arguments[0] if arguments else keywords.get('pipeline')
        _inherit(dataset, pipeline, keywords.get('img_dir'))


def _corrected_maps(get_maps: Callable[..., Any], dataset: Any, *arguments: Any, **keywords: Any) -> Any:
    """For releases before 0.18, which have no loader to replace."""
    if built_in_loader(dataset) is not None or Corrections.ATTRIBUTE not in vars(dataset):
        return get_maps(dataset, *arguments, **keywords)
    maps = []
    for labels, info in zip(get_maps(dataset), dataset.img_infos):
        sample = {LABELS: labels, 'ann_info': info['ann'], 'seg_prefix': os.fspath(dataset.ann_dir)}
        Corrections.of(dataset).apply(sample, bool(dataset.reduce_zero_label))
        maps.append(sample[LABELS])
    return maps


def _evaluation_entries(config: Any, pipeline: Any) -> list[Any]:
    """The config's datasets, other than training sets, that have this pipeline."""
    entries = []
    for name, split in config['data'].items():
        if name != 'train' and not str(name).endswith('_dataloader'):
            entries += [leaf for _, leaf, _ in config_leaves('', split) if leaf.get('pipeline') == pipeline]
    return entries


def _configs_that_list(pipeline: Any, img_dir: Any) -> list[Any]:
    """The loaded configs that are most likely this dataset's."""
    listing = [(config, entry) for config in loaded_configs() for entry in _evaluation_entries(config, pipeline)]
    same_object = [config for config, entry in listing if entry['pipeline'] is pipeline]
    same_folder = [config for config, entry in listing if entry.get('img_dir') == img_dir]
    return same_object or same_folder or [config for config, _ in listing]


def _refuse(results: Results) -> NoReturn:
    raise RuntimeError(
        'mmseg_guard cannot tell how to correct the labels of this evaluation dataset: several loaded configs list it, '
        'and their training pipelines correct labels in different ways.\n'
        "Copy BinarizeMask or RemapLabels into the dataset's own pipeline, after LoadImageFromFile. "
        "For no correction, put dict(type='RemapLabels', mapping={}) there."
    )


def _build_step(config: Mapping[str, Any]) -> Any:
    arguments = {name: value for name, value in config.items() if name != 'type'}
    return getattr(transforms, type_name(config))(**arguments)


def _inherit(dataset: Any, pipeline: Any, img_dir: Any) -> None:
    """From the training pipeline of its config, which is among our callers' variables or else among those loaded."""
    calling = [config for config in calling_configs() if _evaluation_entries(config, pipeline)]
    configs = calling[:1] or _configs_that_list(pipeline, img_dir)
    choices = [inherited_configs(config, type(dataset).__name__, dataset.data_root) for config in configs]
    if not any(choices):
        return
    steps = [_refuse]
    if all(choice == choices[0] for choice in choices):
        steps = [_build_step(step) for step in choices[0]]
    _attach(dataset, Corrections(steps, is_guess=not calling))
