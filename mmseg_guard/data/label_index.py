"""Which masks hold which labels."""

from __future__ import annotations

import collections
from typing import Sequence

from mmseg_guard.core.dataset import Pair

# Twice what the report draws, so that it can pass over near twins.
_HOLDERS_KEPT = 6


class LabelIndex:
    """For the summary of a split: how many masks hold each label, and which to draw for it."""

    def __init__(self) -> None:
        # How many masks hold exactly these labels.
        self.label_sets: collections.Counter[tuple[int, ...]] = collections.Counter()
        # Per label: a few masks that hold much of it, each after its pixels of that label.
        self.holders: dict[int, list[tuple[int, Pair]]] = collections.defaultdict(list)

    def add(self, pair: Pair, labels: tuple[int, ...], counts: Sequence[int]) -> None:
        seen = self.label_sets[labels] = self.label_sets.get(labels, 0) + 1
        # Only the 1st, 2nd, 4th, 8th... mask of a kind is a candidate: few, and not all from one scene.
        is_power_of_two = seen & (seen - 1) == 0
        if not is_power_of_two:
            return
        for label, pixels in zip(labels, counts):
            kept = self.holders[label]
            if len(kept) < _HOLDERS_KEPT or pixels > kept[-1][0]:
                kept.append((pixels, pair))
                kept.sort(key=lambda entry: -entry[0])
                del kept[_HOLDERS_KEPT:]
