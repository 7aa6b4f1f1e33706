"""Facts about whole datasets, merged as a stream. These are what the data rules read."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import NamedTuple

from mmseg_guard.core.dataset import DatasetSpec, Pair
from mmseg_guard.core.pipeline import LabelPath
from mmseg_guard.core.run import RunSpec
from mmseg_guard.core.stored import MaskFacts, Storage
from mmseg_guard.data.groups import AlikeMasks, MaskGroup
from mmseg_guard.data.image_header import swaps_sides
from mmseg_guard.data.label_index import LabelIndex
from mmseg_guard.data.measure import Facts, ImageFacts, Problem
from mmseg_guard.data.pairing import Hints
from mmseg_guard.labels.predict import predict

# A bound on memory, for datasets in which nearly every mask holds another set of values.
_OUTCOMES_REMEMBERED = 4096


class SizeMismatch(NamedTuple):
    """A pair whose sizes differ, or whose image carries an orientation."""

    pair: Pair
    mask_size: tuple[int, int]
    image: ImageFacts
    mask_orientation: int = 1


@dataclass
class OddFiles:
    """The files that the run's decoder does not load as they are stored."""

    # The files that are damaged and still load, each with what is wrong.
    damaged: dict[str, str] = field(default_factory=dict)
    # Per kind of mask file: why the decoder fails on it, and a mask that it loads with other values.
    errors: dict[Storage, str] = field(default_factory=dict)
    changed: dict[Storage, MaskFacts] = field(default_factory=dict)

    def add_mask(self, path: str, mask: MaskFacts) -> None:
        """For a mask that the decoder was asked about."""
        assert mask.loaded
        if mask.loaded.damage:
            self.damaged[path] = mask.loaded.damage
        if mask.loaded.error:
            self.errors.setdefault(mask.storage, mask.loaded.error)
        elif mask.loaded.values != mask.values:
            self.changed.setdefault(mask.storage, mask)


class _Outcome(NamedTuple):
    """What becomes of all masks that hold the same values."""

    group: MaskGroup
    alike: AlikeMasks
    # The positions of the values that become the ignore value.
    ignored: tuple[int, ...]


@dataclass(eq=False)
class DatasetStats:
    """Everything measured in one dataset."""

    spec: RunSpec
    dataset: DatasetSpec
    # How many pairs were looked at, and whether the labels of all of them are known.
    total: int = 0
    complete: bool = True
    # True when a step that we do not know changes labels, so that sizes and values on disk prove little.
    behind_custom_code: bool = False
    # Behind custom code: the labels that the files would have given without that step.
    predicted_labels: frozenset[int] = frozenset()
    # Why the dataset's custom code was not run on its masks, where it has some and was not.
    trial_failure: str = ''
    groups: dict[object, MaskGroup] = field(default_factory=dict)
    bad_masks: list[tuple[Pair, Problem]] = field(default_factory=list)
    bad_images: list[tuple[Pair, Problem]] = field(default_factory=list)
    mismatches: list[SizeMismatch] = field(default_factory=list)
    odd_files: OddFiles = field(default_factory=OddFiles)
    images_read: int = 0
    # A custom step that was seen to flip or turn the image, and to leave the labels.
    left_behind_by: str = ''
    sizes: set[tuple[int, int]] = field(default_factory=set)
    # Per pair: the (width, height) of the mask, and the share of its pixels that are ignored, where there are any.
    size_of: dict[Pair, tuple[int, int]] = field(default_factory=dict)
    ignored_share: dict[Pair, float] = field(default_factory=dict)
    # By path, for the images whose mask has more than one value.
    fingerprints: dict[str, int] = field(default_factory=dict)
    # The first pair of each format, number of bands and depth of image.
    image_kinds: dict[tuple[str, int, int], Pair] = field(default_factory=dict)
    hints: Hints = field(default_factory=Hints)
    _outcomes: dict[object, _Outcome] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.contract = self.spec.contract(self.dataset)
        self.label_index: dict[MaskGroup, LabelIndex] = collections.defaultdict(LabelIndex)

    def add(self, pair: Pair, mask: Facts, image: Facts | None) -> None:
        """Merge the facts of one pair. This runs for every pair at every start, so the usual pair makes few calls."""
        self.total += 1
        if isinstance(mask, MaskFacts):
            size = self.size_of[pair] = mask.width, mask.height
            self.sizes.add(size)
            self.add_labels(pair, mask, self.dataset.path)
        elif isinstance(mask, Problem):
            self.bad_masks.append((pair, mask))
        if image is not None:
            self.images_read += 1
        if isinstance(image, ImageFacts):
            self._add_image(pair, mask, image)
        elif isinstance(image, Problem):
            self.bad_images.append((pair, image))
        if isinstance(mask, MaskFacts) and mask.loaded:
            self.odd_files.add_mask(pair.mask, mask)

    def _add_image(self, pair: Pair, mask: Facts, image: ImageFacts) -> None:
        self.image_kinds.setdefault((image.format, image.bands, image.bits), pair)
        if image.damage and pair.image:
            self.odd_files.damaged[pair.image] = image.damage
        if not isinstance(mask, MaskFacts):
            return
        if image.fingerprint and len(mask.values) > 1:
            self.fingerprints[pair.image or ''] = image.fingerprint
        if image.width == mask.width and image.height == mask.height and image.orientation <= 1:
            return
        # Only the decoder can tell whether it turns a TIFF mask that has a tag.
        orientation = mask.storage.orientation
        if mask.loaded is not None or not swaps_sides(orientation):
            self.mismatches.append(SizeMismatch(pair, (mask.width, mask.height), image, orientation))

    def add_labels(self, pair: Pair, facts: MaskFacts, path: LabelPath, made_by: str = '') -> None:
        """Put a mask in its group. ``made_by`` names the custom step, for labels seen after the real pipeline."""
        signature = facts.storage, facts.values, facts.colors, facts.loaded, made_by
        outcome = self._outcomes.get(signature)
        if outcome is None:
            if len(self._outcomes) >= _OUTCOMES_REMEMBERED:
                self._outcomes.clear()
            outcome = self._outcomes[signature] = self._outcome(facts, path, made_by)
        group, alike, ignored = outcome
        group.add(pair, facts, alike)
        self.label_index[group].add(pair, alike.labels, facts.counts)
        if ignored:
            self.ignored_share[pair] = sum(facts.counts[position] for position in ignored) / sum(facts.counts)

    def _outcome(self, facts: MaskFacts, path: LabelPath, made_by: str) -> _Outcome:
        predicted = predict(facts, path)
        legal = all(map(self.contract.allows, predicted.labels))
        refusal = predicted.refusal and predicted.refusal.kind
        key = facts.storage, predicted.state, bool(predicted.wrapped), legal, refusal, made_by
        if key not in self.groups:
            self.groups[key] = MaskGroup(self.dataset, facts.storage, predicted, made_by)
        group = self.groups[key]
        ignored = [position for position, label in enumerate(predicted.labels) if label == self.contract.ignore_index]
        return _Outcome(group, group.admit(facts, predicted), tuple(ignored))
