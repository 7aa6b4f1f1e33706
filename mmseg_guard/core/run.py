"""A whole run: its settings, and the functions that reach its real parts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Callable, Mapping, Sequence, TypeVar

from mmseg_guard.common.wording import listing
from mmseg_guard.core.dataset import TRAIN, DatasetSpec, Split
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.images import ModelInput
from mmseg_guard.core.model import Contract, Head, LossTrial, PlantedLabels
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.errors import Unknown

Result = TypeVar('Result')
# Runs a function where it can change nothing of the user's, and gives its result. See rehearsal/sandbox.py.
Sandbox = Callable[..., Any]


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
    # The same for `mmseg-guard check`.
    check_command: str = ''
    # Where heads differ in size behind custom code: the head that was seen to get the label map of each name.
    head_of: Mapping[str, Head] = field(default_factory=dict)
    # Every custom class that gets the labels in a training step, whichever head it serves.
    custom_in_step: tuple[str, ...] = ()
    # The custom segmentors that hold the labels of validation before the metric gets them.
    custom_predictors: tuple[str, ...] = ()
    # What the model expects of an image.
    model_input: Callable[[], ModelInput] | None = None
    # Where custom code may be run for a trial. The hook has none.
    sandbox: Sandbox | None = None
    # Runs a training step there. It may raise ``Unknown``.
    try_loss: Callable[[PlantedLabels], LossTrial] | None = None
    # The objects that this was read from. Only the trials look inside.
    parts: Any = None

    def try_out(self, work: Callable[[], Result], custom_code: Sequence[str]) -> Result:
        """The one way to run a part of the user's run. ``custom_code`` is what ``work`` would call of it."""
        if not custom_code:
            return work()
        if self.sandbox is None:
            raise Unknown(f'only mmseg-guard check runs {listing(custom_code, 3)} for a trial')
        is_remote = any(dataset.read_mask or dataset.read_image for dataset in self.datasets)
        return self.sandbox(work, network=is_remote)

    @property
    def custom_preprocessor(self) -> tuple[str, ...]:
        """Its name, if the data preprocessor is custom code."""
        if self.preprocessor and self.preprocessor.role == Role.CUSTOM:
            return (self.preprocessor.name,)
        return ()

    @property
    def custom_code(self) -> tuple[str, ...]:
        """The custom classes in the model that may change labels. Empty where some loss gets them unchanged."""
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
        map_name = dataset.map_name if dataset else ''
        head = self.head_of.get(map_name, self.heads[0])
        names = (dataset and dataset.class_names) or ()
        if not self.framework.has_config:
            return Contract(head.num_labels, head.ignore_index, '--num-classes', '--ignore-index', names)
        contract = head.contract(names)
        if dataset is None or map_name or len(names) <= head.num_labels:
            return contract
        if head.custom_code and dataset.split == TRAIN:
            # That code may map a long class list to a small head.
            return contract
        return replace(contract, num_classes=len(names), num_classes_key=dataset.class_names_key, stated_classes=None)
