"""Running a training or testing script as Python would, with the guard added to whatever runner it starts."""

from __future__ import annotations

import importlib
import importlib.util
import os
import runpy
import sys
from typing import Any, Callable, Sequence

from mmseg_guard.core.dataset import Split
from mmseg_guard.core.findings import Finding
from mmseg_guard.errors import CannotRun
from mmseg_guard.guard.launcher import v0 as v0_launch
from mmseg_guard.guard.launcher import v1 as v1_launch
from mmseg_guard.guard.patches import Patches
from mmseg_guard.openmmlab.config import command_line_overrides, listed_hooks, require_mmseg, unloadable
from mmseg_guard.openmmlab.which_mmseg import mmseg_in_use, other_mmseg_note
from mmseg_guard.render.text import printable

_GUARD = 'mmseg_guard.guard.guard'
_DIES_BEFORE_HOOKS = ('empty-dataset', 'num-classes-mismatch', 'binary-head-misconfigured')


def upstream_script(name: str) -> str:
    require_mmseg()
    package = os.path.dirname(importlib.import_module('mmseg').__file__ or '')
    # A wheel keeps the tools in .mim; a source checkout keeps them beside the package.
    for folder in (os.path.join(package, '.mim', 'tools'), os.path.join(os.path.dirname(package), 'tools')):
        if os.path.isfile(os.path.join(folder, name)):
            return os.path.join(folder, name)
    raise CannotRun(
        f'this mmseg ({package}) has no tools/{name}. Start your own script with the guard added:\n'
        f'  mmseg-guard run path/to/{name} CONFIG'
    )


class Launch:
    """One run of a script. ``is_upstreams`` says that the first config it loads is the user's, and must load."""

    def __init__(self, is_upstreams: bool) -> None:
        self._is_upstreams = is_upstreams
        self.config: Any = None
        self.has_runner = False
        self.guarded = False
        self._overrides: list[str] = []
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

    def _note_start(self, start: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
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

    def run(self, script: str, arguments: Sequence[str], is_module: bool = False) -> None:
        """Raises ``GuardError`` on a halt. Any other failure of the run is the script's own."""
        with Patches() as patches:
            # Which mmseg it will be is not known until the script has imported it.
            v0_launch.prepare(self, patches)
            v1_launch.prepare(self, patches)
            patches.when_imported(_GUARD, lambda module: patches.guard_start(module.Guard, self._note_start))
            patches.callback(setattr, sys, 'argv', sys.argv)
            sys.argv = [script, *arguments]
            self._overrides = command_line_overrides()
            try:
                if is_module:
                    runpy.run_module(script, run_name='__main__', alter_sys=True)
                else:
                    runpy.run_path(os.path.abspath(script), run_name='__main__')
            except SystemExit as stop:
                if stop.code:
                    raise
        for step in self.after_success:
            step()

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
            spec = read_config(self.config, report, overrides=self._overrides)
            with mmseg_scope(self.config):
                errors = diagnose(spec, Options(limit=0), report).errors
            keys = tuple(installed().dataset_key(split) for split in unused)
        except Exception:
            return []
        errors = [item for item in errors if not (item.config_keys and item.config_keys[0].startswith(keys))]
        # Beside any other finding, the crash has a cause of its own.
        return errors if any(item.code in _DIES_BEFORE_HOOKS for item in errors) else []


def require_script(script: str, is_module: bool) -> None:
    if is_module:
        # Only the top package: looking further would import it, before the guard is in place.
        if not script.split('.')[0] or importlib.util.find_spec(script.split('.')[0]) is None:
            raise CannotRun(f'there is no module named {script}')
    elif script.endswith('.sh') or os.path.basename(script) in ('python', 'python3', 'torchrun', 'bash', 'sh'):
        raise CannotRun(
            f'`run` takes a Python file, not {script}. Put `mmseg-guard run` in the place of `python`:\n'
            '  mmseg-guard run tools/train.py CONFIG\n'
            'With several GPUs:\n'
            '  torchrun --nproc_per_node 2 -m mmseg_guard run tools/train.py CONFIG --launcher pytorch'
        )
    elif not os.path.isfile(script):
        raise CannotRun(f'the script {script} does not exist')
