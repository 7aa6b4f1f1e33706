"""What the stored values of a run mean: one mapping, or else the choices that the user has.

The order of trust is: the user's answers, a colour table, the dataset's palette, and last the numbers themselves.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

from mmseg_guard.common.wording import listing
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import TEST, VAL
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import CannotRun
from mmseg_guard.labels.mapping import LabelMap, Stored
from mmseg_guard.relabel import colors
from mmseg_guard.relabel.dataset import DatasetMasks, datasets_of
from mmseg_guard.relabel.disagreements import ask_about_disagreements
from mmseg_guard.relabel.mapping import Grade, ValueMapping
from mmseg_guard.relabel.mask_sets import MaskKind, mask_sets_of
from mmseg_guard.relabel.noise import remove_noise
from mmseg_guard.relabel.numbers import read_numbers
from mmseg_guard.relabel.stated import state_answers
from mmseg_guard.relabel.zero import zero_suggestions

# A longer list of commands is not read.
_MOST_CHOICES = 6
# How many questions in a row one command may answer.
_MOST_QUESTIONS = 3


class Choice(NamedTuple):
    """A whole mapping that the user can choose with one command."""

    evidence: str
    answers: Answers
    mapping: ValueMapping


class Meaning(NamedTuple):
    mapping: ValueMapping
    # Where the mapping has an obstacle. The likeliest comes first.
    choices: list[Choice]


def read_meaning(run: MeasuredRun, answers: Answers) -> Meaning:
    """Raises ``CannotRun`` for an answer that cannot be used."""
    mapping = _map_with_zero_settled(run, answers)
    choices: list[Choice] = []
    for choice in _choices(run, answers, mapping, _MOST_QUESTIONS):
        if not any(_same_result(choice.mapping, earlier.mapping) for earlier in choices):
            choices.append(choice)
        if len(choices) == _MOST_CHOICES:
            break
    return Meaning(mapping, choices)


def _choices(run: MeasuredRun, given: Answers, mapping: ValueMapping, questions_left: int) -> Iterator[Choice]:
    """Each suggestion is tried, so that a printed command is one that works."""
    for evidence, answers in mapping.suggestions:
        try:
            answered = _map_with_zero_settled(run, given.then(answers))
        except CannotRun:
            continue
        if not answered.obstacle:
            yield Choice(', and '.join(dict.fromkeys([evidence, *answered.evidence])), answers, answered)
        elif questions_left > 1:
            for later in _choices(run, given.then(answers), answered, questions_left - 1):
                yield Choice(f'{evidence}, and {later.evidence}', answers.then(later.answers), later.mapping)


def _same_result(one: ValueMapping, other: ValueMapping) -> bool:
    same_names = [dataset.names for dataset in one.datasets] == [dataset.names for dataset in other.datasets]
    return same_names and one.maps == other.maps


def _map_with_zero_settled(run: MeasuredRun, answers: Answers) -> ValueMapping:
    """``reduce_zero_label`` comes first, since it changes what every id means."""
    settings = zero_suggestions(run) if answers.reduce_zero is None else []
    if not settings:
        return _map_values(run, answers)
    mappings = [_map_values(run, answers.then(setting.answers)) for setting in settings]
    likeliest, mapping = settings[0], mappings[0]
    makes_no_difference = all(not other.obstacle and _same_result(other, mapping) for other in mappings)
    if len(settings) > 1 and not makes_no_difference:
        undecided = ValueMapping(mapping.datasets, mapping.mask_sets)
        undecided.ask('the config and the masks do not say what 0 means', settings)
        return undecided
    mapping.settings = likeliest.answers
    mapping.infer(likeliest.evidence, Grade.SURE if len(settings) > 1 else Grade.INFERRED)
    mapping.suggestions = [
        suggestion._replace(answers=likeliest.answers.then(suggestion.answers)) for suggestion in mapping.suggestions
    ]
    return mapping


def _map_values(run: MeasuredRun, answers: Answers) -> ValueMapping:
    """One pass over all values. Each step labels only what the earlier ones left open."""
    datasets = datasets_of(run, answers)
    mask_sets = [mask_set for dataset in datasets for mask_set in mask_sets_of(dataset)]
    state_answers(mask_sets, answers)
    to_plan = [dataset for dataset in datasets if answers.name_values or not _is_as_wanted(dataset)]
    mapping = ValueMapping(datasets, [mask_set for mask_set in mask_sets if mask_set.dataset in to_plan])

    palettes_differ = bool(colors.moved_colors(group for dataset in datasets for group in dataset.groups))
    for mask_set in mapping.mask_sets:
        if mask_set.is_noisy:
            remove_noise(mask_set, mapping, answers)
        colors.read_colors(mask_set, mapping, palettes_differ)
    colors.ask_about_transparency(mapping)
    colors.ask_about_colors(mapping, palettes_differ)
    if not mapping.obstacle:
        read_numbers([one for one in mapping.mask_sets if one.kind != MaskKind.BANDS], mapping, answers)

    for dataset in to_plan:
        if not mapping.obstacle:
            _join_mask_sets(dataset, mapping)
    if not mapping.obstacle:
        _refuse_one_class(mapping)
    if not mapping.obstacle and not answers.name_values:
        _refuse_lost_classes(mapping)
    ask_about_disagreements(mapping, answers)
    return mapping


def _is_as_wanted(dataset: DatasetMasks) -> bool:
    """Whether our steps in the config make these masks valid already."""
    return dataset.is_corrected and all(map(dataset.is_valid, dataset.groups))


def _join_mask_sets(dataset: DatasetMasks, mapping: ValueMapping) -> None:
    """A dataset has one pipeline, so one ``LabelMap`` must serve all its kinds of masks."""
    table: dict[Stored, int] = {}
    anchors: dict[tuple[float, ...], int] = {}
    for mask_set in mapping.sets_of(dataset):
        noisy = {key.rgb: mask_set.labels[key] for key in mask_set.anchors}
        exact = {key: label for key, label in mask_set.labels.items() if key not in mask_set.anchors}
        anchors_clash = noisy and anchors and noisy != anchors
        values_clash = any(table.get(key, label) != label for key, label in exact.items())
        if anchors_clash or values_clash:
            mapping.ask(f'one value has two meanings in the masks of {dataset.key}')
        table.update(exact)
        anchors = noisy or anchors
    mapping.maps[dataset.key] = LabelMap(table, anchors)


def _refuse_one_class(mapping: ValueMapping) -> None:
    """A result that leaves nothing to tell apart is wrong, unless the user stated every value."""
    trained = [dataset for dataset in mapping.datasets if dataset.split not in (VAL, TEST)]
    mask_sets = [mask_set for mask_set in mapping.mask_sets if mask_set.dataset in trained]
    is_all_stated = all(mask_set.stated >= set(mask_set.tallies) for mask_set in mask_sets)
    if is_all_stated or set(trained).isdisjoint(mapping.changed_datasets):
        return
    values: set[object] = set()
    classes: set[int] = set()
    for mask_set in mask_sets:
        held = {key for key, tally in mask_set.tallies.items() if tally.pixels}
        values.update(key.value for key in held)
        classes.update(label for key, label in mask_set.labels.items() if key in held)
    classes -= {dataset.ignore for dataset in trained}
    if len(classes) < 2 <= len(values):
        kept = listing(map(trained[0].label_text, classes)) or 'no class'
        mapping.ask(f'only {kept} would be left to train')


def _refuse_lost_classes(mapping: ValueMapping) -> None:
    """A class that valid files give pixels must keep some. The ids of other files may have meant anything."""
    kept = {label for label_map in mapping.maps.values() for label in label_map.labels}
    for dataset in mapping.changed_datasets:
        if not all(map(dataset.is_valid, dataset.groups)):
            continue
        lost = {label for group in dataset.groups for label in group.labels} - {dataset.ignore} - kept
        if lost:
            mapping.ask(f'{listing(map(dataset.label_text, sorted(lost)))} has pixels now, and would have none')
