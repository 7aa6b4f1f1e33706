"""How mmseg 0.x and 1.x differ, as far as that can be said without importing them.

A rule reads a difference here, and never asks for the version. `Framework` declares each one, and `Framework0` and
`Framework1` answer it. openmmlab/seam.py extends the same classes with what calls the installed mmseg.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.dataset import TRAIN, DatasetSpec, Split, splits_text
from mmseg_guard.core.failure import Frame


@dataclass(frozen=True)
class Spelling:
    """The names of the settings in a config. In a key, ``{split}`` stands for train, val or test."""

    name: str
    # A top-level setting that only this version's configs have.
    mark: str
    # The top-level settings that the run builds from. Others are mere variables.
    roots: tuple[str, ...]
    dataset: str
    loader: str
    # The key of training, and the argument of a single loader, which comes first.
    batch_size: str
    batch_size_argument: str
    workers: str
    persistent_workers: str
    # Arguments of a dataset.
    image_folder: str
    mask_folder: str
    split_file: str
    classes: str
    palette: str
    # The dataset class that has no class list, and where a subclass keeps its own.
    plain_dataset: str
    subclass_classes: str
    # The keys that may hold the image's mean and std, and the size to pad to. Empty where the pipeline does that.
    preprocessor: tuple[str, ...]
    metrics: str
    # The dict that holds `save_best` and `rule`.
    best_checkpoint: str
    resume: tuple[str, ...]
    # The other version's classes and arguments, with what takes their place here.
    foreign_types: Mapping[str, str]
    foreign_arguments: Mapping[str, str]

    @property
    def other(self) -> Spelling:
        """That of the other version."""
        return _SPELLING_1 if self is _SPELLING_0 else _SPELLING_0


_SPELLING_0 = Spelling(
    name='0.x',
    mark='data',
    roots=('model', 'data', 'optimizer', 'optimizer_config', 'runner', 'log_config', 'custom_hooks'),
    dataset='data.{split}',
    loader='data.{split}_dataloader',
    batch_size='data.samples_per_gpu',
    batch_size_argument='samples_per_gpu',
    workers='data.workers_per_gpu',
    persistent_workers='data.persistent_workers',
    image_folder='img_dir',
    mask_folder='ann_dir',
    split_file='split',
    classes='classes',
    palette='palette',
    plain_dataset='CustomDataset',
    subclass_classes='CLASSES = (...)',
    preprocessor=(),
    metrics='evaluation.metric',
    best_checkpoint='evaluation',
    resume=('load_from', 'resume_from'),
    foreign_types={
        'PackSegInputs': 'DefaultFormatBundle and Collect',
        'RandomResize': 'Resize',
        'BaseSegDataset': 'CustomDataset',
        'SegDataPreProcessor': 'Normalize and Pad',
    },
    foreign_arguments={
        'scale': 'img_scale',
        'data_prefix': 'img_dir and ann_dir',
        'ann_file': 'split',
        'metainfo': 'classes and palette',
        'data_preprocessor': 'the steps Normalize and Pad',
    },
)

_SPELLING_1 = Spelling(
    name='1.x',
    mark='train_dataloader',
    roots=(
        *('model', 'train_dataloader', 'val_dataloader', 'test_dataloader', 'val_evaluator', 'test_evaluator'),
        *('optim_wrapper', 'param_scheduler', 'train_cfg', 'val_cfg', 'test_cfg', 'default_hooks', 'custom_hooks'),
        *('visualizer', 'data_preprocessor', 'model_wrapper_cfg'),
    ),
    dataset='{split}_dataloader.dataset',
    loader='{split}_dataloader',
    batch_size='train_dataloader.batch_size',
    batch_size_argument='batch_size',
    workers='{split}_dataloader.num_workers',
    persistent_workers='train_dataloader.persistent_workers',
    image_folder='data_prefix.img_path',
    mask_folder='data_prefix.seg_map_path',
    split_file='ann_file',
    classes='metainfo.classes',
    palette='metainfo.palette',
    plain_dataset='BaseSegDataset',
    subclass_classes='METAINFO = dict(classes=(...))',
    preprocessor=('model.data_preprocessor', 'data_preprocessor'),
    metrics='{split}_evaluator.iou_metrics',
    best_checkpoint='default_hooks.checkpoint',
    resume=('load_from',),
    foreign_types={
        'DefaultFormatBundle': 'PackSegInputs',
        'Collect': 'PackSegInputs',
        'CustomDataset': 'BaseSegDataset',
        'IterBasedRunner': 'IterBasedTrainLoop',
        'TextLoggerHook': 'LoggerHook',
    },
    foreign_arguments={
        'img_scale': 'scale',
        'flip_ratio': 'prob',
        'img_dir': 'data_prefix=dict(img_path=...)',
        'ann_dir': 'data_prefix=dict(seg_map_path=...)',
        'split': 'ann_file',
        'classes': 'metainfo=dict(classes=...)',
        'palette': 'metainfo=dict(palette=...)',
        'samples_per_gpu': 'batch_size',
        'workers_per_gpu': 'num_workers',
    },
)


class Framework:
    """By itself this stands for a bare folder of masks, where no config and no mmseg are known."""

    has_config = False
    spelling = _SPELLING_1
    # A dataset with no sample can be built, and be a part of a larger one.
    builds_empty_datasets = False
    # The loader raises where its reduce_zero_label differs from the dataset's.
    compares_reduce_flags = False
    # A dataset takes an ignore_index, and nothing reads it.
    drops_dataset_ignore_index = False
    # Training drops a last batch that is not full, unless the config says otherwise.
    drops_last_batch = False
    # A validation pipeline loads the labels. If not, the dataset does.
    validation_loads_labels = False
    # The normalisation takes a mean for each of any number of bands, and not just one or three.
    normalizes_each_band = True
    # Pad takes its size as (width, height).
    pads_width_first = False
    # DiceLoss leaves out the pixels of its own ignore_index. That of 1.x has the argument, but drops a channel with it.
    dice_ignores_pixels = False
    # On a GPU, FocalLoss is right for a head with one output channel.
    focal_takes_one_channel = False
    # The cross-entropy that takes class weights beside ignored pixels.
    weighted_loss = 'CrossEntropyLoss'
    # Under mmseg's tools/.
    converter_folder = 'dataset_converters'
    how_to_reduce_zero = '--reduce-zero-label'
    how_to_only_predict = "set test_evaluator.format_only to True, and test_evaluator.output_dir to 'predictions'"
    # What makes upstream's train.py repeatable, beyond a config's own seed.
    seed_flags: tuple[str, ...] = ()

    @property
    def has_preprocessor(self) -> bool:
        """Whether the model normalises and pads its batches, in a data preprocessor."""
        return bool(self.spelling.preprocessor)

    @property
    def layout_keys(self) -> Mapping[str, str]:
        """A dataset's arguments, by the field of `Layout` that they fill."""
        names = self.spelling
        return {'image_folder': names.image_folder, 'mask_folder': names.mask_folder, 'split_file': names.split_file}

    def dataset_key(self, split: Split) -> str:
        """The config key of this split's dataset."""
        return self.spelling.dataset.format(split=split)

    def where_to_add(self, step: str, after: str, needing: Sequence[DatasetSpec], others: Sequence[DatasetSpec]) -> str:
        """Advice to add ``step`` for the datasets ``needing`` it. ``others`` must keep their labels as they are."""
        return f'add {step} after {after} in your config, for training and validation'


