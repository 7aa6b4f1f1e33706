"""Loading a config as mmseg does."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import io
import itertools
import os
import sys
import traceback
from typing import Any, Sequence

from mmseg_guard.common.wording import command_line
from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.report import Report
from mmseg_guard.errors import CannotRun, describe_error
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.user_modules import import_flags, require_registered

_NOT_ARGUMENTS = ('type', 'priority', '_scope_')


def require_mmseg() -> None:
    if importlib.util.find_spec('mmseg') is None:
        raise CannotRun(
            'this needs mmseg, to read the config and build its datasets, and mmseg is not installed here.\n'
            'Run it in the environment that you train in, or install torch, mmcv and mmsegmentation.\n'
            'Without them, a folder can be checked: mmseg-guard scan MASK_DIR --num-classes N'
        )
    try:
        importlib.import_module('mmseg.datasets')
        importlib.import_module('mmseg.models')
    except Exception as error:
        which = "this folder's own mmseg/" if os.path.isfile(os.path.join('mmseg', '__init__.py')) else 'mmseg'
        raise CannotRun(
            f'{which} does not import ({describe_error(error)})\nFor the cause, run: mmseg-guard doctor'
        ) from error


def unloadable(path: str, error: Exception) -> CannotRun:
    # mmcv 1.x leaves a temporary file in its frames, whose clean-up prints a traceback of its own.
    with contextlib.redirect_stderr(io.StringIO()):
        traceback.clear_frames(error.__traceback__)
    return CannotRun(f'the config {path} does not load: {describe_error(error)}')


def load_config(path: str, overrides: Sequence[str] = (), report: Report | None = None) -> Any:
    """``overrides`` are the KEY=VALUE words of ``--cfg-options``. With a report, a failed import is only noted."""
    if not os.path.isfile(path):
        raise CannotRun(f'the config {path} does not exist')
    require_mmseg()
    module = installed().config_module()
    try:
        try:
            config = module.Config.fromfile(path)
        except ImportError as error:
            if report is None:
                raise
            config = module.Config.fromfile(path, import_custom_modules=False)
            report.note_skipped('whatever custom_imports registers', describe_error(error.__cause__ or error))
        if overrides:
            parsed: Any = type('Parsed', (), {})()
            module.DictAction(['--cfg-options'], 'options')(None, parsed, overrides)
            config.merge_from_dict(parsed.options)
    except Exception as error:
        raise unloadable(path, error) from error
    require_registered(config, heads_needed=report is None)
    return config


def listed_hooks(config: Any) -> list[dict[str, Any]]:
    """The arguments of our hook, for each place where the config lists it."""
    loggers = (config.get('log_config') or {}).get('hooks', ())
    ours = [hook for hook in (*(config.get('custom_hooks') or ()), *loggers) if type_name(hook) == 'SegGuardHook']
    return [{name: value for name, value in hook.items() if name not in _NOT_ARGUMENTS} for hook in ours]


def hook_arguments(config: Any) -> dict[str, Any]:
    """The settings that the config gives our hook, wherever it lists it."""
    return next(iter(listed_hooks(config)), {})


def command_line_values(flag: str) -> list[str]:
    """The words that the running script was given after ``flag``."""
    words = []
    for word in sys.argv:
        words += word.split('=', 1) if word.startswith('--') else [word]
    if flag not in words:
        return []
    after_flag = words[words.index(flag) + 1 :]
    return list(itertools.takewhile(lambda word: not word.startswith('--'), after_flag))


def command_line_overrides() -> list[str]:
    """So that the `fix` command that we print sees the same config. Old scripts call the flag ``--options``."""
    return [word for flag in ('--cfg-options', '--options') for word in command_line_values(flag) if '=' in word]


def config_arguments(config: Any, overrides: Sequence[str] = ()) -> str:
    """What one of our commands needs, to see this config as it is now. Empty if the config has no file."""
    filename = getattr(config, 'filename', None)
    if not filename:
        return ''
    options = ['--cfg-options', *overrides] if overrides else []
    return command_line(str(filename), *import_flags(config), *options)
