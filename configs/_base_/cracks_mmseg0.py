# mmseg 0.x: a tiny U-Net that trains on a CPU in seconds, on the data that `mmseg-guard demo` generates.
# The masks are 0/255, so on its own this config learns nothing.
crop_size = (64, 64)

model = dict(
    type='EncoderDecoder',
    backbone=dict(
        type='UNet',
        base_channels=16,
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
        in_channels=16,
        in_index=1,
        channels=16,
        num_convs=1,
        concat_input=False,
        dropout_ratio=0,
        num_classes=2,
        # With so few channels, plain ReLU goes dead on the foreground for some seeds.
        act_cfg=dict(type='LeakyReLU', negative_slope=0.5),
        norm_cfg=dict(type='BN'),
    ),
    train_cfg=dict(),
    test_cfg=dict(mode='whole'),
)

normalize = dict(type='Normalize', mean=[128] * 3, std=[64] * 3)
dataset = dict(
    type='CustomDataset', data_root='data/cracks', classes=('background', 'crack'), palette=[[0, 0, 0], [255, 0, 0]]
)
evaluated = dict(
    dataset,
    img_dir='img/val',
    ann_dir='ann/val',
    pipeline=[
        dict(type='LoadImageFromFile'),
        dict(
            type='MultiScaleFlipAug',
            img_scale=(96, 96),
            transforms=[
                dict(type='Resize', keep_ratio=False),
                dict(type='RandomFlip'),
                normalize,
                dict(type='ImageToTensor', keys=['img']),
                dict(type='Collect', keys=['img']),
            ],
        ),
    ],
)
data = dict(
    samples_per_gpu=4,
    workers_per_gpu=1,
    train=dict(
        dataset,
        img_dir='img/train',
        ann_dir='ann/train',
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(type='RandomCrop', crop_size=crop_size),
            dict(type='RandomFlip', prob=0.5),
            normalize,
            dict(type='DefaultFormatBundle'),
            dict(type='Collect', keys=['img', 'gt_semantic_seg']),
        ],
    ),
    val=evaluated,
    test=evaluated,
)

optimizer = dict(type='Adam', lr=0.01)
optimizer_config = dict()
lr_config = dict(policy='fixed')
runner = dict(type='IterBasedRunner', max_iters=90)
evaluation = dict(interval=30, metric='mIoU', pre_eval=True)
checkpoint_config = dict(by_epoch=False, interval=90)
log_config = dict(interval=30, hooks=[dict(type='TextLoggerHook', by_epoch=False)])
dist_params = dict(backend='nccl')
log_level = 'INFO'
load_from = resume_from = None
workflow = [('train', 1)]
