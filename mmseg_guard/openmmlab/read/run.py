"""The one reading of a run. `check` and `fix` build its parts from the config, and the hook takes the runner's."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.core.dataset import TEST, TRAIN, DatasetSpec, Split
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.errors import CannotRun, describe_error
from mmseg_guard.openmmlab.config import fix_command
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.model_input import read_model_input
from mmseg_guard.openmmlab.read.build import BuildFailed, build_split, with_class_list_mistakes
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.datasets import read_leaf
from mmseg_guard.openmmlab.read.handover import preprocessed
from mmseg_guard.openmmlab.read.loss_trial import LossTrials
from mmseg_guard.openmmlab.read.model import has_no_class_map, preprocessor_of, read_heads, read_preprocessor
from mmseg_guard.openmmlab.read.segmentor import Model, find_model
from mmseg_guard.openmmlab.read.tracing import borrowed_randomness
from mmseg_guard.openmmlab.read.walk import built_leaves
from mmseg_guard.openmmlab.which_mmseg import mmseg_in_use
from mmseg_guard.rules.data.labels_unchecked import no_head_found


@contextlib.contextmanager
def mmseg_scope(config: Any) -> Iterator[None]:
    """Names are looked up as this config's runner would, and the random streams are left as they were."""
    with borrowed_randomness(0), installed().scope(config):
        yield


def read_config(config: Any, report: Report, data: bool = True, overrides: Sequence[str] = ()) -> RunSpec:
    """Raises ``BuildFailed`` where a dataset that training needs cannot be built, and no finding says why."""
    if not isinstance(config.get('model'), Mapping):
        raise CannotRun('the config has no model, so there is no class count to check against')
    report.mmseg = mmseg_in_use()
    with mmseg_scope(config):
        reading = _Reading(config, find_model(config['model']), report)
        heads = reading.heads
        splits = installed().dataset_configs(config) if heads else {}
        for split, (key, dataset_config) in splits.items():
            mistaken = with_class_list_mistakes(split, key, dataset_config)
            if mistaken:
                report.note_skipped(f'the files of {key}', 'its class list must be fixed first')
                reading.datasets += mistaken
                continue
            try:
                built = build_split(split, key, dataset_config, report, data)
            except BuildFailed as failure:
                if split != TEST and not failure.report_cause(config, report) and data:
                    raise
                report.note_skipped(key, failure.reason)
            else:
                reading.add_split(split, built, None, data)
        if heads and not (data and splits):
            report.note_skipped('the mask files', 'no data was asked for' if splits else 'the config has no dataset')
        return reading.spec(fix_command=fix_command(config, overrides))


def read_built(
    config: Any,
    model: Any,
    loaders: Sequence[tuple[Split, Any, Any]],
    report: Report,
    overrides: Sequence[str] = (),
) -> RunSpec:
    """A runner's model, which need not be a segmentor, and the split, loader and built metrics of each of its loops."""
    if sys.modules.get('mmseg') is None:
        _note_no_head(Model(Component('model', built=model), None), report)
        return RunSpec(Framework(), ())
    report.mmseg = mmseg_in_use()
    reading = _Reading(config, find_model(config.get('model'), model), report)
    if not reading.heads:
        return RunSpec(Framework(), ())
    for split, loader, metrics in loaders:
        reading.add_split(split, loader.dataset, metrics, with_files=True)
    batch_size = next((getattr(loader, 'batch_size', None) for split, loader, _ in loaders if split == TRAIN), None)
    return reading.spec(fix_command=fix_command(config, overrides), batch_size=batch_size, batches_checked=True)


def _note_no_head(model: Model, report: Report) -> None:
    report.note_skipped('labels, datasets and losses', 'the model has no head that takes a class map')
    report.read_no_label = True
    if not has_no_class_map(model):
        report.findings.append(no_head_found(model.whole.name, has_decode_head=model.segmentor is not None))


class _Reading:
    """The model first, then one split after another."""

    def __init__(self, config: Any, model: Model, report: Report) -> None:
        self._config, self._model, self._report = config, model, report
        self._training_set: Any = None
        self.heads = read_heads(model, report)
        self.datasets: list[DatasetSpec] = []
        if not self.heads:
            _note_no_head(model, report)
        self._preprocessor: TransformSpec | None = None
        self._custom_preprocessor: Component | None = None
        if installed().has_preprocessor:
            self._read_preprocessor()

    def _read_preprocessor(self) -> None:
        try:
            part = preprocessor_of(self._model.whole, self._config.get('data_preprocessor'))
            self._preprocessor = read_preprocessor(part)
        except Exception as error:
            self._report.note_crash('the data preprocessor', error)
        if self._preprocessor and self._preprocessor.role == Role.CUSTOM:
            self._custom_preprocessor = part

    def add_split(self, split: Split, built: Any, metrics: Any, with_files: bool) -> None:
        """A dataset that cannot be read is noted, and costs only its own checks."""
        framework, report = installed(), self._report
        key, config = framework.dataset_configs(self._config).get(split) or (framework.dataset_key(split), None)
        if split == TRAIN and with_files:
            self._training_set = built
        for leaf in built_leaves(key, config, built):
            try:
                dataset = read_leaf(leaf, split, report, with_files, self._custom_preprocessor)
                if dataset and split != TRAIN:
                    training = [dataset for dataset in self.datasets if dataset.split == TRAIN]
                    dataset = framework.as_evaluated(dataset, training, self._config, metrics)
                if dataset:
                    self.datasets.append(_without_unlabelled_files(dataset, report))
            except Exception as error:
                what = f'the files and the pipeline of {leaf.part.key}'
                if leaf.part.is_built_in:
                    report.note_crash(what, error)
                else:
                    report.note_skipped(what, f'{leaf.part.name} keeps them in its own way ({describe_error(error)})')

    def spec(self, **others: Any) -> RunSpec:
        own, training_set = self._custom_preprocessor, self._training_set
        return RunSpec(
            installed(),
            self.heads,
            tuple(self.datasets),
            self._preprocessor,
            config=self._config,
            custom_segmentors=self._model.own_classes,
            preprocess=functools.partial(preprocessed, own) if own else None,
            try_loss=None if training_set is None else LossTrials(self._config, self._model.whole, training_set),
            model_input=functools.partial(read_model_input, self._config, self._model.whole),
            **others,
        )


def _without_unlabelled_files(dataset: DatasetSpec, report: Report) -> DatasetSpec:
    loads_masks = dataset.bypasses_pipeline or dataset.step(Role.LOAD_LABELS)
    if not dataset.pairs or dataset.custom_code or (loads_masks and dataset.pairs[0].mask):
        return dataset
    report.note_skipped(f'the labels of {dataset.key}', 'it loads none')
    return dataclasses.replace(dataset, pairs=None)
