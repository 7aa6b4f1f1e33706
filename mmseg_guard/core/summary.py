"""What the report tells of each split."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping

from mmseg_guard.core.findings import Example


@dataclass(frozen=True)
class SplitSummary:
    """How the pixels of one split are shared among the labels that the loss or the metric will see."""

    name: str
    masks: int
    pixels: Mapping[int, int]
    num_classes: int
    ignore_index: int | None
    class_names: tuple[str, ...] = ()
    samples: tuple[Example, ...] = ()
    # Per label: how many masks hold it, and a few that hold much of it.
    masks_with: Mapping[int, int] = field(default_factory=dict)
    holders: Mapping[int, tuple[Example, ...]] = field(default_factory=dict)
    # The masks with nothing but class 0 and ignored pixels, and those with nothing but ignored pixels.
    empty_masks: int = 0
    ignored_masks: int = 0
    # Where the classes are extremely uneven: a weight for each.
    class_weights: tuple[float, ...] = ()
    # What stands out, in words. A line that starts with two spaces is to be pasted.
    notes: tuple[str, ...] = ()

    def name_of(self, label: int) -> str:
        """The class name, or what else the label is. Empty for a class that has no name."""
        if label == self.ignore_index:
            return 'ignored'
        if not 0 <= label < self.num_classes:
            return 'not a class'
        return self.class_names[label] if label < len(self.class_names) else ''

    def shares(self) -> dict[int, float]:
        """Every class, present or not, and then any other label found."""
        total = sum(self.pixels.values()) or 1
        labels = sorted({*range(self.num_classes), *self.pixels})
        return {label: self.pixels.get(label, 0) / total for label in labels}

    def to_dict(self) -> dict[str, Any]:
        labels = [
            {
                'label': label,
                'name': self.name_of(label),
                'pixels': self.pixels.get(label, 0),
                'share': share,
                'masks': self.masks_with.get(label, 0),
            }
            for label, share in self.shares().items()
        ]
        return {
            'name': str(self.name),
            'masks': self.masks,
            'labels': labels,
            'empty_masks': self.empty_masks,
            'ignored_masks': self.ignored_masks,
            'class_weights': list(self.class_weights),
            'notes': list(self.notes),
        }
