"""An exception as plain data. It can be pickled, and a log gives the same record."""

from __future__ import annotations

import enum
import re
from dataclasses import dataclass
from typing import Sequence, Tuple

Shape = Tuple[int, ...]
# The case of a failure that the hook met, and not the rehearsal.
FIRST_VALIDATION = 'validation before training'
# Enough to tell the package, without the user's home folder.
_PATH_PARTS_SHOWN = 3


class Stage(enum.Enum):
    """What the run was doing. The value is used in messages."""

    BUILD_DATASET = 'building a dataset'
    BUILD_MODEL = 'building the model'
    # Any other building: loaders, optimizer, metric, hooks and weights.
    START = 'the start of the run'
    TRAIN = 'training'
    VAL = 'validation'
    TEST = 'testing'
    UNKNOWN = 'the run'


@dataclass(frozen=True)
class Frame:
    """One call of a traceback."""

    # With forward slashes, on Windows too.
    path: str
    line: str
    function: str
    code: str
    # The class of `self`. A log does not show it.
    owner: str = ''

    def __str__(self) -> str:
        text = '/'.join(self.path.split('/')[-_PATH_PARTS_SHOWN:])
        if self.line:
            text += f':{self.line}'
        text += f' in {self.function}'
        if self.code:
            text += f': {self.code}'
        return text

    def matches(self, pattern: str) -> bool:
        """Whether the pattern is found in "PATH FUNCTION CODE"."""
        return bool(re.search(pattern, f'{self.path} {self.function} {self.code}'))


@dataclass(frozen=True)
class Building:
    """The object that a registry was building."""

    type_name: str
    # The arguments that its class takes. Empty if they cannot be read.
    parameters: tuple[str, ...] = ()
    # If the registry has no such class: the names that it has.
    registered: tuple[str, ...] = ()

    @property
    def class_name(self) -> str:
        """Without its scope."""
        return self.type_name.rpartition('.')[2]


@dataclass(frozen=True)
class Failure:
    """An exception, with where the run was and what it held."""

    stage: Stage
    # The class name, such as 'KeyError', and the text that follows it in a traceback.
    error_type: str
    text: str
    # Outermost first. They go on into a loader worker, and into an exception that was only raised again.
    frames: tuple[Frame, ...] = ()
    # The images of the batch or sample.
    files: tuple[str, ...] = ()
    # (height, width) of each image and each label map of the batch, as the pipeline gave them.
    image_shapes: tuple[Shape, ...] = ()
    label_shapes: tuple[Shape, ...] = ()
    # Where the object that raised is, such as 'model.decode_head.convs.0'. The config may spell only its start.
    key: str = ''
    # What was tried ahead of the run, such as 'the last batch of an epoch'. Empty for the run's own steps.
    case: str = ''
    building: Building | None = None

    @property
    def error(self) -> str:
        """The last line of the traceback."""
        if self.error_type and self.text:
            return f'{self.error_type}: {self.text}'
        return self.error_type or self.text


# The first match wins: validation runs inside the training loop, and so does the building of its dataset.
_STAGE_MARKS = (
    (Stage.BUILD_DATASET, r' build_dataset |DATASETS\.build'),
    (Stage.BUILD_MODEL, r' build_segmentor | build_model '),
    (Stage.START, r' build_(?:\w+_loop|dataloader|optim\w+|runner) | init_weights | load_checkpoint '),
    (Stage.VAL, r'val_loop\.run| val_step | _do_evaluate '),
    (Stage.TEST, r'test_loop\.run| test_step | (?:single|multi)_gpu_test |dataset\.evaluate'),
    (Stage.VAL, r' (?:forward_test|prepare_test_img|intersect_and_union) '),
    (Stage.TRAIN, r'train_loop\.run| train_step |_runner\.py train |forward_train| prepare_train_img | stack_batch '),
    (Stage.START, r' train_segmentor | from_cfg |runner\.py train |train\.py main val_dataset'),
)


def stage_of(frames: Sequence[Frame]) -> Stage:
    """What a run with these frames was doing."""
    for stage, mark in _STAGE_MARKS:
        if any(frame.matches(mark) for frame in frames):
            return stage
    return Stage.UNKNOWN
