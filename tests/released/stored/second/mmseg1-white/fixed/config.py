# Written by mmseg-guard fix (format 1).
# binary-mask-255: read 255 as class 1
_base_ = ['../mine.py']

train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(type='BinarizeMask'),
            dict(type='PackSegInputs'),
        ],
    ),
)
val_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(type='BinarizeMask'),
            dict(type='PackSegInputs'),
        ],
    ),
)
custom_imports = dict(imports=['mmseg_guard'])
