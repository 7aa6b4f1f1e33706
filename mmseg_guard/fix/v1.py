"""What `fix` writes differently for mmseg 1.x."""

from __future__ import annotations

import copy
import functools
from typing import Any, Mapping, Sequence

import numpy as np

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.dataset import TEST, VAL, DatasetSpec
from mmseg_guard.fix.settings import corrections_in, value_at, with_corrections, with_value
from mmseg_guard.fix.target import Loader
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.label_maps import as_plane
from mmseg_guard.openmmlab.read.components import is_list
from mmseg_guard.openmmlab.read.walk import config_leaves

PLAIN_DATASET = 'BaseSegDataset'
_LOADERS = ('LoadImageFromFile', 'LoadAnnotations')


def own_classes(dataset_class: Any) -> Sequence[str]:
    return getattr(dataset_class, 'METAINFO', {}).get('classes') or ()


def class_arguments(dataset: Mapping[str, Any], names: Sequence[str], palette: Sequence[Any]) -> dict[str, Any]:
    return {'metainfo': {**(dataset.get('metainfo') or {}), 'classes': tuple(names), 'palette': list(palette)}}


def with_steps(settings: Any, steps: Mapping[str, Sequence[Any]]) -> Any:
    for key, own in steps.items():
        settings = with_value(settings, f'{key}.pipeline', with_corrections(value_at(settings, f'{key}.pipeline'), own))
    return settings


def _tested_pipeline(settings: Any) -> Sequence[Any]:
    configs = installed().dataset_configs(settings)
    entry = configs.get(TEST) or configs.get(VAL)
    return next((leaf.get('pipeline') or () for _, leaf, _ in config_leaves(*entry)), ()) if entry else ()


def _loader_arguments(pipeline: Sequence[Any]) -> dict[str, dict[str, Any]]:
    return {type_name(step): dict(step) for step in pipeline if type_name(step) in _LOADERS}


def _following(steps: Sequence[Any], changes: Mapping[str, Mapping[str, Any]], corrections: Sequence[Any]) -> list[Any]:
    """``steps`` with the changed arguments of each loader, and with these corrections after the labels are loaded."""
    result = []
    for step in steps:
        step = {**step, **changes.get(type_name(step), {})} if isinstance(step, Mapping) else step
        if type_name(step) == 'TestTimeAug':
            # It holds a list of alternatives per stage.
            stages = [stage for stage in step['transforms'] if not (is_list(stage) and corrections_in(stage))]
            step['transforms'] = []
            for stage in stages:
                loads = is_list(stage) and any(type_name(one) == 'LoadAnnotations' for one in stage)
                edited = [{**one, **changes.get(type_name(one), {})} for one in stage] if loads else stage
                step['transforms'] += [edited, *([correction] for correction in corrections if loads)]
        result.append(step)
    loads_labels = any(type_name(step) == 'LoadAnnotations' for step in result)
    return with_corrections(result, corrections) if loads_labels else result


def with_other_pipelines(settings: Any, original: Any) -> Any:
    """``tta_pipeline`` replaces the test set's pipeline under --tta, and ``test_pipeline`` serves inference."""
    tested = _tested_pipeline(settings)
    before, after = _loader_arguments(_tested_pipeline(original)), _loader_arguments(tested)
    changes = {
        name: {key: value for key, value in arguments.items() if before.get(name, {}).get(key) != value}
        for name, arguments in after.items()
    }
    if is_list(settings.get('tta_pipeline')) and 'LoadAnnotations' in after:
        settings = with_value(
            settings, 'tta_pipeline', _following(settings['tta_pipeline'], changes, corrections_in(tested))
        )
    if is_list(settings.get('test_pipeline')) and changes.get('LoadImageFromFile'):
        steps = _following(settings['test_pipeline'], changes, corrections_in(settings['test_pipeline']))
        settings = with_value(settings, 'test_pipeline', steps)
    return settings


def other_loaders(config: Any, dataset: DatasetSpec) -> dict[str, Loader]:
    """As ``tools/test.py --tta`` builds it."""
    framework = installed()
    if dataset.key != framework.dataset_key(TEST) or not config.get('tta_pipeline'):
        return {}

    @functools.lru_cache(maxsize=None)
    def build() -> Any:
        arguments = copy.deepcopy(config['test_dataloader']['dataset'])
        arguments['pipeline'] = config['tta_pipeline']
        return framework.build_dataset(arguments, TEST)

    def load(index: int) -> list[np.ndarray]:
        with framework.scope(config):
            samples = build()[index]['data_samples']
        labelled = [sample for sample in (samples if is_list(samples) else [samples]) if 'gt_sem_seg' in sample]
        # The labels of a flipped variant are flipped too, if they were loaded first.
        unmoved = [sample for sample in labelled if not sample.get('flip')]
        planes = [as_plane(sample.gt_sem_seg.data.numpy()) for sample in unmoved]
        return [plane for plane, sample in zip(planes, unmoved) if plane.shape[:2] == tuple(sample.ori_shape)]

    return {'tta_pipeline': load}
