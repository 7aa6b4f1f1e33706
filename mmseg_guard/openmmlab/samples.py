"""The dict that passes down a pipeline, as mmseg 0.x and 1.x spell it."""

from __future__ import annotations

import os
from typing import Any, Dict

from mmseg_guard.core.dataset import Pair

Results = Dict[str, Any]

LABEL_KEYS = ('gt_seg_map', 'gt_semantic_seg')
_NOT_CLASS_MAPS = ('gt_depth_map', 'gt_edge_map')
_MASK_PATH = 'seg_map_path'
# What a dataset gives its pipeline.
_STARTING_KEYS = (
    *('img_path', _MASK_PATH, 'reduce_zero_label', 'sample_idx', 'label_map'),
    *('img_info', 'ann_info', 'img_prefix', 'seg_prefix'),
)


def label_keys(results: Results) -> list[str]:
    """The keys that hold a class map."""
    listed = dict.fromkeys([*LABEL_KEYS, *results.get('seg_fields', ())])
    return [key for key in listed if results.get(key) is not None and key not in _NOT_CLASS_MAPS]


def first_path(value: Any) -> str:
    """Empty for what is no path. Change detection names two images, and the first stands for both."""
    if isinstance(value, str):
        return value
    if isinstance(value, (list, tuple)) and value:
        return first_path(value[0])
    return str(value) if isinstance(value, os.PathLike) else ''


def _in_folder(folder: str | None, name: str | None) -> str:
    return os.path.join(folder or '', name) if name else ''


def pair_of(results: Results, map_name: str = '') -> Pair:
    """The files of a sample. Empty paths where it does not say."""
    if 'ann_info' in results or 'img_info' in results:
        mask = _in_folder(results.get('seg_prefix'), results.get('ann_info', {}).get('seg_map'))
        image = _in_folder(results.get('img_prefix'), results.get('img_info', {}).get('filename'))
    else:
        mask = first_path(results.get(_MASK_PATH + map_name))
        image = first_path(results.get('img_path'))
    return Pair(mask, image or None)


def more_map_names(results: Results) -> list[str]:
    """The names of the other masks that a dataset lists for a sample, such as '_from' and '_to'."""
    keys = [key for key, path in results.items() if key.startswith(f'{_MASK_PATH}_') and isinstance(path, str)]
    return [key[len(_MASK_PATH) :] for key in keys]


def restarted(results: Results) -> Results:
    """The sample as it was before the first step."""
    start = {key: results[key] for key in _STARTING_KEYS if key in results}
    return {**start, 'seg_fields': []}
