# Written by mmseg-guard fix (format 1).
# label-overflow: read 1000 as unlabelled
_base_ = ['../mine.py']

data = dict(
    train=dict(ann_dir='<project>/fixed/masks/train'),
    val=dict(ann_dir='<project>/fixed/masks/train'),
)
