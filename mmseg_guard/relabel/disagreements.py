"""Masks or splits that disagree about a value, although each of them alone can be read.

Nothing here is ever proven, so each is a question. A ``--map`` for the class in doubt answers it.
"""

from __future__ import annotations

from mmseg_guard.common.wording import count, listing, value_text, values_text
from mmseg_guard.core.answers import TRANSPARENT, Answer, Answers
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.dataset import DatasetMasks
from mmseg_guard.relabel.inverted import InvertedMasks, InvertedSplits, find_inverted_masks, find_inverted_splits
from mmseg_guard.relabel.mapping import SuggestedAnswer, ValueMapping
from mmseg_guard.relabel.mask_sets import MaskKind, MaskSet
from mmseg_guard.relabel.scaled import ScaledMasks, find_scaled_masks
from mmseg_guard.relabel.stated import label_for


def ask_about_disagreements(mapping: ValueMapping, answers: Answers) -> None:
    datasets = _open_to_doubt(mapping)
    if not datasets:
        return
    # What a class file or a range says is optional, and was not written with these masks in mind.
    confirmed = {label_for(one.target, datasets[0], '--map') for one in answers.values if not one.optional}
    scaled = find_scaled_masks(datasets)
    if scaled and not any(_speaks_of(answer, scaled.top) for answer in answers.values):
        _ask_about_scaling(scaled, datasets, mapping)
    if mapping.obstacle:
        return
    splits = find_inverted_splits(datasets, mapping.maps)
    if splits and confirmed.isdisjoint(splits.labels):
        _ask_which_split(splits, datasets, mapping)
        return
    masks = find_inverted_masks(datasets, mapping.maps)
    if masks and confirmed.isdisjoint((0, 1)):
        _ask_about_inverted_masks(masks, datasets, mapping)


def _open_to_doubt(mapping: ValueMapping) -> list[DatasetMasks]:
    """One dataset for each list of files. Steps in the config are the user's word."""
    distinct: dict[object, DatasetMasks] = {}
    for dataset in mapping.datasets:
        if not (dataset.is_corrected or dataset.behind_custom_code):
            distinct.setdefault(dataset.files, dataset)
    return list(distinct.values())


def _speaks_of(answer: Answer, key: Stored) -> bool:
    return not answer.optional and answer.value in (key.value, key.number, key.rgb)


def _spelling(key: Stored, mask_set: MaskSet) -> float | tuple[float, ...] | str:
    """How ``--map`` names this value."""
    if key in mask_set.transparent:
        return TRANSPARENT
    if mask_set.kind == MaskKind.BANDS:
        return key.value
    return key.rgb if mask_set.has_moved_colors else key.plain


def _spelt(
    dataset: DatasetMasks, mapping: ValueMapping, new_labels: dict[int, int], scope: str = ''
) -> tuple[Answer, ...]:
    """The answers that give this dataset its planned labels, with ``new_labels`` in place of some."""
    answers = []
    for mask_set in mapping.sets_of(dataset):
        for key, label in sorted(mask_set.labels.items(), key=lambda item: item[1]):
            is_moved = key.number is not None and label != dataset.label(key.number)
            # Beside an answer, the planner would not infer the other values in the same way.
            if label in new_labels or mask_set.is_noisy or (is_moved and key not in mask_set.stated):
                answers.append(Answer(_spelling(key, mask_set), dataset.target(new_labels.get(label, label)), scope))
    return tuple(dict.fromkeys(answers))


def _as_planned(datasets: list[DatasetMasks], mapping: ValueMapping, label: int) -> Answers:
    """The answers that confirm the plan, and name this label."""
    everywhere = dict.fromkeys(answer for dataset in datasets for answer in _spelt(dataset, mapping, {label: label}))
    each_has_one_meaning = len({answer.value for answer in everywhere}) == len(everywhere)
    if each_has_one_meaning and len(datasets) == len({dataset.files for dataset in mapping.datasets}):
        return Answers(tuple(everywhere))
    return _per_dataset(datasets, mapping, {dataset: {label: label} for dataset in datasets})


def _scope(dataset: DatasetMasks, mapping: ValueMapping) -> str:
    return dataset.scope_beside([other for other in mapping.datasets if other.files != dataset.files])


def _per_dataset(
    datasets: list[DatasetMasks], mapping: ValueMapping, new_labels: dict[DatasetMasks, dict[int, int]]
) -> Answers:
    answers: tuple[Answer, ...] = ()
    for dataset in datasets:
        answers += _spelt(dataset, mapping, new_labels.get(dataset, {}), _scope(dataset, mapping))
    return Answers(answers)


