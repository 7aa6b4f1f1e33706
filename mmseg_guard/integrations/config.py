"""Checking a config with no GPU, no weights and no training."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import importlib
import importlib.util
import io
import os
import sys
import traceback
import warnings
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.contract import TEST, TRAIN, VAL, Setup, Source
from mmseg_guard.diagnose import Options, diagnose
from mmseg_guard.errors import CannotRun, describe_error
from mmseg_guard.findings import Report
from mmseg_guard.integrations import evaluation
from mmseg_guard.integrations.components import Component, find_class, is_list, type_name
from mmseg_guard.integrations.read_datasets import Leaf, Reading, class_names_key, class_slip, read_leaf, with_metric
from mmseg_guard.integrations.read_model import read_heads, read_preprocessor
from mmseg_guard.integrations.registration import mmseg_line
from mmseg_guard.integrations.tracing import borrowed_randomness
from mmseg_guard.render.text import parse_findings
from mmseg_guard.wording import command_line

_FOLDER_LISTS = ('img_dir', 'ann_dir', 'split')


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


def split_folder_lists(config: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """The datasets that 0.x makes of one config with lists of folders. None for any other config."""
    lengths = [len(config[name]) for name in _FOLDER_LISTS if is_list(config.get(name))]
    if not lengths:
        return None
    shared = {name: value for name, value in config.items() if name != 'separate_eval'}
    return [
        {**shared, **{name: config[name][index] for name in _FOLDER_LISTS if is_list(config.get(name))}}
        for index in range(max(lengths))
    ]


def _build_steps(key: str, configs: Sequence[Any], report: Report) -> list[Any]:
    steps = []
    for index, config in enumerate(configs):
        try:
            steps.append(config if callable(config) else _build('TRANSFORMS', config))
        except Exception as error:
            refusals = parse_findings(str(error))
            report.findings.extend(dataclasses.replace(item, config_keys=(f'{key}.{index}',)) for item in refusals)
            if not refusals:
                raise CannotRun(f'{key}.{index} cannot be built ({describe_error(error)})') from error
            # Check the rest as if the refused argument were left out.
            steps.append(_build('TRANSFORMS', {**config, 'seg_pad_val': None}))
    return steps


def _class_of(registry: str, config: Mapping[str, Any]) -> Any:
    found = find_class(registry, config.get('type'))
    if found is None:
        raise LookupError(f'{type_name(config)!r} is not registered; is its module in custom_imports?')
    return found


def _arguments(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name: copy.deepcopy(value) for name, value in config.items() if name not in ('type', '_scope_')}


def _build(registry: str, config: Mapping[str, Any]) -> Any:
    return _class_of(registry, config)(**_arguments(config))


def _leave_unserialized(dataset: Any) -> tuple[None, None]:
    dataset.serialize_data = False
    return None, None


def _build_dataset(config: Mapping[str, Any], steps: list[Any], with_files: bool) -> Any:
    dataset_class = _class_of('DATASETS', config)
    dataset = dataset_class.__new__(dataset_class)
    if mmseg_line():
        # Serialising an empty list is what upstream dies of.
        dataset._serialize_data = functools.partial(_leave_unserialized, dataset)
    arguments = {**_arguments(config), 'pipeline': steps}
    if with_files:
        try:
            dataset.__init__(**arguments)
            return dataset
        except (OSError, AssertionError, UnicodeError):
            layout = [getattr(dataset, name, None) for name in ('img_dir', 'split', 'ann_file')]
            paths = [path for path in [*layout, *getattr(dataset, 'data_prefix', {}).values()] if isinstance(path, str)]
            if all(os.path.exists(path) for path in paths if path) and not isinstance(sys.exc_info()[1], UnicodeError):
                raise
    dataset.load_data_list = dataset.load_annotations = lambda *_: []
    # Some classes assert that their folder exists, after everything else is set.
    with contextlib.suppress(AssertionError):
        dataset.__init__(**arguments)
    if not hasattr(dataset, 'pipeline'):
        dataset.__init__(**arguments)
    return dataset


def config_leaves(key: str, config: Any, outer: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
    """Each dataset's key and config, and the keys and configs of its wrappers' pipelines."""
    if is_list(config):
        for index, member in enumerate(config):
            yield from config_leaves(f'{key}.{index}', member, outer)
    elif 'datasets' in config or 'dataset' in config:
        name = 'datasets' if 'datasets' in config else 'dataset'
        own = ((f'{key}.pipeline', config['pipeline']),) if config.get('pipeline') else ()
        yield from config_leaves(f'{key}.{name}', config[name], own + outer)
    else:
        yield from ((key, member, outer) for member in split_folder_lists(config) or [config])


def split_keys(config: Any) -> dict[str, tuple[str, Any]]:
    """By split, the key and the config of its dataset."""
    found = {}
    for split in (TRAIN, VAL, TEST):
        holder, name, key = (
            (config.get(f'{split}_dataloader'), 'dataset', f'{split}_dataloader.dataset')
            if mmseg_line()
            else (config.get('data'), split, f'data.{split}')
        )
        if isinstance(holder, Mapping) and holder.get(name):
            found[split] = key, holder[name]
    return found


def _read_split(config: Any, split: str, key: str, dataset_config: Any, report: Report, data: bool) -> list[Source]:
    readings: list[Reading] = []
    slips = []
    for leaf_key, leaf_config, outer in config_leaves(key, dataset_config):
        unbuilt = Component(leaf_key, leaf_config, registry='DATASETS')
        if class_slip(unbuilt):
            slips.append(
                Source(split, leaf_key, class_names_key=class_names_key(unbuilt), class_slip=class_slip(unbuilt))
            )
            report.note_skipped(f'the files of {leaf_key}', 'its class list must be mended first')
            continue
        try:
            steps = _build_steps(f'{leaf_key}.pipeline', leaf_config.get('pipeline', ()), report)
            outer_steps = tuple(
                Component(f'{outer_key}.{index}', configs[index], step)
                for outer_key, configs in outer
                for index, step in enumerate(_build_steps(outer_key, configs, report))
            )
            dataset = _build_dataset(leaf_config, steps, data)
            if mmseg_line() == 0 and split != TRAIN:
                evaluation.inherit(dataset, config)
            leaf = Leaf(Component(leaf_key, leaf_config, dataset), outer_steps)
            readings += filter(None, [read_leaf(leaf, split, report, data)])
        except Exception as error:
            reason = str(error) if isinstance(error, CannotRun) else f'it cannot be built ({describe_error(error)})'
            if data and split != TEST:
                raise CannotRun(f'{leaf_key}: {reason}') from error
            report.note_skipped(leaf_key, reason)
    if mmseg_line() and split != TRAIN:
        readings = with_metric(readings, f'{split}_evaluator', config.get(f'{split}_evaluator'))
    return slips + [reading.source for reading in readings]


@contextlib.contextmanager
def mmseg_scope(config: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(borrowed_randomness(0))
        warnings.simplefilter('ignore')
        if mmseg_line():
            from mmengine.registry import DefaultScope

            stack.enter_context(DefaultScope.overwrite_default_scope(config.get('default_scope') or 'mmseg'))
        yield


def read_config(config: Any, report: Report, data: bool = True, overrides: Sequence[str] = ()) -> Setup:
    if not isinstance(config.get('model'), Mapping):
        raise CannotRun('the config has no model, so there is no class count to check against')
    with mmseg_scope(config):
        model = Component('model', config['model'])
        heads = read_heads(model, report)
        splits = split_keys(config) if heads else {}
        sources = [s for split, entry in splits.items() for s in _read_split(config, split, *entry, report, data)]
        preprocessor = read_preprocessor(model, config.get('data_preprocessor')) if mmseg_line() else None
    if heads and not (data and splits):
        report.note_skipped('the mask files', 'no data was asked for' if splits else 'the config has no dataset')
    return Setup(mmseg_line(), heads, tuple(sources), preprocessor, fix_command(config, overrides))


def silenced_codes(config: Any) -> tuple[str, ...]:
    """What the config's own hook ignores, so that `check` and the hook agree."""
    hooks = [*(config.get('custom_hooks') or ()), *(config.get('log_config') or {}).get('hooks', ())]
    listed = [hook.get('ignore') or () for hook in hooks if type_name(hook) == 'SegGuardHook']
    return tuple(code for codes in listed for code in ([codes] if isinstance(codes, str) else codes))


def diagnose_config(config: Any, options: Options, data: bool = True, overrides: Sequence[str] = ()) -> Report:
    """``config`` is a path or a Config."""
    report = Report()
    if isinstance(config, (str, os.PathLike)):
        config = load_config(os.fspath(config), overrides, None if data else report)
    require_mmseg()
    options = dataclasses.replace(options, ignore=tuple(dict.fromkeys(options.ignore + silenced_codes(config))))
    setup = read_config(config, report, data, overrides)
    with mmseg_scope(config):
        return diagnose(setup, options, report)


def check_config(config: Any, data: bool = True) -> Report:
    """Check all that the hook checks in the config and the files at start-up.

    Args:
        config: A path or a ``Config``.
        data: False opens no data file.

    Returns:
        A report, with ``findings``, ``errors`` and ``to_dict()``. Faults are reported, not raised.
    """
    return diagnose_config(config, Options(), data)
