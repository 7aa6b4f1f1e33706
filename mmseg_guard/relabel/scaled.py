"""Finding masks that were scaled each to its own maximum, as ``mask / mask.max()`` and matplotlib's ``imsave`` do.

The highest class of each mask then becomes the same value, whichever class it is.
"""

from __future__ import annotations

import collections
from typing import Collection, NamedTuple, Sequence

from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.dataset import DatasetMasks
from mmseg_guard.relabel.guesses import WHITES

# The ends of matplotlib's default colour map. Its releases round the blue of the upper end in two ways.
_VIRIDIS_BOTTOM, _VIRIDIS_TOPS = (68, 1, 84), ((253, 231, 36), (253, 231, 37))
# A small split may hold the last class in all its masks by chance, if that is at least this likely.
_LEAST_CHANCE = 0.01


class ScaledMasks(NamedTuple):
    dataset: DatasetMasks
    # What the background and the highest class of each mask have become.
    bottom: Stored
    top: Stored
    # Those that hold more than the background.
    masks: int


def _files_by_values(dataset: DatasetMasks) -> collections.Counter[frozenset[Stored]]:
    """How many masks hold each set of values. Masks of one value, lossy masks and no-data values say nothing."""
    files: collections.Counter[frozenset[Stored]] = collections.Counter()
    for group in dataset.groups:
        if group.storage.lossy:
            continue
        for keys, number in group.value_sets().items():
            held = frozenset(key for key in keys if key.rgb[0] >= 0)
            if len(held) > 1:
                files[held] += number
    return files


def _could_end_at(highest_id: int, levels: Collection[float], top: float) -> bool:
    """Whether these levels can be ids up to ``highest_id``, scaled so that it is ``top``."""
    step = top / highest_id
    # Scaling may round or cut off, and may have gone through 8 bits.
    return all(abs(level - step * round(level / step)) < top / 255 for level in levels)


def _numbers_look_scaled(sets: Collection[frozenset[Stored]], top: float, dataset: DatasetMasks) -> bool:
    """Whether every mask can be scaled ids, and some mask can end at another class than the last."""
    between = {key.number for keys in sets for key in keys} - {0, top}
    has_top_of_a_scale = top in WHITES or (top == 1 and bool(between))
    if not has_top_of_a_scale or any(level is None or dataset.label(level) is not None for level in between):
        return False
    last_id, is_ambiguous = dataset.num_ids - 1, False
    for keys in sets:
        levels = [key.number or 0 for key in keys]
        lowest_end = next((end for end in range(1, last_id + 1) if _could_end_at(end, levels, top)), None)
        if lowest_end is None:
            return False
        is_ambiguous |= lowest_end < last_id
    return is_ambiguous


def _scaled_alone(dataset: DatasetMasks) -> ScaledMasks | None:
    files = _files_by_values(dataset)
    if not files:
        return None
    by_brightness = sorted(frozenset.union(*files), key=lambda key: sum(key.rgb))
    bottom, top = by_brightness[0], by_brightness[-1]
    if not all(top.plain in {key.plain for key in keys} for keys in files):
        return None
    if top.number is None:
        is_viridis = top.rgb in _VIRIDIS_TOPS and bottom.rgb == _VIRIDIS_BOTTOM
        looks_scaled = is_viridis and any(len(keys) < dataset.num_classes for keys in files) and len(files) > 1
    else:
        looks_scaled = bottom.number == 0 and _numbers_look_scaled(files, top.number, dataset)
    return ScaledMasks(dataset, bottom, top, sum(files.values())) if looks_scaled else None


def _may_be_chance(found: ScaledMasks, others: Sequence[DatasetMasks]) -> bool:
    """Whether larger splits show that the top value is a class like any other, and so common that all may hold it."""
    with_top = masks = 0
    for other in others:
        for keys, files in _files_by_values(other).items():
            masks += files
            if found.top.plain in {key.plain for key in keys}:
                with_top += files
    if masks < found.masks or with_top == masks:
        return False
    return bool((with_top / masks) ** found.masks >= _LEAST_CHANCE)


def find_scaled_masks(datasets: Sequence[DatasetMasks]) -> ScaledMasks | None:
    """With two classes, scaling does no harm."""
    for dataset in datasets:
        found = _scaled_alone(dataset) if dataset.num_classes > 2 else None
        if found and not _may_be_chance(found, [other for other in datasets if other is not dataset]):
            return found
    return None
