"""The calls into mmseg 0.x, on mmcv 1.x."""

from __future__ import annotations

import copy
from typing import Any, Callable, Iterator, Mapping, Sequence

from mmseg_guard.core.dataset import TEST, TRAIN, VAL, ClassListMistake, DatasetSpec, Split
from mmseg_guard.core.framework import Framework0
from mmseg_guard.core.pipeline import LabelOp
from mmseg_guard.openmmlab.read.components import Component, is_bare_string
from mmseg_guard.openmmlab.read.pipeline import REDUCE, subset_ops
from mmseg_guard.openmmlab.samples import Results
from mmseg_guard.openmmlab.seam import Mmseg


class Mmseg0(Framework0, Mmseg):
    major = 0

    def config_module(self) -> Any:
        import mmcv

        return mmcv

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
        from mmseg_guard.openmmlab.validation_v0 import unpacked

        model.train_step(unpacked(batch), optimizer)

    def show_batch(self, hook: Any, runner: Any, split: Split, batch: Any) -> None:
        runner.data_batch = batch
        getattr(hook, f'before_{split}_iter')(runner)

    def classes_and_palette(self, dataset: Any) -> tuple[Any, Any]:
        return dataset.CLASSES, dataset.PALETTE

    def class_names_key(self, dataset: Component) -> str:
        if 'classes' in dataset.config or not dataset.config:
            return f'{dataset.key}.{self.spelling.classes}'
        return f'{dataset.name}.CLASSES'

    def class_list_mistake(self, dataset: Component) -> ClassListMistake | None:
        classes = dataset.config.get('classes') or getattr(dataset.cls, 'CLASSES', None)
        return ClassListMistake.STRING if is_bare_string(classes) else None

    def stored_samples(self, dataset: Any) -> Iterator[Results]:
        stored = vars(dataset)
        shared = {'img_prefix': stored.get('img_dir'), 'seg_prefix': stored.get('ann_dir')}
        shared['label_map'] = stored.get('label_map')
        for info in stored.get('img_infos') or ():
            yield {'img_info': info, 'ann_info': info.get('ann', {}), **shared}

    def pipeline_input(self, dataset: Any, index: int) -> Results:
        info = dataset.img_infos[index]
        results = {'img_info': info}
        if 'ann' in info:
            results['ann_info'] = dataset.get_ann_info(index)
        dataset.pre_pipeline(results)
        return results

    def file_reader(self, loader_arguments: Mapping[str, Any], path: str) -> Callable[[str], bytes] | None:
        backend = loader_arguments.get('file_client_args') or {}
        if backend.get('backend', 'disk') == 'disk':
            return None
        from mmcv import FileClient

        return FileClient(**backend).get

    def loader_ops(self, loader_arguments: Mapping[str, Any], start: Mapping[str, Any]) -> list[LabelOp]:
        """The class subset comes first, and the loader's own flag decides whether zero is reduced."""
        subset = subset_ops(start.get('label_map'))
        return [*subset, REDUCE] if loader_arguments.get('reduce_zero_label') else subset

    def as_evaluated(
        self, dataset: DatasetSpec, training: Sequence[DatasetSpec], config: Any, metrics: Any
    ) -> DatasetSpec:
        from mmseg_guard.openmmlab import evaluation_v0

        return evaluation_v0.as_evaluated(self, dataset, training)

    def pad_metadata(self, size: Sequence[int] | None, shape: Sequence[int]) -> dict[str, Any]:
        return {'pad_shape': shape, 'pad_fixed_size': size}


FRAMEWORK = Mmseg0()
