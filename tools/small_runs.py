"""A small model that learns a real dataset in minutes on a CPU (mmseg 1.x), for the benchmarks of learning.

A dataset is a folder with PNG files in img/SPLIT and ann/SPLIT. Its masks hold class ids, and 255 for unlabelled.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

CROP = (128, 128)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('data', type=os.path.abspath)
    parser.add_argument('--classes', type=int, required=True)
    parser.add_argument('--weights', type=os.path.abspath, required=True, help='those of a ResNet-18')
    parser.add_argument('--iterations', type=int, default=200)
    parser.add_argument('--work-dir', type=os.path.abspath, required=True)


def loader(options: argparse.Namespace, split: str, masks: str = '') -> dict[str, Any]:
    is_training = split == 'train'
    augmentation = [dict(type='RandomCrop', crop_size=CROP, cat_max_ratio=0.75), dict(type='RandomFlip', prob=0.5)]
    loading = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]
    dataset = dict(
        type='BaseSegDataset',
        data_prefix=dict(img_path=f'{options.data}/img/{split}', seg_map_path=masks or f'{options.data}/ann/{split}'),
        img_suffix='.png',
        metainfo=dict(classes=[f'class {label}' for label in range(options.classes)]),
        pipeline=[*loading, *augmentation * is_training, dict(type='PackSegInputs')],
    )
    sampler = dict(type='InfiniteSampler' if is_training else 'DefaultSampler', shuffle=is_training)
    return dict(batch_size=4 if is_training else 1, dataset=dataset, sampler=sampler)


def _class_weights(options: argparse.Namespace) -> list[float]:
    """Without them, so short a run leaves out the small classes."""
    masks = Path(options.data, 'ann', 'train').iterdir()
    pixels = sum(np.bincount(np.asarray(Image.open(mask)).ravel(), minlength=256) for mask in masks)[: options.classes]
    return np.sqrt(np.median(pixels) / pixels).round(2).tolist()


def _model(options: argparse.Namespace) -> dict[str, Any]:
    normalisation = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True)
    head = dict(in_channels=[64, 128, 256], in_index=[0, 1, 2], channels=48, num_classes=options.classes)
    loss = dict(type='IgnoreAwareCrossEntropyLoss', class_weight=_class_weights(options))
    stages = dict(num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(0, 1, 2))
    return dict(
        type='EncoderDecoder',
        data_preprocessor=dict(type='SegDataPreProcessor', size=CROP, **normalisation),
        backbone=dict(type='ResNet', depth=18, init_cfg=dict(type='Pretrained', checkpoint=options.weights), **stages),
        decode_head=dict(type='SegformerHead', norm_cfg=dict(type='BN'), loss_decode=loss, **head),
        test_cfg=dict(mode='whole'),
    )


def settings(options: argparse.Namespace, name: str, seed: int = 0) -> dict[str, Any]:
    """A healthy run that validates four times. Its work_dir has this name."""
    iterations = options.iterations
    return dict(
        default_scope='mmseg',
        work_dir=os.path.join(options.work_dir, name),
        custom_imports=dict(imports=['mmseg_guard']),
        custom_hooks=[dict(type='SegGuardHook')],
        model=_model(options),
        train_dataloader=loader(options, 'train'),
        val_dataloader=loader(options, 'val'),
        val_evaluator=dict(type='IoUMetric'),
        val_cfg={},
        optim_wrapper=dict(optimizer=dict(type='AdamW', lr=0.002)),
        param_scheduler=[dict(type='PolyLR', by_epoch=False, end=iterations, eta_min=1e-5)],
        train_cfg=dict(type='IterBasedTrainLoop', max_iters=iterations, val_interval=iterations // 4),
        default_hooks=dict(checkpoint=dict(type='CheckpointHook', by_epoch=False, interval=iterations)),
        log_processor=dict(by_epoch=False),
        randomness=dict(seed=seed),
    )
