"""One dataset as the planner sees it, and the ways to read its values."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.pipeline import LabelOp, LabelPath, OpKind
from mmseg_guard.data.groups import MaskGroup
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.labels.predict import MaskState, apply_op
from mmseg_guard.relabel.names import starts_with_background

# The values that the loader's cast to 8 bits turns into 255.
VOID_LEVELS = (255, -1, 2**16 - 1, 2**32 - 1)
CORRECTIONS = ('BinarizeMask', 'RemapLabels')
OUR_STEPS = (*CORRECTIONS, 'LabelCheck')


class Grade(enum.IntEnum):
    """How far a reading can be trusted."""

    # Stated by the user, or the only possible one.
    SURE = 0
    # Lossy, or inferred from evidence that leaves no other reading. It needs --unsafe.
    INFERRED = 1
    # Only the user can tell.
    GUESS = 2


class Interpretation(NamedTuple):
    """One way to read some values."""

    # What it takes them to mean, and what speaks for that. It follows "if".
    evidence: str
    grade: Grade
    # The label of each level.
    labels: Mapping[float, int] = {}
    # For a reading that changes a setting, and not the values.
    settings: Answers = Answers()


class SuggestedAnswer(NamedTuple):
    """An answer that the user could give."""

    evidence: str
    answers: Answers


@dataclass(eq=False)
class DatasetMasks:
    """The masks behind one config key, under the settings that are being tried."""

    dataset: DatasetSpec
    num_classes: int
    names: Sequence[str]
    # The label of unlabelled pixels.
    ignore: int
    # The loader alone, without our own steps.
    loader: LabelPath
    guard_ops: tuple[LabelOp, ...]
    # A step of the user's changes the labels. The values are those seen after it, and `fix` cannot repair them.
    behind_custom_code: bool
    groups: list[MaskGroup] = field(default_factory=list)

    def __post_init__(self) -> None:
        loaded = np.arange(256, dtype=np.uint8)[None]
        for op in self.loader.ops:
            loaded = apply_op(loaded, op)
        self.loaded: list[int] = loaded[0].tolist()
        self.reduces = self.loader.has(OpKind.REDUCE)
        subset = max((len(op.arguments) for op in self.loader.ops if op.operation == OpKind.REMAP), default=0)
        # How many stored ids the loader expects, counted from 0.
        self.slots = (subset or self.num_classes) + self.reduces
        self.has_subset = bool(subset)
        self.has_background = starts_with_background(self.names)

    def label(self, level: float) -> int | None:
        """The label that the config gives this stored number. None if it gives no valid one."""
        if level in VOID_LEVELS and self.num_classes < 256:
            return 255 if self.ignore == 255 else None
        if level not in range(256):
            return None
        loaded = self.loaded[int(level)]
        if loaded == 255 and level != 255:
            return self.ignore
        return loaded if loaded < self.num_classes or loaded == self.ignore else None

    def slot_label(self, slot: int) -> int:
        label = self.label(slot)
        return self.ignore if label is None else label

    def label_text(self, label: int) -> str:
        if label == self.ignore:
            return 'ignored'
        return f'class {label} "{self.names[label]}"' if label < len(self.names) else f'class {label}'

    @property
    def palette(self) -> dict[tuple[float, ...], int]:
        """The class of each colour that the dataset's palette lists once."""
        colors = self.dataset.palette
        if len(colors) != self.num_classes:
            return {}
        return {color: index for index, color in enumerate(colors) if colors.count(color) == 1}

    @property
    def files(self) -> tuple[object, ...]:
        """Equal for datasets that read the same masks, as validation and test often do."""
        return tuple((group.pairs[0], group.pairs[-1], len(group.pairs)) for group in self.groups)

    @property
    def is_corrected(self) -> bool:
        """Whether our steps in the config speak of these masks. A mapping of ids that none of them holds does not."""
        held = {self.loaded[byte] for byte in range(256) if any(byte in group.pixels for group in self.groups)}
        return any(op.operation != OpKind.REMAP or not held.isdisjoint(dict(op.arguments)) for op in self.guard_ops)

    def is_valid(self, group: MaskGroup) -> bool:
        """Whether the pipeline, as it is, makes valid labels of these files."""
        cleaned = any(op.operation == OpKind.BINARIZE for op in self.guard_ops)
        return (
            group.state == MaskState.LABELS
            and (cleaned or not group.storage.lossy)
            and set(group.wrapped) <= set(VOID_LEVELS)
            and all(0 <= label < self.num_classes or label == self.ignore for label in group.labels)
        )


def names_for(names: Sequence[str], count: int, answers: Answers) -> list[str]:
    """The class list for another class count. A new name in ``--map`` is put where its value says."""
    listed = list(names) if len(names) <= count else []
    named = {
        answer.value: answer.target
        for answer in answers.values
        if isinstance(answer.value, int) and isinstance(answer.target, str) and answer.target not in (*names, 'ignore')
    }
    for value, name in sorted(named.items()):
        if len(listed) < count:
            listed.insert(value, name)
    if listed and len(listed) < count and not named and not starts_with_background(listed):
        listed.insert(0, 'background')
    return listed + [f'class_{index}' for index in range(len(listed), count)]


def datasets_of(run: MeasuredRun, answers: Answers) -> list[DatasetMasks]:
    """``answers`` may hold settings that the run does not have yet."""
    views: dict[str, DatasetMasks] = {}
    for stats in run.stats:
        dataset, contract = stats.dataset, stats.contract
        if stats.groups and dataset.key not in views:
            ops = [op for op in dataset.path.ops if op.name not in OUR_STEPS]
            if answers.reduce_zero is not None and answers.reduce_zero != dataset.path.has(OpKind.REDUCE):
                others = [op for op in ops if op.operation != OpKind.REDUCE]
                ops = [LabelOp(OpKind.REDUCE), *others] if answers.reduce_zero else others
            count, names = answers.num_classes or contract.num_classes, contract.class_names
            views[dataset.key] = DatasetMasks(
                dataset,
                max(2, count),
                names_for(names, count, answers) if names and count != contract.num_classes else names,
                255 if contract.ignore_index is None else contract.ignore_index,
                LabelPath('none') if stats.behind_custom_code else LabelPath(dataset.path.decoder, tuple(ops)),
                () if stats.behind_custom_code else tuple(op for op in dataset.path.ops if op.name in OUR_STEPS),
                stats.behind_custom_code,
            )
        if stats.groups:
            views[dataset.key].groups += stats.groups.values()
    return list(views.values())
