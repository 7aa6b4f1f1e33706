"""Checking a config with no GPU, no weights and no training."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import importlib.util
import io
import os
import sys
import traceback
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.contract import Setup
from mmseg_guard.diagnose import Options, diagnose
from mmseg_guard.errors import CannotRun, describe_error
from mmseg_guard.findings import Report
from mmseg_guard.integrations.build_datasets import read_split, split_keys
from mmseg_guard.integrations.components import Component, type_name
from mmseg_guard.integrations.read_model import read_heads, read_preprocessor
from mmseg_guard.integrations.registration import mmseg_line
from mmseg_guard.integrations.tracing import borrowed_randomness
from mmseg_guard.wording import command_line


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
        raise CannotRun(
            f'mmseg does not import ({describe_error(error)})\nFor the cause, run: mmseg-guard doctor'
        ) from error


def config_module() -> Any:
    return importlib.import_module('mmengine.config' if mmseg_line() else 'mmcv')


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
    module = config_module()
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
    return config


def command_line_overrides() -> list[str]:
    """The words after ``--cfg-options``, so that the `fix` command that we print sees the same config."""
    words = sys.argv[sys.argv.index('--cfg-options') + 1 :] if '--cfg-options' in sys.argv else []
    return words[: next((index for index, word in enumerate(words) if word.startswith('--')), len(words))]


def fix_command(config: Any, overrides: Sequence[str] = ()) -> str:
    filename = getattr(config, 'filename', None)
    if not filename:
        return ''
    return command_line(
        'mmseg-guard', 'fix', str(filename), *(['--cfg-options', *overrides] if overrides else []), '--out', 'fixed'
    )


@contextlib.contextmanager
def _mmseg_scope(config: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(borrowed_randomness(0))
        if mmseg_line():
            from mmengine.registry import DefaultScope

            stack.enter_context(DefaultScope.overwrite_default_scope(config.get('default_scope') or 'mmseg'))
        yield


def read_config(config: Any, report: Report, data: bool = True, overrides: Sequence[str] = ()) -> Setup:
    if not isinstance(config.get('model'), Mapping):
        raise CannotRun('the config has no model, so there is no class count to check against')
    with _mmseg_scope(config):
        model = Component('model', config['model'])
        heads = read_heads(model, report)
        splits = split_keys(config) if heads else {}
        sources = [s for split, entry in splits.items() for s in read_split(config, split, *entry, report, data)]
        preprocessor = read_preprocessor(model, config.get('data_preprocessor')) if mmseg_line() else None
    if heads and not (data and splits):
        report.note_skipped('the mask files', 'no data was asked for' if splits else 'the config has no dataset')
    return Setup(mmseg_line(), heads, tuple(sources), preprocessor, fix_command(config, overrides))


def _silenced_codes(config: Any) -> tuple[str, ...]:
    """What the config's own hook ignores, so that `check` and the hook agree."""
    hooks = [*(config.get('custom_hooks') or ()), *(config.get('log_config') or {}).get('hooks', ())]
    listed = [hook.get('ignore') or () for hook in hooks if type_name(hook) == 'SegGuardHook']
    return tuple(code for codes in listed for code in ([codes] if isinstance(codes, str) else codes))


def judge_config(config: Any, setup: Setup, options: Options, report: Report) -> Report:
    """Run the rules on what ``read_config`` read from ``config``."""
    options = dataclasses.replace(options, ignore=options.ignore + _silenced_codes(config))
    with _mmseg_scope(config):
        return diagnose(setup, options, report)


def diagnose_config(config: Any, options: Options, data: bool = True, overrides: Sequence[str] = ()) -> Report:
    """``config`` is a path or a Config."""
    report = Report()
    if isinstance(config, (str, os.PathLike)):
        config = load_config(os.fspath(config), overrides, None if data else report)
    require_mmseg()
    return judge_config(config, read_config(config, report, data, overrides), options, report)


def check_config(config: Any, data: bool = True) -> Report:
    """Check all that the hook checks in the config and the files at start-up.

    Args:
        config: A path or a ``Config``.
        data: False opens no data file.

    Returns:
        A report, with ``findings``, ``errors`` and ``to_dict()``. Faults are reported, not raised.
    """
    return diagnose_config(config, Options(), data)
