"""The one walk through a sample or a batch, however mmseg 0.x, 1.x or custom code has nested it."""

from __future__ import annotations

from typing import Any, Iterator, Mapping, NamedTuple

# Far deeper than any packing, and a bound for a sample that holds itself.
_DEEPEST = 6
_IMAGE_KEYS = ('inputs', 'img')


class BatchField(NamedTuple):
    """One keyed value of a sample or a batch."""

    key: str
    value: Any
    # The dict or data sample that has this key.
    holder: Any


def is_data_container(value: Any) -> bool:
    """Whether it is mmcv 1.x's DataContainer. In a batch its data has one entry for each GPU."""
    return type(value).__name__ == 'DataContainer'


def is_data_element(value: Any) -> bool:
    """Whether it is one of mmengine's, such as SegDataSample or PixelData."""
    return hasattr(type(value), 'metainfo_keys')


def members(value: Any) -> Iterator[Any]:
    """What is left of ``value`` when its lists and DataContainers are opened."""
    if is_data_container(value):
        yield from members(value.data)
    elif isinstance(value, (list, tuple)):
        for member in value:
            yield from members(member)
    elif value is not None:
        yield value


def walk_batch(packed: Any, depth: int = 0) -> Iterator[BatchField]:
    """Every keyed value, outer ones first."""
    if depth > _DEEPEST:
        return
    if isinstance(packed, (list, tuple)):
        for member in packed:
            yield from walk_batch(member, depth + 1)
    elif isinstance(packed, Mapping) or is_data_element(packed):
        for key, value in list(packed.items()):
            if isinstance(key, str):
                yield BatchField(key, value, packed)
            yield from walk_batch(value, depth + 1)


def arrays_in(value: Any) -> list[Any]:
    """The arrays and tensors under one key."""
    opened = (member.get('data') if is_data_element(member) else member for member in members(value))
    return [member for member in opened if hasattr(member, 'ndim') and hasattr(member, 'dtype')]


def images_in(packed: Any) -> list[Any]:
    """The array or tensor of each image. A stacked batch is taken apart."""
    images = []
    for field in walk_batch(packed):
        if field.key in _IMAGE_KEYS:
            for array in arrays_in(field.value):
                is_stacked = array.ndim > 3
                images += list(array) if is_stacked else [array]
    return images


def shapes_in(packed: Any) -> list[tuple[int, ...]]:
    """The shape of every array and tensor."""
    values = [packed, *(field.value for field in walk_batch(packed))]
    return [tuple(array.shape) for value in values for array in arrays_in(value)]
