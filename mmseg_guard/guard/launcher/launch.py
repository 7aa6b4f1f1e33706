"""What we learn of one run of a script: its config, and whether it was guarded."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable, Sequence

from mmseg_guard.core.dataset import Split
from mmseg_guard.core.findings import Finding
from mmseg_guard.openmmlab.config import listed_hooks, unloadable
from mmseg_guard.openmmlab.which_mmseg import mmseg_in_use, other_mmseg_note
from mmseg_guard.render.text import printable

_DIES_BEFORE_HOOKS = ('empty-dataset', 'num-classes-mismatch', 'binary-head-misconfigured')


class Launch:
    """One run of a script. ``is_upstreams`` says that the first config it loads is the user's, and must load."""

    def __init__(self, is_upstreams: bool) -> None:
        self._is_upstreams = is_upstreams
        self.config: Any = None
        self.has_runner = False
        self.guarded = False
        self.overrides: list[str] = []
        self.after_success: list[Callable[[], None]] = []

    def load(self, fromfile: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            config = fromfile(*arguments, **keywords)
        except Exception as error:
            if self._is_upstreams and self.config is None:
                raise unloadable(arguments[0] if arguments else keywords['filename'], error) from error
            raise
        if self.config is None and (self._is_upstreams or 'model' in config):
            self.config = config
        return config

    def note_start(self, start: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Also for a runner that we do not know, whose config lists the hook."""
        if not self.guarded and mmseg_in_use() and os.environ.get('RANK', '0') == '0':
            print(printable(f'mmseg-guard: {other_mmseg_note() or "using " + mmseg_in_use()}'), file=sys.stderr)
        self.guarded = True
        return start(*arguments, **keywords)

    def add_hook(self, runner: Any, hook_class: type, configs: Sequence[Any]) -> None:
        """The config stays as the user wrote it, so its dump and the checkpoints never mention us."""
        self.has_runner = True
        if not any(isinstance(hook, hook_class) for hook in runner.hooks):
            # A script may ignore custom_hooks, and the settings there are still meant.
            listed = [arguments for config in configs or [self.config or {}] for arguments in listed_hooks(config)]
            runner.register_hook(hook_class(**next(iter(listed), {})))

    def errors_before_any_hook(self, unused: Sequence[Split] = ()) -> list[Finding]:
        """mmseg dies of an empty dataset or a broken class list before any hook runs."""
        from mmseg_guard.checks.options import Options
        from mmseg_guard.checks.run import diagnose
        from mmseg_guard.core.report import Report
        from mmseg_guard.openmmlab.framework import installed
        from mmseg_guard.openmmlab.read.run import mmseg_scope, read_config

        if self.guarded or self.config is None:
            return []
        try:
            report = Report()
            spec = read_config(self.config, report, overrides=self.overrides)
            with mmseg_scope(self.config):
                errors = diagnose(spec, Options(limit=0), report).errors
            keys = tuple(installed().dataset_key(split) for split in unused)
        except Exception:
            return []
        errors = [item for item in errors if not (item.config_keys and item.config_keys[0].startswith(keys))]
        # Beside any other finding, the crash has a cause of its own.
        return errors if any(item.code in _DIES_BEFORE_HOOKS for item in errors) else []
