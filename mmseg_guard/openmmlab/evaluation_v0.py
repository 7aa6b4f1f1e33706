"""Bringing our label corrections to mmseg 0.x evaluation, which bypasses the pipeline.

`tools/test.py` reads no hooks, so the dataset class is patched when it is imported. An evaluation dataset uses the
corrections in its own pipeline if it has any, and otherwise those of the config's training pipeline.
"""

from __future__ import annotations

import dataclasses
import functools
import gc
import os
import weakref
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.dataset import DatasetSpec, Observed, Pair, Split
from mmseg_guard.core.pipeline import LabelPath, Role
from mmseg_guard.labels import ops
from mmseg_guard.openmmlab.callers import calling_configs
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.read.components import Component, is_list
from mmseg_guard.openmmlab.read.pipeline import REDUCE, read_step, subset_ops
from mmseg_guard.openmmlab.read.tracing import as_plane, borrowed_randomness
from mmseg_guard.openmmlab.read.walk import BUILT_IN_BASES, config_leaves
from mmseg_guard.openmmlab.samples import BatchLabels, Results, pair_of
from mmseg_guard.transforms import BinarizeMask, LabelCheck, RemapLabels

_KEY = 'gt_semantic_seg'
_CORRECTIONS = {step.__name__: step for step in (BinarizeMask, RemapLabels, LabelCheck)}
# The hook's batch check, by dataset. It is kept apart so that it is not pickled into loader workers.
watchers: weakref.WeakKeyDictionary[Any, Callable[[np.ndarray, Pair], None]] = weakref.WeakKeyDictionary()


def watch(datasets: Sequence[DatasetSpec], check: Callable[[list[BatchLabels], Split], None]) -> None:
    """From now on, ``check`` sees each label map that these datasets give the metric."""
    for spec in datasets:
        if spec.bypasses_pipeline:
            watchers[spec.tracer.dataset] = functools.partial(_check_one, check, spec.split)


def _check_one(check: Callable[[list[BatchLabels], Split], None], split: Split, labels: np.ndarray, pair: Pair) -> None:
    check([BatchLabels(labels, pair)], split)


def _corrects(step: Any) -> bool:
    return type(step) in _CORRECTIONS.values() and getattr(step, 'on_error', 'ignore') == 'ignore'


def corrections_in(pipeline: Any) -> list[Any]:
    """Also inside wrappers such as MultiScaleFlipAug."""
    if _corrects(pipeline):
        return [pipeline]
    inner = pipeline if is_list(pipeline) else getattr(pipeline, 'transforms', ())
    return [step for member in (inner if is_list(inner) else [inner]) for step in corrections_in(member)]


def corrections_of(dataset: Any) -> list[Any]:
    return list(getattr(dataset, '_mmseg_guard_corrections', ()))


def inherited_configs(config: Any, name: str, data_root: Any) -> list[dict[str, Any]]:
    """The corrections that the training sets agree on, or else those of the ones most like this dataset."""
    leaves = [
        (leaf, [dict(step) for step in _all_steps(leaf, outer) if _is_correction_config(step)])
        for _, leaf, outer in config_leaves('data.train', config['data'].get('train'))
    ]
    alike = [entry for entry in leaves if type_name(entry[0]) == name and entry[0].get('data_root') == data_root]
    for group in (leaves, alike):
        if group and all(steps == group[0][1] for _, steps in group):
            return group[0][1]
    return []


def _all_steps(leaf: Mapping[str, Any], outer: Sequence[tuple[str, Any]]) -> list[Any]:
    return [*leaf.get('pipeline', ()), *(step for _, steps in outer for step in steps)]


def _is_correction_config(step: Any) -> bool:
    name = type_name(step)
    return name in _CORRECTIONS and (name != 'LabelCheck' or step.get('on_error') == 'ignore')


def _evaluation_entries(data: Mapping[str, Any], pipeline: Any) -> list[Any]:
    """The datasets under ``data``, other than training sets, that have this pipeline."""
    splits = [split for name, split in data.items() if name != 'train' and not str(name).endswith('_dataloader')]
    return [leaf for split in splits for _, leaf, _ in config_leaves('', split) if leaf.get('pipeline') == pipeline]


def _data_in_memory(pipeline: Any, img_dir: Any) -> list[Mapping[str, Any]]:
    """The ``data`` of each config that lists this dataset, wherever the program keeps it."""
    alive = [value for value in gc.get_objects() if type(value).__name__ == 'ConfigDict' and 'train' in value]
    entries = [(data, entry) for data in alive for entry in _evaluation_entries(data, pipeline)]
    same = [data for data, entry in entries if entry['pipeline'] is pipeline]
    in_folder = [data for data, entry in entries if entry.get('img_dir') == img_dir]
    return same or in_folder or [data for data, _ in entries]


def _refuse(results: Results) -> Results:
    raise RuntimeError(
        'mmseg_guard cannot tell how to correct the labels of this evaluation dataset: several loaded configs list it, '
        'and their training pipelines correct labels in different ways.\n'
        "Copy BinarizeMask or RemapLabels into the dataset's own pipeline, after LoadImageFromFile. "
        "For no correction, put dict(type='RemapLabels', mapping={}) there."
    )


def _inherit(dataset: Any, pipeline: Any, img_dir: Any) -> None:
    """mmseg tells a dataset nothing of its config, so we look for it: among our callers, or else in memory."""
    calling = [config['data'] for config in calling_configs() if _evaluation_entries(config['data'], pipeline)]
    found = calling[:1] or _data_in_memory(pipeline, img_dir)
    choices = [inherited_configs({'data': data}, type(dataset).__name__, dataset.data_root) for data in found]
    if not any(choices):
        return
    if any(steps != choices[0] for steps in choices):
        attach(dataset, [_refuse])
    else:
        attach(dataset, [_CORRECTIONS[type_name(s)](**{k: v for k, v in s.items() if k != 'type'}) for s in choices[0]])
    dataset._mmseg_guard_guessed = not calling


