# mmseg 1.x, two classes, masks of 0 and 255. Run it from the folder that `mmseg-guard demo` writes.
_base_ = ['_base_/cracks_mmseg1.py', '_base_/guard.py']

load = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='BinarizeMask')]
augment = [dict(type='RandomCrop', crop_size=(64, 64)), dict(type='RandomFlip', prob=0.5)]
pack = [dict(type='PackSegInputs')]

train_dataloader = dict(dataset=dict(pipeline=load + augment + pack))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=load + pack))
