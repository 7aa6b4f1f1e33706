"""What a run expects of its labels, as plain data. Every value keeps the config key that it came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, Mapping, NamedTuple, Sequence

if TYPE_CHECKING:
    import numpy as np

TRAIN, VAL, TEST = 'train', 'val', 'test'


@dataclass(frozen=True)
class Loss:
    key: str
    name: str
    # softmax, sigmoid, dice, tversky, focal, lovasz, lovasz-binary, ohem, hausdorff, query, or other.
    kind: str
    weights: tuple[float, ...] | None = None
    # The ignore value that the loss uses in place of its head's, and the argument that sets it, if any does.
    own_ignore: int | None = None
    own_ignore_argument: str = ''
    # Measured on the installed mmseg: with these arguments the loss raises on an ignored pixel.
    trips_on_ignore: bool = False


@dataclass(frozen=True)
class Head:
    key: str
    name: str
    num_classes: int
    out_channels: int
    ignore_index: int | None
    losses: tuple[Loss, ...] = ()
    # The key of an OHEM sampler that has a threshold.
    threshold_sampler: str = ''
    # Whether this mmseg has the argument at all, and whether the config spells it.
    has_out_channels: bool = True
    spells_out_channels: bool = False
    # A query head (Mask2Former) reads label N as "no object" and does not crash on it.
    uses_queries: bool = False

    @property
    def num_labels(self) -> int:
        """One output channel separates two labels, even where ``num_classes`` is 1."""
        return 2 if self.out_channels == 1 and self.num_classes <= 2 else self.num_classes


@dataclass(frozen=True)
class Fill:
    """A value that a step writes into label maps."""

    key: str
    value: int
    # What becomes of a value that uint8 cannot hold: clamp, wrap, or exact.
    overflow: str
    # False for a library's default that the config never mentions.
    certain: bool = True
    # The other entries of the dict that holds the value, where the config may not spell that dict.
    siblings: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Stage:
    """One known change to label values: reduce, remap, recolor, binarize or ignore-invalid."""

    operation: str
    arguments: tuple[Any, ...] = ()
    name: str = field(default='', compare=False)


@dataclass(frozen=True)
class Step:
    """One transform of a pipeline."""

    key: str
    name: str
    # load-image, load-labels, resize, crop, geometry, photometric, guard, pack, or custom.
    role: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    fills: tuple[Fill, ...] = ()
    stage: Stage | None = None

    def __str__(self) -> str:
        return f'{self.name} ({self.key})'


@dataclass(frozen=True)
class LabelPath:
    """How a stored value becomes the label that the loss or the metric sees."""

    decoder: str = 'pillow'
    stages: tuple[Stage, ...] = ()

    def has(self, operation: str) -> bool:
        return any(stage.operation == operation for stage in self.stages)


class Pair(NamedTuple):
    mask: str
    image: str | None = None


@dataclass(frozen=True)
class Layout:
    """Where a dataset looks for its files, and the keys that say so."""

    image_folder: str = ''
    mask_folder: str = ''
    image_suffix: str = ''
    mask_suffix: str = ''
    split_file: str = ''
    # By field name. A field that the dataset's class fixes has no key.
    keys: Mapping[str, str] = field(default_factory=dict)


class Observed(NamedTuple):
    """The labels of one sample after the real pipeline, and the last custom step that changed their values."""

    labels: np.ndarray
    changed_by: str
    # A custom step that flipped or turned the image and left the labels.
    left_behind_by: str = ''


@dataclass(frozen=True, eq=False)
class Source:
    """One dataset, with its wrappers taken off."""

    split: str
    key: str
    name: str = ''
    class_names: tuple[str, ...] | None = None
    class_names_key: str = ''
    # A slip in how the class list is spelt: "string" (no comma), or "upper-case" (a 1.x dataset with CLASSES).
    class_slip: str = ''
    palette: tuple[tuple[int, ...], ...] = ()
    reduces_zero: bool = False
    # The dataset's own ignore_index argument, where it has one.
    own_ignore: int | None = None
    decoder_key: str = ''
    steps: tuple[Step, ...] = ()
    path: LabelPath = LabelPath()
    # For validation and test: the metric's ignore value.
    metric_ignore: int | None = None
    metric_ignore_key: str = ''
    # True where labels reach the metric without passing the pipeline (0.x evaluation).
    bypasses_pipeline: bool = False
    layout: Layout = Layout()
    # The most pixels that Pillow opens in this process.
    pillow_limit: int | None = None
    # None when the files were not listed.
    pairs: Sequence[Pair] | None = None
    # Readers for files that are not on a local disk.
    read_mask: Callable[[str], bytes] | None = None
    read_image: Callable[[str], bytes] | None = None
    # What we do not know in this dataset, by name: custom steps, or a class that fetches samples in its own way.
    unknown: tuple[str, ...] = ()
    # Runs the real pipeline on the pair with this index.
    observe: Callable[[int], Observed] | None = None

    def step(self, role: str) -> Step | None:
        return next((step for step in self.steps if step.role == role), None)

    @property
    def label_steps(self) -> tuple[Step, ...]:
        """The steps that come after the labels are loaded."""
        loader = self.step('load-labels')
        return self.steps[self.steps.index(loader) + 1 :] if loader and not self.bypasses_pipeline else ()


@dataclass(frozen=True)
class Contract:
    """The labels that are legal in one place."""

    num_classes: int
    ignore_index: int | None
    num_classes_key: str = 'num_classes'
    ignore_key: str = field(default='ignore_index', compare=False)
    class_names: tuple[str, ...] = ()

    def allows(self, label: float) -> bool:
        return 0 <= label < self.num_classes or label == self.ignore_index


@dataclass(frozen=True, eq=False)
class Setup:
    """A whole run. ``line`` is mmseg's major version, or None for a bare folder of masks."""

    line: int | None
    # The heads that take the class map. The one whose prediction is scored comes first.
    heads: tuple[Head, ...]
    sources: tuple[Source, ...] = ()
    # 1.x pads batches in the model's data preprocessor.
    preprocessor: Step | None = None
    # A ready-made `mmseg-guard fix` command line for this run.
    fix_command: str = ''
    # True in the hook, whose batch check backs up what cannot be proven beforehand.
    batches_checked: bool = False

    def split(self, name: str) -> list[Source]:
        return [source for source in self.sources if source.split == name]

    def contract(self, source: Source | None = None) -> Contract:
        """What labels from ``source`` may be. Disputes within the config are other rules' findings."""
        head = self.heads[0]
        names = (source.class_names if source else None) or ()
        if self.line is None:
            return Contract(head.num_labels, head.ignore_index, '--num-classes', '--ignore-index', names)
        count, count_key = head.num_labels, f'{head.key}.num_classes'
        if source and len(names) > count:
            count, count_key = len(names), source.class_names_key
        return Contract(count, head.ignore_index, count_key, f'{head.key}.ignore_index', names)
