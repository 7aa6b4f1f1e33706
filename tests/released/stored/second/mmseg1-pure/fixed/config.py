# Written by mmseg-guard fix (format 1).
# binary-mask-255: read 255 as class 1
# plugin-not-imported: import mmseg_guard
# A text config cannot inherit from a pure-Python one, so this is a full copy of mine.py.
custom_hooks = [dict(type='mmseg_guard.SegGuardHook', scan=500)]
default_scope = 'mmseg'
model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(type='SegDataPreProcessor', size=(16, 16)),
    backbone=dict(
        type='UNet',
        base_channels=4,
        num_stages=2,
        strides=(1, 1),
        enc_num_convs=(1, 1),
        dec_num_convs=(1,),
        downsamples=(True,),
        enc_dilations=(1, 1),
        dec_dilations=(1,),
        norm_cfg=dict(type='BN'),
    ),
    decode_head=dict(
        type='FCNHead',
        in_channels=4,
        in_index=1,
        channels=4,
        num_convs=1,
        num_classes=2,
        loss_decode=dict(type='mmseg_guard.IgnoreAwareCrossEntropyLoss', class_weight=[1.0, 2.0]),
    ),
    train_cfg={},
    test_cfg=dict(mode='whole'),
)
dataset = dict(
    type='mmseg.datasets.BaseSegDataset',
    data_root='data',
    data_prefix=dict(img_path='images', seg_map_path='masks'),
    metainfo=dict(classes=('background', 'crack'), palette=[[0, 0, 0], [255, 0, 0]]),
    pipeline=[
        dict(type='LoadImageFromFile'),
        dict(type='LoadAnnotations'),
        dict(type='mmseg_guard.RemapLabels', mapping={9: 1}),
        dict(type='mmseg_guard.SafePad', size_divisor=2),
        dict(type='mmseg_guard.LabelCheck', num_classes=2),
        dict(type='PackSegInputs'),
    ],
)
train_dataloader = dict(
    batch_size=2,
    sampler=dict(type='InfiniteSampler'),
    dataset=dict(
        type='mmseg.datasets.BaseSegDataset',
        data_root='data',
        data_prefix=dict(img_path='images', seg_map_path='masks'),
        metainfo=dict(classes=('background', 'crack'), palette=[[0, 0, 0], [255, 0, 0]]),
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(type='BinarizeMask'),
            dict(type='mmseg_guard.SafePad', size_divisor=2),
            dict(type='mmseg_guard.LabelCheck', num_classes=2),
            dict(type='PackSegInputs'),
        ],
    ),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='mmseg.datasets.BaseSegDataset',
        data_root='data',
        data_prefix=dict(img_path='images', seg_map_path='masks'),
        metainfo=dict(classes=('background', 'crack'), palette=[[0, 0, 0], [255, 0, 0]]),
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(type='BinarizeMask'),
            dict(type='mmseg_guard.SafePad', size_divisor=2),
            dict(type='mmseg_guard.LabelCheck', num_classes=2),
            dict(type='PackSegInputs'),
        ],
    ),
)
val_evaluator = dict(type='IoUMetric')
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
train_cfg = dict(type='IterBasedTrainLoop', max_iters=2, val_interval=2)
val_cfg = {}
custom_imports = dict(imports=['mmseg_guard'])
