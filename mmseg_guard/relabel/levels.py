"""The ways to read numbers that are not valid ids: offsets, display values, the brightness of colours, a void id.

A level is a stored number: an id, a palette index or a grey. A stray is a level that the config gives no valid label.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Iterable, Iterator, Mapping, Sequence

from mmseg_guard.common.wording import count, percent, values_text
from mmseg_guard.core.answers import Answers
from mmseg_guard.data.groups import Tally
from mmseg_guard.relabel import guesses
from mmseg_guard.relabel.dataset import VOID_LEVELS, DatasetMasks
from mmseg_guard.relabel.mapping import Grade, Interpretation

# A slip of the annotator is in few masks and has few pixels, in all splits together and in each.
_RARE_MASKS, _RARE_PIXELS, _RARE_PIXELS_IN_A_SPLIT = 0.25, 0.002, 0.01
# More common strays than this are not all void.
_MOST_VOID_IDS = 8
# A value this far past the last class is not the next class.
_FAR = 8
# With fewer values than this, and no more values than classes, each may well be a class.
_FEW_CLASSES = 8
# Where the class list names no background, 0 may be one past the first share, and likely is past the second.
_POSSIBLE_BACKGROUND, _LIKELY_BACKGROUND = 0.3, 0.5
# Tools save a foreground as 1, as 255 and seldom in more than one other way.
_MOST_FOREGROUNDS = 3
_DISPLAY_VALUES = 'these are display values, spread out to be visible'


@dataclass
class Levels:
    """The numbers that some masks hold, without those that are known to be unlabelled."""

    dataset: DatasetMasks
    tallies: Mapping[float, Tally]
    masks: int
    # The highest share that each has in any one split.
    top_share: Mapping[float, float]

    def __post_init__(self) -> None:
        self.pixels = sum(tally.pixels for tally in self.tallies.values())
        # What most often means "no data": 255 and its like, negative numbers and NaN.
        self.voids = [level for level in self.tallies if level in VOID_LEVELS or not 0 <= level < math.inf]
        self.whites = [level for level in self.voids if 0 < level < math.inf]
        self.ids = sorted(level for level in self.tallies if level not in self.voids)
        self.strays = [level for level in self.ids if self.dataset.label(level) is None]

    def share(self, levels: Iterable[float]) -> float:
        return sum(self.tallies[level].pixels for level in levels if level in self.tallies) / max(1, self.pixels)

    def masks_with(self, level: float) -> int:
        return self.tallies.get(level, Tally()).masks

    def is_rare(self, level: float) -> bool:
        """A value that many masks hold is no mistake, however small it is."""
        in_few_masks = self.masks > 1 and self.masks_with(level) <= max(1, _RARE_MASKS * self.masks)
        is_small = self.share([level]) <= _RARE_PIXELS and self.top_share[level] < _RARE_PIXELS_IN_A_SPLIT
        return in_few_masks and is_small

    @property
    def strays_are_rare(self) -> bool:
        return all(map(self.is_rare, self.strays))

    def about(self, levels: Sequence[float]) -> str:
        """As in "7 (3% of the pixels, in 2 of 9 masks)"."""
        where = f'in {max(map(self.masks_with, levels)):,} of {count(self.masks, "mask")}'
        return f'{values_text(levels, 4)} ({percent(self.share(levels))} of the pixels, {where})'

    def read_as(self, ids: Mapping[float, int], evidence: str, grade: Grade) -> Interpretation:
        """``ids`` has the stored id that each level stands for. The other levels are unlabelled."""
        labels = dict.fromkeys(self.tallies, self.dataset.ignore)
        labels.update({level: self.dataset.label_or_ignore(ids[level]) for level in self.tallies if level in ids})
        return Interpretation(evidence, grade, labels)

    def without(self, levels: Sequence[float]) -> Levels:
        kept = {level: tally for level, tally in self.tallies.items() if level not in levels}
        return Levels(self.dataset, kept, self.masks, self.top_share)


def interpret(levels: Levels, answers: Answers) -> list[Interpretation]:
    """Every way to read levels that have strays. The likeliest comes first."""
    by_tables = [*_raw_cityscapes_ids(levels), *_brightness_of_colors(levels)]
    # A table that fits outranks what the numbers alone suggest.
    if by_tables and by_tables[0].grade != Grade.GUESS:
        return by_tables[:1]
    void_or_class = [*_void(levels), *_more_classes(levels, answers)]
    if _strays_look_like_classes(levels):
        void_or_class.reverse()
    found = [
        *_one_based(levels),
        *_display_values(levels),
        *_multiples(levels),
        *_zero_is_unlabelled(levels),
        *void_or_class,
        *by_tables,
        *_several_foregrounds(levels),
        *_other_zero_flag(levels, answers),
        *_beside_mistakes(levels, answers),
    ]
    return [one for one in found if _leaves_two_classes(one, levels.dataset)]


def _leaves_two_classes(interpretation: Interpretation, dataset: DatasetMasks) -> bool:
    changes_only_a_setting = not interpretation.labels
    return changes_only_a_setting or len(set(interpretation.labels.values()) - {dataset.ignore}) > 1


def _strays_look_like_classes(levels: Levels) -> bool:
    dataset = levels.dataset
    commonest = max(levels.tallies, key=lambda level: levels.tallies[level].pixels)
    zero_is_background = commonest == 0 and levels.share([0]) > _POSSIBLE_BACKGROUND
    lacks_background = not dataset.has_background and (zero_is_background or dataset.num_ids == 2)
    return not levels.strays_are_rare and (lacks_background or len(levels.strays) > 1)


def _raw_cityscapes_ids(levels: Levels) -> Iterator[Interpretation]:
    dataset = levels.dataset
    pixels = {level: tally.pixels for level, tally in levels.tallies.items()}
    if dataset.reduces_zero or not guesses.are_raw_cityscapes_ids(pixels, dataset.num_ids, dataset.names):
        return
    # The table's order is that of Cityscapes' own class list. Other names may be in another order.
    if dataset.has_subset or not dataset.names or guesses.has_cityscapes_names(dataset.names):
        grade = Grade.SURE
    else:
        grade = Grade.inferred_if(guesses.is_street_scene(pixels))
    ids: dict[float, int] = {raw: train_id for train_id, raw in enumerate(guesses.RAW_IDS)}
    yield levels.read_as(ids, 'these are raw Cityscapes ids', grade)


def _brightness_of_colors(levels: Levels) -> Iterator[Interpretation]:
    """Colour masks that were converted to grey."""
    dataset = levels.dataset
    has_white = 255 in levels.voids
    # VOC's palette numbers the classes of the whole dataset, which a loader that maps ids does not give.
    palettes = [
        ("the dataset's palette", dataset.spec.palette[: dataset.num_classes], True),
        ("VOC's palette", guesses.voc_palette(dataset.num_classes), not dataset.loader.ops),
    ]
    for name, colors, fits_the_classes in palettes:
        classes = guesses.brightness_ids([*levels.ids, 255], colors) if has_white else {}
        classes = classes or guesses.brightness_ids(levels.ids, colors)
        if not classes:
            continue
        # One level may match a colour by chance.
        several_match = sum(level > 0 for level in classes) > 1
        # A white that the palette lacks may be the background that the class list lacks.
        white_is_in_doubt = has_white and 255 not in classes and not dataset.has_background
        grade = Grade.inferred_if(several_match and fits_the_classes and not white_is_in_doubt)
        labels = {level: classes.get(level, dataset.ignore) for level in levels.tallies}
        yield Interpretation(f'these are the grey levels of colours in {name}', grade, labels)
        return


def _one_based(levels: Levels) -> Iterator[Interpretation]:
    num_ids = levels.dataset.num_ids
    if levels.dataset.reduces_zero or levels.strays != [num_ids] or not set(levels.ids) <= set(range(1, 256)):
        return
    holds_every_class = len(levels.ids) == num_ids and not levels.is_rare(num_ids)
    ids = {level: int(level) - 1 for level in levels.ids}
    yield levels.read_as(ids, 'the ids start at 1 (no mask holds 0)', Grade.inferred_if(holds_every_class))


def _display_values(levels: Levels) -> Iterator[Interpretation]:
    """Ids that were spread out to be seen. White may be the last of them, or unlabelled."""
    if levels.whites:
        yield from _display_values_up_to_white(levels)
    yield from _display_values_below_white(levels)


def _display_values_up_to_white(levels: Levels) -> Iterator[Interpretation]:
    held, num_ids = [*levels.ids, levels.whites[0]], levels.dataset.num_ids
    even, ranks = guesses.evenly_spaced_ids(held, num_ids), guesses.ranked_ids(held, num_ids)
    if even:
        yield levels.read_as(even, _DISPLAY_VALUES, Grade.inferred_if(0 in held and len(held) == num_ids))
    elif ranks:
        yield levels.read_as(ranks, f'{_DISPLAY_VALUES}, in class order', Grade.GUESS)


def _display_values_below_white(levels: Levels) -> Iterator[Interpretation]:
    held, num_ids = levels.ids, levels.dataset.num_ids
    even, ranks = guesses.evenly_spaced_ids(held, num_ids), guesses.ranked_ids(held, num_ids)
    white_may_be_foreground = bool(levels.whites) and num_ids == 2
    if even:
        white_is_in_doubt = white_may_be_foreground or _white_fits_the_spacing(levels)
        yield levels.read_as(even, _DISPLAY_VALUES, Grade.inferred_if(0 in held and not white_is_in_doubt))
    elif ranks:
        are_even_from_one = bool(guesses.evenly_spaced_ids([0, *held], num_ids + 1))
        grade = Grade.inferred_if(are_even_from_one and not white_may_be_foreground)
        yield levels.read_as(ranks, f'{_DISPLAY_VALUES}, in class order', grade)


def _white_fits_the_spacing(levels: Levels) -> bool:
    """As one class more, or in place of one of the other values."""
    if not levels.whites:
        return False
    held, num_ids = [*levels.ids, levels.whites[0]], levels.dataset.num_ids
    if guesses.evenly_spaced_ids(held, num_ids + 1):
        return True
    for left_out in levels.ids[1:]:
        if guesses.evenly_spaced_ids([level for level in held if level != left_out], num_ids):
            return True
    return False


def _multiples(levels: Levels) -> Iterator[Interpretation]:
    ids = guesses.divided_ids(levels.ids, levels.dataset.num_ids)
    if ids:
        yield levels.read_as(ids, f'these are the ids times {guesses.common_factor(ids)}', Grade.GUESS)


def _zero_is_unlabelled(levels: Levels) -> Iterator[Interpretation]:
    """For display values. With plain ids, ``reduce_zero_label`` says this."""
    ids = guesses.ranked_ids(levels.ids[1:], levels.dataset.num_ids)
    if ids and levels.ids[0] == 0 and len(levels.strays) > 1 and not levels.dataset.reduces_zero:
        yield levels.read_as(ids, '0 means "unlabelled", and the other values are the classes in order', Grade.GUESS)


def _void(levels: Levels) -> Iterator[Interpretation]:
    """The strays are mistakes, or mark unlabelled pixels."""
    dataset, strays = levels.dataset, levels.strays
    valid = {level: int(level) for level in levels.ids if level not in strays}
    are_far = all(level >= dataset.num_ids + _FAR and level % 1 == 0 for level in strays)
    if levels.strays_are_rare:
        may_be_a_class = len(levels.ids) <= dataset.num_ids and len(levels.ids) < _FEW_CLASSES
        may_lack_background = dataset.names and not dataset.has_background and levels.share([0]) > _LIKELY_BACKGROUND
        ids_are_in_place = 0 in valid and not may_lack_background
        grade = Grade.inferred_if(not may_be_a_class and (are_far or ids_are_in_place))
        yield levels.read_as(valid, f'{levels.about(strays)} is a mistake', grade)
    elif len(strays) <= _MOST_VOID_IDS:
        # With two classes, where no mask need hold both it and 1, it may be the foreground of other masks.
        lies_beside_one = levels.masks_with(strays[0]) + levels.masks_with(1) > levels.masks
        is_no_foreground = dataset.num_ids > 2 or lies_beside_one
        is_the_one_extra = len(strays) == 1 and len(valid) == dataset.num_ids
        grade = Grade.inferred_if(are_far and is_the_one_extra and is_no_foreground)
        yield levels.read_as(valid, f'{levels.about(strays)} means "unlabelled"', grade)


def _more_classes(levels: Levels, answers: Answers) -> Iterator[Interpretation]:
    dataset, strays = levels.dataset, levels.strays
    limit = min(255, dataset.num_ids + max(_FAR, len(strays)))
    are_the_next_ids = strays[-1] < limit and all(level % 1 == 0 for level in strays)
    if not are_the_next_ids or dataset.has_subset or answers.num_classes:
        return
    num_classes = int(strays[-1]) + 1 - dataset.reduces_zero
    if dataset.has_chosen_ignore and dataset.ignore < num_classes:
        return
    evidence = f'{levels.about(strays)} is a class too'
    if dataset.names and not dataset.has_background:
        evidence += ', and the class list leaves out the background (0)'
    yield Interpretation(evidence, Grade.GUESS, settings=Answers(num_classes=num_classes))


def _several_foregrounds(levels: Levels) -> Iterator[Interpretation]:
    """Two classes, with the foreground saved in more than one way."""
    lit = [level for level in levels.tallies if level > 0]
    is_binary = levels.dataset.num_ids == 2 and 0 in levels.ids
    if not is_binary or not 1 < len(lit) <= _MOST_FOREGROUNDS or max(lit) <= 2:
        return
    evidence = f'{values_text(sorted(lit))} are all the foreground'
    yield levels.read_as({0: 0, **dict.fromkeys(lit, 1)}, evidence, Grade.GUESS)
    if levels.whites and 1 not in lit:
        void = levels.about(levels.strays)
        evidence = f'{values_text(levels.whites)} is the foreground, and {void} means "unlabelled"'
        yield levels.read_as({0: 0, **dict.fromkeys(levels.whites, 1)}, evidence, Grade.GUESS)


def _other_zero_flag(levels: Levels, answers: Answers) -> Iterator[Interpretation]:
    dataset = levels.dataset
    if answers.reduce_zero is not None or 0 not in levels.ids:
        return
    if dataset.reduces_zero and len(levels.tallies) <= dataset.num_ids:
        yield Interpretation('0 is a class', Grade.GUESS, settings=Answers(reduce_zero=False))
    elif not dataset.reduces_zero and levels.strays == [dataset.num_ids]:
        evidence = f'{levels.about([0])} means "unlabelled", and the classes are 1..{dataset.num_ids}'
        yield Interpretation(evidence, Grade.GUESS, settings=Answers(reduce_zero=True))


def _beside_mistakes(levels: Levels, answers: Answers) -> Iterator[Interpretation]:
    """The rare strays are mistakes, and the others have another cause. Two faults at once are never inferred."""
    rare = [level for level in levels.strays if levels.is_rare(level)]
    rest = levels.without(rare)
    if not rare or not rest.strays:
        return
    for found in interpret(rest, answers):
        if found.labels:
            labels = {**found.labels, **dict.fromkeys(rare, levels.dataset.ignore)}
            yield Interpretation(f'{found.evidence}, and {levels.about(rare)} is a mistake', Grade.GUESS, labels)
