"""How mmseg 0.x and 1.x spell the same setting. Rules read the spelling here, and never ask for the version."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping, Sequence

from mmseg_guard.core.failure import Frame


@dataclass(frozen=True)
class Dialect:
    """In a key, ``{split}`` stands for train, val or test."""

    name: str
    # A top-level setting that only this version's configs have.
    mark: str
    other_version: str
    other_mark: str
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
    own_classes: str
    # The keys that may hold the image's mean and std, and the size to pad to. Empty where the pipeline does that.
    preprocessor: tuple[str, ...]
    metrics: str
    # The dict that holds `save_best` and `rule`.
    best_checkpoint: str
    resume: tuple[str, ...]
    # Whether a validation pipeline loads the labels. If not, the dataset does.
    validation_loads_labels: bool
    # The other version's classes and arguments, with what takes their place here.
    foreign_types: Mapping[str, str]
    foreign_arguments: Mapping[str, str]
    # Whether training drops a last batch that is not full, unless the config says otherwise.
    drops_last: bool


MMSEG_1 = Dialect(
    name='1.x',
    mark='train_dataloader',
    other_version='0.x',
    other_mark='data',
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
    own_classes='METAINFO = dict(classes=(...))',
    preprocessor=('model.data_preprocessor', 'data_preprocessor'),
    metrics='{split}_evaluator.iou_metrics',
    best_checkpoint='default_hooks.checkpoint',
    resume=('load_from',),
    validation_loads_labels=True,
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
    drops_last=False,
)

MMSEG_0 = Dialect(
    name='0.x',
    mark='data',
    other_version='1.x',
    other_mark='train_dataloader',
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
    own_classes='CLASSES = (...)',
    preprocessor=(),
    metrics='evaluation.metric',
    best_checkpoint='evaluation',
    resume=('load_from', 'resume_from'),
    validation_loads_labels=False,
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
    drops_last=True,
)

_OWN_FILES = (
    (MMSEG_0, r'/mmcv/(?:runner|parallel|utils/(?:registry|config))|/datasets/pipelines/| forward_t(?:rain|est) '),
    (MMSEG_1, '/mmengine/'),
)


def dialect_of(frames: Sequence[Frame], settings: Mapping[str, Any]) -> Dialect:
    """The version that ran, by its files. If they do not show it, the version that the config was written for."""
    for dialect, files in _OWN_FILES:
        if any(frame.matches(files) for frame in frames):
            return dialect
    return MMSEG_0 if MMSEG_0.mark in settings else MMSEG_1
