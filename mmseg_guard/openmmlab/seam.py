"""The calls that differ between mmseg 0.x and 1.x. They are declared here, and answered in v0.py and v1.py.

The differences that need no call are in core/framework.py, whose classes these extend.
The reader of runs is below this, so its lookup of classes is in registries.py.
"""

from __future__ import annotations

import abc
import contextlib
import logging
from typing import TYPE_CHECKING, Any, Callable, ContextManager, Iterable, Mapping, Sequence

from mmseg_guard.core.dataset import ClassListMistake, DatasetSpec, Split
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.pipeline import LabelOp

if TYPE_CHECKING:
    from mmseg_guard.openmmlab.read.components import Component
    from mmseg_guard.openmmlab.samples import Results


class Mmseg(Framework, abc.ABC):
    """Making one imports no framework: our transforms use it where mmseg is absent."""

    major: int

    @abc.abstractmethod
    def config_module(self) -> Any:
        """The module that has Config and DictAction."""

    def scope(self, config: Any) -> ContextManager[Any]:
        """Inside it, names are looked up as the runner of this config would."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def dataset_configs(self, config: Any) -> dict[Split, tuple[str, Any]]:
        """By split, the key and the config of its dataset."""

    @abc.abstractmethod
    def build_dataset(self, config: Any, split: Split) -> Any:
        """As the runner does."""

    @abc.abstractmethod
    def build_model(self, config: Any) -> Any:
        """From the whole config, as the runner does, and before any weights are loaded."""

    def build_preprocessor(self, config: Any) -> Any:
        """Only where ``has_preprocessor``."""
        raise NotImplementedError

    @abc.abstractmethod
    def collate(self, samples: Sequence[Any]) -> Any:
        """The batch that a loader makes of a dataset's samples."""

    def train_step(self, model: Any, batch: Any, optimizer: Any) -> None:
        """For a model on the CPU."""
        model.train_step(batch, optimizer)

    @abc.abstractmethod
    def show_batch(self, hook: Any, runner: Any, split: Split, batch: Any) -> None:
        """Call ``hook`` as a runner does before the model gets this batch."""

    @abc.abstractmethod
    def classes_and_palette(self, dataset: Any) -> tuple[Any, Any]:
        """Those of a built dataset. Either may be None."""

    @abc.abstractmethod
    def class_names_key(self, dataset: Component) -> str:
        """Where the user edits the class list."""

    @abc.abstractmethod
    def class_list_mistake(self, dataset: Component) -> ClassListMistake | None:
        """Told from the class and the config alone, since the mistake may keep the dataset from being built."""

    @abc.abstractmethod
    def stored_samples(self, dataset: Any) -> Iterable[Results]:
        """The files of each sample, from the list that the dataset made when it was built. It calls no method."""

    @abc.abstractmethod
    def pipeline_input(self, dataset: Any, index: int) -> Results:
        """The dict that a dataset gives its pipeline."""

    @abc.abstractmethod
    def file_reader(self, loader_arguments: Mapping[str, Any], path: str) -> Callable[[str], bytes] | None:
        """What fetches a file from the loader's storage backend. None for a local disk."""

    @abc.abstractmethod
    def loader_ops(self, loader_arguments: Mapping[str, Any], start: Mapping[str, Any]) -> list[LabelOp]:
        """What LoadAnnotations does to the values of a sample that begins as ``start``."""

    @abc.abstractmethod
    def as_evaluated(
        self, dataset: DatasetSpec, training: Sequence[DatasetSpec], config: Any, metrics: Any
    ) -> DatasetSpec:
        """A validation or test set, with the way that its labels take to the metric. ``metrics`` may be None."""

    @abc.abstractmethod
    def pad_metadata(self, size: Sequence[int] | None, shape: Sequence[int]) -> dict[str, Any]:
        """What the built-in Pad notes in a sample that it has padded to ``shape``. ``size`` is (height, width)."""

    def logger(self) -> logging.Logger:
        """The logger that writes the run's log file."""
        return logging.getLogger('mmseg')
