"""What `fix` writes differently for mmseg 1.x."""

from __future__ import annotations

import copy
from typing import Any, Mapping, Sequence

import numpy as np

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.dataset import TEST, VAL, DatasetSpec
from mmseg_guard.fix.settings import LABEL_STEPS, corrections_in, with_corrections, with_corrections_in, with_value
from mmseg_guard.fix.target import Loader
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.label_maps import as_plane
from mmseg_guard.openmmlab.read.components import is_list
from mmseg_guard.openmmlab.read.walk import config_leaves

PLAIN_DATASET = 'BaseSegDataset'
_LOADERS = ('LoadImageFromFile', 'LoadAnnotations')


def built_in_classes(dataset_class: Any) -> Sequence[str]:
    return getattr(dataset_class, 'METAINFO', {}).get('classes') or ()


def class_arguments(dataset: Mapping[str, Any], names: Sequence[str], palette: Sequence[Any]) -> dict[str, Any]:
    return {'metainfo': {**(dataset.get('metainfo') or {}), 'classes': tuple(names), 'palette': list(palette)}}


def with_steps(settings: Any, steps: Mapping[str, Sequence[Any]]) -> Any:
    for key, corrections in steps.items():
        settings = with_corrections_in(settings, key, corrections)
    return settings


def _tested_pipeline(settings: Any) -> Sequence[Any]:
    configs = installed().dataset_configs(settings)
    entry = configs.get(TEST) or configs.get(VAL)
    if not entry:
        return ()
    return next((leaf.get('pipeline') or () for _, leaf, _ in config_leaves(*entry)), ())


def _loader_arguments(pipeline: Sequence[Any]) -> dict[str, dict[str, Any]]:
    return {type_name(step): dict(step) for step in pipeline if type_name(step) in _LOADERS}


def _loads_labels(steps: Any) -> bool:
    return is_list(steps) and any(type_name(step) == 'LoadAnnotations' for step in steps)


def _changed(step: Any, changes: Mapping[str, Mapping[str, Any]]) -> Any:
    return {**step, **changes.get(type_name(step), {})} if isinstance(step, Mapping) else step


def _edited_stages(
    stages: Sequence[Any], changes: Mapping[str, Mapping[str, Any]], corrections: Sequence[Any]
) -> list[Any]:
    """For TestTimeAug, which holds a list of alternatives per stage."""
    edited = []
    for stage in stages:
        if is_list(stage) and corrections_in(stage):
            continue
        if _loads_labels(stage):
            edited.append([_changed(step, changes) for step in stage])
            edited += [[correction] for correction in corrections]
        else:
            edited.append(stage)
    return edited


def _edited(steps: Sequence[Any], changes: Mapping[str, Mapping[str, Any]], corrections: Sequence[Any]) -> list[Any]:
    """``steps`` with the changed arguments of each loader, and with these corrections after the labels are loaded."""
    edited = [_changed(step, changes) for step in steps]
    for step in edited:
        if type_name(step) == 'TestTimeAug':
            step['transforms'] = _edited_stages(step['transforms'], changes, corrections)
    return with_corrections(edited, corrections) if _loads_labels(edited) else edited


def with_other_pipelines(settings: Any, original: Any) -> Any:
    """``tta_pipeline`` replaces the test set's pipeline under --tta, and ``test_pipeline`` serves inference."""
    tested = _tested_pipeline(settings)
    before, changes = _loader_arguments(_tested_pipeline(original)), {}
    for name, arguments in _loader_arguments(tested).items():
        changes[name] = {key: value for key, value in arguments.items() if before.get(name, {}).get(key) != value}
    for_tta, for_inference = settings.get('tta_pipeline'), settings.get('test_pipeline')
    if is_list(for_tta) and _loads_labels(tested):
        settings = with_value(settings, 'tta_pipeline', _edited(for_tta, changes, corrections_in(tested)))
    if is_list(for_inference) and changes.get('LoadImageFromFile'):
        settings = with_value(settings, 'test_pipeline', _edited(for_inference, changes, corrections_in(for_inference)))
    return settings


def for_inference_alone(settings: Any) -> Any:
    """``inference_model`` builds ``test_pipeline``, and takes only LoadAnnotations out of it."""
    pipeline = settings.get('test_pipeline')
    if not is_list(pipeline):
        return settings
    return with_value(settings, 'test_pipeline', [step for step in pipeline if type_name(step) not in LABEL_STEPS])


def as_edited(settings: Any) -> Any:
    return settings


class _TtaLoader:
    """The test set as ``tools/test.py --tta`` builds it. It is built on first use, which is in the sandbox."""

    def __init__(self, config: Any) -> None:
        self._config = config
        self._dataset: Any = None

    def __call__(self, index: int) -> list[np.ndarray]:
        with installed().scope(self._config):
            if self._dataset is None:
                arguments = copy.deepcopy(self._config['test_dataloader']['dataset'])
                arguments['pipeline'] = self._config['tta_pipeline']
                self._dataset = installed().build_dataset(arguments, TEST)
            samples = self._dataset[index]['data_samples']
        if not is_list(samples):
            samples = [samples]
        label_maps = []
        for sample in samples:
            # A variant's labels are flipped and resized with it, if they were loaded first.
            if 'gt_sem_seg' in sample and not sample.get('flip'):
                labels = as_plane(sample.gt_sem_seg.data.numpy())
                if labels.shape[:2] == tuple(sample.ori_shape):
                    label_maps.append(labels)
        return label_maps


def other_loaders(config: Any, dataset: DatasetSpec) -> dict[str, Loader]:
    if dataset.key == installed().dataset_key(TEST) and config.get('tta_pipeline'):
        return {'tta_pipeline': _TtaLoader(config)}
    return {}
