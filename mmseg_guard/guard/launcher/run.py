"""Running a training or testing script as Python would, with the guard added to whatever runner it starts."""

from __future__ import annotations

import importlib
import importlib.util
import os
import runpy
import sys
from typing import Sequence

from mmseg_guard.errors import CannotRun
from mmseg_guard.guard.launcher import v0 as v0_launch
from mmseg_guard.guard.launcher import v1 as v1_launch
from mmseg_guard.guard.launcher.launch import Launch
from mmseg_guard.guard.patches import Patches
from mmseg_guard.openmmlab.config import command_line_overrides, require_mmseg

_GUARD = 'mmseg_guard.guard.guard'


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


def run_script(launch: Launch, script: str, arguments: Sequence[str], is_module: bool = False) -> None:
    """Raises ``GuardError`` on a halt. Any other failure of the run is the script's own."""
    with Patches() as patches:
        # Which mmseg it will be is not known until the script has imported it.
        v0_launch.prepare(launch, patches)
        v1_launch.prepare(launch, patches)
        patches.when_imported(_GUARD, lambda module: patches.guard_start(module.Guard, launch.note_start))
        patches.callback(setattr, sys, 'argv', sys.argv)
        sys.argv = [script, *arguments]
        launch.overrides = command_line_overrides()
        try:
            if is_module:
                runpy.run_module(script, run_name='__main__', alter_sys=True)
            else:
                runpy.run_path(os.path.abspath(script), run_name='__main__')
        except SystemExit as stop:
            if stop.code:
                raise
    for step in launch.after_success:
        step()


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
