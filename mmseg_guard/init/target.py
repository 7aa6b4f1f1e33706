"""What `init` gives to the planner of `fix`: settings that no file holds yet."""

from __future__ import annotations

import copy
import itertools
import os
from typing import Any, Mapping, NamedTuple, Sequence

from mmseg_guard.checks.options import Options
from mmseg_guard.core.config_files import COPY_OF
from mmseg_guard.core.dataset import VAL
from mmseg_guard.core.edits import WriteSplit
from mmseg_guard.core.questions import Question
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.fix.config_target import SettingsTarget, is_lazy, plain_settings
from mmseg_guard.fix.masks import Rewrite
from mmseg_guard.fix.output import OutputFolder
from mmseg_guard.fix.plan import FixOptions
from mmseg_guard.fix.portable import Project
from mmseg_guard.init.config.settings import new_settings, without_leftovers
from mmseg_guard.init.config.source import config_source
from mmseg_guard.init.config.writer import config_writer
from mmseg_guard.init.misfits import refuse_misfits
from mmseg_guard.init.prepare import Prepared
from mmseg_guard.openmmlab.config import load_config

LEFT_OUT = 'left_out.txt'


class InitOptions(NamedTuple):
    """What the command line says about the config."""

    base: str | None
    iterations: int | None
    # The user's command, for the help to add answers to.
    command: str


class NewConfig(SettingsTarget):
    is_new = True

    def __init__(self, prepared: Prepared, root: str, wanted: InitOptions, request: FixOptions) -> None:
        config = load_config(wanted.base) if wanted.base else None
        base_settings = config and copy.deepcopy(plain_settings(config))
        # The settings that the new config could take from its base. A text config cannot inherit from pure Python.
        self._inherited = copy.deepcopy(base_settings) if config and not is_lazy(config) else {}
        self.base_iterations = config_writer().iterations_of(base_settings) if base_settings else None
        reduce_zero = bool(request.answers.reduce_zero)
        settings, self.recipe = new_settings(prepared, root, base_settings, reduce_zero, wanted.iterations)
        super().__init__(root, settings, wanted.command)
        self._prepared, self._base_path = prepared, wanted.base
        self._unsafe = request.unsafe
        self.copies_masks = bool(prepared.sources)
        for split, key in config_writer().LIST_KEYS.items():
            own = split if split in prepared.folders else VAL
            if prepared.folders[own].needs_list():
                names = tuple(name.replace(os.sep, '/') for name in prepared.folders[own].names)
                self.apply([WriteSplit(key, names, f'{own.value}.txt')])

    def _refuse_misfits(self, report: Report, copies: Mapping[str, str]) -> None:
        """``copies`` gives, by its original, the path of each mask that was written anew."""
        samples = [
            sample._replace(mask=copies.get(os.path.abspath(sample.mask), sample.mask))
            for sample in itertools.chain(*self._prepared.samples.values())
        ]
        refuse_misfits(report.findings, samples, self._unsafe, self._prepared.is_drawn)

    def diagnose(self, options: Options) -> tuple[RunSpec, Report]:
        spec, report = super().diagnose(options)
        self._refuse_misfits(report, {})
        return spec, report

    def write_and_check(
        self, out: OutputFolder, rewrites: Sequence[Rewrite], notes: Sequence[str], options: Options
    ) -> Report:
        """Masks that had to be repaired can be compared with their images only now."""
        report = super().write_and_check(out, rewrites, notes, options)
        copies = {os.path.abspath(path): out / name for rewrite in rewrites for path, name in rewrite.names.items()}
        try:
            self._refuse_misfits(report, copies)
        except Question:
            out.withdraw_masks()
            raise
        return report

    def extra_files(self) -> list[str]:
        return [*super().extra_files(), LEFT_OUT]

    def write_files(self, out: OutputFolder, rewrites: Sequence[Rewrite]) -> None:
        super().write_files(out, rewrites)
        if self._prepared.left_out:
            out.write(LEFT_OUT, ''.join(f'{path}\t{reason}\n' for path, reason in self._prepared.left_out.items()))

    def config_source(self, out: OutputFolder, notes: Sequence[str]) -> str:
        project = Project(out.path, filter(None, [self.name, self._base_path]))
        settings = self.portable_settings(project)
        base: str | None = None
        inherited: dict[str, Any] = {}
        if self._base_path and self._inherited and project.holds(self._base_path):
            base, inherited = project.path_from_the_config(self._base_path), self._inherited
        elif self._base_path:
            notes = [f'{COPY_OF}{os.path.basename(self._base_path)}', *notes]
            settings = without_leftovers(settings)
        origin = self._prepared.classes.origin.replace(os.path.join(os.path.abspath(self.name), ''), '')
        return config_source(base, inherited, settings, self.recipe, origin, notes, project.preamble)
