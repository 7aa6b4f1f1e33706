"""The one reading of a run. `check` and `fix` build its parts from the config, and the hook takes the runner's."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.core.dataset import TEST, TRAIN, DatasetSpec, Split
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec, Sandbox
from mmseg_guard.errors import CannotRun, Unknown, describe_error
from mmseg_guard.openmmlab.config import command_line_overrides, config_arguments
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.read.build import BuildFailed, build_split, with_class_list_mistakes
from mmseg_guard.openmmlab.read.built_in import is_built_in_function
from mmseg_guard.openmmlab.read.components import Component, parts
from mmseg_guard.openmmlab.read.datasets import read_leaf
from mmseg_guard.openmmlab.read.model import (
    custom_in_heads,
    has_no_class_map,
    preprocessor_of,
    read_heads,
    read_preprocessor,
)
from mmseg_guard.openmmlab.read.model_input import read_model_input
from mmseg_guard.openmmlab.read.segmentor import Model, find_model
from mmseg_guard.openmmlab.read.walk import Leaf, built_leaves
from mmseg_guard.openmmlab.which_mmseg import mmseg_in_use
from mmseg_guard.rules.data.labels_unchecked import no_head_found


class BuiltSplit(NamedTuple):
    """One split of a runner."""

    split: Split
    loader: Any
    # 1.x has metrics, and a loop that hands each batch to the model.
    metrics: Any = None
    loop: Any = None


class RunParts(NamedTuple):
    """What a `RunSpec` was read from, for the trials of `check`."""

    model: Model
    hooks: Sequence[Component]
    custom_preprocessor: Component | None
    # With its wrappers. None where the files were not listed.
    training_set: Any


@contextlib.contextmanager
def mmseg_scope(config: Any) -> Iterator[None]:
    """Names are looked up as this config's runner would, and the random streams are left as they were."""
    with borrowed_randomness(0), installed().scope(config):
        yield


def read_config(
    config: Any, report: Report, data: bool = True, overrides: Sequence[str] = (), sandbox: Sandbox | None = None
) -> RunSpec:
    """Raises ``BuildFailed`` where a dataset that training needs cannot be built, and no finding says why."""
    if not isinstance(config.get('model'), Mapping):
        raise CannotRun('the config has no model, so there is no class count to check against')
    with mmseg_scope(config):
        hooks = parts('custom_hooks', config.get('custom_hooks'), None, 'HOOKS')
        reading = _Reading(config, find_model(config['model']), hooks, report, sandbox)
        if reading.heads:
            splits = installed().dataset_configs(config)
            for split, (key, dataset_config) in splits.items():
                reading.build_and_add(split, key, dataset_config, data)
            if not splits:
                report.note_skipped('the mask files', 'the config has no dataset')
            elif not data:
                report.note_skipped('the mask files', 'no data was asked for')
        return reading.spec(overrides)


def read_built(config: Any, model: Any, splits: Sequence[BuiltSplit], hooks: Sequence[Any], report: Report) -> RunSpec:
    """A live run, whose model need not be a segmentor. None of its custom code is called."""
    if sys.modules.get('mmseg') is None:
        _note_no_head(Model(Component('model', built=model), None), report)
        return RunSpec(Framework(), ())
    built_hooks = [Component('custom_hooks', built=hook) for hook in hooks]
    reading = _Reading(config, find_model(config.get('model'), model), built_hooks, report, sandbox=None)
    if not reading.heads:
        return RunSpec(Framework(), ())
    batch_size = None
    for split, loader, metrics, loop in splits:
        reading.add_split(split, loader.dataset, metrics, custom_code=[*_custom_collation(loader), *_custom_loop(loop)])
        if split == TRAIN:
            batch_size = getattr(loader, 'batch_size', None)
            reading.heads = tuple(head.behind(_custom_loop(loop)) for head in reading.heads)
    spec = reading.spec(command_line_overrides())
    in_step = dict.fromkeys([*spec.custom_preprocessor, *spec.custom_code, *custom_in_heads(spec.parts.model)])
    return dataclasses.replace(spec, batch_size=batch_size, batches_checked=True, custom_in_step=tuple(in_step))


def _custom_collation(loader: Any) -> list[str]:
    collate = getattr(loader, 'collate_fn', None)
    collate = getattr(collate, 'func', collate)
    return [] if is_built_in_function(collate) else [getattr(collate, '__name__', 'collate_fn')]


def _custom_loop(loop: Any) -> list[str]:
    """It may change a batch before the hooks see it, or after."""
    if loop is None or Component('', built=loop).runs_built_in('run_iter'):
        return []
    return [type(loop).__name__]


def batch_hooks(hooks: Sequence[Component], split: Split) -> list[Component]:
    """The custom hooks that are shown each batch of this split before the model is, and so may change it."""
    return [hook for hook in hooks if not hook.runs_built_in(f'before_{split}_iter', 'before_iter', '_before_iter')]


