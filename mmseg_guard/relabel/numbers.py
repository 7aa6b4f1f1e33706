"""Reading masks by their numbers. Each split is judged by itself, unless it holds only values of another."""

from __future__ import annotations

import math
from typing import Collection, Iterator, Mapping, Sequence

from mmseg_guard.common.wording import values_text
from mmseg_guard.core.answers import Answer, Answers
from mmseg_guard.relabel.dataset import VOID_LEVELS
from mmseg_guard.relabel.encoding import Encoding
from mmseg_guard.relabel.levels import interpret
from mmseg_guard.relabel.mapping import Grade, Interpretation, SuggestedAnswer, ValueMapping
from mmseg_guard.relabel.mask_sets import MaskSet
from mmseg_guard.relabel.white import interpret_white


def read_numbers(mask_sets: Sequence[MaskSet], mapping: ValueMapping, answers: Answers) -> None:
    """Label the values that are still open, or ask."""
    for mask_set in mask_sets:
        _label_declared_void(mask_set)
    explained: set[tuple[float, int]] = set()
    for encoding in _encodings_of(mask_sets, mapping.mask_sets, answers):
        chosen = encoding.chosen
        if not chosen:
            doubtful = encoding.strays or [level for level in encoding.levels.tallies if level]
            obstacle = f'the values alone do not give the meaning of {values_text(doubtful, 6)}'
            mapping.ask(obstacle, _suggestions(encoding, mapping.mask_sets))
        elif any(mask_set.open_keys for mask_set in encoding.mask_sets):
            # Splits that are read alike differ only in their figures, so the first speaks for all.
            moves = set(encoding.moves(chosen.labels).items())
            mapping.infer('' if moves <= explained else chosen.evidence, chosen.grade)
            explained |= moves
            _label_open_keys(encoding, chosen)


def _label_declared_void(mask_set: MaskSet) -> None:
    """A file's no-data value, and an ignore value that the user chose, are unlabelled under every interpretation."""
    dataset = mask_set.dataset
    for key in mask_set.open_keys:
        label = dataset.label(key.number or 0)
        is_no_data = key in mask_set.stored.no_data and label is None
        if is_no_data or (dataset.has_chosen_ignore and key.number == label == dataset.ignore):
            mask_set.labels[key] = dataset.ignore


def _label_open_keys(encoding: Encoding, chosen: Interpretation) -> None:
    for mask_set in encoding.mask_sets:
        for key in mask_set.open_keys:
            if key.number is not None and key.number in chosen.labels:
                mask_set.labels[key] = chosen.labels[key.number]


def _encodings_of(mask_sets: Sequence[MaskSet], everyone: Sequence[MaskSet], answers: Answers) -> list[Encoding]:
    """Judge each mask set alone, and then again together with those that need the same reading."""
    alone = [_judged([mask_set], everyone, answers) for mask_set in mask_sets]
    alone.sort(key=lambda encoding: -len(encoding.levels.tallies))
    valid: list[Encoding] = []
    changed: list[Encoding] = []
    for encoding in alone:
        if encoding.is_valid_as_it_is:
            valid.append(encoding)
            continue
        host = _host_for(encoding, changed)
        if host:
            changed[changed.index(host)] = _judged(host.mask_sets + encoding.mask_sets, everyone, answers)
        else:
            changed.append(encoding)
    for encoding in changed:
        _doubt_by_palette(encoding, everyone)
    # The ids of a split may be valid although its no-data value is not.
    with_valid_ids = [encoding for encoding in changed if not encoding.strays and len(encoding.interpretations) == 1]
    for encoding in valid + with_valid_ids:
        _doubt_by_other_splits(encoding, [other for other in changed if other is not encoding])
    return changed + valid


def _judged(mask_sets: list[MaskSet], everyone: Sequence[MaskSet], answers: Answers) -> Encoding:
    """These mask sets as one encoding, with its interpretations."""
    encoding = Encoding(mask_sets)
    if not encoding.strays:
        white_aside = _as_it_is(encoding, encoding.open_whites)
        encoding.interpretations = interpret_white(encoding, white_aside, everyone)
        if encoding.interpretations == [white_aside]:
            # A 255 that stays unlabelled is still a fault where the model ignores another value.
            encoding.interpretations = [_as_it_is(encoding)]
        return encoding
    found = interpret(encoding.levels, answers)
    fitting = [one for one in found if _agree(one.labels, encoding.known)]
    for one in fitting or map(Interpretation.as_guess, found):
        if 1 in encoding.levels.ids:
            encoding.interpretations += interpret_white(encoding, one, everyone)
        else:
            encoding.interpretations.append(one)
    return encoding


def _agree(labels: Mapping[float, int], others: Mapping[float, int]) -> bool:
    """On the levels that both have."""
    return all(others.get(level, label) == label for level, label in labels.items())


def _as_it_is(encoding: Encoding, unexplained: Collection[float] = ()) -> Interpretation:
    """Valid ids stay. NaN, negative numbers and a 255 that the model does not ignore are taken as unlabelled.

    The evidence is silent on the levels in ``unexplained``.
    """
    dataset, levels = encoding.dataset, encoding.levels
    labels = {level: dataset.label_or_ignore(level) for level in levels.tallies}
    void = [level for level in encoding.moves(labels) if level not in encoding.known and level not in unexplained]
    if void:
        return Interpretation(f'{levels.about(void)} means "unlabelled"', Grade.INFERRED, labels)
    return Interpretation('', Grade.SURE, labels)


