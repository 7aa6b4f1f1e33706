# mmseg 0.x, two classes, masks of 0 and 255. Run it from the folder that `mmseg-guard demo` writes.
_base_ = ['_base_/cracks_mmseg0.py', '_base_/guard.py']

train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    # Evaluation follows this step, in training and in tools/test.py.
    dict(type='BinarizeMask'),
    dict(type='RandomCrop', crop_size=(64, 64)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='Normalize', mean=[128] * 3, std=[64] * 3),
    dict(type='DefaultFormatBundle'),
    dict(type='Collect', keys=['img', 'gt_semantic_seg']),
]
data = dict(train=dict(pipeline=train_pipeline))
