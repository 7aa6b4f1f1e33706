"""Repairing a folder that has no config: every fix goes into the files."""

from __future__ import annotations

import dataclasses
from typing import Sequence

import numpy as np
from PIL import Image

from mmseg_guard.checks.folder import MaskFolder, folder_spec, read_folder
from mmseg_guard.checks.options import Options
from mmseg_guard.checks.run import diagnose
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import DatasetSpec, Pair
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.fix.masks import Rewrite
from mmseg_guard.fix.output import MASKS, OutputFolder
from mmseg_guard.fix.target import Loader, Target
from mmseg_guard.labels.ops import reduce_zero


class FolderTarget(Target):
    """The folder of ``--masks``."""

    has_pipeline = False

    def __init__(self, folder: MaskFolder, command: str) -> None:
        super().__init__()
        self.name, self._folder, self._command = folder.masks, folder, command

    def diagnose(self, options: Options) -> tuple[RunSpec, Report]:
        report = Report()
        spec = dataclasses.replace(read_folder(self._folder, report), fix_command=self._command)
        return spec, diagnose(*self.as_copied(spec, options), report)

    def take_settings(self, answers: Answers, spec: RunSpec) -> None:
        if answers.reduce_zero is not None:
            self._folder = dataclasses.replace(self._folder, reduce_zero_label=answers.reduce_zero)

    def original_folders(self, spec: RunSpec) -> list[str]:
        return list(filter(None, (self._folder.masks, self._folder.images)))

    def write_and_check(
        self, out: OutputFolder, rewrites: Sequence[Rewrite], notes: Sequence[str], options: Options
    ) -> Report:
        if not any(out.has(name) for rewrite in rewrites for name in rewrite.names.values()):
            return self.diagnose(options)[1]
        out.publish_masks()
        # The copies that were planned, not those that are there: one that was left out must show as missing.
        dataset, names = rewrites[0].dataset, rewrites[0].names
        pairs = [Pair(out / names[pair.mask], pair.image) for pair in dataset.pairs or ()]
        spec = folder_spec(dataclasses.replace(self._folder, masks=out / MASKS), pairs)
        return diagnose(dataclasses.replace(spec, fix_command=self._command), options)

    def other_loaders(self, dataset: DatasetSpec) -> dict[str, Loader]:
        """With no mmseg at hand, the new masks are read as its default loader reads them."""

        def load(index: int) -> list[np.ndarray]:
            with Image.open((dataset.pairs or ())[index].mask) as image:
                labels = np.array(image)
            return [reduce_zero(labels) if self._folder.reduce_zero_label else labels]

        return {'Pillow': load} if self.copying else {}
