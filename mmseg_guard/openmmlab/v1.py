"""mmseg 1.x and its forks, on mmengine."""

from __future__ import annotations

import copy
import dataclasses
import functools
import importlib
import logging
import sys
from typing import Any, Callable, ContextManager, Mapping, Sequence

from mmseg_guard.core.dataset import TEST, TRAIN, VAL, ClassListMistake, DatasetSpec, Split, splits_text
from mmseg_guard.core.pipeline import LabelOp
from mmseg_guard.openmmlab.framework import Mmseg
from mmseg_guard.openmmlab.read.components import Component, is_bare_string, parts
from mmseg_guard.openmmlab.read.pipeline import REDUCE, subset_ops
from mmseg_guard.openmmlab.samples import Results


def _root_registry(name: str) -> Any:
    return getattr(importlib.import_module('mmengine.registry'), name)


class Mmseg1(Mmseg):
    major = 1
    config_module_name = 'mmengine.config'
    layout_keys = {
        'image_folder': 'data_prefix.img_path',
        'mask_folder': 'data_prefix.seg_map_path',
        'split_file': 'ann_file',
    }
    # It has the argument, but drops a channel with it.
    dice_ignores_pixels = False
    has_preprocessor = True
    seed_flags = ()
    compares_reduce_flags = True
    drops_dataset_ignore_index = True
    pads_width_first = True
    weighted_loss = 'IgnoreAwareCrossEntropyLoss'
    focal_takes_one_channel = True
    how_to_reduce_zero = 'reduce_zero_label=True on every dataset'

    @property
    def normalizes_each_band(self) -> bool:  # type: ignore[override]
        """The onedl fork builds its preprocessor on mmengine's, which refuses other lengths."""
        preprocessor = importlib.import_module('mmseg.models').SegDataPreProcessor
        return not issubclass(preprocessor, importlib.import_module('mmengine.model').ImgDataPreprocessor)

    def where_to_add(self, step: str, after: str, needing: Sequence[DatasetSpec], others: Sequence[DatasetSpec]) -> str:
        return f'add {step} after {after}, for {splits_text(needing)}'

    def scope(self, config: Any) -> ContextManager[Any]:
        return _root_registry('DefaultScope').overwrite_default_scope(config.get('default_scope') or 'mmseg')

    def find_class(self, registry: str, name: str, scope: str | None = None) -> Any:
        with _root_registry(registry).switch_scope_and_registry(scope) as scoped:
            return scoped.get(name) or getattr(importlib.import_module('mmseg.registry'), registry).get(name)

    def dataset_key(self, split: Split) -> str:
        return f'{split}_dataloader.dataset'

    def dataset_configs(self, config: Any) -> dict[Split, tuple[str, Any]]:
        loaders = {split: config.get(f'{split}_dataloader') for split in (TRAIN, VAL, TEST)}
        return {
            split: (self.dataset_key(split), loader['dataset'])
            for split, loader in loaders.items()
            if isinstance(loader, Mapping) and loader.get('dataset')
        }

    def build_dataset(self, config: Any, split: Split) -> Any:
        dataset = _root_registry('DATASETS').build(copy.deepcopy(config))
        if hasattr(dataset, 'full_init'):
            dataset.full_init()
        return dataset

    def build_model(self, config: Any) -> Any:
        model = copy.deepcopy(config['model'])
        if config.get('data_preprocessor'):
            model.setdefault('data_preprocessor', copy.deepcopy(config['data_preprocessor']))
        return _root_registry('MODELS').build(model)

    def build_preprocessor(self, config: Any) -> Any:
        return _root_registry('MODELS').build(copy.deepcopy(config))

    def collate(self, samples: Sequence[Any]) -> Any:
        return importlib.import_module('mmengine.dataset').pseudo_collate(samples)

    def classes_and_palette(self, dataset: Any) -> tuple[Any, Any]:
        return dataset._metainfo.get('classes'), dataset._metainfo.get('palette')

    def class_names_key(self, dataset: Component) -> str:
        spelt = 'metainfo' in dataset.config or not dataset.config
        return f'{dataset.key}.metainfo.classes' if spelt else f'{dataset.name}.METAINFO'

    def class_list_mistake(self, dataset: Component) -> ClassListMistake | None:
        spelt = dataset.config['metainfo'] if isinstance(dataset.config.get('metainfo'), Mapping) else {}
        declared = {**getattr(dataset.cls, 'METAINFO', {}), **spelt}
        classes, upper = declared.get('classes'), declared.get('CLASSES') or getattr(dataset.cls, 'CLASSES', None)
        if is_bare_string(classes):
            return ClassListMistake.STRING
        # A list in the config, or in the class that has CLASSES, is the one in use. One from a base class is not meant.
        meant = 'classes' in spelt or (classes is not None and len(dataset.definers('CLASSES', 'METAINFO')) == 1)
        return ClassListMistake.UPPER_CASE if upper and not meant and len(classes or ()) != len(upper) else None

    def pipeline_input(self, dataset: Any, index: int) -> Results:
        return dataset.get_data_info(index)

    def file_reader(self, loader_arguments: Mapping[str, Any], path: str) -> Callable[[str], bytes] | None:
        backend = loader_arguments.get('backend_args')
        if '://' not in path and (backend or {}).get('backend', 'local') == 'local':
            return None
        return functools.partial(importlib.import_module('mmengine.fileio').get, backend_args=backend)

    def loader_ops(self, loader_arguments: Mapping[str, Any], start: Mapping[str, Any]) -> list[LabelOp]:
        """The dataset's flag decides whether zero is reduced, and the class subset comes after that."""
        subset = subset_ops(start.get('label_map'))
        return [REDUCE, *subset] if start.get('reduce_zero_label') else subset

    def as_evaluated(
        self, dataset: DatasetSpec, training: Sequence[DatasetSpec], config: Any, metrics: Any
    ) -> DatasetSpec:
        key = f'{dataset.split}_evaluator'
        evaluator = config.get(key)
        if isinstance(evaluator, Mapping) and 'metrics' in evaluator:
            key, evaluator = f'{key}.metrics', evaluator['metrics']
        members = parts(key, evaluator, metrics, 'METRICS')
        for metric in members:
            if metric.name == 'IoUMetric' and not metric.get('format_only'):
                ignore, ignore_key = metric.get('ignore_index'), f'{metric.key}.ignore_index'
                return dataclasses.replace(dataset, metric_ignore=ignore, metric_ignore_key=ignore_key)
        own = [
            metric.name
            for metric in members
            if not metric.is_a('IoUMetric', 'CityscapesMetric') or not metric.is_built_in
        ]
        return dataclasses.replace(dataset, custom_metric=own[0]) if own else dataset

    def pad_metadata(self, size: Sequence[int] | None, shape: Sequence[int]) -> dict[str, Any]:
        return {'pad_shape': shape, 'pad_fixed_size': size and size[::-1], 'img_shape': shape[:2]}

    def logger(self) -> logging.Logger:
        loggers = sys.modules.get('mmengine.logging')
        return loggers.MMLogger.get_current_instance() if loggers else super().logger()


FRAMEWORK = Mmseg1()
