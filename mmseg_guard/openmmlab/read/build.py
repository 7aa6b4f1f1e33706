"""Building a config's datasets through the real registry, and explaining a build that fails."""

from __future__ import annotations

import copy
import dataclasses
import functools
import os
from typing import Any, Callable, Iterator, NoReturn, Sequence

from mmseg_guard.checks.failures import explain_failure
from mmseg_guard.common.wording import listing
from mmseg_guard.core.config_tree import type_name, walk_dicts
from mmseg_guard.core.dataset import DatasetSpec, Split
from mmseg_guard.core.failure import Stage
from mmseg_guard.core.report import Report
from mmseg_guard.errors import CannotRun, GuardError, Unknown, describe_error
from mmseg_guard.openmmlab.capture import capture_failure
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.walk import built_leaves, config_leaves
from mmseg_guard.rules.failures.run_fails import RUN_FAILS

# A custom train script may register a class, or prepare whatever else is missing.
_UNPROVEN = (RUN_FAILS, 'unregistered-type')
# Listing a large dataset on a slow disk may take this long. A constructor that is stuck is given up much sooner.
_SECONDS_TO_BUILD = 3600


class BuildFailed(CannotRun):
    """mmseg cannot build the part with this config key. Its own error is the ``__cause__``."""

    def __init__(self, key: str, error: BaseException) -> None:
        self.key, self.reason, self.__cause__ = key, f'it cannot be built ({describe_error(error)})', error
        super().__init__(f'{key}: {self.reason}')
        self._error = error

    def report_cause(self, config: Any, report: Report) -> bool:
        """Add the cause to ``report``, if the table of failures knows one that no train script could put right."""
        finding = explain_failure(capture_failure(self._error, Stage.BUILD_DATASET, key=self.key), config, report)
        if finding.code not in _UNPROVEN:
            report.findings.append(finding)
            return True
        if finding.code == RUN_FAILS:
            details = [f'  raised by {listing(finding.config_keys)}', f'  at {finding.origin}']
        else:
            details = [finding.help]
        self.args = ('\n'.join([str(self), *details]),)
        return False


def build_split(
    split: Split, key: str, config: Any, report: Report, with_files: bool, sandbox: Callable[..., Any] | None = None
) -> Any:
    """The dataset that the runner would build or, where a finding will say why it cannot, a stand-in for it.

    Custom constructors are tried in ``sandbox`` first, and run in this process only if they left no trace there.
    A custom step that did is not built. For a custom dataset that did, ``Unknown`` is raised.
    """
    if sandbox is not None and _runs_custom_code(config):
        try:
            _try_building(split, key, config, with_files, sandbox)
        except Unknown as reason:
            if not _custom_constructors(config):
                raise
            config = _without_custom_constructors(config, f'when it is built, {reason}')
            _try_building(split, key, config, with_files, sandbox)
    return _build(split, key, config, report, with_files)


def _classes_in(config: Any, registry: str) -> Iterator[Component]:
    parts = (Component(key, value, registry=registry) for key, value in walk_dicts(config))
    return (part for part in parts if part.cls is not None)


def _custom_constructors(config: Any) -> list[Component]:
    """The steps that run custom code when they are built."""
    return [step for step in _classes_in(config, 'TRANSFORMS') if not step.runs_built_in('__new__', '__init__')]


def _runs_custom_code(config: Any) -> bool:
    """When it is built. A dataset's constructor may call any of its methods."""
    has_custom_dataset = not all(dataset.is_built_in for dataset in _classes_in(config, 'DATASETS'))
    return has_custom_dataset or bool(_custom_constructors(config))


def _try_building(split: Split, key: str, config: Any, with_files: bool, sandbox: Callable[..., Any]) -> None:
    def build() -> None:
        _build(split, key, copy.deepcopy(config), Report(), with_files)

    try:
        # What the kernel refuses to a program cannot always be told, and this process would not refuse it.
        sandbox(build, seconds=_SECONDS_TO_BUILD, network=True, programs=False)
    except Unknown:
        raise
    except Exception:
        # It will fail in the same way here, with the traceback that explains it.
        return


def _without_custom_constructors(config: Any, reason: str) -> Any:
    """A copy of the config, whose files can still be listed. Such a step raises ``Unknown`` if it is called."""

    def ignore(step: Any, **arguments: Any) -> None:
        pass

    def refuse(step: Any, results: Any) -> NoReturn:
        raise Unknown(reason)

    config = copy.deepcopy(config)
    members = {'__init__': ignore, '__call__': refuse, '__module__': 'custom'}
    for step in _custom_constructors(config):
        step.in_config['type'] = type(step.name, (), members)
    return config


