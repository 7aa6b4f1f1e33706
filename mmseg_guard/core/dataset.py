"""One dataset of a run: its files, its classes and its pipeline."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Callable, Iterable, Mapping, NamedTuple, Sequence

from mmseg_guard.common.values import TextEnum
from mmseg_guard.common.wording import listing
from mmseg_guard.core.pipeline import LabelPath, Role, TransformSpec

if TYPE_CHECKING:
    import numpy as np


class Split(TextEnum):
    """What a dataset is used for."""

    TRAIN = 'train'
    VAL = 'val'
    TEST = 'test'
    # A bare folder, which may serve any.
    ALL = 'all'


TRAIN, VAL, TEST = Split.TRAIN, Split.VAL, Split.TEST


class ClassListMistake(TextEnum):
    """A way to spell the class list that mmseg does not read."""

    # classes=('crack'), with no comma.
    STRING = 'string'
    # CLASSES in a 1.x dataset.
    UPPER_CASE = 'upper-case'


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
    # A wrapper that loads these labels and does not hand them on.
    dropped_by: str = ''


@dataclass(frozen=True, eq=False)
class DatasetSpec:
    """One dataset, with its wrappers taken off."""

    split: Split
    key: str
    name: str = ''
    class_names: tuple[str, ...] | None = None
    class_names_key: str = ''
    class_list_mistake: ClassListMistake | None = None
    palette: tuple[tuple[int, ...], ...] = ()
    reduces_zero: bool = False
    # The dataset's own ignore_index argument, where it has one.
    own_ignore: int | None = None
    decoder_key: str = ''
    steps: tuple[TransformSpec, ...] = ()
    path: LabelPath = field(default_factory=LabelPath)
    # For validation and test: the metric's ignore value.
    metric_ignore: int | None = None
    metric_ignore_key: str = ''
    # A custom metric, where no built-in one gets the labels.
    custom_metric: str = ''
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
    # The custom classes that get this dataset's labels before the model does, and may change them.
    custom_code: tuple[str, ...] = ()
    # The custom classes that run when a sample is loaded, its image included.
    custom_loading: tuple[str, ...] = ()
    # Runs the real pipeline on the pair with this index. A second argument chooses other random numbers.
    observe: Callable[..., Observed] | None = None
    # The built dataset and its transforms. Rules do not look inside.
    tracer: Any = None
    # A sample may have several label maps, as in change detection. Their keys end in a name such as '_from'.
    map_name: str = ''
    more_maps: tuple[DatasetSpec, ...] = ()

    def behind(self, custom_code: Sequence[str]) -> DatasetSpec:
        """The same dataset, with more custom code on the way of its labels."""
        names = tuple(dict.fromkeys([*self.custom_code, *custom_code]))
        return replace(self, custom_code=names, more_maps=tuple(other.behind(custom_code) for other in self.more_maps))

    @property
    def has_mask_files(self) -> bool:
        """False where it lists samples and no masks: custom code may hold them in memory or in an archive."""
        return not self.pairs or bool(self.pairs[0].mask)

    def step(self, role: Role) -> TransformSpec | None:
        return next((step for step in self.steps if step.role == role), None)

    @property
    def label_steps(self) -> tuple[TransformSpec, ...]:
        """The steps that come after the labels are loaded."""
        loader = self.step(Role.LOAD_LABELS)
        return self.steps[self.steps.index(loader) + 1 :] if loader and not self.bypasses_pipeline else ()


_SPLIT_WORDS = {TRAIN: 'training', VAL: 'validation', TEST: 'test'}


def splits_text(datasets: Iterable[DatasetSpec]) -> str:
    return listing(dict.fromkeys(_SPLIT_WORDS.get(dataset.split, dataset.split) for dataset in datasets))
