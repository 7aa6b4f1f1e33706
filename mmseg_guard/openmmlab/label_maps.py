"""Finding the label maps of a sample or a batch, in whatever the user's code has packed them."""

from __future__ import annotations

import re
from typing import Any, Iterator, NamedTuple

import numpy as np

from mmseg_guard.core.dataset import Pair
from mmseg_guard.errors import Unknown
from mmseg_guard.labels.validity import as_array, has_channels
from mmseg_guard.openmmlab.batches import (
    BatchField,
    arrays_in,
    is_data_container,
    is_data_element,
    members,
    walk_batch,
)
from mmseg_guard.openmmlab.samples import first_path

_MMSEG_KEY = re.compile('(?:gt_seg_map|gt_semantic_seg|gt_sem_seg)(.*)')
_OTHER_KEYS = ('label', 'labels', 'mask', 'masks', 'target', 'targets', 'gt_seg', 'seg_label', 'data_samples')


class PackedLabels(NamedTuple):
    """The label maps under one key."""

    # What the key has after mmseg's own, such as '_from'. Empty for the usual map.
    name: str
    field: BatchField
    arrays: list[Any]

    def replace(self, array: Any) -> None:
        """For a single sample."""
        key, value, holder = self.field
        if is_data_container(value):
            value._data = array
        elif is_data_element(value):
            # PixelData refuses a new shape, and stores what it is given under this name.
            vars(value).update(data=array)
        else:
            holder[key] = array


class BatchLabels(NamedTuple):
    """One label map of a batch."""

    labels: np.ndarray
    pair: Pair
    map_name: str = ''
    # For 0.x: the (height, width) of its image, and that which its pipeline padded it to. mmcv then stacks the batch.
    image_size: tuple[int, ...] = ()
    padded_size: tuple[int, ...] = ()


def _looks_like_labels(field: BatchField) -> bool:
    arrays = arrays_in(field.value) if field.key in _OTHER_KEYS else []
    return bool(arrays) and 'int' in str(arrays[0].dtype) and arrays[0].ndim >= 2


def label_maps(packed: Any) -> list[PackedLabels]:
    """Those under mmseg's keys or, where there are none, integer arrays under the usual other names."""
    fields, found = list(walk_batch(packed)), []
    for field in fields:
        match = _MMSEG_KEY.fullmatch(field.key)
        if match and arrays_in(field.value):
            found.append(PackedLabels(match.group(1), field, arrays_in(field.value)))
    return found or [PackedLabels('', field, arrays_in(field.value)) for field in fields if _looks_like_labels(field)]


def labels_in(sample: Any, name: str = '') -> np.ndarray | None:
    """The class map of a sample at any point of a pipeline. Those of several crops are joined, one below the other."""
    maps = [as_array(array) for found in label_maps(sample) if found.name == name for array in found.arrays]
    if not maps:
        return None
    crops = [crop for crop in maps if crop.shape == maps[0].shape]
    return np.concatenate([as_plane(crop) for crop in crops]) if len(crops) > 1 else maps[0]


def as_plane(labels: np.ndarray) -> np.ndarray:
    """H x W, or H x W x C for colours, as the integers that packing makes of them."""
    while labels.ndim > 2 and labels.shape[0] == 1:
        labels = labels[0]
    if labels.dtype.kind not in 'iu':
        with np.errstate(invalid='ignore'):
            labels = labels.astype(np.int64)
    axes_kept = 2 if has_channels(labels) else 1
    return labels.reshape(-1, *labels.shape[-axes_kept:])


def _on_cpu(tensor: Any) -> np.ndarray:
    if getattr(tensor, 'is_cuda', False):
        raise Unknown('the labels are on the GPU already, and reading them would wait for it')
    return as_array(tensor)


def _one_per_sample(found: PackedLabels) -> list[Any]:
    _, value, holder = found.field
    is_list_of_samples = isinstance(value, (list, tuple)) and not is_data_container(value[0])
    if is_data_element(holder) or is_list_of_samples:
        return found.arrays
    return [labels for stack in found.arrays for labels in stack]


def _metas(holder: Any, total: int) -> list[Any]:
    """For each of ``total`` samples, what names its files."""
    if is_data_element(holder):
        return [holder.metainfo] * total
    given = holder.get('img_metas') or holder
    if is_data_container(given) or isinstance(given, (list, tuple)):
        metas = list(members(given))
        return metas if len(metas) == total else [{}] * total
    # torch's own collate function makes a list under each key.
    columns = {key: value for key, value in given.items() if isinstance(value, (list, tuple)) and len(value) == total}
    return [{key: column[row] for key, column in columns.items()} for row in range(total)]


def batch_labels(batch: Any, may_wait: bool = False) -> Iterator[BatchLabels]:
    """The label maps of a batch. Raises ``Unknown`` for labels on the GPU, unless we ``may_wait`` for it."""
    read = as_array if may_wait else _on_cpu
    for found in label_maps(batch):
        maps = _one_per_sample(found)
        for labels, meta in zip(maps, _metas(found.field.holder, len(maps))):
            image = first_path(meta.get('img_path') or meta.get('filename'))
            pair = Pair(first_path(meta.get(f'seg_map_path{found.name}')), image or None)
            sample = BatchLabels(read(labels), pair, found.name)
            if is_data_container(found.field.value) and 'img_shape' in meta and 'pad_shape' in meta:
                sample = sample._replace(image_size=meta['img_shape'][:2], padded_size=meta['pad_shape'][:2])
            yield sample
