# mmseg 0.x: training on the data that `mmseg-guard demo` generates.
# The masks are 0/255, so on its own this config learns nothing.
_base_ = ['tiny_unet.py']

crop_size = (64, 64)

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
