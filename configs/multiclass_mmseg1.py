# mmseg 1.x, four classes, images smaller than the crop. Run it from the folder that `mmseg-guard demo` writes.
_base_ = ['_base_/cracks_mmseg1.py', '_base_/guard.py']

shapes = dict(data_root='data/shapes', metainfo=dict(classes=('background', 'disc', 'square', 'oval')))
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(type='RandomCrop', crop_size=(64, 64)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='SafePad', size=(64, 64), num_classes=4),
    dict(type='PackSegInputs'),
]

model = dict(decode_head=dict(num_classes=4))
train_dataloader = dict(dataset=dict(shapes, pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=shapes)
