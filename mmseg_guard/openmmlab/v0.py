"""mmseg 0.x, on mmcv 1.x."""

from __future__ import annotations

import copy
import importlib
from typing import Any, Callable, Mapping, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.dataset import TEST, TRAIN, VAL, ClassListMistake, DatasetSpec, Split
from mmseg_guard.core.pipeline import LabelOp
from mmseg_guard.openmmlab.framework import Mmseg
from mmseg_guard.openmmlab.read.components import Component, is_bare_string
from mmseg_guard.openmmlab.read.pipeline import REDUCE, subset_ops
from mmseg_guard.openmmlab.samples import Results

_REGISTRIES = {
    'MODELS': ('mmseg.models.builder', 'HEADS', 'LOSSES', 'SEGMENTORS'),
    'DATASETS': ('mmseg.datasets.builder', 'DATASETS'),
    'TRANSFORMS': ('mmseg.datasets.builder', 'PIPELINES'),
}


class Mmseg0(Mmseg):
    builds_empty_datasets = True
    major = 0
    config_module_name = 'mmcv'
    layout_keys = {'image_folder': 'img_dir', 'mask_folder': 'ann_dir', 'split_file': 'split'}
    dice_ignores_pixels = True
    has_preprocessor = False
    seed_flags = ('--seed', '0')
    converter_folder = 'convert_datasets'
    how_to_reduce_zero = 'reduce_zero_label=True on every dataset and on LoadAnnotations'

    def where_to_add(self, step: str, after: str, needing: Sequence[DatasetSpec], others: Sequence[DatasetSpec]) -> str:
        """Evaluation inherits the steps of training, unless its own pipeline has some."""
        if not any(dataset.split == TRAIN for dataset in needing):
            return f'add {step} after LoadImageFromFile in {_pipelines(needing)}'
        training = f'add {step} after {after} in the training pipeline'
        kept = [dataset for dataset in others if dataset.split != TRAIN]
        if not kept:
            return f'{training} (evaluation follows it)'
        return (
            f"{training}\nand add dict(type='RemapLabels', mapping={{}}) after LoadImageFromFile in {_pipelines(kept)}"
        )

    def find_class(self, registry: str, name: str, scope: str | None = None) -> Any:
        module, *tables = _REGISTRIES.get(registry, ('mmseg',))
        return next(filter(None, (getattr(importlib.import_module(module), table).get(name) for table in tables)), None)

    def dataset_key(self, split: Split) -> str:
        return f'data.{split}'

    def dataset_configs(self, config: Any) -> dict[Split, tuple[str, Any]]:
        data = config.get('data') or {}
        return {split: (self.dataset_key(split), data[split]) for split in (TRAIN, VAL, TEST) if data.get(split)}

    def build_dataset(self, config: Any, split: Split) -> Any:
        from mmseg.datasets import build_dataset

        return build_dataset(copy.deepcopy(config), None if split == TRAIN else {'test_mode': True})

    def build_model(self, config: Any) -> Any:
        from mmseg.models import build_segmentor

        modes = {name: config.get(name) for name in ('train_cfg', 'test_cfg')}
        return build_segmentor(copy.deepcopy(config['model']), **modes)

    def collate(self, samples: Sequence[Any]) -> Any:
        from mmcv.parallel import collate

        return collate(samples, len(samples))

    def train_step(self, model: Any, batch: Any, optimizer: Any) -> None:
        # mmcv's own scatter to the CPU is broken in old releases.
        inputs = {name: value.data[0] if _is_container(value) else value for name, value in batch.items()}
        model.train_step(inputs, optimizer)

    def classes_and_palette(self, dataset: Any) -> tuple[Any, Any]:
        return dataset.CLASSES, dataset.PALETTE

    def class_names_key(self, dataset: Component) -> str:
        spelt = 'classes' in dataset.config or not dataset.config
        return f'{dataset.key}.classes' if spelt else f'{dataset.name}.CLASSES'

    def class_list_mistake(self, dataset: Component) -> ClassListMistake | None:
        classes = dataset.config.get('classes') or getattr(dataset.cls, 'CLASSES', None)
        return ClassListMistake.STRING if is_bare_string(classes) else None

    def pipeline_input(self, dataset: Any, index: int) -> Results:
        info = dataset.img_infos[index]
        results = {'img_info': info, **({'ann_info': dataset.get_ann_info(index)} if 'ann' in info else {})}
        dataset.pre_pipeline(results)
        return results

    def file_reader(self, loader_arguments: Mapping[str, Any], path: str) -> Callable[[str], bytes] | None:
        backend = loader_arguments.get('file_client_args') or {}
        if backend.get('backend', 'disk') == 'disk':
            return None
        return importlib.import_module('mmcv').FileClient(**backend).get

    def loader_ops(self, loader_arguments: Mapping[str, Any], start: Mapping[str, Any]) -> list[LabelOp]:
        """The class subset comes first, and the loader's own flag decides whether zero is reduced."""
        subset = subset_ops(start.get('label_map'))
        return [*subset, REDUCE] if loader_arguments.get('reduce_zero_label') else subset

    def as_evaluated(
        self, dataset: DatasetSpec, training: Sequence[DatasetSpec], config: Any, metrics: Any
    ) -> DatasetSpec:
        from mmseg_guard.openmmlab import evaluation_v0

        return evaluation_v0.as_evaluated(dataset, training)

    def pad_metadata(self, size: Sequence[int] | None, shape: Sequence[int]) -> dict[str, Any]:
        return {'pad_shape': shape, 'pad_fixed_size': size}


def _pipelines(datasets: Sequence[DatasetSpec]) -> str:
    return listing(f'{dataset.key}.pipeline' for dataset in datasets)


def _is_container(value: Any) -> bool:
    return type(value).__name__ == 'DataContainer'


FRAMEWORK = Mmseg0()
