"""Facts about whole datasets, merged as a stream. These are what the data rules read."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import NamedTuple

from mmseg_guard.core.dataset import DatasetSpec, Pair
from mmseg_guard.core.pipeline import LabelPath
from mmseg_guard.core.run import RunSpec
from mmseg_guard.core.stored import MaskFacts
from mmseg_guard.data.groups import MaskGroup
from mmseg_guard.data.label_index import LabelIndex
from mmseg_guard.data.measure import Facts, ImageFacts, Problem
from mmseg_guard.data.odd_files import OddFiles
from mmseg_guard.data.pairing import Hints
from mmseg_guard.labels.predict import PredictedLabels, predict

_PREDICTIONS_REMEMBERED = 4096


class SizeMismatch(NamedTuple):
    """A pair whose sizes differ, or whose image carries an orientation."""

    pair: Pair
    mask_size: tuple[int, int]
    image: ImageFacts
    mask_orientation: int = 1


class _Outcome(NamedTuple):
    """What becomes of all masks that hold the same values."""

    predicted: PredictedLabels
    group_key: object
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
    # For an opaque dataset: the labels that the files would have given without that step.
    predicted_labels: frozenset[int] = frozenset()
    # Why the dataset's custom code was not run on its masks, where it has some and was not.
    trial_failure: str = ''
    groups: dict[object, MaskGroup] = field(default_factory=dict)
    bad_masks: list[tuple[Pair, Problem]] = field(default_factory=list)
    bad_images: list[tuple[Pair, Problem]] = field(default_factory=list)
    mismatches: list[SizeMismatch] = field(default_factory=list)
    odd_files: OddFiles = field(default_factory=OddFiles)
    images_read: int = 0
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
    _predictions: dict[object, _Outcome] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.contract = self.spec.contract(self.dataset)
        self.label_index: dict[MaskGroup, LabelIndex] = collections.defaultdict(LabelIndex)

    def add(self, pair: Pair, mask: Facts, image: Facts | None) -> None:
        self.total += 1
        self.images_read += image is not None
        self.odd_files.add(pair, mask, image)
        if isinstance(image, Problem):
            self.bad_images.append((pair, image))
        elif isinstance(image, ImageFacts):
            self.image_kinds.setdefault((image.format, image.bands, image.bits), pair)
            if image.fingerprint and isinstance(mask, MaskFacts) and len(mask.values) > 1:
                self.fingerprints[pair.image or ''] = image.fingerprint
        if isinstance(mask, Problem):
            self.bad_masks.append((pair, mask))
        elif isinstance(mask, MaskFacts):
            size = self.size_of[pair] = mask.width, mask.height
            self.sizes.add(size)
            self.add_labels(pair, mask, self.dataset.path)
            # Only the decoder can tell whether it turns a TIFF mask that has a tag.
            comparable = mask.storage.orientation < 5 or mask.loaded is not None
            if comparable and isinstance(image, ImageFacts) and (image[1:3] != size or image.orientation > 1):
                self.mismatches.append(SizeMismatch(pair, size, image, mask.storage.orientation))

    def add_labels(self, pair: Pair, facts: MaskFacts, path: LabelPath, made_by: str = '') -> None:
        signature = facts.storage, facts.values, facts.colors, facts.loaded, made_by
        outcome = self._predictions.get(signature)
        if outcome is None:
            if len(self._predictions) >= _PREDICTIONS_REMEMBERED:
                self._predictions.clear()
            outcome = self._predictions[signature] = self._outcome(facts, path, made_by)
        predicted, key, ignored = outcome
        if ignored:
            self.ignored_share[pair] = sum(map(facts.counts.__getitem__, ignored)) / sum(facts.counts)
        group = self.groups.get(key)
        if group is None:
            group = self.groups[key] = MaskGroup(self.dataset, facts.storage, predicted, made_by)
        group.add(pair, facts, predicted)
        self.label_index[group].add(pair, predicted.labels, facts.counts)

    def _outcome(self, facts: MaskFacts, path: LabelPath, made_by: str) -> _Outcome:
        predicted = predict(facts, path)
        legal = all(map(self.contract.allows, predicted.labels))
        refusal = predicted.refusal and predicted.refusal.kind
        key = facts.storage, predicted.state, bool(predicted.wrapped), legal, refusal, made_by
        ignore = self.contract.ignore_index
        return _Outcome(predicted, key, tuple(at for at, label in enumerate(predicted.labels) if label == ignore))
