"""A visible colour for each value of a mask, and the legend that explains them."""

from __future__ import annotations

import colorsys
import re
from typing import Mapping, NamedTuple, Sequence, Tuple

import numpy as np

from mmseg_guard.common.values import Value
from mmseg_guard.common.wording import value_text
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.render.html.shrink import keys_of, value_of

Colour = Tuple[int, int, int]

# Red is kept for offending pixels: no class is given it, unless its name says so.
MARK: Colour = (255, 23, 68)
IGNORED: Colour = (226, 229, 234)
LEGEND_ENTRIES = 16
# `init` names a class so where it knows only its colour.
_COLOUR_NAME = re.compile(r'color_(\d{1,3})_(\d{1,3})_(\d{1,3})')
_FIRST_COLOURS: tuple[Colour, ...] = (
    (47, 58, 82),
    (255, 196, 46),
    (56, 160, 240),
    (52, 190, 120),
    (165, 120, 240),
    (245, 140, 50),
    (70, 220, 220),
    (185, 220, 70),
    (245, 175, 220),
    (150, 105, 65),
    (45, 80, 205),
    (20, 115, 95),
)
# Irrational steps keep neighbouring ids far apart, and never come back to a colour.
_GOLDEN_RATIO, _ROOT_TWO = 1.6180339887, 1.4142135624
# Colours are chosen one by one for this many values; a photograph saved as a mask has 100,000.
_VALUES_NAMED = 512
# A mask whose channels all stay below this looks black.
_DARKEST_VISIBLE = 64


class LegendEntry(NamedTuple):
    colour: str
    value: str
    meaning: str
    offending: bool


class Legend(NamedTuple):
    entries: tuple[LegendEntry, ...] = ()
    # True if the mask has more values than the entries show.
    cut: bool = False


def _series(index: int) -> Colour:
    """An endless series of distinct colours. Its hues leave out red."""
    if 0 <= index < len(_FIRST_COLOURS):
        return _FIRST_COLOURS[index]
    hue = 0.08 + 0.76 * (index * _GOLDEN_RATIO % 1)
    brightness = 0.62 + 0.36 * (index * _ROOT_TWO % 1)
    saturation = (0.85, 0.45, 0.7)[index % 3]
    red, green, blue = colorsys.hsv_to_rgb(hue, saturation, brightness)
    return round(255 * red), round(255 * green), round(255 * blue)


# For values that have no label. They come from far along the series, where no class is.
_SPARE_COLOURS = np.array([_series(index) for index in range(1000, 1251)], np.uint8)


def label_colour(label: int, split: SplitSummary | None) -> Colour:
    """The same in every picture and chart of a report."""
    if split and label == split.ignore_index:
        return IGNORED
    named = _COLOUR_NAME.fullmatch(split.name_of(label)) if split else None
    if named and max(map(int, named.groups())) < 256:
        return int(named[1]), int(named[2]), int(named[3])
    return _series(label)


def css(colour: Sequence[int]) -> str:
    return '#{:02x}{:02x}{:02x}'.format(*colour)


class Colouring:
    """Colours for the values in ``parts``, which are pieces of one mask."""

    def __init__(
        self,
        parts: Sequence[np.ndarray],
        label_of: Mapping[Value, int],
        split: SplitSummary | None,
        keep_stored_colours: bool,
    ) -> None:
        self._label_of, self._split = label_of, split
        seen = np.concatenate([part.reshape(-1, *parts[0].shape[2:]) for part in parts])
        self._keys, first, counts = np.unique(keys_of(seen[None])[0], return_index=True, return_counts=True)
        self._values = seen[first]
        self._commonest = np.argsort(-counts, kind='stable')
        stored = _stored_colours(self._values) if keep_stored_colours else None
        self.recoloured = stored is None
        self._colours = self._chosen_colours() if stored is None else stored

    def paint(self, part: np.ndarray) -> np.ndarray:
        """H x W x 3, uint8."""
        return self._colours.take(np.searchsorted(self._keys, keys_of(part)), axis=0)

    def values(self) -> np.ndarray:
        """Every value seen, as a mask of one row."""
        return self._values[None]

    def legend(self, offending: np.ndarray | None = None) -> Legend:
        """``offending`` holds a flag for each of ``values()``. Those get at least half of a legend that is cut."""
        flags = np.zeros(len(self._values), bool) if offending is None else offending[0]
        is_bad = flags[self._commonest]
        bad, good = self._commonest[is_bad], self._commonest[~is_bad]
        kept_for_bad = min(len(bad), LEGEND_ENTRIES // 2)
        good = good[: LEGEND_ENTRIES - kept_for_bad]
        bad = bad[: LEGEND_ENTRIES - len(good)]
        shown = [*self._by_value(good), *self._by_value(bad)]
        entries = []
        for index in shown:
            value = value_of(self._values[index])
            colour = css(self._colours[index].tolist())
            entries.append(LegendEntry(colour, value_text(value), self._meaning(value), bool(flags[index])))
        return Legend(tuple(entries), len(shown) < len(self._values))

    def _by_value(self, indices: np.ndarray) -> list[int]:
        return sorted(indices.tolist(), key=lambda index: self._values[index].tolist())

    def _chosen_colours(self) -> np.ndarray:
        colours = _SPARE_COLOURS[np.arange(len(self._values)) % len(_SPARE_COLOURS)]
        for rank, index in enumerate(self._commonest[:_VALUES_NAMED].tolist()):
            value = value_of(self._values[index])
            if value in self._label_of:
                colours[index] = label_colour(self._label_of[value], self._split)
            elif not self._label_of:
                # Only where no value has a label: otherwise this could borrow the colour of a class.
                colours[index] = _series(value if isinstance(value, int) else rank)
        return colours

    def _meaning(self, value: Value) -> str:
        label = self._label_of.get(value)
        if label is None:
            return ''
        name = self._split.name_of(label) if self._split else ''
        return name if label == value else f'\N{RIGHTWARDS ARROW} {label} {name}'.rstrip()


def _stored_colours(values: np.ndarray) -> np.ndarray | None:
    """A colour mask's colours, unless they hide its content: ids such as (1, 1, 1), or a shape kept in alpha."""
    if values.ndim != 2 or values.shape[1] not in (3, 4) or values.dtype != np.uint8:
        return None
    colours = np.ascontiguousarray(values[:, :3])
    too_dark = len(values) > 1 and colours.max() < _DARKEST_VISIBLE
    merged = len(np.unique(keys_of(colours[None]))) < min(len(values), LEGEND_ENTRIES)
    return None if too_dark or merged else colours
