# Written by mmseg-guard fix (format 1).
# label-overflow: read 1000 as unlabelled
_base_ = ['../mine.py']

train_dataloader = dict(
    dataset=dict(data_prefix=dict(seg_map_path='<project>/fixed/masks/train')),
)
val_dataloader = dict(
    dataset=dict(data_prefix=dict(seg_map_path='<project>/fixed/masks/train')),
)
