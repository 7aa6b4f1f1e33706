# Written by mmseg-guard fix (format 1).
# binary-mask-255: read 255 as class 1
_base_ = ['../mine.py']

data = dict(
    train=dict(
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(type='BinarizeMask'),
            dict(type='RandomFlip', prob=0.0),
            dict(type='Normalize', mean=[128, 128, 128], std=[64, 64, 64]),
            dict(type='DefaultFormatBundle'),
            dict(type='Collect', keys=['img', 'gt_semantic_seg']),
        ],
    ),
)
custom_imports = dict(imports=['mmseg_guard'])
