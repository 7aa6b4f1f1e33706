"""Finding the label maps of a sample or a batch, in whatever the user's code has packed them."""

from __future__ import annotations

import re
from typing import Any, Callable, Iterator, Mapping, NamedTuple

import numpy as np

from mmseg_guard.core.dataset import Pair
from mmseg_guard.labels.validity import as_array
from mmseg_guard.openmmlab.samples import BatchLabels, on_cpu

_BUILT_IN_KEY = re.compile('(?:gt_seg_map|gt_semantic_seg|gt_sem_seg)(.*)')
_OTHER_KEYS = ('label', 'labels', 'mask', 'masks', 'target', 'targets', 'gt_seg', 'seg_label', 'data_samples')


class PackedLabels(NamedTuple):
    # What its key has after the stock one, such as '_from'. Empty for the usual map.
    name: str
    # An array or a tensor. For a batch of mmseg 0.x, a list of tensors.
    value: Any
    # The sample or batch that holds it, and may name its files.
    holder: Any
    replace: Callable[[Any], None]


def _is_container(value: Any) -> bool:
    return type(value).__name__ == 'DataContainer'


def _is_data_element(value: Any) -> bool:
    return hasattr(value, 'metainfo') and hasattr(value, 'items')


def _found(name: str, holder: Any, key: str, value: Any) -> PackedLabels:
    if _is_container(value):
        return PackedLabels(name, value.data, holder, lambda new: setattr(value, '_data', new))
    if _is_data_element(value):
        # PixelData refuses a new shape, and stores what it is given under this name.
        return PackedLabels(name, value.data, holder, lambda new: vars(value).update(data=new))
    return PackedLabels(name, value, holder, lambda new: holder.__setitem__(key, new))


def _walk(holder: Any, name_of: Callable[[str, Any], str | None], depth: int = 0) -> Iterator[PackedLabels]:
    if isinstance(holder, Mapping) or _is_data_element(holder):
        for key, value in list(holder.items()):
            name = name_of(key, value) if isinstance(key, str) and value is not None else None
            if name is not None:
                yield _found(name, holder, key, value)
            elif depth < 4:
                yield from _walk(value, name_of, depth + 1)
    elif isinstance(holder, (list, tuple)) and depth < 4:
        for member in holder:
            yield from _walk(member, name_of, depth + 1)


def _built_in_name(key: str, value: Any) -> str | None:
    match = _BUILT_IN_KEY.fullmatch(key)
    has_pixels = hasattr(value, 'shape') or _is_container(value) or _is_tensor_list(value)
    return match.group(1) if match and has_pixels else None


def _is_tensor_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and bool(value) and hasattr(value[0], 'dtype')


def _other_name(key: str, value: Any) -> str | None:
    first = value[0] if _is_tensor_list(value) else value
    return '' if key in _OTHER_KEYS and 'int' in str(getattr(first, 'dtype', '')) and first.ndim >= 2 else None


def label_maps(packed: Any) -> list[PackedLabels]:
    """Those under mmseg's keys or, where there are none, integer arrays under the usual other names."""
    return list(_walk(packed, _built_in_name)) or list(_walk(packed, _other_name))


def labels_in(sample: Any, name: str = '') -> np.ndarray | None:
    """The class map of a sample at any point of a pipeline, packed or not."""
    value = next((found.value for found in label_maps(sample) if found.name == name), None)
    return None if value is None else as_array(value[0] if isinstance(value, (list, tuple)) else value)


def paint(found: PackedLabels, labels: np.ndarray) -> None:
    """Put ``labels`` in place of a sample's map, stretched to its size and with every value kept."""
    height, width = found.value.shape[-2:]
    rows, columns = (np.arange(new) * old // new for new, old in zip((height, width), labels.shape))
    plane = labels[np.ix_(rows, columns)].astype(np.int64)
    lost = np.setdiff1d(labels, plane)[: plane.size]
    plane.flat[: lost.size] = lost
    painted = np.broadcast_to(plane, found.value.shape).copy()
    is_tensor = hasattr(found.value, 'new_tensor')
    found.replace(found.value.new_tensor(painted) if is_tensor else painted.astype(found.value.dtype))


def _text(value: Any) -> str:
    """Change detection names two images."""
    value = value[0] if isinstance(value, (list, tuple)) and value else value
    return value if isinstance(value, str) else ''


def _metas(holder: Any, total: int) -> list[Any]:
    """For each sample, what names its files."""
    if _is_data_element(holder):
        return [holder.metainfo]
    metas = holder.get('img_metas')
    if _is_container(metas):
        return [meta for chunk in metas.data for meta in chunk]
    if isinstance(metas, (list, tuple)):
        return list(metas)
    columns = {key: value for key, value in (metas or holder).items() if isinstance(value, (list, tuple))}
    return [{key: value[row] for key, value in columns.items() if len(value) == total} for row in range(total)]


def batch_samples(batch: Any) -> Iterator[BatchLabels]:
    """The label maps of a batch that is still on the CPU."""
    for found in label_maps(batch):
        if _is_data_element(found.holder):
            planes = [on_cpu(found.value)]
        elif isinstance(found.value, (list, tuple)) and not _is_container(found.holder.get('img_metas')):
            planes = [on_cpu(member) for member in found.value]
        else:
            chunks = found.value if isinstance(found.value, (list, tuple)) else [found.value]
            planes = [plane for chunk in chunks for plane in on_cpu(chunk)]
        metas = _metas(found.holder, len(planes))
        for plane, meta in zip(planes, metas if len(metas) == len(planes) else [{}] * len(planes)):
            image = _text(meta.get('img_path') or meta.get('filename')) or None
            # Only mmcv 1.x stacks samples of unequal size, from a DataContainer.
            was_stacked = isinstance(found.value, list) and _is_container(found.holder.get('img_metas'))
            sizes = (*meta.get('img_shape', ())[:2], *meta.get('pad_shape', ())[:2]) if was_stacked else ()
            yield BatchLabels(plane, Pair(_text(meta.get(f'seg_map_path{found.name}')), image), sizes, found.name)
