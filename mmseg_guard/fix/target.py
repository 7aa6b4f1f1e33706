"""What is being repaired: a config, or a bare folder of masks."""

from __future__ import annotations

import abc
import dataclasses
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy as np

from mmseg_guard.checks.options import Options
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.edits import Edit
from mmseg_guard.core.pipeline import LabelOp
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.core.stored import MaskFacts
from mmseg_guard.data.scan import ScanRequest
from mmseg_guard.fix.masks import Copying, Rewrite
from mmseg_guard.fix.output import OutputFolder

# Gives the label maps that a pipeline makes of the sample with this index.
Loader = Callable[[int], Sequence[np.ndarray]]


class Target(abc.ABC):
    """It is edited in memory, and judged after each round of edits."""

    # Its path.
    name: str
    # False where every repair must go into the files.
    has_pipeline = True
    # True where the masks lie in a place that will not last.
    copies_masks = False
    # True where the config is made, not repaired.
    is_new = False

    def __init__(self) -> None:
        # By dataset key.
        self.copying: dict[str, Copying] = {}

    @abc.abstractmethod
    def diagnose(self, options: Options) -> tuple[RunSpec, Report]:
        """Judge the target as edited so far."""

    @abc.abstractmethod
    def take_settings(self, answers: Answers, spec: RunSpec) -> None:
        """Set the class count and ``reduce_zero_label``, where the answers give them."""

    @abc.abstractmethod
    def write_and_check(
        self, out: OutputFolder, rewrites: Sequence[Rewrite], notes: Sequence[str], options: Options
    ) -> Report:
        """Write whatever goes with the repaired masks, and judge the result from the disk. It may be called again."""

    @abc.abstractmethod
    def original_folders(self, spec: RunSpec) -> list[str]:
        """The folders that the output may not overlap."""

    def apply(self, edits: Sequence[Edit]) -> None:  # noqa: B027
        """Make these edits of the config, in memory."""

    def set_steps(self, steps: Mapping[str, LabelOp], spec: RunSpec) -> None:  # noqa: B027
        """By dataset key: the one step that replaces those of ours that change its labels."""

    def other_loaders(self, dataset: DatasetSpec) -> dict[str, Loader]:
        """By name, the other pipelines of the written config that read this dataset."""
        return {}

    def rehearse(self, report: Report, options: Options) -> None:  # noqa: B027
        """Add to ``report`` what a short real run of the written config finds."""

    def left_out_classes(self, spec: RunSpec) -> list[str]:
        """The names that a class subset drops."""
        return []

    def original_files(self) -> list[str]:
        """Those that the output may not hold, besides the masks."""
        return []

    def extra_files(self) -> list[str]:
        """The names that ``write_and_check`` will write, besides the config."""
        return []

    def copy_masks(self, key: str, **changes: Any) -> None:
        """Plan new masks for this dataset. ``changes`` are fields of ``Copying``, and add to those planned before."""
        self.copying[key] = self.copying.get(key, Copying())._replace(**changes)

    def as_copied(self, spec: RunSpec, options: Options) -> tuple[RunSpec, Options]:
        """To judge the run as if the planned masks were written already."""
        copied = [dataset for dataset in spec.datasets if dataset.key in self.copying]
        if not copied:
            return spec, options

        def scan(request: ScanRequest) -> Iterator[Any]:
            how = next((self.copying[dataset.key] for dataset in copied if dataset.pairs is request.pairs), None)
            for mask, *others in options.scan(request):
                if how and isinstance(mask, MaskFacts):
                    mask = how.facts_after(mask)
                yield (mask, *others)

        datasets = []
        for dataset in spec.datasets:
            if dataset.key in self.copying:
                # The real loader would still read the originals.
                path = dataclasses.replace(dataset.path, decoder='pillow')
                dataset = dataclasses.replace(dataset, observe=None, path=path)
            datasets.append(dataset)
        return dataclasses.replace(spec, datasets=tuple(datasets)), dataclasses.replace(options, scan=scan, images=0)
