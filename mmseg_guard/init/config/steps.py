"""What the new pipelines of mmseg 0.x and 1.x have in common."""

from __future__ import annotations

import os
from typing import Any

from mmseg_guard.init.recipe import Recipe

# Steps that we write anew, or that were there for the base's own data.
_REPLACED = (
    'Load', 'Resize', 'RandomResize', 'RandomChoiceResize', 'RandomCrop', 'RandomFlip', 'PhotoMetricDistortion',
    'Normalize', 'Pad', 'SafePad', 'Pack', 'DefaultFormatBundle', 'Collect', 'ImageToTensor', 'ToTensor',
    'BinarizeMask', 'RemapLabels', 'LabelCheck', 'RandomRotFlip', 'Albu', 'ConcatCDInput',
)  # fmt: skip


def train_steps(dataset: Any) -> list[dict[str, Any]]:
    """Those of the first dataset inside any wrappers."""
    if isinstance(dataset, (list, tuple)):
        return train_steps(dataset[0])
    inner = (dataset or {}).get('dataset') or (dataset or {}).get('datasets')
    return train_steps(inner) if inner else list((dataset or {}).get('pipeline') or ())


def augmentations(recipe: Recipe, base_dataset: Any) -> list[dict[str, Any]]:
    """Crop, flip and colours, and then the base's other steps: PIDNet cannot train without its GenerateEdge."""
    steps = [
        dict(type='RandomCrop', crop_size=recipe.sizes.crop, cat_max_ratio=0.75),
        dict(type='RandomFlip', prob=0.5),
    ]
    if not recipe.loader:
        # It clips to 8 bits, and needs three bands.
        steps.append(dict(type='PhotoMetricDistortion'))
    for step in train_steps(base_dataset):
        if not str(step.get('type')).rpartition('.')[2].startswith(_REPLACED):
            steps.append({**step, 'seg_pad_val': 255} if 'seg_pad_val' in step else step)
    return steps


def image_loader(recipe: Recipe) -> dict[str, Any]:
    return dict(type='LoadImageFromFile', **recipe.loader)


def batch_size(recipe: Recipe, wanted: int) -> int:
    """At least two, for the heads that have BatchNorm after global pooling."""
    return max(2, min(wanted, recipe.train_images))


def from_root(recipe: Recipe, folder: str) -> str:
    """mmseg joins a relative folder to data_root, and leaves an absolute one alone."""
    root = os.path.join(recipe.root, '')
    return folder[len(root) :] if os.path.join(folder, '').startswith(root) else folder


def scaled(iterations: int, old: int, new: int) -> int:
    """A moment of a schedule of ``old`` iterations, in a schedule of ``new``."""
    return round(iterations * new / old)


def validation_interval(iterations: int) -> int:
    return max(1, iterations // 10)
