"""The settings of a new config for mmseg 0.x."""

from __future__ import annotations

import math
from typing import Any, Mapping, Sequence

from mmseg_guard.core.dataset import Split
from mmseg_guard.init.config import steps
from mmseg_guard.init.recipe import Recipe

LIST_KEYS: Mapping[Split, str] = {
    Split.TRAIN: 'data.train.dataset.split',
    Split.VAL: 'data.val.split',
    Split.TEST: 'data.test.split',
}
DATASET_KEYS: Sequence[str] = ('data.train', 'data.val', 'data.test')
# mmcv sleeps for two seconds after each pass over the data, so a small dataset is repeated up to this length.
_SHORTEST_PASS = 2000


def default_settings(model: dict[str, Any]) -> dict[str, Any]:
    return dict(
        model=model,
        optimizer=dict(type='AdamW', lr=0.001, weight_decay=0.01),
        optimizer_config=dict(),
        lr_config=dict(policy='poly', power=0.9, min_lr=0.0, by_epoch=False),
        runner=dict(type='IterBasedRunner', max_iters=1000),
        evaluation=dict(save_best='mIoU'),
        checkpoint_config=dict(by_epoch=False, max_keep_ckpts=2),
        log_config=dict(interval=50, hooks=[dict(type='TextLoggerHook', by_epoch=False)]),
        dist_params=dict(backend='nccl'),
        log_level='INFO',
        load_from=None,
        resume_from=None,
        workflow=[('train', 1)],
    )


def _train_step(settings: dict[str, Any], name: str) -> dict[str, Any]:
    pipeline = steps.train_steps((settings.get('data') or {}).get('train'))
    return next((step for step in pipeline if step.get('type') == name), {})


def crop_of(settings: dict[str, Any]) -> int | Sequence[int] | None:
    return _train_step(settings, 'RandomCrop').get('crop_size') or settings.get('crop_size')


def normalization_of(settings: dict[str, Any]) -> steps.BaseNormalization:
    step = _train_step(settings, 'Normalize')
    return steps.BaseNormalization(step.get('mean'), step.get('std'), step.get('to_rgb', True))


def iterations_of(settings: dict[str, Any]) -> int | None:
    return (settings.get('runner') or {}).get('max_iters')


def set_iterations(settings: dict[str, Any], iterations: int) -> None:
    old, interval = settings['runner']['max_iters'], steps.validation_interval(iterations)
    settings['runner']['max_iters'] = iterations
    for key in ('evaluation', 'checkpoint_config'):
        settings[key] = {**(settings.get(key) or {}), 'interval': interval}
    schedule = settings.get('lr_config') or {}
    if schedule.get('warmup_iters'):
        schedule['warmup_iters'] = max(1, steps.scaled(schedule['warmup_iters'], old, iterations))
    if isinstance(schedule.get('step'), (list, tuple)):
        schedule['step'] = [max(1, steps.scaled(at, old, iterations)) for at in schedule['step']]


def _normalize(recipe: Recipe) -> dict[str, Any]:
    return dict(type='Normalize', mean=list(recipe.mean), std=list(recipe.std), to_rgb=recipe.bgr_to_rgb)


def _train_pipeline(recipe: Recipe, base_dataset: Any) -> list[dict[str, Any]]:
    sizes = recipe.sizes
    resize = dict(type='Resize', img_scale=sizes.scale or sizes.usual, ratio_range=steps.SCALE_RANGE)
    pipeline = [steps.image_loader(recipe), dict(type='LoadAnnotations', reduce_zero_label=recipe.reduce_zero_label)]
    if sizes.scales_at_random:
        pipeline.append(resize)
    return [
        *pipeline,
        *steps.augmentations(recipe, base_dataset),
        _normalize(recipe),
        dict(type='Pad', size=sizes.crop, pad_val=0, seg_pad_val=steps.IGNORE_INDEX),
        dict(type='DefaultFormatBundle'),
        dict(type='Collect', keys=['img', 'gt_semantic_seg']),
    ]


def _test_pipeline(recipe: Recipe) -> list[dict[str, Any]]:
    # Older releases of 0.x do not cut padding off the prediction. Resizing to the stride is right in all of them.
    transforms = [
        dict(type='Resize', keep_ratio=True),
        dict(type='ResizeToMultiple', size_divisor=recipe.sizes.stride),
        dict(type='RandomFlip'),
        _normalize(recipe),
        dict(type='ImageToTensor', keys=['img']),
        dict(type='Collect', keys=['img']),
    ]
    scales = dict(type='MultiScaleFlipAug', img_scale=recipe.sizes.scale, img_ratios=[1.0], flip=False)
    return [steps.image_loader(recipe), dict(scales, transforms=transforms)]


def _dataset(recipe: Recipe, split: Split, pipeline: list[dict[str, Any]]) -> dict[str, Any]:
    folders = recipe.folders[split]
    return dict(
        type='CustomDataset',
        classes=tuple(recipe.classes),
        palette=[list(color) for color in recipe.palette],
        data_root=recipe.root,
        img_dir=steps.from_root(recipe, folders.image_folder),
        ann_dir=steps.from_root(recipe, folders.mask_folder),
        img_suffix=folders.image_suffix,
        seg_map_suffix=folders.mask_suffix,
        reduce_zero_label=recipe.reduce_zero_label,
        pipeline=pipeline,
    )


def set_data(settings: dict[str, Any], recipe: Recipe) -> None:
    data = settings.get('data') or dict(samples_per_gpu=4, workers_per_gpu=2)
    times = 1 if iterations_of(settings) is None else math.ceil(_SHORTEST_PASS / recipe.train_images)
    train = _dataset(recipe, Split.TRAIN, _train_pipeline(recipe, data.get('train')))
    settings['data'] = {
        **data,
        'samples_per_gpu': steps.batch_size(recipe, data.get('samples_per_gpu', 2)),
        'train': dict(type='RepeatDataset', times=times, dataset=train),
        'val': _dataset(recipe, Split.VAL, _test_pipeline(recipe)),
        'test': _dataset(recipe, Split.TEST, _test_pipeline(recipe)),
    }
    settings['evaluation'] = {**(settings.get('evaluation') or {}), 'metric': 'mIoU', 'pre_eval': True}
    if settings['evaluation'].get('save_best'):
        settings['evaluation']['save_best'] = 'mIoU'
