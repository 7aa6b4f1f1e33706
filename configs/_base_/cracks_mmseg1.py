# mmseg 1.x: training on the data that `mmseg-guard demo` generates.
# The masks are 0/255, so on its own this config learns nothing.
_base_ = ['tiny_unet.py']

default_scope = 'mmseg'
crop_size = (64, 64)

model = dict(
    data_preprocessor=dict(
        type='SegDataPreProcessor', mean=[128] * 3, std=[64] * 3, size=crop_size, test_cfg=dict(size_divisor=2)
    ),
)

dataset = dict(type='BaseSegDataset', data_root='data/cracks', metainfo=dict(classes=('background', 'crack')))
train_dataloader = dict(
    batch_size=4,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(
        dataset,
        data_prefix=dict(img_path='img/train', seg_map_path='ann/train'),
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(type='RandomCrop', crop_size=crop_size),
            dict(type='RandomFlip', prob=0.5),
            dict(type='PackSegInputs'),
        ],
    ),
)
val_dataloader = test_dataloader = dict(
    batch_size=1,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        dataset,
        data_prefix=dict(img_path='img/val', seg_map_path='ann/val'),
        pipeline=[dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackSegInputs')],
    ),
)
val_evaluator = test_evaluator = dict(type='IoUMetric')

optim_wrapper = dict(optimizer=dict(type='Adam', lr=0.01))
train_cfg = dict(type='IterBasedTrainLoop', max_iters=90, val_interval=30)
val_cfg = test_cfg = dict()
default_hooks = dict(
    logger=dict(type='LoggerHook', interval=30, log_metric_by_epoch=False),
    checkpoint=dict(type='CheckpointHook', by_epoch=False, interval=90),
)
log_processor = dict(by_epoch=False)
randomness = dict(seed=0)
