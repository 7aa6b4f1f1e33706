"""What `init` gives to the planner of `fix`: settings that no file holds yet."""

from __future__ import annotations

import copy
import os
from typing import Sequence

from mmseg_guard.core.dataset import VAL
from mmseg_guard.core.edits import WriteSplit
from mmseg_guard.fix.config_target import SettingsTarget, is_lazy, plain_settings
from mmseg_guard.fix.output import OutputFolder
from mmseg_guard.init.config.settings import new_settings
from mmseg_guard.init.config.source import config_source
from mmseg_guard.init.config.writer import config_writer
from mmseg_guard.init.prepare import Prepared
from mmseg_guard.openmmlab.config import load_config


class NewConfig(SettingsTarget):
    is_new = True

    def __init__(
        self, prepared: Prepared, root: str, base: str | None, reduce_zero: bool, iterations: int | None, command: str
    ) -> None:
        config = load_config(base) if base else None
        base_settings = plain_settings(config) if base else None
        settings, self.recipe = new_settings(prepared, root, copy.deepcopy(base_settings), reduce_zero, iterations)
        super().__init__(root, settings, command)
        self._prepared, self._base_path = prepared, base
        # A text config cannot inherit from a pure-Python one, so that is copied in full.
        self._inherited = {} if base_settings is None or is_lazy(config) else base_settings
        self.copies_masks = bool(prepared.sources)
        for split, key in config_writer().LIST_KEYS.items():
            own = split if split in prepared.folders else VAL
            if prepared.folders[own].needs_list():
                names = tuple(name.replace(os.sep, '/') for name in prepared.folders[own].names)
                self.apply([WriteSplit(key, names, f'{own.value}.txt')])

    def config_source(self, out: OutputFolder, notes: Sequence[str]) -> str:
        base = os.path.abspath(self._base_path) if self._base_path and self._inherited else None
        return config_source(base, self._inherited, self.settings, self.recipe, self._prepared.classes.origin, notes)
