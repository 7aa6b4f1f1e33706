"""One dataset as the planner sees it: its masks, and what its loader makes of each stored number."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Sequence

import numpy as np

from mmseg_guard.core.answers import IGNORE, Answers
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.pipeline import LabelOp, LabelPath, OpKind
from mmseg_guard.data.groups import MaskGroup
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.labels.predict import MaskState, apply_op
from mmseg_guard.relabel.names import BACKGROUND, starts_with_background

# The values that the loader's cast to 8 bits turns into 255.
VOID_LEVELS = (255, -1, 2**16 - 1, 2**32 - 1)
CORRECTIONS = ('BinarizeMask', 'RemapLabels')
OUR_STEPS = (*CORRECTIONS, 'LabelCheck')


@dataclass(eq=False)
class DatasetMasks:
    """The masks behind one config key, under the settings that are being tried."""

    spec: DatasetSpec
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
        self.key, self.split = self.spec.key, self.spec.split
        loaded = np.arange(256, dtype=np.uint8)[None]
        for op in self.loader.ops:
            loaded = apply_op(loaded, op)
        # What the loader makes of each byte.
        self.loaded: list[int] = loaded[0].tolist()
        self.reduces_zero = self.loader.has(OpKind.REDUCE)
        # For a subset of a dataset's classes, the loader maps the id of each class of the whole.
        whole = max((len(op.arguments) for op in self.loader.ops if op.operation == OpKind.REMAP), default=0)
        self.has_subset = bool(whole)
        # How many stored ids the loader expects, counted from 0.
        self.num_ids = (whole or self.num_classes) + self.reduces_zero
        # Unlike the default 255, such a value is in the masks on purpose.
        self.has_chosen_ignore = self.num_classes <= self.ignore < 255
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
        return loaded if self.allows(loaded) else None

    def label_or_ignore(self, level: float) -> int:
        label = self.label(level)
        return self.ignore if label is None else label

    def allows(self, label: int) -> bool:
        return 0 <= label < self.num_classes or label == self.ignore

    def label_text(self, label: int) -> str:
        if label == self.ignore:
            return 'ignored'
        if label < len(self.names):
            return f'class {label} "{self.names[label]}"'
        return f'class {label}'

    def target(self, label: int) -> int | str:
        """How ``--map`` spells this label."""
        return IGNORE if label == self.ignore else label

    @property
    def palette(self) -> dict[tuple[float, ...], int]:
        """The class of each colour that the dataset's palette lists once."""
        colors = self.spec.palette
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
        removes_noise = any(op.operation == OpKind.BINARIZE for op in self.guard_ops)
        return (
            group.state == MaskState.LABELS
            and (removes_noise or not group.storage.lossy)
            and set(group.wrapped) <= set(VOID_LEVELS)
            and all(map(self.allows, group.labels))
        )

    def scope_beside(self, others: Sequence[DatasetMasks]) -> str:
        """How ``--map`` names this dataset and none of the others: by its split, where that is enough."""
        shares_its_split = any(other.split == self.split for other in others)
        return self.key if shares_its_split else self.split


def names_for(names: Sequence[str], count: int, answers: Answers) -> list[str]:
    """The class list for another class count. A new name in ``--map`` is put where its value says."""
    listed = list(names) if len(names) <= count else []
    new_names = {}
    for answer in answers.values:
        if isinstance(answer.value, int) and isinstance(answer.target, str) and answer.target not in (*names, IGNORE):
            new_names[answer.value] = answer.target
    for value, name in sorted(new_names.items()):
        if len(listed) < count:
            listed.insert(value, name)
    if 0 < len(listed) < count and not new_names and not starts_with_background(listed):
        listed.insert(0, BACKGROUND)
    return listed + [f'class_{index}' for index in range(len(listed), count)]


def _loader(path: LabelPath, reduce_zero: bool | None) -> LabelPath:
    """``path`` without our own steps, and with this ``reduce_zero_label``."""
    ops = [op for op in path.ops if op.name not in OUR_STEPS]
    if reduce_zero not in (None, path.has(OpKind.REDUCE)):
        ops = [op for op in ops if op.operation != OpKind.REDUCE]
        if reduce_zero:
            ops.insert(0, LabelOp(OpKind.REDUCE))
    return LabelPath(path.decoder, tuple(ops))


def _without_masks(stats: DatasetStats, answers: Answers) -> DatasetMasks:
    contract, path = stats.contract, stats.dataset.path
    count, names = answers.num_classes or contract.num_classes, contract.class_names
    loader = _loader(path, answers.reduce_zero)
    guard_ops = tuple(op for op in path.ops if op.name in OUR_STEPS)
    if stats.behind_custom_code:
        loader, guard_ops = LabelPath('none'), ()
    return DatasetMasks(
        spec=stats.dataset,
        num_classes=max(2, count),
        names=names_for(names, count, answers) if names and count != contract.num_classes else names,
        ignore=255 if contract.ignore_index is None else contract.ignore_index,
        loader=loader,
        guard_ops=guard_ops,
        behind_custom_code=stats.behind_custom_code,
    )


def datasets_of(run: MeasuredRun, answers: Answers) -> list[DatasetMasks]:
    """Those of which a mask was read. ``answers`` may hold settings that the run does not have yet."""
    datasets: dict[str, DatasetMasks] = {}
    for stats in run.stats:
        if not stats.groups:
            continue
        key = stats.dataset.key
        if key not in datasets:
            datasets[key] = _without_masks(stats, answers)
        datasets[key].groups += stats.groups.values()
    return list(datasets.values())