def _build(split: Split, key: str, config: Any, report: Report, with_files: bool) -> Any:
    framework = installed()
    try:
        to_build = config if with_files else _stand_ins(key, config, report, with_files)
        return framework.build_dataset(to_build, split)
    except Exception as error:
        failed = BuildFailed(key, error)
    if with_files:
        findings_before = len(report.findings)
        try:
            built = framework.build_dataset(_stand_ins(key, config, report, with_files), split)
            has_empty_part = not all(len(leaf.part.built) for leaf in built_leaves(key, config, built))
        except Exception:
            raise failed from failed.__cause__
        if has_empty_part or len(report.findings) > findings_before:
            return built
    raise failed


def with_class_list_mistakes(split: Split, key: str, config: Any) -> list[DatasetSpec]:
    """The datasets under ``key`` whose class list mmseg cannot use, as far as their config's text describes them."""
    framework, found = installed(), []
    for leaf_key, leaf, _ in config_leaves(key, config):
        part = Component(leaf_key, leaf, registry='DATASETS')
        mistake, names_key = framework.class_list_mistake(part), framework.class_names_key(part)
        if mistake:
            found.append(DatasetSpec(split, leaf_key, class_names_key=names_key, class_list_mistake=mistake))
    return found


def _stand_ins(key: str, config: Any, report: Report, with_files: bool) -> Any:
    """A copy of the config whose datasets build even where they find no file."""
    config = copy.deepcopy(config)
    for leaf_key, leaf, outer in list(config_leaves(key, config)):
        for pipeline_key, steps in ((f'{leaf_key}.pipeline', leaf.get('pipeline') or ()), *outer):
            _drop_refused_arguments(pipeline_key, steps, report)
        dataset_class = Component(leaf_key, leaf, registry='DATASETS').cls
        if dataset_class is not None and not hasattr(dataset_class, 'stands_in'):
            leaf['type'] = _stand_in_class(dataset_class, with_files)
    return config


def _drop_refused_arguments(key: str, steps: Sequence[Any], report: Report) -> None:
    """SafePad refuses a wrong fill value. Report that, and check the rest as if it were left out."""
    for index, step in enumerate(steps):
        safe_pad = Component(key, step, registry='TRANSFORMS').cls if type_name(step) == 'SafePad' else None
        if safe_pad is not None:
            try:
                safe_pad(**{name: value for name, value in step.items() if name not in ('type', '_scope_')})
            except GuardError as error:
                for finding in error.findings:
                    report.findings.append(dataclasses.replace(finding, config_keys=(f'{key}.{index}',)))
                del step['seg_pad_val']


def _stand_in_class(dataset_class: Any, with_files: bool) -> type:
    """Old registries build only classes. Calling this one gives an instance of ``dataset_class`` itself."""

    def build(_: type, **arguments: Any) -> Any:
        dataset = dataset_class.__new__(dataset_class)
        for name in ('load_data_list', 'load_annotations'):
            if hasattr(dataset_class, name):
                setattr(dataset, name, functools.partial(_list_files, dataset, getattr(dataset, name), with_files))
        # mmengine dies of packing an empty list of files.
        dataset._serialize_data = functools.partial(_leave_unpacked, dataset)
        try:
            dataset.__init__(**arguments)
        except AssertionError:
            # Some classes assert that their folder exists, after everything else is set.
            is_set_up = hasattr(dataset, 'pipeline')
            has_another_cause = with_files and not _lacks_a_path(dataset)
            if not is_set_up or has_another_cause:
                raise
        return dataset

    return type(dataset_class.__name__, (), {'__new__': build, 'stands_in': True})


def _list_files(
    dataset: Any, list_files: Callable[..., Any], with_files: bool, *arguments: Any, **keywords: Any
) -> Any:
    if not with_files:
        return []
    try:
        return list_files(*arguments, **keywords)
    except (OSError, AssertionError, UnicodeError) as error:
        if isinstance(error, UnicodeError) or _lacks_a_path(dataset):
            return []
        raise


def _lacks_a_path(dataset: Any) -> bool:
    paths = [getattr(dataset, name, None) for name in ('img_dir', 'split', 'ann_file')]
    paths += getattr(dataset, 'data_prefix', {}).values()
    return not all(os.path.exists(path) for path in paths if path and isinstance(path, str))


def _leave_unpacked(dataset: Any) -> tuple[None, None]:
    dataset.serialize_data = False
    return None, None