class Framework0(Framework):
    """mmseg 0.x, on mmcv 1.x."""

    has_config = True
    spelling = _SPELLING_0
    builds_empty_datasets = True
    drops_last_batch = True
    dice_ignores_pixels = True
    converter_folder = 'convert_datasets'
    how_to_reduce_zero = 'reduce_zero_label=True on every dataset and on LoadAnnotations'
    how_to_only_predict = 'test with --show-dir or --format-only, and without --eval'
    seed_flags = ('--seed', '0')

    def where_to_add(self, step: str, after: str, needing: Sequence[DatasetSpec], others: Sequence[DatasetSpec]) -> str:
        """Evaluation inherits the steps of training, unless its own pipeline has some."""
        if not any(dataset.split == TRAIN for dataset in needing):
            return f'add {step} after LoadImageFromFile in {_pipelines(needing)}'
        training = f'add {step} after {after} in the training pipeline'
        kept = [dataset for dataset in others if dataset.split != TRAIN]
        if not kept:
            return f'{training} (evaluation follows it)'
        no_change = "dict(type='RemapLabels', mapping={})"
        return f'{training}\nand add {no_change} after LoadImageFromFile in {_pipelines(kept)}'


class Framework1(Framework):
    """mmseg 1.x and its forks, on mmengine."""

    has_config = True
    spelling = _SPELLING_1
    compares_reduce_flags = True
    drops_dataset_ignore_index = True
    validation_loads_labels = True
    pads_width_first = True
    focal_takes_one_channel = True
    weighted_loss = 'IgnoreAwareCrossEntropyLoss'
    how_to_reduce_zero = 'reduce_zero_label=True on every dataset'

    def where_to_add(self, step: str, after: str, needing: Sequence[DatasetSpec], others: Sequence[DatasetSpec]) -> str:
        return f'add {step} after {after}, for {splits_text(needing)}'


def _pipelines(datasets: Sequence[DatasetSpec]) -> str:
    return listing(f'{dataset.key}.pipeline' for dataset in datasets)


_FRAMES_OF_0 = r'/mmcv/(?:runner|parallel|utils/(?:registry|config))|/datasets/pipelines/| forward_t(?:rain|est) '
_FRAMES_OF_1 = '/mmengine/'


def framework_that_ran(frames: Sequence[Frame], settings: Mapping[str, Any]) -> Framework:
    """Told by the files in a traceback. If they do not show it, the one that the config was written for."""
    if any(frame.matches(_FRAMES_OF_0) for frame in frames):
        return Framework0()
    if any(frame.matches(_FRAMES_OF_1) for frame in frames):
        return Framework1()
    return Framework0() if _SPELLING_0.mark in settings else Framework1()
