"""The settings of a new config for mmseg 1.x."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from mmseg_guard.core.dataset import Split
from mmseg_guard.init.config import steps
from mmseg_guard.init.recipe import Recipe
from mmseg_guard.labels.bands import accepted_numbers
from mmseg_guard.openmmlab.framework import installed

LIST_KEYS: Mapping[Split, str] = {
    split: f'{split.value}_dataloader.dataset.ann_file' for split in (Split.TRAIN, Split.VAL, Split.TEST)
}
DATASET_KEYS: Sequence[str] = ('train_dataloader.dataset', 'val_dataloader.dataset', 'test_dataloader.dataset')
# Half of upstream's six scales, since each one costs two more passes over the test split.
_TTA_RATIOS = (0.75, 1.0, 1.25)


def default_settings(model: dict[str, Any]) -> dict[str, Any]:
    return dict(
        default_scope='mmseg',
        model=model,
        optim_wrapper=dict(optimizer=dict(type='AdamW', lr=0.001, weight_decay=0.01)),
        param_scheduler=[dict(type='PolyLR', power=0.9, by_epoch=False)],
        train_cfg=dict(type='IterBasedTrainLoop', max_iters=1000),
        default_hooks=dict(
            logger=dict(type='LoggerHook', interval=50, log_metric_by_epoch=False),
            checkpoint=dict(type='CheckpointHook', by_epoch=False, max_keep_ckpts=2, save_best='mIoU'),
            visualization=dict(type='SegVisualizationHook'),
        ),
        visualizer=dict(type='SegLocalVisualizer', vis_backends=[dict(type='LocalVisBackend')], name='visualizer'),
        log_processor=dict(by_epoch=False),
    )


def _preprocessor(settings: dict[str, Any]) -> dict[str, Any]:
    return dict(settings['model'].get('data_preprocessor') or settings.get('data_preprocessor') or {})


def crop_of(settings: dict[str, Any]) -> int | Sequence[int] | None:
    return _preprocessor(settings).get('size') or settings.get('crop_size')


def normalization_of(settings: dict[str, Any]) -> steps.BaseNormalization:
    preprocessor = _preprocessor(settings)
    return steps.BaseNormalization(
        preprocessor.get('mean'), preprocessor.get('std'), bool(preprocessor.get('bgr_to_rgb'))
    )


def iterations_of(settings: dict[str, Any]) -> int | None:
    return (settings.get('train_cfg') or {}).get('max_iters')


def set_iterations(settings: dict[str, Any], iterations: int) -> None:
    old, interval = settings['train_cfg']['max_iters'], steps.validation_interval(iterations)
    settings['train_cfg'].update(max_iters=iterations, val_interval=interval)
    hooks = settings.setdefault('default_hooks', {})
    hooks.setdefault('checkpoint', dict(type='CheckpointHook', by_epoch=False))['interval'] = interval
    schedulers = settings.get('param_scheduler') or []
    if isinstance(schedulers, dict):
        schedulers = [schedulers]
    for scheduler in schedulers:
        for key in {'begin', 'end', 'T_max'}.intersection(scheduler):
            scheduler[key] = steps.scaled(scheduler[key], old, iterations)
        if 'milestones' in scheduler:
            scheduler['milestones'] = [steps.scaled(at, old, iterations) for at in scheduler['milestones']]
    # mmengine's schedulers divide by their length less one. In a very short run, the warm-up has no room.
    settings['param_scheduler'] = [
        item for item in schedulers if item.get('end', iterations) - item.get('begin', 0) > 1
    ]


def _train_pipeline(recipe: Recipe, base_dataset: Any) -> list[dict[str, Any]]:
    sizes = recipe.sizes
    resize = dict(type='RandomResize', scale=sizes.scale or sizes.usual, ratio_range=steps.SCALE_RANGE, keep_ratio=True)
    pipeline = [steps.image_loader(recipe), dict(type='LoadAnnotations')]
    if sizes.scales_at_random:
        pipeline.append(resize)
    return [*pipeline, *steps.augmentations(recipe, base_dataset), dict(type='PackSegInputs')]


def _test_pipeline(recipe: Recipe) -> list[dict[str, Any]]:
    pipeline = [steps.image_loader(recipe)]
    if recipe.sizes.scale:
        pipeline.append(dict(type='Resize', scale=recipe.sizes.scale, keep_ratio=True))
    return [*pipeline, dict(type='LoadAnnotations'), dict(type='PackSegInputs')]


def _resize_by(ratio: float, scale: tuple[int, int] | None) -> dict[str, Any]:
    if scale:
        return dict(type='Resize', scale=tuple(round(side * ratio) for side in scale), keep_ratio=True)
    return dict(type='Resize', scale_factor=ratio, keep_ratio=True)


def _tta_pipeline(recipe: Recipe) -> list[dict[str, Any]]:
    stages = [
        [_resize_by(ratio, recipe.sizes.scale) for ratio in _TTA_RATIOS],
        [dict(type='RandomFlip', prob=prob, direction='horizontal') for prob in (0.0, 1.0)],
        [dict(type='LoadAnnotations')],
        [dict(type='PackSegInputs')],
    ]
    return [steps.image_loader(recipe), dict(type='TestTimeAug', transforms=stages)]


def _dataset(recipe: Recipe, split: Split, pipeline: list[dict[str, Any]]) -> dict[str, Any]:
    folders = recipe.folders[split]
    return dict(
        type='BaseSegDataset',
        metainfo=dict(classes=tuple(recipe.classes), palette=[list(color) for color in recipe.palette]),
        data_root=recipe.root,
        data_prefix=dict(
            img_path=steps.from_root(recipe, folders.image_folder),
            seg_map_path=steps.from_root(recipe, folders.mask_folder),
        ),
        img_suffix=folders.image_suffix,
        seg_map_suffix=folders.mask_suffix,
        reduce_zero_label=recipe.reduce_zero_label,
        pipeline=pipeline,
    )


def _set_loaders(settings: dict[str, Any], recipe: Recipe) -> None:
    train = settings.get('train_dataloader') or dict(batch_size=4, num_workers=2)
    if iterations_of(settings) is None:
        sampling: dict[str, Any] = dict(sampler=dict(type='DefaultSampler', shuffle=True), drop_last=True)
    else:
        sampling = dict(sampler=dict(type='InfiniteSampler', shuffle=True))
    settings['train_dataloader'] = {
        **train,
        'batch_size': steps.batch_size(recipe, train.get('batch_size', 2)),
        **sampling,
        'dataset': _dataset(recipe, Split.TRAIN, _train_pipeline(recipe, train.get('dataset'))),
    }
    for split in (Split.VAL, Split.TEST):
        settings[f'{split.value}_dataloader'] = {
            **(settings.get(f'{split.value}_dataloader') or dict(num_workers=2)),
            'batch_size': 1,
            'sampler': dict(type='DefaultSampler', shuffle=False),
            'dataset': _dataset(recipe, split, _test_pipeline(recipe)),
        }
        settings[f'{split.value}_evaluator'] = dict(type='IoUMetric', iou_metrics=['mIoU'])
        settings[f'{split.value}_cfg'] = settings.get(f'{split.value}_cfg') or {}


def set_data(settings: dict[str, Any], recipe: Recipe) -> None:
    _set_loaders(settings, recipe)
    preprocessor = {'type': 'SegDataPreProcessor', **_preprocessor(settings)}
    preprocessor.pop('size_divisor', None)
    preprocessor.pop('rgb_to_bgr', None)
    mean, std = accepted_numbers(recipe.mean, recipe.std, installed().normalizes_each_band)
    preprocessor.update(mean=list(mean), std=list(std), bgr_to_rgb=recipe.bgr_to_rgb)
    preprocessor.update(
        size=recipe.sizes.crop, seg_pad_val=steps.IGNORE_INDEX, test_cfg=dict(size_divisor=recipe.sizes.stride)
    )
    settings['model']['data_preprocessor'] = preprocessor
    settings.update(tta_model=dict(type='SegTTAModel'), tta_pipeline=_tta_pipeline(recipe))
