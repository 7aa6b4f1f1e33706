"""The labels that the user has stated: with ``--map``, in a colour table, or with our steps in the config."""

from __future__ import annotations

import math
from typing import Mapping, Sequence

from mmseg_guard.common.wording import count, listing, value_text, values_text
from mmseg_guard.core.answers import IGNORE, TRANSPARENT, Answer, Answers, position_of
from mmseg_guard.core.pipeline import OpKind
from mmseg_guard.errors import CannotRun
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.labels.predict import MaskState
from mmseg_guard.relabel.dataset import DatasetMasks
from mmseg_guard.relabel.mask_sets import MaskKind, MaskSet

# The user types a decimal number, and the file may hold a float32.
_FLOAT_TOLERANCE = 1e-6


def label_for(target: int | str, dataset: DatasetMasks, source: str) -> int:
    """The label that a class id, a class name or "ignore" means. ``source`` says where the user wrote it.

    Raises ``CannotRun``.
    """
    label = position_of(target, dataset.names) if isinstance(target, str) else target
    if label is not None and dataset.allows(label):
        return label
    if label == 255 or (label is None and target == IGNORE):
        return dataset.ignore
    classes = count(dataset.num_classes, 'class')
    if dataset.names:
        classes += ': ' + listing((f'{index} {name}' for index, name in enumerate(dataset.names)), 20)
    raise CannotRun(
        f'{source}: {target!r} is not a class. There are {classes}\n'
        f'Give an id below {dataset.num_classes}, a class name or {IGNORE}. For more classes, add --num-classes N.'
    )


def _applies(answer: Answer, dataset: DatasetMasks, datasets: Sequence[DatasetMasks]) -> bool:
    """An answer for one split holds for every other that reads the same files."""
    named = [other for other in datasets if answer.scope in (other.split, other.key)]
    return not answer.scope or any(other.files == dataset.files for other in named)


def answers_for(dataset: DatasetMasks, datasets: Sequence[DatasetMasks], answers: Answers) -> list[Answer]:
    """Those that outrank the others come first: for one split, for transparent pixels, and given later."""
    applying = [answer for answer in reversed(answers.values) if _applies(answer, dataset, datasets)]
    return sorted(applying, key=lambda answer: (not answer.scope, answer.value != TRANSPARENT))


def table_for(dataset: DatasetMasks, answers: Answers) -> dict[tuple[float, ...], int]:
    """The label of each colour of the user's table."""
    return {color: label_for(target, dataset, 'the colour table') for color, target in answers.table}


def _names(answer: Answer, key: Stored, mask_set: MaskSet) -> bool:
    if answer.value in (key.value, key.number):
        return True
    if isinstance(answer.value, float) and isinstance(key.value, float):
        return math.isclose(key.value, answer.value, rel_tol=_FLOAT_TOLERANCE)
    # A grey level is a colour too, but the ids of one split are not the greys of another.
    has_colors = mask_set.kind in (MaskKind.CHANNELS, MaskKind.PALETTE) or mask_set.is_noisy
    return has_colors and answer.value == key.rgb


def _named_keys(answer: Answer, mask_set: MaskSet) -> list[Stored]:
    transparent = mask_set.transparent
    if answer.value == TRANSPARENT:
        return [key for key in mask_set.tallies if key in transparent]
    keys = [key for key in mask_set.tallies if _names(answer, key, mask_set)]
    # A colour speaks of the pixels that show it, if there are any.
    showing = [key for key in keys if key not in transparent or key.value == answer.value]
    return showing or keys


def _no_mask_holds(answer: Answer, mask_sets: Sequence[MaskSet]) -> CannotRun:
    held = dict.fromkeys(key.value for mask_set in mask_sets for key in [*mask_set.open_keys, *mask_set.labels])
    name = answer.value if isinstance(answer.value, str) else value_text(answer.value)
    return CannotRun(f'--map: no mask holds {name}. They hold {values_text(held, 12)}')


def _state_values(mask_sets: Sequence[MaskSet], answers: Answers) -> None:
    datasets = list(dict.fromkeys(mask_set.dataset for mask_set in mask_sets))
    used = set()
    for mask_set in mask_sets:
        for answer in answers_for(mask_set.dataset, datasets, answers):
            keys = _named_keys(answer, mask_set)
            # Noise may hide the very value that the answer names.
            if keys or mask_set.is_noisy:
                used.add(answer)
                mask_set.state(dict.fromkeys(keys, label_for(answer.target, mask_set.dataset, '--map')))
    for answer in answers.values:
        if answer.scope and not any(_applies(answer, dataset, datasets) for dataset in datasets):
            splits = listing(dict.fromkeys(dataset.split for dataset in datasets))
            raise CannotRun(f'--map: there are no masks for {answer.scope!r}; the splits are {splits}')
        if answer not in used and not answer.optional:
            raise _no_mask_holds(answer, mask_sets)


def _apply_table(mask_set: MaskSet, table: Mapping[tuple[float, ...], int]) -> None:
    """Only if the table speaks of these masks. Masks of ids may show a listed colour by chance, most often black."""
    keys = mask_set.opaque(mask_set.tallies)
    listed = {key: table[key.rgb] for key in keys if key.rgb in table}
    unlisted = [key for key in keys if key not in listed and key not in mask_set.labels]
    if mask_set.kind in (MaskKind.NUMBERS, MaskKind.FEW_BITS):
        the_rest_is_void = all(key.value == 255 or key in mask_set.stored.no_data for key in unlisted)
        mask_set.by_table = len(listed) > 1 and the_rest_is_void
    else:
        lists_more_than_black = any(any(key.rgb) for key in listed)
        mask_set.by_table = lists_more_than_black or bool(listed and not unlisted)
    if mask_set.by_table:
        mask_set.state(listed)


def _state_table(mask_sets: Sequence[MaskSet], answers: Answers) -> None:
    for mask_set in mask_sets:
        if not mask_set.is_noisy:
            _apply_table(mask_set, table_for(mask_set.dataset, answers))
    if any(mask_set.is_noisy or mask_set.by_table for mask_set in mask_sets):
        return
    keys = [key for mask_set in mask_sets for key in mask_set.open_keys]
    held = dict.fromkeys(key.color or key.value for key in keys)
    listed = [color for color, _ in answers.table]
    raise CannotRun(
        f'the colour table cannot be used: it lists {values_text(listed, 4)}, '
        f'and the masks hold {values_text(held, 6)}\nFor masks of ids, use --map VALUE=CLASS.'
    )


def _changed_by_our_steps(mask_set: MaskSet) -> dict[Stored, int]:
    """What the BinarizeMask or RemapLabels that is in the config says."""
    dataset = mask_set.dataset
    colors = {}
    for op in dataset.guard_ops:
        if op.operation == OpKind.RECOLOR:
            colors.update(dict(op.arguments))
    labels = {}
    for group in mask_set.groups:
        for key in group.tallies():
            label = group.label_of.get(key.value) if group.state == MaskState.LABELS else colors.get(key.rgb)
            if label is None or not dataset.allows(label):
                continue
            if key.number is None or label != dataset.label(key.number):
                labels[key] = label
    return labels


def state_answers(mask_sets: Sequence[MaskSet], answers: Answers) -> None:
    """Give the values the labels that the user chose. Raises ``CannotRun`` for an answer that cannot be used."""
    _state_values(mask_sets, answers)
    if answers.table:
        _state_table(mask_sets, answers)
    for mask_set in mask_sets:
        if mask_set.dataset.guard_ops and not mask_set.is_noisy:
            mask_set.state(_changed_by_our_steps(mask_set))
