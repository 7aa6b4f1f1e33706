"""What the new pipelines of mmseg 0.x and 1.x have in common."""

from __future__ import annotations

import os
from typing import Any, NamedTuple, Sequence

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.init.recipe import Recipe
from mmseg_guard.rules.shared.images import LEAST_CONTRAST

IGNORE_INDEX = 255
# Upstream's usual range of random scales, and the most of a crop that it lets one class fill.
SCALE_RANGE, _LARGEST_CLASS_SHARE = (0.5, 2.0), 0.75
_VALIDATIONS_PER_RUN = 10
# Steps that we write anew, or that were there for the base's own data.
_REPLACED = (
    'Load', 'Resize', 'RandomResize', 'RandomChoiceResize', 'RandomCrop', 'RandomFlip', 'PhotoMetricDistortion',
    'Normalize', 'Pad', 'SafePad', 'Pack', 'DefaultFormatBundle', 'Collect', 'ImageToTensor', 'ToTensor',
    'BinarizeMask', 'RemapLabels', 'LabelCheck', 'RandomRotFlip', 'Albu', 'ConcatCDInput',
)  # fmt: skip


class BaseNormalization(NamedTuple):
    mean: Sequence[float] | None
    std: Sequence[float] | None
    # Whether these are in the order RGB.
    is_rgb: bool


def train_steps(dataset: Any) -> list[dict[str, Any]]:
    """Those of the first dataset inside any wrappers."""
    while dataset:
        if isinstance(dataset, (list, tuple)):
            dataset = dataset[0]
        elif dataset.get('dataset') or dataset.get('datasets'):
            dataset = dataset.get('dataset') or dataset['datasets']
        else:
            return list(dataset.get('pipeline') or ())
    return []


def augmentations(recipe: Recipe, base_dataset: Any) -> list[dict[str, Any]]:
    """Crop, flip and colours, and then the base's other steps: PIDNet cannot train without its GenerateEdge."""
    steps = [
        dict(type='RandomCrop', crop_size=recipe.sizes.crop, cat_max_ratio=_LARGEST_CLASS_SHARE),
        dict(type='RandomFlip', prob=0.5),
    ]
    # It clips to 8 bits, and needs three bands.
    if not recipe.loader and min(recipe.std) >= LEAST_CONTRAST:
        steps.append(dict(type='PhotoMetricDistortion'))
    for step in train_steps(base_dataset):
        if type_name(step).startswith(_REPLACED):
            continue
        steps.append(dict(step))
        if 'seg_pad_val' in step:
            steps[-1]['seg_pad_val'] = IGNORE_INDEX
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
    return max(1, iterations // _VALIDATIONS_PER_RUN)
