"""Readings of labels that are out of range: display values, grey levels of colours, a void id, one class more."""

from __future__ import annotations

import functools
import math
from typing import Collection, Sequence

from mmseg_guard.common.wording import values_text
from mmseg_guard.core.model import Contract

OUT_OF_RANGE = 'a label is neither a class nor the ignore value'
BACKGROUND_NAMES = frozenset(('background', '_background_', '__background__', 'bg', 'backg', 'back_ground', '背景'))
VOID_NAMES = frozenset(('void', 'ignore', 'ignored', 'unlabelled', 'unlabeled', '__ignore__'))
_MANY_VALUES = 12


def starts_with_background(names: Sequence[str]) -> bool:
    return bool(names) and names[0].strip().lower() in BACKGROUND_NAMES


def voc_color(index: int) -> tuple[int, ...]:
    """The PASCAL VOC palette, which LabelMe and CVAT use too: the id's bits are dealt out to the three channels."""
    return tuple(sum((index >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3))


def brightness_ids(levels: Collection[float], colors: Sequence[Sequence[int]]) -> dict[float, int]:
    """The index of each level's colour, if all levels are the brightness of one colour each. Otherwise empty."""
    greys = [0.299 * color[0] + 0.587 * color[1] + 0.114 * color[2] for color in colors if len(color) == 3]
    matches = {level: [index for index, grey in enumerate(greys) if abs(grey - level) < 1] for level in sorted(levels)}
    found = {level: indexes[0] for level, indexes in matches.items() if len(indexes) == 1}
    return found if len(set(found.values())) == len(levels) > 1 else {}


def display_mapping(labels: Collection[int], contract: Contract) -> dict[int, int]:
    """The class of each label, if the labels look spread out to be seen (0/127, 0/40/80). Otherwise empty."""
    levels = sorted(label for label in labels if label != contract.ignore_index)
    if 1 in levels or not levels or levels[0] < 0:
        return {}
    if len(levels) + 1 == contract.num_classes and 255 in labels and 255 not in levels:
        levels.append(255)
    if len(levels) == contract.num_classes:
        return {level: rank for rank, level in enumerate(levels) if level != rank}
    stride = functools.reduce(math.gcd, levels)
    if len(levels) > 2 and stride > 1 and levels[-1] // stride < contract.num_classes:
        return {level: level // stride for level in levels if level}
    return {}


def advice_without_config(labels: Sequence[float], contract: Contract) -> str:
    """Advice for plain PyTorch, from the distinct labels of one sample."""
    strays = [label for label in labels if not contract.allows(label)]
    if not strays or any(label % 1 or math.isinf(label) for label in labels):
        return 'labels must be whole class ids: resize them with nearest-neighbour, and do not scale or normalise them'
    if len(strays) > _MANY_VALUES:
        return (
            'so many values suggest a JPEG mask or a bilinear resize: keep masks as PNG, and resize with '
            'nearest-neighbour\nfor two classes, use labels = (labels > 127), which gives 0 and 1 (never 0 and 255)'
        )
    ids = [int(label) for label in labels]
    voc = [voc_color(index) for index in range(min(contract.num_classes, 256))]
    greys = brightness_ids([label for label in ids if label != contract.ignore_index], voc)
    mapping = {level: index for level, index in greys.items() if level != index} or display_mapping(ids, contract)
    readings = (
        [f'if these are display values or the brightness of colours, map them to ids: {mapping}'] if mapping else []
    )
    void = f'set those pixels to {contract.ignore_index}, or ' if contract.ignore_index is not None else ''
    readings.append(f'if {values_text(strays)} means "unlabelled", {void}make it the ignore_index of your loss')
    if strays == [contract.num_classes]:
        readings.append(
            f'if it is a class, use {contract.num_classes + 1} classes (background counts); '
            'if ids start at 1, subtract 1'
        )
    return '\n'.join(readings)
