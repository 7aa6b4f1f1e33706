"""What the stored values of a run mean: one reading, or else the choices that the user has."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from mmseg_guard.common.wording import listing
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import TEST, VAL
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import CannotRun
from mmseg_guard.labels.mapping import LabelMap
from mmseg_guard.relabel.dataset import VOID_LEVELS, DatasetMasks, Grade
from mmseg_guard.relabel.mapping import ValueMapping, attempt_reading
from mmseg_guard.relabel.zero import zero_forks

_MOST_CHOICES = 6
_MOST_QUESTIONS = 3


class Choice(NamedTuple):
    """A whole reading that the user can choose with one command."""

    evidence: str
    answers: Answers
    reading: ValueMapping


class Meaning(NamedTuple):
    # With an obstacle, it is no result.
    reading: ValueMapping
    # The likeliest first.
    choices: list[Choice]


def changes_labels(view: DatasetMasks, label_map: LabelMap | None) -> bool:
    """Whether the pipeline, as it is, gives other labels than these."""
    if label_map is None:
        return False
    return any(
        not view.is_valid(group)
        or group.storage.lossy
        or any(label_map.table.get(key) != group.label_of.get(key.value) for key in group.tallies())
        for group in view.groups
    )


def _classes_before(view: DatasetMasks) -> set[int]:
    """As far as the files were valid. The ids of other files may have meant anything."""
    valid = all(view.is_valid(group) and set(group.wrapped) <= set(VOID_LEVELS) for group in view.groups)
    return {label for group in view.groups for label in group.labels if valid} - {view.ignore}


def _refuse_losses(attempt: ValueMapping, answers: Answers) -> None:
    """A result that loses a class is wrong, unless the user asked for it."""
    views = [view for view in attempt.views if changes_labels(view, attempt.maps.get(view.dataset.key))]
    trained = [view for view in attempt.views if view.dataset.split not in (VAL, TEST)]
    parts = [part for part in attempt.parts if part.view in trained]
    left = {label for part in parts for key, label in part.labels.items() if part.tallies[key].pixels}
    left -= {view.ignore for view in trained}
    all_stated = all(part.stated >= set(part.tallies) for part in parts)
    held = {key.value for part in parts for key, tally in part.tallies.items() if tally.pixels}
    if set(views) & set(trained) and len(left) < 2 <= len(held) and not all_stated:
        kept = listing(trained[0].label_text(label) for label in left) or 'no class'
        attempt.ask(f'only {kept} would be left to train')
    for view in views if not (answers.values or answers.table) else ():
        lost = _classes_before(view) - {label for label_map in attempt.maps.values() for label in label_map.labels}
        if lost:
            attempt.ask(f'{listing(map(view.label_text, sorted(lost)))} has pixels now, and would have none')


def _same_result(one: ValueMapping, other: ValueMapping) -> bool:
    return one.maps == other.maps and [view.names for view in one.views] == [view.names for view in other.views]


def _checked_attempt(run: MeasuredRun, answers: Answers) -> ValueMapping:
    attempt = attempt_reading(run, answers)
    if not attempt.obstacle:
        _refuse_losses(attempt, answers)
    return attempt


def _attempt(run: MeasuredRun, answers: Answers) -> ValueMapping:
    """The flag ``reduce_zero_label`` is settled first, since it changes what every id means."""
    forks = zero_forks(run) if answers.reduce_zero is None else []
    if not forks:
        return _checked_attempt(run, answers)
    attempts = [_checked_attempt(run, answers.then(fork.answers)) for fork in forks]
    first = attempts[0]
    if len(attempts) == 1 or all(not one.obstacle and _same_result(one, first) for one in attempts):
        first.settings = forks[0].answers
        first.infer(forks[0].evidence, Grade.SURE if len(attempts) > 1 else Grade.INFERRED)
        first.forks = [fork._replace(answers=forks[0].answers.then(fork.answers)) for fork in first.forks]
        return first
    return ValueMapping(
        first.views, first.parts, forks=forks, obstacle='the config and the masks do not say what 0 means'
    )


def _choices(run: MeasuredRun, given: Answers, attempt: ValueMapping, depth: int) -> Iterator[Choice]:
    """Each answer is tried, so that a printed command is one that works."""
    for fork in attempt.forks:
        try:
            answered = _attempt(run, given.then(fork.answers))
        except CannotRun:
            continue
        if not answered.obstacle:
            yield Choice(', and '.join(dict.fromkeys([fork.evidence, *answered.evidence])), fork.answers, answered)
        elif depth > 1:
            for choice in _choices(run, given.then(fork.answers), answered, depth - 1):
                yield Choice(
                    f'{fork.evidence}, and {choice.evidence}', fork.answers.then(choice.answers), choice.reading
                )


def read_meaning(run: MeasuredRun, answers: Answers) -> Meaning:
    """Raises ``CannotRun`` for an answer that cannot be used."""
    attempt = _attempt(run, answers)
    choices: list[Choice] = []
    for choice in _choices(run, answers, attempt, _MOST_QUESTIONS):
        if not any(_same_result(choice.reading, earlier.reading) for earlier in choices):
            choices.append(choice)
        if len(choices) == _MOST_CHOICES:
            break
    return Meaning(attempt, choices)
