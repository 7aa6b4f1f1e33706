"""What bare numbers look like: ids, display values, the brightness of colours, raw Cityscapes ids, or noise.

These know nothing of a run, so the planner, `init` and the help for plain PyTorch all ask them.
"""

from __future__ import annotations

import functools
import math
from typing import Collection, Iterable, Mapping, Sequence

from mmseg_guard.labels.mapping import Stored

# White in an 8-bit and in a 16-bit file.
WHITES = (255, 2**16 - 1)
# The raw Cityscapes id of each train id, in order. The other raw ids are void.
RAW_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
# Road, sidewalk, building, vegetation, sky and car fill most of a street scene.
_STREET_RAW_IDS = (7, 8, 11, 21, 23, 26)
# Raw ids that are no train id cover at least this share. Less may be a few wrong pixels.
_LEAST_RAW_SHARE = 0.01
# A sample of Cityscapes may lack its two rarest classes.
_NEARLY_ALL_RAW_IDS = len(RAW_IDS) - 2
# Ids with a smaller common factor than this may share it by chance.
_LEAST_DISPLAY_FACTOR = 5
# Whole numbers that lie closer than this fit almost any even spacing.
_LEAST_WHOLE_STEP = 3
# How far a fraction may lie from its place in an even spacing, in steps.
_FRACTION_TOLERANCE = 0.05
# JPEG tints a black and white picture by up to this many levels.
_MOST_TINT = 40
# Noise leaves most pixels this close to black or to white.
_NEAR_BLACK, _NEAR_WHITE = 16, 240
# Noise and soft edges spread few pixels over many greys. Classes put many pixels on few.
_MOST_GREY_CLASSES, _MOST_EDGE_SHARE = 8, 1 / 7
# How far noise moves most pixels.
NOISE_REACH = 48
# In a lossy file, a level above this is white.
NOISY_WHITE = 223
# No single level of noise that lies so far from its true value covers this share.
_LEAST_PEAK_SHARE = 0.002


def voc_color(index: int) -> tuple[int, ...]:
    """The PASCAL VOC palette, which LabelMe and CVAT use too: the id's bits are dealt out to the three channels."""
    color = [0, 0, 0]
    for bit in range(9):
        turn, channel = divmod(bit, 3)
        if index & (1 << bit):
            color[channel] += 128 >> turn
    return tuple(color)


def voc_palette(num_classes: int) -> list[tuple[int, ...]]:
    return [voc_color(index) for index in range(min(num_classes, 256))]


def brightness_ids(levels: Collection[float], colors: Sequence[Sequence[int]]) -> dict[float, int]:
    """The index of each level's colour, if all levels are the brightness of one colour each. Otherwise empty."""
    greys = [0.299 * color[0] + 0.587 * color[1] + 0.114 * color[2] for color in colors if len(color) == 3]
    ids = {}
    for level in sorted(levels):
        matches = [index for index, grey in enumerate(greys) if abs(grey - level) < 1]
        if len(matches) != 1:
            return {}
        ids[level] = matches[0]
    return ids if len(set(ids.values())) == len(levels) > 1 else {}


def common_factor(levels: Iterable[float]) -> int:
    return functools.reduce(math.gcd, map(int, levels), 0)


def are_ids(levels: Sequence[float]) -> bool:
    """Whether these count the classes, maybe with gaps. 0, 50, 100 do not: they were chosen for the eye."""
    if not all(level in range(255) for level in levels):
        return False
    if not levels or max(levels) < 2 * len(levels):
        return True
    # A sample of a dataset such as Cityscapes may lack many of its ids.
    return max(levels) <= RAW_IDS[-1] and common_factor(levels) < _LEAST_DISPLAY_FACTOR


def ranked_ids(levels: Sequence[float], num_ids: int) -> dict[float, int]:
    """The rank of each of these sorted levels, if there is one level per id. Otherwise empty."""
    if len(levels) != num_ids:
        return {}
    return {level: rank for rank, level in enumerate(levels)}


