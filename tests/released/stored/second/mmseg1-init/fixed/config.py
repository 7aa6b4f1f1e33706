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
    dict(type='LoadAnnotations'),
    dict(type='BinarizeMask'),
    dict(type='RandomResize', scale=(16, 16), ratio_range=(0.5, 2.0), keep_ratio=True),
    dict(type='RandomCrop', crop_size=crop_size, cat_max_ratio=0.75),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PhotoMetricDistortion'),
    dict(type='PackSegInputs'),
]

# For validation and testing.
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(type='BinarizeMask'),
    dict(type='PackSegInputs'),
]
train_dataloader = dict(
    batch_size=3,
    num_workers=2,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(
        type='BaseSegDataset',
        metainfo=dict(classes=classes, palette=palette),
        data_root=data_root,
        data_prefix=dict(img_path='images', seg_map_path='masks'),
        img_suffix='.jpg',
        seg_map_suffix='.png',
        reduce_zero_label=False,
        pipeline=train_pipeline,
        ann_file='<project>/fixed/train.txt',
    ),
)
val_dataloader = dict(
    num_workers=2,
    batch_size=1,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='BaseSegDataset',
        metainfo=dict(classes=classes, palette=palette),
        data_root=data_root,
        data_prefix=dict(img_path='images', seg_map_path='masks'),
        img_suffix='.jpg',
        seg_map_suffix='.png',
        reduce_zero_label=False,
        pipeline=test_pipeline,
        ann_file='<project>/fixed/val.txt',
    ),
)
test_dataloader = val_dataloader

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
    data_preprocessor=dict(
        type='SegDataPreProcessor',
        mean=[37.55, 37.55, 37.55],
        std=[75.06, 75.06, 75.06],
        bgr_to_rgb=True,
        size=crop_size,
        seg_pad_val=255,
        test_cfg=dict(size_divisor=32),
    ),
)
default_scope = 'mmseg'
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.001, weight_decay=0.01))
param_scheduler = [dict(type='PolyLR', power=0.9, by_epoch=False)]

# How long to train. To change it, run init again with --iterations N.
train_cfg = dict(type='IterBasedTrainLoop', max_iters=2, val_interval=1)
default_hooks = dict(
    logger=dict(type='LoggerHook', interval=50, log_metric_by_epoch=False),
    checkpoint=dict(
        type='CheckpointHook',
        by_epoch=False,
        max_keep_ckpts=2,
        save_best='mIoU',
        interval=1,
    ),
    visualization=dict(type='SegVisualizationHook'),
)
visualizer = dict(
    type='SegLocalVisualizer',
    vis_backends=[dict(type='LocalVisBackend')],
    name='visualizer',
)
log_processor = dict(by_epoch=False)
val_evaluator = dict(type='IoUMetric', iou_metrics=['mIoU'])
val_cfg = {}
test_evaluator = dict(type='IoUMetric', iou_metrics=['mIoU'])
test_cfg = {}

# For testing with --tta.
tta_model = dict(type='SegTTAModel')
tta_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(
        type='TestTimeAug',
        transforms=[
            [
                dict(type='Resize', scale_factor=0.75, keep_ratio=True),
                dict(type='Resize', scale_factor=1.0, keep_ratio=True),
                dict(type='Resize', scale_factor=1.25, keep_ratio=True),
            ],
            [
                dict(type='RandomFlip', prob=0.0, direction='horizontal'),
                dict(type='RandomFlip', prob=1.0, direction='horizontal'),
            ],
            [dict(type='LoadAnnotations')],
            [dict(type='BinarizeMask')],
            [dict(type='PackSegInputs')],
        ],
    ),
]
