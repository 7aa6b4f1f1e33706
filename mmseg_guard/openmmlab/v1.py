"""The calls into mmseg 1.x and its forks, on mmengine."""

from __future__ import annotations

import copy
import dataclasses
import functools
import logging
import pickle
import sys
from typing import Any, Callable, ContextManager, Iterator, Mapping, Sequence

from mmseg_guard.core.dataset import TEST, TRAIN, VAL, ClassListMistake, DatasetSpec, Split
from mmseg_guard.core.framework import Framework1
from mmseg_guard.core.pipeline import LabelOp
from mmseg_guard.openmmlab.read.components import Component, is_bare_string, parts
from mmseg_guard.openmmlab.read.pipeline import REDUCE, subset_ops
from mmseg_guard.openmmlab.samples import Results
from mmseg_guard.openmmlab.seam import Mmseg


def _root_registry(name: str) -> Any:
    import mmengine.registry

    return getattr(mmengine.registry, name)


class Mmseg1(Framework1, Mmseg):
    major = 1

    @property
    def normalizes_each_band(self) -> bool:  # type: ignore[override]
        """The onedl fork builds its preprocessor on mmengine's, which refuses other lengths."""
        from mmengine.model import ImgDataPreprocessor
        from mmseg.models import SegDataPreProcessor

        return not issubclass(SegDataPreProcessor, ImgDataPreprocessor)

    def config_module(self) -> Any:
        import mmengine.config

        return mmengine.config

    def scope(self, config: Any) -> ContextManager[Any]:
        return _root_registry('DefaultScope').overwrite_default_scope(config.get('default_scope') or 'mmseg')

    def dataset_configs(self, config: Any) -> dict[Split, tuple[str, Any]]:
        found = {}
        for split in (TRAIN, VAL, TEST):
            loader = config.get(self.spelling.loader.format(split=split))
            if isinstance(loader, Mapping) and loader.get('dataset'):
                found[split] = (self.dataset_key(split), loader['dataset'])
        return found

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
        from mmengine.dataset import pseudo_collate

        return pseudo_collate(samples)

    def show_batch(self, hook: Any, runner: Any, split: Split, batch: Any) -> None:
        getattr(hook, f'before_{split}_iter')(runner, batch_idx=0, data_batch=batch)

    def classes_and_palette(self, dataset: Any) -> tuple[Any, Any]:
        return dataset._metainfo.get('classes'), dataset._metainfo.get('palette')

    def class_names_key(self, dataset: Component) -> str:
        if 'metainfo' in dataset.config or not dataset.config:
            return f'{dataset.key}.{self.spelling.classes}'
        return f'{dataset.name}.METAINFO'

    def class_list_mistake(self, dataset: Component) -> ClassListMistake | None:
        in_config = dataset.config.get('metainfo')
        if not isinstance(in_config, Mapping):
            in_config = {}
        declared = {**getattr(dataset.cls, 'METAINFO', {}), **in_config}
        classes = declared.get('classes')
        if is_bare_string(classes):
            return ClassListMistake.STRING
        # A list in the config, or in the class that has CLASSES, is the one in use. One from a base class is not meant.
        in_same_class = classes is not None and len(dataset.definers('CLASSES', 'METAINFO')) == 1
        if 'classes' in in_config or in_same_class:
            return None
        upper_case = declared.get('CLASSES') or getattr(dataset.cls, 'CLASSES', None)
        if upper_case and len(upper_case) != len(classes or ()):
            return ClassListMistake.UPPER_CASE
        return None

    def stored_samples(self, dataset: Any) -> Iterator[Results]:
        stored = vars(dataset)
        if not stored.get('serialize_data') or stored.get('data_address') is None:
            yield from stored.get('data_list') or ()
            return
        # mmengine pickles each entry, and keeps them in one array.
        packed, start = memoryview(stored['data_bytes']), 0
        for end in stored['data_address'].tolist():
            yield pickle.loads(packed[start:end])
            start = end

    def pipeline_input(self, dataset: Any, index: int) -> Results:
        return dataset.get_data_info(index)

    def file_reader(self, loader_arguments: Mapping[str, Any], path: str) -> Callable[[str], bytes] | None:
        backend = loader_arguments.get('backend_args')
        if '://' not in path and (backend or {}).get('backend', 'local') == 'local':
            return None
        from mmengine import fileio

        return functools.partial(fileio.get, backend_args=backend)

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
            if metric.is_a('IoUMetric') and metric.is_built_in and not metric.get('format_only'):
                ignore, ignore_key = metric.get('ignore_index'), f'{metric.key}.ignore_index'
                return dataclasses.replace(dataset, metric_ignore=ignore, metric_ignore_key=ignore_key)
        for metric in members:
            is_known = metric.is_a('IoUMetric', 'CityscapesMetric') and metric.is_built_in
            if not is_known:
                return dataclasses.replace(dataset, custom_metric=metric.name)
        return dataset

    def pad_metadata(self, size: Sequence[int] | None, shape: Sequence[int]) -> dict[str, Any]:
        return {'pad_shape': shape, 'pad_fixed_size': size and size[::-1], 'img_shape': shape[:2]}

    def logger(self) -> logging.Logger:
        loggers = sys.modules.get('mmengine.logging')
        return loggers.MMLogger.get_current_instance() if loggers else super().logger()


FRAMEWORK = Mmseg1()
