# Written by mmseg-guard init (format 1).
# binary-mask-255: read 255 as class 1

# The guard stops a bad run, and says why.
custom_imports = dict(imports=['mmseg_guard'])
custom_hooks = [dict(type='SegGuardHook')]
data_root = '<project>/data'

# A class's id is its place in this list. The names are numbered, because no file names them; to name them, add --classes FILE.
classes = ('class_0', 'class_1')
palette = [[21, 23, 43], [237, 88, 88]]

# Height and width. If the GPU runs out of memory, lower the batch size first.
crop_size = (64, 64)

# Pixels with the label 255 are ignored. Masks are padded with it.
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations', reduce_zero_label=False),
    dict(type='BinarizeMask'),
    dict(type='Resize', img_scale=(16, 16), ratio_range=(0.5, 2.0)),
    dict(type='RandomCrop', crop_size=crop_size, cat_max_ratio=0.75),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PhotoMetricDistortion'),
    dict(type='Normalize', mean=[37.55, 37.55, 37.55], std=[75.06, 75.06, 75.06], to_rgb=True),
    dict(type='Pad', size=crop_size, pad_val=0, seg_pad_val=255),
    dict(type='DefaultFormatBundle'),
    dict(type='Collect', keys=['img', 'gt_semantic_seg']),
]

# For validation and testing.
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(
        type='MultiScaleFlipAug',
        img_scale=None,
        img_ratios=[1.0],
        flip=False,
        transforms=[
            dict(type='Resize', keep_ratio=True),
            dict(type='ResizeToMultiple', size_divisor=32),
            dict(type='RandomFlip'),
            dict(
                type='Normalize',
                mean=[37.55, 37.55, 37.55],
                std=[75.06, 75.06, 75.06],
                to_rgb=True,
            ),
            dict(type='ImageToTensor', keys=['img']),
            dict(type='Collect', keys=['img']),
        ],
    ),
]
data = dict(
    samples_per_gpu=3,
    workers_per_gpu=2,
    train=dict(
        type='RepeatDataset',
        times=667,
        dataset=dict(
            type='CustomDataset',
            classes=classes,
            palette=palette,
            data_root=data_root,
            img_dir='images',
            ann_dir='masks',
            img_suffix='.jpg',
            seg_map_suffix='.png',
            reduce_zero_label=False,
            pipeline=train_pipeline,
            split='<project>/fixed/train.txt',
        ),
    ),
    val=dict(
        type='CustomDataset',
        classes=classes,
        palette=palette,
        data_root=data_root,
        img_dir='images',
        ann_dir='masks',
        img_suffix='.jpg',
        seg_map_suffix='.png',
        reduce_zero_label=False,
        pipeline=test_pipeline,
        split='<project>/fixed/val.txt',
    ),
    test=dict(
        type='CustomDataset',
        classes=classes,
        palette=palette,
        data_root=data_root,
        img_dir='images',
        ann_dir='masks',
        img_suffix='.jpg',
        seg_map_suffix='.png',
        reduce_zero_label=False,
        pipeline=test_pipeline,
        split='<project>/fixed/val.txt',
    ),
)

# Each head has one output per class.
model = dict(
    type='EncoderDecoder',
    backbone=dict(type='ResNetV1c', depth=18, stem_channels=32, base_channels=32),
    neck=dict(type='FPN', in_channels=[32, 64, 128, 256], out_channels=64, num_outs=4),
    decode_head=dict(
        type='FPNHead',
        in_channels=[64, 64, 64, 64],
        in_index=[0, 1, 2, 3],
        feature_strides=[4, 8, 16, 32],
        channels=64,
        num_classes=len(classes),
        norm_cfg=dict(type='BN'),
        loss_decode=dict(type='CrossEntropyLoss', avg_non_ignore=True),
    ),
    train_cfg={},
    test_cfg=dict(mode='whole'),
)
optimizer = dict(type='AdamW', lr=0.001, weight_decay=0.01)
optimizer_config = {}
lr_config = dict(policy='poly', power=0.9, min_lr=0.0, by_epoch=False)

# How long to train. To change it, run init again with --iterations N.
runner = dict(type='IterBasedRunner', max_iters=2)
evaluation = dict(save_best='mIoU', interval=1, metric='mIoU', pre_eval=True)
checkpoint_config = dict(by_epoch=False, max_keep_ckpts=2, interval=1)
log_config = dict(interval=50, hooks=[dict(type='TextLoggerHook', by_epoch=False)])
dist_params = dict(backend='nccl')
log_level = 'INFO'
load_from = None
resume_from = None
workflow = [('train', 1)]
