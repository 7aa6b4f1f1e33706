"""Two classes, and masks that hold 255: it may be the foreground, or mean "unlabelled"."""

from __future__ import annotations

import enum
from typing import Callable, Collection, Iterable, NamedTuple

from mmseg_guard.data.groups import MaskGroup, distinct_groups
from mmseg_guard.labels.mapping import Stored


class White(enum.Enum):
    """What 255 is in one split."""

    # It is absent, or lies beside class 1 in one mask.
    VOID = enum.auto()
    # It takes the corners of its masks, and other masks hold class 1.
    BORDER = enum.auto()
    UNCLEAR = enum.auto()
    # Most masks use it, where the others use 1.
    LIKELY_FOREGROUND = enum.auto()
    FOREGROUND = enum.auto()


class Holders(NamedTuple):
    """Counts of masks."""

    # With 255 beside another value.
    white: int
    ones: int
    both: int
    white_corners: int
    all_white: int


def holders(groups: Iterable[MaskGroup], number_of: Callable[[MaskGroup, Stored], float | None]) -> Holders:
    white = ones = both = corners = all_white = 0
    for group in distinct_groups(groups):
        corners += group.void_corners
        for keys, files in group.value_sets().items():
            held: Collection[float | None] = {number_of(group, key) for key in keys}
            white += files * (255 in held and len(keys) > 1)
            all_white += files * (255 in held and len(keys) == 1)
            ones += files * (1 in held)
            both += files * (255 in held and 1 in held)
    return Holders(white, ones, both, corners - all_white, all_white)


def judge_white(split: Holders, run: Holders) -> White:
    # Beside masks that hold class 1, a mask that is wholly 255 is a tile with no data.
    if not (split.white or (split.all_white and not run.ones)) or (split.ones and run.both):
        return White.VOID
    # An object seldom takes a corner of nearly every picture. A no-data border does, and so does a turned tile's fill.
    if run.ones and split.white_corners >= 0.9 * split.white:
        return White.BORDER if split.ones else White.UNCLEAR
    if run.both:
        return White.UNCLEAR
    if not split.ones:
        return White.FOREGROUND
    return White.LIKELY_FOREGROUND if split.white >= max(2, split.ones) else White.UNCLEAR