def _stored_text(label: int, dataset: DatasetMasks, mapping: ValueMapping) -> str:
    """The values that get this label."""
    keys = [key for mask_set in mapping.sets_of(dataset) for key, given in mask_set.labels.items() if given == label]
    return values_text(dict.fromkeys(key.plain for key in keys), 2) or dataset.label_text(label)


def _masks_text(datasets: list[DatasetMasks], mapping: ValueMapping) -> str:
    return f'the {listing(_scope(dataset, mapping) for dataset in datasets)} masks'


def _ask_which_split(found: InvertedSplits, datasets: list[DatasetMasks], mapping: ValueMapping) -> None:
    low, high = found.labels
    suggestions = []
    # The lower class is more often the background, so the side on which it is rare is more often the wrong one.
    for side in (found.high_side, found.low_side):
        pair = ' and '.join(_stored_text(label, side[0], mapping) for label in found.labels)
        answers = _per_dataset(datasets, mapping, {dataset: {low: high, high: low} for dataset in side})
        suggestions.append(SuggestedAnswer(f'{pair} are swapped in {_masks_text(side, mapping)}', answers))
    stored = _stored_text(high, found.high_side[0], mapping)
    evidence = f'{stored} is {datasets[0].label_text(high)}, and the splits really differ so much'
    suggestions.insert(1, SuggestedAnswer(evidence, _as_planned(datasets, mapping, high)))
    low_share = f'{found.shares[0]:.0%} of {_masks_text(found.low_side[:1], mapping)}'
    high_share = f'{found.shares[1]:.0%} of {_masks_text(found.high_side[:1], mapping)}'
    mapping.masks_disagree = True
    obstacle = f'the splits disagree about {stored}: its class would cover about {low_share}, and {high_share}'
    mapping.ask(obstacle, suggestions)


def _ask_about_inverted_masks(found: InvertedMasks, datasets: list[DatasetMasks], mapping: ValueMapping) -> None:
    stored = _stored_text(1, datasets[0], mapping)
    evidence = f'{stored} is {datasets[0].label_text(1)} in every mask'
    low, high = found.gap
    mapping.masks_disagree = True
    mapping.by_hand = (
        f'if some masks are inverted, swap the two values in those files; the {len(found.fewer):,} that differ '
        f'from the rest: {listing(found.fewer, 3)}'
    )
    mapping.ask(
        f'the masks disagree: {stored} covers at most {low:.0%} of some, and at least {high:.0%} of the others',
        [SuggestedAnswer(evidence, _as_planned(datasets, mapping, 1))],
    )


def _ask_about_scaling(found: ScaledMasks, datasets: list[DatasetMasks], mapping: ValueMapping) -> None:
    dataset, top = found.dataset, value_text(found.top.plain)
    labels = [mask_set.labels.get(found.top) for mask_set in mapping.sets_of(dataset)]
    label = next((label for label in labels if label is not None), None)
    classes = {label for label_map in mapping.maps.values() for label in label_map.labels} - {dataset.ignore}
    is_told = found.top.number is not None and (
        found.top.rgb in dataset.palette or any(mask_set.by_table for mask_set in mapping.sets_of(dataset))
    )
    if is_told:
        return
    if mapping.obstacle:
        suggestions = list(mapping.suggestions)
    elif classes == {0}:
        suggestions = [SuggestedAnswer(f'{top} is {dataset.label_text(1)}', Answers((Answer(found.top.plain, 1),)))]
    elif label is not None and label == max(classes, default=None):
        evidence = f'{top} is {dataset.label_text(label)} in every mask'
        suggestions = [SuggestedAnswer(evidence, _as_planned(datasets, mapping, label))]
    else:
        # It marks unlabelled pixels beside real classes, or is a background.
        return
    if not dataset.has_subset:
        suggestions.append(_as_two_classes(found, mapping))
    mapping.masks_disagree = True
    mapping.by_hand = (
        'if each mask was scaled to its own maximum and you need the classes, save the masks again with their ids: '
        f'these files no longer say which class {top} is'
    )
    mapping.suggestions = suggestions
    mapping.obstacle = mapping.obstacle or (
        f'{top} is in all {count(found.masks, "mask")} that show an object, as if each was scaled to its own maximum'
    )


def _as_two_classes(found: ScaledMasks, mapping: ValueMapping) -> SuggestedAnswer:
    """Scaling keeps the background apart from the rest."""
    keys = [key for mask_set in mapping.mask_sets for key in mask_set.tallies if key.rgb[0] >= 0]
    values = dict.fromkeys(key.plain for key in sorted(keys, key=lambda key: sum(key.rgb)))
    answers = tuple(Answer(value, int(value != found.bottom.plain)) for value in values)
    evidence = 'each mask was scaled to its own maximum, and one class for all objects will do'
    return SuggestedAnswer(evidence, Answers(answers, num_classes=2))