def _host_for(encoding: Encoding, candidates: Sequence[Encoding]) -> Encoding | None:
    """The encoding that this one is a part of."""
    for other in candidates:
        if other.dataset.files == encoding.dataset.files and other.interpretations == encoding.interpretations:
            return other
    return next((other for other in candidates if _is_part_of(encoding, other)), None)


def _is_part_of(small: Encoding, large: Encoding) -> bool:
    """Whether two encodings that both need a reading need the same one."""
    ours, theirs = set(small.levels.tallies), set(large.levels.tallies)
    if not small.is_loaded_like(large) or not large.strays:
        return False
    if not small.strays:
        # Black and white masks, beside others that have one value more.
        return ours <= theirs and 1 not in theirs
    share_a_question = not small.chosen and not large.chosen and not set(small.strays).isdisjoint(large.strays)
    return ours - {255} <= theirs or share_a_question


def _doubt_by_palette(encoding: Encoding, everyone: Sequence[MaskSet]) -> None:
    """The values alone never outrank a palette that lists them as greys."""
    dataset, chosen, known = encoding.dataset, encoding.chosen, encoding.known
    held = {key.number for mask_set in everyone for key in mask_set.tallies}
    greys = {color[0]: label for color, label in dataset.palette.items() if len(set(color)) == 1 and color[0] in held}
    is_a_palette_of_these = len(greys) > max(1, len(dataset.palette) // 2) and _agree(known, greys)
    if not is_a_palette_of_these or (chosen and _agree({**chosen.labels, **known}, greys)):
        return
    listed = {**greys, **known}
    labels = {level: listed.get(level, dataset.ignore) for level in encoding.levels.tallies}
    evidence = "the dataset's palette gives the classes"
    rest = [level for level in labels if level not in listed]
    if rest:
        evidence += f', and {encoding.levels.about(rest)} means "unlabelled"'
    by_values = [one.as_guess() for one in encoding.interpretations]
    encoding.interpretations = [Interpretation(evidence, Grade.GUESS, labels), *by_values]


def _doubt_by_other_splits(valid: Encoding, others: Sequence[Encoding]) -> None:
    """Valid ids may still be in the encoding of another split, if they are a part of it: 1 and 2, beside 1, 2 and 3."""
    dataset, as_it_is = valid.dataset, valid.interpretations[0].labels
    if len(valid.levels.ids) >= dataset.num_ids:
        return
    for other in others:
        chosen = other.chosen
        if not (chosen and valid.is_loaded_like(other) and set(valid.levels.ids) <= set(other.levels.ids)):
            continue
        labels = {level: chosen.labels.get(level, label) for level, label in as_it_is.items()}
        if all(labels[level] == as_it_is[level] or level in valid.known for level in labels):
            continue
        has_one_class = len(set(as_it_is.values()) - {dataset.ignore}) < 2
        if has_one_class and other.levels.ids:
            valid.interpretations = [Interpretation(chosen.evidence, max(chosen.grade, Grade.INFERRED), labels)]
        else:
            ours, theirs = f'the {dataset.split} masks', f'the {other.dataset.split} masks'
            valid.interpretations = [
                Interpretation(f'{ours} are stored like {theirs}', Grade.GUESS, labels),
                Interpretation(f'{ours} hold the right ids already', Grade.GUESS, as_it_is),
            ]
        return


def _suggestions(encoding: Encoding, everyone: Sequence[MaskSet]) -> Iterator[SuggestedAnswer]:
    """Each interpretation as the answers that choose it."""
    for one in encoding.interpretations:
        levels = _levels_to_spell(one, encoding)
        values = []
        for scope in _scopes(encoding, everyone, levels):
            values += [Answer(level, encoding.dataset.target(one.labels[level]), scope) for level in levels]
        if values or one.settings:
            yield SuggestedAnswer(one.evidence, one.settings.then(Answers(tuple(values))))


def _levels_to_spell(interpretation: Interpretation, encoding: Encoding) -> list[float]:
    disputed = []
    for level, label in interpretation.labels.items():
        if any(other.labels.get(level, label) != label for other in encoding.interpretations):
            disputed.append(level)
    moved = set(encoding.moves(interpretation.labels))
    if not moved:
        # To keep the values as they are, the user confirms those that another interpretation would change.
        moved = set(disputed)
    levels = moved.union(level for level in disputed if level in VOID_LEVELS)
    return sorted(levels.difference(encoding.known), key=lambda level: (math.isnan(level), level))


def _scopes(encoding: Encoding, everyone: Sequence[MaskSet], levels: Sequence[float]) -> list[str]:
    """Answers are for all datasets, unless another one holds the same values with another meaning."""
    inside = {mask_set.dataset.files: mask_set.dataset for mask_set in reversed(encoding.mask_sets)}
    outside = [mask_set for mask_set in everyone if mask_set.dataset.files not in inside]
    if not any(key.number in levels for mask_set in outside for key in mask_set.tallies):
        return ['']
    others = [mask_set.dataset for mask_set in outside]
    return sorted({dataset.scope_beside(others) for dataset in inside.values()})
