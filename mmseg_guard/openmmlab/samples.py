"""The dict that passes down a pipeline, as mmseg 0.x and 1.x spell it."""

from __future__ import annotations

import os
from typing import Any, Dict, NamedTuple

import numpy as np

from mmseg_guard.core.dataset import Pair
from mmseg_guard.errors import Unknown
from mmseg_guard.labels.validity import as_array

Results = Dict[str, Any]
LABEL_KEYS = ('gt_seg_map', 'gt_semantic_seg')
_NOT_CLASS_MAPS = ('gt_depth_map', 'gt_edge_map')
# What a dataset gives its pipeline.
_STARTING_KEYS = (
    *('img_path', 'seg_map_path', 'reduce_zero_label', 'sample_idx', 'label_map'),
    *('img_info', 'ann_info', 'img_prefix', 'seg_prefix'),
)


def label_keys(results: Results) -> list[str]:
    listed = dict.fromkeys([*LABEL_KEYS, *results.get('seg_fields', ())])
    return [key for key in listed if results.get(key) is not None and key not in _NOT_CLASS_MAPS]


def pair_of(results: Results, map_name: str = '') -> Pair:
    """Empty paths where the sample does not say."""
    if 'ann_info' in results or 'img_info' in results:
        mask, image = results.get('ann_info', {}).get('seg_map'), results.get('img_info', {}).get('filename')
        return Pair(
            os.path.join(results.get('seg_prefix') or '', mask) if mask else '',
            os.path.join(results.get('img_prefix') or '', image) if image else None,
        )
    mask, image = results.get(f'seg_map_path{map_name}'), results.get('img_path')
    # Change detection has two images. The first stands for both.
    image = image[0] if isinstance(image, (list, tuple)) and image else image
    return Pair(str(mask or ''), str(image) if isinstance(image, (str, os.PathLike)) else None)


def more_map_names(results: Results) -> list[str]:
    """The names of the other masks that a dataset lists for a sample, such as '_from' and '_to'."""
    stock = 'seg_map_path'
    return [key[len(stock) :] for key, path in results.items() if key.startswith(f'{stock}_') and isinstance(path, str)]


def restarted(results: Results) -> Results:
    """The sample as it was before the first step."""
    return {**{key: results[key] for key in _STARTING_KEYS if key in results}, 'seg_fields': []}


class BatchLabels(NamedTuple):
    """One label map of a batch."""

    labels: np.ndarray
    pair: Pair
    # For 0.x: the (height, width) that it had before mmcv stacked the batch.
    own_size: tuple[int, ...] = ()
    map_name: str = ''


def on_cpu(tensor: Any) -> np.ndarray:
    if getattr(tensor, 'is_cuda', False):
        raise Unknown('the labels are on the GPU already, and reading them would wait for it')
    return as_array(tensor)
