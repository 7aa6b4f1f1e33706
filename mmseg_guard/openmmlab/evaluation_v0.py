"""The way of a label through mmseg 0.x evaluation, which bypasses the pipeline, and our corrections to it.

An evaluation dataset uses the corrections in its own pipeline if it has any, and otherwise those of training.
guard/evaluation.py brings them into a live dataset.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.dataset import DatasetSpec, Observed
from mmseg_guard.core.pipeline import LabelPath, Role
from mmseg_guard.labels import ops
from mmseg_guard.openmmlab.label_maps import as_plane
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.pipeline import REDUCE, all_steps, read_step, subset_ops
from mmseg_guard.openmmlab.read.walk import BUILT_IN_BASES, config_leaves
from mmseg_guard.openmmlab.samples import Results, pair_of
from mmseg_guard.openmmlab.seam import Mmseg

LABELS = 'gt_semantic_seg'
# We give datasets this argument, for corrections that must stay out of the pipeline that inference builds.
STEPS_ARGUMENT = 'mmseg_guard_steps'
# mmseg's reduce_zero_label gives this value to 0, whatever the ignore value is.
_REDUCED_ZERO = 255
_LOADING_METHODS = ('get_gt_seg_map_by_idx', 'get_gt_seg_maps', 'get_ann_info', 'pre_pipeline')


class Corrections:
    """What one evaluation dataset does to the labels that it gives the metric."""

    ATTRIBUTE = '_mmseg_guard_corrections'

    def __init__(self, steps: Sequence[Any] = (), is_guess: bool = False) -> None:
        self.steps = list(steps)
        # True where they come from a config that no caller of the dataset held.
        self.is_guess = is_guess
        # The hook's check of each corrected label map.
        self.watcher: Callable[..., None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy of the dataset, as in a loader worker, does not take the hook with it."""
        return {**vars(self), 'watcher': None}

    @classmethod
    def of(cls, dataset: Any) -> Corrections:
        """A new, empty one for a dataset that has none."""
        return vars(dataset).get(cls.ATTRIBUTE) or cls()

    def apply(self, results: Results, reduces_zero: bool) -> None:
        """Correct, in place, the labels that the dataset has just loaded."""
        # Training reduces before our steps, and the metric does it after them. So reduce here, and undo it at the end.
        labels = np.asarray(results[LABELS])
        if reduces_zero:
            labels = ops.reduce_zero(labels)
        sample = {**results, LABELS: labels, 'reduce_zero_label': reduces_zero}
        for step in self.steps:
            sample = step(sample)
        labels = sample[LABELS]
        if self.watcher:
            self.watcher(labels, pair_of(results))
        if reduces_zero:
            labels = np.where(labels == _REDUCED_ZERO, labels, labels + 1)
        if self.steps:
            results[LABELS] = labels


def _corrects(name: str, on_error: Any) -> bool:
    return name in ('BinarizeMask', 'RemapLabels') or (name == 'LabelCheck' and on_error == 'ignore')


def corrections_in(pipeline: Any) -> list[Any]:
    """Our steps that change labels, also inside wrappers such as MultiScaleFlipAug."""
    ours = [step for step in all_steps(pipeline) if type(step).__module__.startswith('mmseg_guard.')]
    return [step for step in ours if _corrects(type(step).__name__, getattr(step, 'on_error', None))]


def _corrections_in_config(leaf: Mapping[str, Any], outer: Sequence[tuple[str, Any]]) -> list[dict[str, Any]]:
    steps = list(leaf.get('pipeline', ()))
    for _, pipeline in outer:
        steps += pipeline
    return [dict(step) for step in steps if _corrects(type_name(step), step.get('on_error'))]


def inherited_configs(config: Any, name: str, data_root: Any) -> list[dict[str, Any]]:
    """The corrections that the training sets agree on, or else those of the ones most like this dataset."""
    of_all, of_alike = [], []
    for _, leaf, outer in config_leaves('data.train', config['data'].get('train')):
        of_all.append(_corrections_in_config(leaf, outer))
        if type_name(leaf) == name and leaf.get('data_root') == data_root:
            of_alike.append(of_all[-1])
    for choices in (of_all, of_alike):
        if choices and all(steps == choices[0] for steps in choices):
            return choices[0]
    return []


def corrections_beside(dataset: Any, training: Sequence[DatasetSpec]) -> list[Any]:
    """The corrections of an evaluation dataset in a run that has these training sets."""
    own, known = corrections_in(dataset.pipeline), Corrections.of(dataset)
    trained_with = [corrections_in(member.tracer.transforms) for member in training if member.tracer]
    agreed = trained_with[0] if len(set(map(repr, trained_with))) == 1 else []
    if known.is_guess and trained_with:
        return own or agreed
    # A script that has no Config gave the dataset nothing to inherit from.
    return own or known.steps or agreed


def built_in_loader(dataset: Any) -> Any:
    """The dataset's own loader of labels, without ours around it. Releases before 0.18 have none."""
    loader = getattr(dataset, 'gt_seg_map_loader', None)
    return getattr(loader, '__wrapped__', loader)


def as_evaluated(framework: Mmseg, spec: DatasetSpec, training: Sequence[DatasetSpec]) -> DatasetSpec:
    """The labels go through the dataset's own loader, then the metric's reduction, then our corrections."""
    dataset = spec.tracer.dataset
    part, loader = Component('', built=dataset), built_in_loader(dataset)
    if not part.is_a(*BUILT_IN_BASES):
        return dataclasses.replace(spec, pairs=None, bypasses_pipeline=True, custom_metric=spec.name)
    has_known_loader = loader is None or read_step(Component('', built=loader)).role == Role.LOAD_LABELS
    loads_as_usual = has_known_loader and part.runs_only(BUILT_IN_BASES, *_LOADING_METHODS)
    scores_as_usual = part.runs_built_in('pre_eval', 'evaluate')
    corrections = corrections_beside(dataset, training)
    label_ops = subset_ops(dataset.label_map)
    if getattr(loader, 'reduce_zero_label', False):
        label_ops.append(REDUCE)
    if spec.reduces_zero:
        label_ops.append(REDUCE)
    label_ops += [step.op for step in corrections if getattr(step, 'op', None)]
    return dataclasses.replace(
        spec,
        path=LabelPath(getattr(loader, 'imdecode_backend', 'pillow'), tuple(label_ops)),
        decoder_key=f'{spec.key}.gt_seg_map_loader_cfg.imdecode_backend',
        metric_ignore=dataset.ignore_index,
        metric_ignore_key=f'{spec.key}.ignore_index',
        custom_metric='' if scores_as_usual else spec.name,
        bypasses_pipeline=True,
        read_mask=framework.file_reader(vars(loader), '') if loader and has_known_loader else None,
        custom_code=() if loads_as_usual else (spec.name,),
        observe=functools.partial(_observe, dataset, corrections),
    )


def _observe(dataset: Any, corrections: Sequence[Any], index: int, draw: int = 0) -> Observed:
    with borrowed_randomness(index):
        results = {LABELS: dataset.get_gt_seg_map_by_idx(index)}
    if not Corrections.of(dataset).steps:
        Corrections(corrections).apply(results, bool(dataset.reduce_zero_label))
    labels = as_plane(results[LABELS])
    return Observed(ops.reduce_zero(labels) if dataset.reduce_zero_label else labels, '')