def _note_no_head(model: Model, report: Report) -> None:
    report.note_skipped('labels, datasets and losses', 'the model has no head that takes a class map')
    report.read_no_label = True
    if not has_no_class_map(model):
        report.findings.append(no_head_found(model.whole.name, has_decode_head=model.segmentor is not None))


class _Reading:
    """The model first, then one split after another."""

    def __init__(
        self, config: Any, model: Model, hooks: Sequence[Component], report: Report, sandbox: Sandbox | None
    ) -> None:
        self._config, self._report, self._sandbox = config, report, sandbox
        self._parts = RunParts(model, hooks, None, None)
        self._datasets: list[DatasetSpec] = []
        self._preprocessor: TransformSpec | None = None
        report.mmseg = mmseg_in_use()
        self.heads = read_heads(model, report, sandbox)
        if not self.heads:
            _note_no_head(model, report)
        if installed().has_preprocessor:
            self._read_preprocessor()

    def _read_preprocessor(self) -> None:
        try:
            part = preprocessor_of(self._parts.model.whole, self._config.get('data_preprocessor'))
            self._preprocessor = read_preprocessor(part)
        except Exception as error:
            self._report.note_crash('the data preprocessor', error)
        if self._preprocessor and self._preprocessor.role == Role.CUSTOM:
            self._parts = self._parts._replace(custom_preprocessor=part)

    def build_and_add(self, split: Split, key: str, dataset_config: Any, with_files: bool) -> None:
        mistaken = with_class_list_mistakes(split, key, dataset_config)
        if mistaken:
            self._report.note_skipped(f'the files of {key}', 'its class list must be fixed first')
            self._datasets += mistaken
            return
        try:
            built = build_split(split, key, dataset_config, self._report, with_files, self._sandbox)
        except Unknown as reason:
            self._report.note_skipped(key, f'when it is built, {reason}')
            if split == TRAIN and with_files:
                self._report.read_no_label = True
        except BuildFailed as failure:
            if split != TEST and not failure.report_cause(self._config, self._report) and with_files:
                raise
            self._report.note_skipped(key, failure.reason)
        else:
            self.add_split(split, built, None, with_files)

    def add_split(
        self, split: Split, built: Any, metrics: Any, with_files: bool = True, custom_code: Sequence[str] = ()
    ) -> None:
        """``custom_code`` gets its batches. A dataset that cannot be read is noted, and costs only its own checks."""
        framework = installed()
        key, config = framework.dataset_configs(self._config).get(split) or (framework.dataset_key(split), None)
        if split == TRAIN and with_files:
            self._parts = self._parts._replace(training_set=built)
        for leaf in built_leaves(key, config, built):
            try:
                dataset = read_leaf(leaf, split, self._report, with_files, self._sandbox)
                if dataset:
                    self._add(dataset, metrics, custom_code)
            except Exception as error:
                self._note_unread(leaf, error)

    def _add(self, dataset: DatasetSpec, metrics: Any, custom_code: Sequence[str]) -> None:
        if dataset.split != TRAIN:
            training = [member for member in self._datasets if member.split == TRAIN]
            dataset = installed().as_evaluated(dataset, training, self._config, metrics)
        if not dataset.bypasses_pipeline:
            handlers = [*batch_hooks(self._parts.hooks, dataset.split), self._parts.custom_preprocessor]
            dataset = dataset.behind([*custom_code, *(handler.name for handler in handlers if handler)])
        self._datasets.append(_without_unlabelled_files(dataset, self._report))

    def _note_unread(self, leaf: Leaf, error: Exception) -> None:
        what = f'the files and the pipeline of {leaf.part.key}'
        if leaf.part.is_built_in:
            self._report.note_crash(what, error)
        else:
            self._report.note_skipped(what, f'{leaf.part.name} keeps them in its own way ({describe_error(error)})')

    def spec(self, overrides: Sequence[str]) -> RunSpec:
        framework, model = installed(), self._parts.model
        arguments = config_arguments(self._config, overrides)
        return RunSpec(
            framework,
            self.heads,
            tuple(self._datasets),
            self._preprocessor,
            fix_command=arguments and f'mmseg-guard fix {arguments} --out fixed',
            check_command=arguments and f'mmseg-guard check {arguments}',
            config=self._config,
            custom_predictors=model.custom_in_prediction if framework.validation_loads_labels else (),
            model_input=functools.partial(read_model_input, self._config, model.whole),
            sandbox=self._sandbox,
            parts=self._parts,
        )


def _without_unlabelled_files(dataset: DatasetSpec, report: Report) -> DatasetSpec:
    loads_masks = dataset.bypasses_pipeline or dataset.step(Role.LOAD_LABELS)
    if not dataset.pairs or dataset.custom_code or (loads_masks and dataset.pairs[0].mask):
        return dataset
    report.note_skipped(f'the labels of {dataset.key}', 'it loads none')
    return dataclasses.replace(dataset, pairs=None)
