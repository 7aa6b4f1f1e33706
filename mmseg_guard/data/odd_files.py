"""What the run's own decoder did with the unusual files of a dataset."""

from __future__ import annotations

from dataclasses import dataclass, field

from mmseg_guard.core.dataset import Pair
from mmseg_guard.core.stored import MaskFacts, Storage
from mmseg_guard.data.image_header import ImageFacts
from mmseg_guard.data.measure import Facts


@dataclass
class OddFiles:
    # The files that are damaged and still load, each with what is wrong.
    damaged: dict[str, str] = field(default_factory=dict)
    # Per kind of mask file: why the decoder fails on it, and a mask that it loads with other values.
    errors: dict[Storage, str] = field(default_factory=dict)
    changed: dict[Storage, MaskFacts] = field(default_factory=dict)

    def add(self, pair: Pair, mask: Facts, image: Facts | None) -> None:
        if isinstance(image, ImageFacts) and image.damage and pair.image:
            self.damaged[pair.image] = image.damage
        if not isinstance(mask, MaskFacts) or mask.loaded is None:
            return
        if mask.loaded.damage:
            self.damaged[pair.mask] = mask.loaded.damage
        if mask.loaded.error:
            self.errors.setdefault(mask.storage, mask.loaded.error)
        elif mask.loaded.values != mask.values:
            self.changed.setdefault(mask.storage, mask)