def attach(dataset: Any, inherited: Sequence[Any]) -> None:
    """Correct the labels that ``dataset`` gives the metric."""
    dataset._mmseg_guard_corrections = corrections_in(dataset.pipeline) or list(inherited)
    loader = getattr(dataset, 'gt_seg_map_loader', None)
    if loader is not None and not isinstance(loader, CorrectingLoader):
        dataset.gt_seg_map_loader = CorrectingLoader(loader, dataset)


def as_evaluated(spec: DatasetSpec, training: Sequence[DatasetSpec]) -> DatasetSpec:
    """The labels go through the dataset's own loader, then the metric's reduction, then our corrections."""
    dataset = spec.tracer.dataset
    # A script that has no Config gave the dataset nothing to inherit from.
    trained_with = [corrections_in(member.tracer.transforms) for member in training if member.tracer]
    agreed = trained_with[0] if len(set(map(repr, trained_with))) == 1 else ()
    # A config that was only found in memory counts for less than the training sets of this very run.
    outranked = vars(dataset).pop('_mmseg_guard_guessed', False) and trained_with
    attach(dataset, agreed if outranked else corrections_of(dataset) or agreed)
    loader = getattr(getattr(dataset, 'gt_seg_map_loader', None), 'loader', None)
    is_built_in = loader is None or read_step(Component('', built=loader)).role == Role.LOAD_LABELS
    definers = Component('', built=dataset).definers('get_gt_seg_map_by_idx', 'get_gt_seg_maps', 'pre_eval')
    reductions = [REDUCE for flag in (getattr(loader, 'reduce_zero_label', False), spec.reduces_zero) if flag]
    corrections = [step.op for step in corrections_of(dataset) if getattr(step, 'op', None)]
    label_ops = (*subset_ops(dataset.label_map), *reductions, *corrections)
    return dataclasses.replace(
        spec,
        path=LabelPath(getattr(loader, 'imdecode_backend', 'pillow'), label_ops),
        decoder_key=f'{spec.key}.gt_seg_map_loader_cfg.imdecode_backend',
        metric_ignore=dataset.ignore_index,
        metric_ignore_key=f'{spec.key}.ignore_index',
        bypasses_pipeline=True,
        read_mask=installed().file_reader(vars(loader), '') if loader and is_built_in else None,
        custom_code=() if is_built_in and definers <= BUILT_IN_BASES else (spec.name,),
        observe=functools.partial(_observe, dataset),
    )


def _observe(dataset: Any, index: int) -> Observed:
    with borrowed_randomness(index):
        labels = as_plane(dataset.get_gt_seg_map_by_idx(index))
    return Observed(ops.reduce_zero(labels) if dataset.reduce_zero_label else labels, '')


def _correct(dataset: Any, results: Results) -> None:
    corrections, reduces = corrections_of(dataset), bool(dataset.reduce_zero_label)
    # Training reduces before our steps, and the metric does it after them. So reduce here, and undo it at the end.
    labels = np.asarray(results[_KEY])
    sample = {**results, _KEY: ops.reduce_zero(labels) if reduces else labels, 'reduce_zero_label': reduces}
    for step in corrections:
        sample = step(sample)
    if dataset in watchers:
        watchers[dataset](sample[_KEY], pair_of(results))
    if corrections:
        labels = sample[_KEY]
        results[_KEY] = np.where(labels == 255, labels, labels + 1) if reduces else labels


class CorrectingLoader:
    """Stands in for ``gt_seg_map_loader``, which edits the dict in place."""

    def __init__(self, loader: Callable[[Results], Any], dataset: Any) -> None:
        self.loader, self._dataset = loader, dataset

    def __call__(self, results: Results) -> Results:
        self.loader(results)
        _correct(self._dataset, results)
        return results


def patch_dataset_class(dataset_class: Any) -> None:
    """Datasets that use none of our corrections are left exactly as they are."""
    if hasattr(dataset_class.__init__, '_mmseg_guard'):
        return
    build, get_maps = dataset_class.__init__, dataset_class.get_gt_seg_maps

    @functools.wraps(build)
    def build_and_attach(self: Any, *arguments: Any, **keywords: Any) -> None:
        build(self, *arguments, **keywords)
        pipeline = keywords.get('pipeline', arguments[0] if arguments else None)
        if corrections_in(self.pipeline):
            attach(self, ())
        elif not any(type(step).__name__ == 'LoadAnnotations' for step in self.pipeline.transforms):
            _inherit(self, pipeline, keywords.get('img_dir'))

    @functools.wraps(get_maps)
    def get_corrected_maps(self: Any, *arguments: Any, **keywords: Any) -> Any:
        """For releases before 0.18, which have no loader to replace."""
        if hasattr(self, 'gt_seg_map_loader') or not (corrections_of(self) or self in watchers):
            return get_maps(self, *arguments, **keywords)
        samples = [
            {_KEY: labels, 'ann_info': info['ann'], 'seg_prefix': os.fspath(self.ann_dir)}
            for labels, info in zip(get_maps(self), self.img_infos)
        ]
        for sample in samples:
            _correct(self, sample)
        return [sample[_KEY] for sample in samples]

    build_and_attach._mmseg_guard = True  # type: ignore[attr-defined]
    dataset_class.__init__, dataset_class.get_gt_seg_maps = build_and_attach, get_corrected_maps
