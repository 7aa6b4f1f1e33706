"""What a set of masks holds, before anything says what it means."""

from __future__ import annotations

import collections
from typing import Iterable, Iterator

from mmseg_guard.core.answers import Answers
from mmseg_guard.core.stored import MaskFacts, Storage
from mmseg_guard.data.groups import StoredValues
from mmseg_guard.data.measure import MAX_VALUES
from mmseg_guard.labels.mapping import Stored, stored_keys

# A lossless file with more values than this is noisy too.
_MOST_HELD = 256


class Contents:
    """The values, sizes and formats of some masks."""

    def __init__(self, all_facts: Iterable[object]) -> None:
        """Whatever is not the facts of a mask stands for a file that could not be read."""
        self.storages: collections.Counter[Storage] = collections.Counter()
        # Masks per height and width.
        self.shapes: collections.Counter[tuple[int, int]] = collections.Counter()
        # Per file, in order. Noise says nothing about a mask's classes, so a noisy file holds none.
        self.held: list[frozenset[Stored]] = []
        self._lossy_masks: collections.Counter[object] = collections.Counter()
        stored = StoredValues.of_facts(self._noted(all_facts))
        # Pixels per value, in the lossless files and in the others.
        self.exact = collections.Counter({key: tally.pixels for key, tally in stored.values.items()})
        self.lossy = collections.Counter({Stored(value): pixels for value, pixels in stored.lossy.items()})
        self.masks_with = collections.Counter({key: tally.masks for key, tally in stored.values.items()})
        self.masks_with.update({key: self._lossy_masks[key.value] for key in self.lossy})
        self.no_data = stored.no_data
        self.pixels = sum(height * width * masks for (height, width), masks in self.shapes.items())

    def unanswered(self, answers: Answers) -> dict[Stored, int]:
        """The pixels of each exact value that the user has not spoken about for all splits."""
        answered = {answer.value for answer in answers.values if not answer.scope}
        if answers.reduce_zero:
            answered.add(0)
        return {key: n for key, n in self.exact.items() if answered.isdisjoint((key.value, key.rgb, key.number))}

    def _noted(self, all_facts: Iterable[object]) -> Iterator[MaskFacts]:
        """Passes the facts on, and counts what the totals do not keep. Equal sets of values are stored once."""
        shared: dict[frozenset[Stored], frozenset[Stored]] = {}
        for facts in all_facts:
            held: frozenset[Stored] = frozenset()
            if isinstance(facts, MaskFacts):
                self.storages[facts.storage] += 1
                self.shapes[facts.height, facts.width] += 1
                if facts.storage.lossy:
                    self._lossy_masks.update(value for value in facts.values if self._has_room_for(value))
                elif len(facts.values) <= _MOST_HELD:
                    held = frozenset(stored_keys(facts))
                yield facts
            self.held.append(shared.setdefault(held, held))

    def _has_room_for(self, value: object) -> bool:
        return value in self._lossy_masks or len(self._lossy_masks) < MAX_VALUES
