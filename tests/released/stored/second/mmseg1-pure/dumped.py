custom_hooks = [
    dict(on_error='warn', scan=500, type='mmseg_guard.SegGuardHook'),
]
dataset = dict(
    data_prefix=dict(img_path='images', seg_map_path='masks'),
    data_root='data',
    metainfo=dict(
        classes=(
            'background',
            'crack',
        ),
        palette=[
            [
                0,
                0,
                0,
            ],
            [
                255,
                0,
                0,
            ],
        ]),
    pipeline=[
        dict(type='LoadImageFromFile'),
        dict(type='LoadAnnotations'),
        dict(mapping=dict({9: 1}), type='mmseg_guard.RemapLabels'),
        dict(size_divisor=2, type='mmseg_guard.SafePad'),
        dict(num_classes=2, type='mmseg_guard.LabelCheck'),
        dict(type='PackSegInputs'),
    ],
    type='mmseg.datasets.BaseSegDataset')
default_scope = 'mmseg'
launcher = 'none'
model = dict(
    backbone=dict(
        base_channels=4,
        dec_dilations=(1, ),
        dec_num_convs=(1, ),
        downsamples=(True, ),
        enc_dilations=(
            1,
            1,
        ),
        enc_num_convs=(
            1,
            1,
        ),
        norm_cfg=dict(type='BN'),
        num_stages=2,
        strides=(
            1,
            1,
        ),
        type='UNet'),
    data_preprocessor=dict(size=(
        16,
        16,
    ), type='SegDataPreProcessor'),
    decode_head=dict(
        channels=4,
        in_channels=4,
        in_index=1,
        loss_decode=dict(
            class_weight=[
                1.0,
                2.0,
            ],
            type='mmseg_guard.IgnoreAwareCrossEntropyLoss'),
        num_classes=2,
        num_convs=1,
        type='FCNHead'),
    test_cfg=dict(mode='whole'),
    train_cfg=dict(),
    type='EncoderDecoder')
optim_wrapper = dict(optimizer=dict(lr=0.01, type='SGD'))
resume = False
train_cfg = dict(max_iters=2, type='IterBasedTrainLoop', val_interval=2)
train_dataloader = dict(
    batch_size=2,
    dataset=dict(
        data_prefix=dict(img_path='images', seg_map_path='masks'),
        data_root='data',
        metainfo=dict(
            classes=(
                'background',
                'crack',
            ),
            palette=[
                [
                    0,
                    0,
                    0,
                ],
                [
                    255,
                    0,
                    0,
                ],
            ]),
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(mapping=dict({9: 1}), type='mmseg_guard.RemapLabels'),
            dict(size_divisor=2, type='mmseg_guard.SafePad'),
            dict(num_classes=2, type='mmseg_guard.LabelCheck'),
            dict(type='PackSegInputs'),
        ],
        type='mmseg.datasets.BaseSegDataset'),
    sampler=dict(type='InfiniteSampler'))
val_cfg = dict()
val_dataloader = dict(
    batch_size=1,
    dataset=dict(
        data_prefix=dict(img_path='images', seg_map_path='masks'),
        data_root='data',
        metainfo=dict(
            classes=(
                'background',
                'crack',
            ),
            palette=[
                [
                    0,
                    0,
                    0,
                ],
                [
                    255,
                    0,
                    0,
                ],
            ]),
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(mapping=dict({9: 1}), type='mmseg_guard.RemapLabels'),
            dict(size_divisor=2, type='mmseg_guard.SafePad'),
            dict(num_classes=2, type='mmseg_guard.LabelCheck'),
            dict(type='PackSegInputs'),
        ],
        type='mmseg.datasets.BaseSegDataset'),
    sampler=dict(shuffle=False, type='DefaultSampler'))
val_evaluator = dict(type='IoUMetric')
work_dir = 'run'
