"""Reading masks by their numbers. Each split is judged by itself, unless it holds only values of another."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.common.wording import count, percent, values_text
from mmseg_guard.core.answers import IGNORE, Answer, Answers
from mmseg_guard.data.groups import MaskGroup, Tally
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.dataset import VOID_LEVELS, Grade, Interpretation, SuggestedAnswer
from mmseg_guard.relabel.levels import Levels, level_options
from mmseg_guard.relabel.mask_sets import MaskKind, MaskSet
from mmseg_guard.relabel.white import White, holders, judge_white

_WHITES = (255, 2**16 - 1)


@dataclass(eq=False)
class Encoding:
    """Parts that store their labels in one code."""

    parts: list[MaskSet]
    options: list[Interpretation] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.view = self.parts[0].view
        # The labels that the user gave. What is known to be unlabelled takes no part in the reading.
        self.known = {key.number: label for part in self.parts for key, label in _numbered(part, part.labels)}
        tallies: dict[float, Tally] = collections.defaultdict(Tally)
        top_share: dict[float, float] = collections.defaultdict(float)
        distinct = {(part.view.files, part.kind): part for part in self.parts}.values()
        for part in distinct:
            for key, tally in _numbered(part, part.tallies):
                if part.labels.get(key) != self.view.ignore:
                    tallies[key.number] = tallies[key.number].plus(tally)
                    top_share[key.number] = max(top_share[key.number], tally.pixels / part.stored.pixels)
        self.levels = Levels(self.view, dict(tallies), sum(part.stored.masks for part in distinct), top_share)
        self.strays = [level for level in self.levels.strays if level not in self.known]

    @property
    def chosen(self) -> Interpretation | None:
        """The one reading that the evidence leaves."""
        strong = [option for option in self.options if option.grade != Grade.GUESS]
        return strong[0] if strong and all(option.labels == strong[0].labels for option in strong) else None

    def shares_code_with(self, other: Encoding) -> bool:
        ours, theirs = self.view, other.view
        return (ours.loaded, ours.slots, ours.behind_custom_code) == (
            theirs.loaded,
            theirs.slots,
            theirs.behind_custom_code,
        )


def _numbered(part: MaskSet, by_key: Mapping[Stored, Any]) -> Iterator[tuple[Any, Any]]:
    transparent = part.transparent
    return ((key, item) for key, item in by_key.items() if key.number is not None and key not in transparent)


def _as_it_is(family: Encoding, evidence: str = '', grade: Grade = Grade.SURE) -> Interpretation:
    """Valid ids stay. NaN, negative numbers and a 255 that the model does not ignore are taken as unlabelled."""
    view, found = family.view, {level: family.view.label(level) for level in family.levels.tallies}
    void = [level for level, label in found.items() if label is None and level not in family.known]
    if void:
        evidence, grade = f'{family.levels.about(void)} means "unlabelled"', max(grade, Grade.INFERRED)
    return Interpretation(
        evidence, grade, {level: view.ignore if label is None else label for level, label in found.items()}
    )


def _whites(family: Encoding) -> list[float]:
    """The values that show as white."""
    few_bits = [
        2**group.storage.bits - 1 for part in family.parts if part.kind == MaskKind.FEW_BITS for group in part.groups
    ]
    if family.view.slots != 2 or family.view.has_subset:
        return []
    return [level for level in family.levels.tallies if level in (*_WHITES, *few_bits) and level not in family.known]


def _white_options(family: Encoding, option: Interpretation, everyone: Sequence[MaskSet]) -> list[Interpretation]:
    """``option`` takes white as unlabelled. With two classes, it may be the foreground."""
    whites, levels, view = _whites(family), family.levels, family.view
    if not whites or any(option.labels.get(level) != view.ignore for level in whites):
        return [option]

    def number_of(_: MaskGroup, key: Stored) -> float | None:
        return 255 if key.number in whites else 1 if option.labels.get(key.number or 0) == 1 else None

    def groups(parts: Sequence[MaskSet]) -> list[MaskGroup]:
        return [group for part in parts if not part.is_noisy for group in part.groups]

    own = holders(groups(family.parts), number_of)
    is_noisy = all(part.is_noisy for part in family.parts)
    verdict = White.FOREGROUND if is_noisy else judge_white(own, holders(groups(everyone), number_of))
    # Where JPEG or RGB masks draw the foreground in white, a white corner does not prove a border.
    pictures = [
        part for part in everyone if part not in family.parts and (part.is_noisy or part.kind == MaskKind.CHANNELS)
    ]
    if verdict == White.BORDER and any(key.number == 255 for part in pictures for key in part.tallies):
        verdict = White.UNCLEAR
    if verdict in (White.VOID, White.BORDER):
        return [option]
    white, labels = values_text(whites), {**option.labels, **dict.fromkeys(whites, 1)}
    grades = {White.FOREGROUND: Grade.SURE, White.LIKELY_FOREGROUND: Grade.INFERRED, White.UNCLEAR: Grade.GUESS}
    evidence = f'{levels.about(whites)} is the foreground'
    if own.ones:
        evidence += f', as 1 is in {count(own.ones, "other mask")}'
    rest = f', and {option.evidence}' if option.evidence else ''
    # Beside another fault, or as the only value, white proves less.
    grade = max(grades[verdict], option.grade, Grade.GUESS if family.strays else Grade.SURE)
    foreground = Interpretation(evidence + rest, grade, labels)
    if any(len({key.number for key in group.tallies()} & set(whites)) > 1 for group in groups(family.parts)):
        # Files of one depth have one white, so the other value means something else.
        low, high = min(whites), max(whites)
        apart = f'{values_text([low])} is the foreground, and {levels.about([high])} means "unlabelled"{rest}'
        return [
            Interpretation(apart, Grade.GUESS, {**labels, high: view.ignore}),
            foreground._replace(grade=Grade.GUESS),
        ]
    if verdict == White.FOREGROUND and view.has_background and levels.share(whites) > 0.8 and 0 in levels.ids:
        inverse = f'{white} is the background (it covers {percent(levels.share(whites))} of the pixels){rest}'
        swapped = {**option.labels, 0: 1, **dict.fromkeys(whites, 0)}
        return [Interpretation(inverse, Grade.GUESS, swapped), foreground._replace(grade=Grade.GUESS)]
    void = Interpretation(f'{white} means "unlabelled"{rest}', Grade.GUESS, option.labels)
    if verdict == White.FOREGROUND:
        return [foreground]
    return [void, foreground] if verdict == White.UNCLEAR else [foreground, void]


def _against_palette(family: Encoding, everyone: Sequence[MaskSet]) -> list[Interpretation]:
    """The values alone never outrank a palette that lists them as greys."""
    view, chosen, held = family.view, family.chosen, {key.number for part in everyone for key in part.tallies}
    listed = {color[0]: label for color, label in view.palette.items() if len(set(color)) == 1 and color[0] in held}

    def agrees(labels: Mapping[Any, int]) -> bool:
        return all(listed.get(level, label) == label for level, label in labels.items())

    fits = len(listed) > max(1, len(view.palette) // 2) and agrees(family.known)
    if not fits or (chosen and agrees({**chosen.labels, **family.known})):
        return family.options
    labels = {level: {**listed, **family.known}.get(level, view.ignore) for level in family.levels.tallies}
    rest = [level for level in labels if level not in listed and level not in family.known]
    evidence = "the dataset's palette gives the classes"
    evidence += f', and {family.levels.about(rest)} means "unlabelled"' if rest else ''
    return [
        option._replace(grade=Grade.GUESS)
        for option in (Interpretation(evidence, Grade.GUESS, labels), *family.options)
    ]


def _judged(parts: list[MaskSet], everyone: Sequence[MaskSet], answers: Answers) -> Encoding:
    family = Encoding(parts)
    only_white = set(family.strays) <= set(_whites(family))
    options = [_as_it_is(family)] if only_white else level_options(family.levels, answers)
    if only_white:
        family.strays = []
        whites = _whites(family)
        family.known = {**family.known, **dict.fromkeys(whites, family.view.ignore)}
        plain = _as_it_is(family)
        family.known = {level: label for level, label in family.known.items() if level not in whites}
        options = _white_options(family, plain, everyone)
        # A 255 that stays unlabelled is still a fault where the model ignores another value.
        options = [_as_it_is(family)] if options == [plain] else options
    else:
        fitting = [
            option
            for option in options
            if all(option.labels.get(level, label) == label for level, label in family.known.items())
        ]
        options = fitting or [option._replace(grade=Grade.GUESS) for option in options]
        options = [
            variant
            for option in options
            for variant in (_white_options(family, option, everyone) if 1 in family.levels.ids else [option])
        ]
    family.options = options
    return family


def _is_changed(family: Encoding) -> bool:
    chosen = family.chosen
    return not chosen or any(label != family.view.label(level) for level, label in chosen.labels.items())


def _joins(small: Encoding, large: Encoding) -> bool:
    """Whether two families that both need a reading need the same one."""
    own, theirs = set(small.levels.tallies), set(large.levels.tallies)
    if not small.shares_code_with(large) or not large.strays:
        return False
    if not small.strays:
        # Black and white masks, beside others that have one value more.
        return own <= theirs and 1 not in theirs
    unsettled = not small.chosen and not large.chosen and set(small.strays) & set(large.strays)
    return own - {255} <= theirs or bool(unsettled)


def _contested(valid: Encoding, others: Sequence[Encoding]) -> list[Interpretation]:
    """Valid ids may still be in the code of another split, if they are a part of it: 1 and 2, beside 1, 2 and 3."""
    view, levels, plain = valid.view, valid.levels, valid.options[0]
    if len(levels.ids) >= view.slots:
        return valid.options
    for other in others:
        chosen = other.chosen
        if not (chosen and valid.shares_code_with(other) and set(levels.ids) <= set(other.levels.ids)):
            continue
        labels = {level: chosen.labels.get(level, label) for level, label in plain.labels.items()}
        if any(labels[level] != plain.labels[level] and level not in valid.known for level in labels):
            own, theirs = (f'the {family.view.dataset.split} masks' for family in (valid, other))
            if len(set(plain.labels.values()) - {view.ignore}) < 2 and len(other.levels.ids) > 0:
                return [Interpretation(chosen.evidence, max(chosen.grade, Grade.INFERRED), labels)]
            return [
                Interpretation(f'{own} are stored like {theirs}', Grade.GUESS, labels),
                Interpretation(f'{own} hold the right ids already', Grade.GUESS, plain.labels),
            ]
    return valid.options


def families_of(parts: Sequence[MaskSet], everyone: Sequence[MaskSet], answers: Answers) -> list[Encoding]:
    alone = sorted((_judged([part], everyone, answers) for part in parts), key=lambda one: -len(one.levels.tallies))
    changed: list[Encoding] = []
    for family in filter(_is_changed, alone):
        same = [other for other in changed if other.view.files == family.view.files and other.options == family.options]
        host = next(iter(same), None) or next((other for other in changed if _joins(family, other)), None)
        if host:
            changed[changed.index(host)] = _judged(host.parts + family.parts, everyone, answers)
        else:
            changed.append(family)
    valid = [family for family in alone if not _is_changed(family)]
    for family in changed:
        family.options = _against_palette(family, everyone)
    # The ids of a split may be valid although its no-data value is not.
    for family in valid + [one for one in changed if not one.strays and len(one.options) == 1]:
        family.options = _contested(family, [other for other in changed if other is not family])
    return changed + valid


def _scopes(family: Encoding, everyone: Sequence[MaskSet], levels: Sequence[float]) -> list[str]:
    """Answers are for all datasets, unless another one holds the same values with another meaning."""
    inside = {part.view.files: part.view for part in reversed(family.parts)}
    outside = [part for part in everyone if part.view.files not in inside]
    if not any(key.number in levels for part in outside for key in part.tallies):
        return ['']
    shared = {part.view.dataset.split for part in outside}
    return sorted(
        {view.dataset.key if view.dataset.split in shared else view.dataset.split for view in inside.values()}
    )


def forks_of(family: Encoding, everyone: Sequence[MaskSet]) -> list[SuggestedAnswer]:
    """Each option as the answers that choose it."""
    view, forks = family.view, []
    for option in family.options:
        changed = [level for level, label in option.labels.items() if label != view.label(level)]
        # To keep the values as they are, the user confirms those that another option would change.
        disputed = [
            level
            for level, label in option.labels.items()
            if any(other.labels.get(level, label) != label for other in family.options)
        ]
        if changed and any(level in VOID_LEVELS for level in disputed):
            changed += [level for level in disputed if level in VOID_LEVELS and level not in changed]
        spelt = sorted((level for level in changed or disputed if level not in family.known), key=lambda v: (v != v, v))
        values = tuple(
            Answer(level, IGNORE if option.labels[level] == view.ignore else option.labels[level], scope)
            for scope in _scopes(family, everyone, spelt)
            for level in spelt
        )
        if values or option.settings:
            forks.append(SuggestedAnswer(option.evidence, option.settings.then(Answers(values))))
    return forks
