"""A whole run, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, Collection, Mapping

from mmseg_guard.core.dataset import TRAIN, DatasetSpec, Split
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.images import ModelInput
from mmseg_guard.core.model import Contract, Head, LossTrial
from mmseg_guard.core.pipeline import Role, TransformSpec


@dataclass(frozen=True, eq=False)
class RunSpec:
    """A whole run."""

    framework: Framework
    # The heads that take the class map. The one whose prediction is scored comes first.
    heads: tuple[Head, ...]
    datasets: tuple[DatasetSpec, ...] = ()
    # 1.x pads batches in the model's data preprocessor.
    preprocessor: TransformSpec | None = None
    # A ready-made `mmseg-guard fix` command line for this run.
    fix_command: str = ''
    # True in the hook, whose batch check backs up what cannot be proven beforehand.
    batches_checked: bool = False
    # Per device, in training.
    batch_size: int | None = None
    # The loaded config, where there is one.
    config: Mapping[str, Any] = field(default_factory=dict)
    # Where heads differ in size behind the user's own code: the head that was seen to get the label map of each name.
    head_of: Mapping[str, Head] = field(default_factory=dict)
    # The user's own segmentor, or wrapper around it, that runs the training step.
    custom_segmentors: tuple[str, ...] = ()
    # For the user's own preprocessor: what a copy of it on the CPU makes of a batch, in training or not.
    preprocess: Callable[[Any, bool], Any] | None = None
    # Runs a training step on the CPU with these values in the label map of this name. It may raise ``Unknown``.
    try_loss: Callable[[Collection[int], str], LossTrial] | None = None
    # What the model expects of an image.
    model_input: Callable[[], ModelInput] | None = None

    @property
    def custom_code(self) -> tuple[str, ...]:
        """The user's classes in the model that may change labels. Empty where some loss gets them unchanged."""
        if not all(head.custom_code for head in self.heads):
            return ()
        return tuple(dict.fromkeys(name for head in self.heads for name in head.custom_code))

    @property
    def logits_shape(self) -> tuple[int, int, int, int] | None:
        """Of one training batch, at the size of its labels."""
        if not self.heads or not self.batch_size:
            return None
        steps = [step for dataset in self.split(TRAIN)[:1] for step in dataset.label_steps]
        sizes = [step.arguments['crop_size'] for step in steps if step.name == 'RandomCrop' and step.role == Role.CROP]
        padded_size = self.preprocessor.arguments.get('size') if self.preprocessor else None
        size = sizes[-1] if sizes else padded_size
        return (self.batch_size, self.heads[0].out_channels, size[0], size[1]) if size else None

    def split(self, name: Split) -> list[DatasetSpec]:
        return [dataset for dataset in self.datasets if dataset.split == name]

    def contract(self, dataset: DatasetSpec | None = None) -> Contract:
        """What labels from ``dataset`` may be. Disputes within the config are other rules' findings."""
        head = self.head_of.get(dataset.map_name if dataset else '', self.heads[0])
        names = (dataset.class_names if dataset else None) or ()
        if not self.framework.has_config:
            return Contract(head.num_labels, head.ignore_index, '--num-classes', '--ignore-index', names)
        count, count_key = head.num_labels, f'{head.key}.num_classes'
        if (
            dataset
            and not dataset.map_name
            and len(names) > count
            and not (head.custom_code and dataset.split == TRAIN)
        ):
            count, count_key = len(names), dataset.class_names_key
        return Contract(count, head.ignore_index, count_key, f'{head.key}.ignore_index', names)
