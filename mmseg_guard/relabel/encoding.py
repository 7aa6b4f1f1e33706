"""Masks in which each number has one meaning."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Mapping

from mmseg_guard.data.groups import Tally
from mmseg_guard.relabel.guesses import WHITES
from mmseg_guard.relabel.levels import Levels
from mmseg_guard.relabel.mapping import Grade, Interpretation
from mmseg_guard.relabel.mask_sets import MaskKind, MaskSet


@dataclass(eq=False)
class Encoding:
    """Mask sets that are read alike, and the ways in which they can be read."""

    mask_sets: list[MaskSet]
    # The likeliest first.
    interpretations: list[Interpretation] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.dataset = self.mask_sets[0].dataset
        # The labels that earlier steps have settled.
        self.known = self._known_labels()
        self.levels = self._levels()
        self.open_whites = self._open_whites()
        # The levels that need a meaning. White alone is a question of its own.
        self.strays = [level for level in self.levels.strays if level not in self.known]
        if set(self.strays) <= set(self.open_whites):
            self.strays = []

    def _known_labels(self) -> dict[float, int]:
        known = {}
        for mask_set in self.mask_sets:
            for key in mask_set.opaque(mask_set.labels):
                if key.number is not None:
                    known[key.number] = mask_set.labels[key]
        return known

    def _levels(self) -> Levels:
        # Validation and test often read the same files, which should count once.
        distinct = {(mask_set.dataset.files, mask_set.kind): mask_set for mask_set in self.mask_sets}.values()
        tallies: dict[float, Tally] = collections.defaultdict(Tally)
        top_share: dict[float, float] = collections.defaultdict(float)
        for mask_set in distinct:
            total = mask_set.stored.pixels
            for key in mask_set.opaque(mask_set.tallies):
                if key.number is None or mask_set.labels.get(key) == self.dataset.ignore:
                    continue
                tally = mask_set.tallies[key]
                tallies[key.number] = tallies[key.number].plus(tally)
                top_share[key.number] = max(top_share[key.number], tally.pixels / total)
        masks = sum(mask_set.stored.masks for mask_set in distinct)
        return Levels(self.dataset, dict(tallies), masks, top_share)

    def _open_whites(self) -> list[float]:
        """The levels that show as white, where that may be the foreground of two classes."""
        if self.dataset.num_ids != 2 or self.dataset.has_subset:
            return []
        whites = set(WHITES)
        for mask_set in self.mask_sets:
            if mask_set.kind == MaskKind.FEW_BITS:
                whites.update(2**group.storage.bits - 1 for group in mask_set.groups)
        return [level for level in self.levels.tallies if level in whites and level not in self.known]

    @property
    def chosen(self) -> Interpretation | None:
        """The one interpretation that the evidence leaves."""
        strong = [one for one in self.interpretations if one.grade != Grade.GUESS]
        if strong and all(one.labels == strong[0].labels for one in strong):
            return strong[0]
        return None

    @property
    def is_valid_as_it_is(self) -> bool:
        chosen = self.chosen
        return chosen is not None and not self.moves(chosen.labels)

    def moves(self, labels: Mapping[float, int]) -> dict[float, int]:
        """Those of ``labels`` that the config does not give."""
        return {level: label for level, label in labels.items() if label != self.dataset.label(level)}

    def is_loaded_like(self, other: Encoding) -> bool:
        ours, theirs = self.dataset, other.dataset
        return (
            ours.loaded == theirs.loaded
            and ours.num_ids == theirs.num_ids
            and ours.behind_custom_code == theirs.behind_custom_code
        )
