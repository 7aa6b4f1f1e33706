# mmseg 0.x, four classes, images smaller than the crop. Run it from the folder that `mmseg-guard demo` writes.
_base_ = ['_base_/cracks_mmseg0.py', '_base_/guard.py']

shapes = dict(
    data_root='data/shapes',
    classes=('background', 'disc', 'square', 'oval'),
    palette=[[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255]],
)
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(type='RandomCrop', crop_size=(64, 64)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='Normalize', mean=[128] * 3, std=[64] * 3),
    dict(type='SafePad', size=(64, 64), num_classes=4),
    dict(type='DefaultFormatBundle'),
    dict(type='Collect', keys=['img', 'gt_semantic_seg']),
]

model = dict(decode_head=dict(num_classes=4))
data = dict(train=dict(shapes, pipeline=train_pipeline), val=shapes, test=shapes)