def divided_ids(levels: Sequence[float], num_ids: int) -> dict[float, int]:
    """These sorted levels divided by their common factor, if they have one and that gives ids. Otherwise empty."""
    if len(levels) < 2 or not all(level in range(2**16) for level in levels):
        return {}
    factor = common_factor(levels)
    if factor <= 1 or levels[-1] // factor >= num_ids:
        return {}
    return {level: int(level) // factor for level in levels}


def evenly_spaced_ids(levels: Sequence[float], num_ids: int) -> dict[float, int]:
    """The id of each of these sorted levels, if they are ids times one factor and the highest is the last id."""
    if len(levels) < 2:
        return {}
    step = levels[-1] / (num_ids - 1)
    are_whole = all(level % 1 == 0 for level in levels)
    if step <= 0 or (are_whole and step < _LEAST_WHOLE_STEP):
        return {}
    ids = {level: round(level / step) for level in levels}
    tolerance = 1 if are_whole else step * _FRACTION_TOLERANCE
    fit = all(abs(level - index * step) < tolerance for level, index in ids.items())
    are_distinct = len(set(ids.values())) == len(levels)
    most_are_held = 2 * len(levels) > num_ids
    return ids if fit and are_distinct and most_are_held and common_factor(ids.values()) == 1 else {}


def has_cityscapes_names(names: Sequence[str]) -> bool:
    return tuple(names[:3]) == ('road', 'sidewalk', 'building')


def is_street_scene(pixels: Mapping[float, int]) -> bool:
    """Whether most pixels have the raw Cityscapes id of something large."""
    return 2 * sum(pixels.get(raw, 0) for raw in _STREET_RAW_IDS) > sum(pixels.values())


def are_raw_cityscapes_ids(pixels: Mapping[float, int], num_classes: int, names: Sequence[str]) -> bool:
    """Any 255 means that some masks are converted already, and the table would scramble those."""
    illegal = [level for level in pixels if level >= len(RAW_IDS)]
    if num_classes != len(RAW_IDS) or len(illegal) < 2 or not set(pixels) <= set(range(RAW_IDS[-1] + 1)):
        return False
    if sum(pixels[level] for level in illegal) < _LEAST_RAW_SHARE * sum(pixels.values()):
        return False
    # A dataset with 25 classes of its own shows neither nearly all of the table's ids, nor the table's gaps.
    has_nearly_all = len(set(RAW_IDS) & set(pixels)) >= _NEARLY_ALL_RAW_IDS
    has_the_gaps = len(illegal) > 2 and all(raw in RAW_IDS for raw in pixels if raw >= RAW_IDS[0])
    return has_nearly_all or has_the_gaps or has_cityscapes_names(names) or is_street_scene(pixels)


def is_two_level(pixels: Mapping[Stored, int]) -> bool:
    """Whether these are black and white with noise or soft edges, or probabilities."""
    if any(max(key.rgb) - min(key.rgb) > _MOST_TINT for key in pixels):
        return False
    greys = {key: key.rgb[1] for key in pixels if not math.isnan(key.rgb[1])}
    highest = max(greys.values(), default=0)
    if highest <= 1:
        return any(0 < grey < 1 for grey in greys.values())
    between = [pixels[key] for key, grey in greys.items() if _NEAR_BLACK < grey < _NEAR_WHITE]
    are_edges = len(between) > _MOST_GREY_CLASSES and sum(between) < _MOST_EDGE_SHARE * sum(pixels.values())
    return are_edges and highest >= _NEAR_WHITE


def classes_in_bands(keys: Iterable[Stored]) -> int:
    """The class count, if there is one band of 0 and 1 per class. Otherwise 0. A pixel in no band is a background."""
    values = [key.value for key in keys if isinstance(key.value, tuple)]
    if not any(map(any, values)) or any(sum(value) > 1 for value in values):
        return 0
    has_background = not all(map(any, values))
    return len(values[0]) + has_background


def noise_peaks(pixels: Mapping[Stored, int]) -> list[tuple[float, ...]]:
    """The colours round which the pixels of lossy masks pile up, the darkest first."""
    least = _LEAST_PEAK_SHARE * sum(pixels.values())
    peaks: list[tuple[float, ...]] = []
    for key in sorted(pixels, key=pixels.__getitem__, reverse=True):
        if pixels[key] < least:
            break
        distances = (max(abs(own - other) for own, other in zip(key.rgb, peak)) for peak in peaks)
        if all(distance > NOISE_REACH for distance in distances):
            peaks.append(key.rgb)
    return sorted(peaks, key=sum)
