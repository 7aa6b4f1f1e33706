"""Measurements that span the datasets of a run."""

from __future__ import annotations

import collections
from dataclasses import dataclass

from mmseg_guard.core.dataset import DatasetSpec, Split
from mmseg_guard.core.model import Contract
from mmseg_guard.core.pipeline import LabelPath
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.groups import MaskGroup, label_pixels
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.labels.predict import MaskState


@dataclass(eq=False)
class MaskPool:
    """The masks of all datasets that share a label path and a contract, less those already explained."""

    spec: RunSpec
    contract: Contract
    stats: list[DatasetStats]
    groups: list[MaskGroup]

    @property
    def datasets(self) -> list[DatasetSpec]:
        return [stats.dataset for stats in self.stats]

    @property
    def path(self) -> LabelPath:
        return self.stats[0].dataset.path

    @property
    def total(self) -> int:
        """How many distinct mask files were measured."""
        return len({pair.mask for stats in self.stats for group in stats.groups.values() for pair in group.pairs})

    @property
    def labelled(self) -> list[MaskGroup]:
        """The groups that give one label per pixel."""
        return [group for group in self.groups if group.state == MaskState.LABELS]

    @property
    def offenders(self) -> list[MaskGroup]:
        """The groups with a label that is neither a class nor ignored."""
        return [group for group in self.labelled if not all(map(self.contract.allows, group.labels))]


@dataclass(frozen=True, eq=False)
class MeasuredRun:
    """The run, beside whatever was measured. Config rules read this, and work with no measurement at all."""

    spec: RunSpec
    stats: tuple[DatasetStats, ...] = ()

    def stats_of(self, split: Split) -> list[DatasetStats]:
        """The measurements of this split's datasets."""
        return [stats for stats in self.stats if stats.dataset.split == split]

    def labels(self, split: Split) -> collections.Counter[int]:
        """Pixels per label in one split, as far as it was measured."""
        return label_pixels(group for stats in self.stats_of(split) for group in stats.groups.values())
