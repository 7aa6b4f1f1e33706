"""The ways to read numbers that are not valid ids: offsets, display values, the brightness of colours, a void id."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Iterable, Iterator, Mapping, Sequence

from mmseg_guard.common.wording import count, percent, values_text
from mmseg_guard.core.answers import Answers
from mmseg_guard.data.groups import Tally
from mmseg_guard.relabel.dataset import VOID_LEVELS, DatasetMasks, Grade, Interpretation
from mmseg_guard.relabel.guesses import RAW_IDS, are_raw_cityscapes_ids, brightness_ids, voc_color

# Road, sidewalk, building, vegetation, sky and car fill most of a street scene.
_COMMON_RAW_IDS = (7, 8, 11, 21, 23, 26)
_FEW_STRAYS = 8
# A value this far past the last class is not the next class.
_FAR = 8


@dataclass
class Levels:
    """The numbers that some masks hold, without those that are known to be unlabelled."""

    view: DatasetMasks
    tallies: Mapping[float, Tally]
    masks: int
    # The highest share that each has in any one split.
    top_share: Mapping[float, float]

    def __post_init__(self) -> None:
        self.pixels = sum(tally.pixels for tally in self.tallies.values())
        self.voids = [level for level in self.tallies if level in VOID_LEVELS or not 0 <= level < math.inf]
        self.whites = [level for level in self.voids if 0 < level < math.inf]
        self.ids = sorted(level for level in self.tallies if level not in self.voids)
        self.strays = [level for level in self.ids if self.view.label(level) is None]

    def share(self, levels: Iterable[float]) -> float:
        return sum(self.tallies[level].pixels for level in levels if level in self.tallies) / max(1, self.pixels)

    def is_rare(self, level: float) -> bool:
        """A value that many masks hold is no mistake, however small it is."""
        few_masks = self.tallies[level].masks <= max(1, self.masks // 4) and self.masks > 1
        return few_masks and self.share([level]) <= 0.002 and self.top_share[level] < 0.01

    def about(self, levels: Sequence[float]) -> str:
        masks = max(self.tallies[level].masks for level in levels)
        where = f'in {masks:,} of {count(self.masks, "mask")}'
        return f'{values_text(levels, 4)} ({percent(self.share(levels))} of the pixels, {where})'

    def option(self, evidence: str, grade: Grade, slots: Mapping[float, int]) -> Interpretation:
        """``slots`` has the stored id that each level stands for. The other levels are unlabelled."""
        view = self.view
        labels = {level: view.slot_label(slots[level]) if level in slots else view.ignore for level in self.tallies}
        return Interpretation(evidence, grade, labels)

    def without(self, levels: Sequence[float]) -> Levels:
        kept = {level: tally for level, tally in self.tallies.items() if level not in levels}
        return Levels(self.view, kept, self.masks, self.top_share)


def _cityscapes(levels: Levels) -> Iterator[Interpretation]:
    view, pixels = levels.view, {level: tally.pixels for level, tally in levels.tallies.items()}
    if not view.reduces and are_raw_cityscapes_ids(pixels, view.slots, view.names):
        # The table's order is that of Cityscapes' own class list. Other names may be in another order.
        named = view.has_subset or not view.names or tuple(view.names[:3]) == ('road', 'sidewalk', 'building')
        street = levels.share(_COMMON_RAW_IDS) > 0.5
        slots = {level: RAW_IDS.index(int(level)) for level in levels.ids if level in RAW_IDS}
        grade = Grade.SURE if named else Grade.INFERRED if street else Grade.GUESS
        yield levels.option('these are raw Cityscapes ids', grade, slots)


def _brightness(levels: Levels) -> Iterator[Interpretation]:
    view = levels.view
    voc = [voc_color(index) for index in range(min(view.num_classes, 256))]
    for name, colors in (("the dataset's palette", view.dataset.palette), ("VOC's palette", voc)):
        for held in ([*levels.ids, *(level for level in levels.voids if level == 255)], levels.ids):
            classes = brightness_ids(held, colors[: view.num_classes])
            if classes:
                # One level may match a colour by chance.
                strong = sum(level > 0 for level in classes) > 1 and not (colors is voc and view.loader.ops)
                # A white that the palette lacks may be the background that the class list lacks.
                strong = strong and (view.has_background or 255 in classes or 255 not in levels.voids)
                labels = {level: classes.get(level, view.ignore) for level in levels.tallies}
                evidence = f'these are the grey levels of colours in {name}'
                yield Interpretation(evidence, Grade.INFERRED if strong else Grade.GUESS, labels)
                return


def _one_based(levels: Levels) -> Iterator[Interpretation]:
    view, ids = levels.view, levels.ids
    if view.reduces or levels.strays != [view.slots] or 0 in ids or not set(ids) <= set(range(256)):
        return
    strong = len(ids) == view.slots and not levels.is_rare(view.slots)
    slots = {level: int(level) - 1 for level in ids}
    yield levels.option('the ids start at 1 (no mask holds 0)', Grade.INFERRED if strong else Grade.GUESS, slots)


def _even_slots(held: Sequence[float], slots: int) -> dict[float, int]:
    """The id of each level, if they are ids multiplied by one factor and the highest is the last class."""
    step = held[-1] / (slots - 1)
    are_whole = all(level % 1 == 0 for level in held)
    if step <= 0 or (are_whole and step < 3):
        return {}
    found = {level: round(level / step) for level in held}
    fits = all(abs(level - slot * step) < (1 if are_whole else step / 20) for level, slot in found.items())
    unique = len(set(found.values())) == len(held) and functools.reduce(math.gcd, found.values()) == 1
    return found if fits and unique and 2 * len(held) > slots else {}


def _white_fits_too(ids: Sequence[float], white: float, slots: int) -> bool:
    """As one class more, or in place of one of the other values."""
    without_one = ([*(level for level in ids if level != left_out), white] for left_out in ids[1:])
    return bool(_even_slots([*ids, white], slots + 1)) or any(_even_slots(held, slots) for held in without_one)


def _display(levels: Levels) -> Iterator[Interpretation]:
    view, ids = levels.view, levels.ids
    whites = levels.whites[:1]
    evidence = 'these are display values, spread out to be visible'
    for held in ([*ids, *whites], ids) if whites else (ids,):
        even = _even_slots(held, view.slots) if len(held) > 1 else {}
        ranks = {level: rank for rank, level in enumerate(held)} if len(held) == view.slots else {}
        if even:
            # White may be one class more, or with two classes the foreground itself.
            rival = whites and held is ids and (view.slots == 2 or _white_fits_too(ids, whites[0], view.slots))
            complete = 0 in held and (len(held) == view.slots or held is ids)
            yield levels.option(evidence, Grade.INFERRED if complete and not rival else Grade.GUESS, even)
        elif ranks:
            steady = held is ids and _even_slots([0, *held], view.slots + 1) and not (whites and view.slots == 2)
            yield levels.option(f'{evidence}, in class order', Grade.INFERRED if steady else Grade.GUESS, ranks)
    step = functools.reduce(math.gcd, map(int, ids), 0) if set(ids) <= set(range(2**16)) else 0
    if step > 1 and len(ids) > 1 and ids[-1] // step < view.slots:
        yield levels.option(
            f'these are the ids times {step}', Grade.GUESS, {level: int(level) // step for level in ids}
        )
    if len(ids) == view.slots + 1 and ids[0] == 0 and len(levels.strays) > 1 and not view.reduces:
        slots = {level: rank for rank, level in enumerate(ids[1:])}
        yield levels.option('0 means "unlabelled", and the other values are the classes in order', Grade.GUESS, slots)


def _void(levels: Levels) -> Iterator[Interpretation]:
    view, strays = levels.view, levels.strays
    slots = {level: int(level) for level in levels.ids if level not in strays}
    if len(strays) > _FEW_STRAYS and not all(map(levels.is_rare, strays)):
        return
    far = all(level >= view.slots + _FAR and level % 1 == 0 for level in strays)
    if all(map(levels.is_rare, strays)):
        may_lack_background = view.names and not view.has_background and levels.share([0]) > 0.5
        could_be_a_class = len(levels.ids) <= view.slots and len(levels.ids) < 8
        strong = not could_be_a_class and (far or (0 in slots and not may_lack_background))
        meaning = 'is a mistake'
    else:
        # Two classes: where no mask holds both, it may be the foreground of other masks.
        together = view.slots > 2 or levels.tallies[strays[0]].masks + _masks(levels, 1) > levels.masks
        strong = far and len(strays) == 1 and len(slots) == view.slots and together
        meaning = 'means "unlabelled"'
    yield levels.option(f'{levels.about(strays)} {meaning}', Grade.INFERRED if strong else Grade.GUESS, slots)


def _masks(levels: Levels, level: float) -> int:
    return levels.tallies.get(level, Tally()).masks


def _foreground(levels: Levels) -> Iterator[Interpretation]:
    """Two classes, with the foreground saved in more than one way."""
    others = [level for level in levels.tallies if level > 0]
    if levels.view.slots == 2 and 0 in levels.ids and 1 < len(others) <= 3 and max(others) > 2:
        slots = {0: 0, **dict.fromkeys(others, 1)}
        yield levels.option(f'{values_text(sorted(others))} are all the foreground', Grade.GUESS, slots)
        whites = levels.whites
        if whites and 1 not in others:
            evidence = f'{values_text(whites)} is the foreground, and {levels.about(levels.strays)} means "unlabelled"'
            yield levels.option(evidence, Grade.GUESS, {0: 0, **dict.fromkeys(whites, 1)})


def _more_classes(levels: Levels, answers: Answers) -> Iterator[Interpretation]:
    view, strays = levels.view, levels.strays
    near = strays[-1] < min(255, view.slots + max(_FAR, len(strays))) and all(level % 1 == 0 for level in strays)
    if not near or view.has_subset or answers.num_classes:
        return
    wanted = int(strays[-1]) + 1 - view.reduces
    evidence = f'{levels.about(strays)} is a class too'
    if view.names and not view.has_background:
        evidence += ', and the class list leaves out the background (0)'
    yield Interpretation(evidence, Grade.GUESS, settings=Answers(num_classes=wanted))


def _other_flag(levels: Levels, answers: Answers) -> Iterator[Interpretation]:
    view = levels.view
    if answers.reduce_zero is not None or 0 not in levels.ids:
        return
    if view.reduces and len(levels.tallies) <= view.slots:
        yield Interpretation('0 is a class', Grade.GUESS, settings=Answers(reduce_zero=False))
    elif not view.reduces and levels.strays == [view.slots]:
        evidence = f'{levels.about([0])} means "unlabelled", and the classes are 1..{view.slots}'
        yield Interpretation(evidence, Grade.GUESS, settings=Answers(reduce_zero=True))


def _after_mistakes(levels: Levels, answers: Answers) -> Iterator[Interpretation]:
    """Two faults at once are never inferred."""
    rare = [level for level in levels.strays if levels.is_rare(level)]
    rest = levels.without(rare)
    if rare and rest.strays:
        for option in level_options(rest, answers):
            if option.labels:
                labels = {**option.labels, **dict.fromkeys(rare, levels.view.ignore)}
                yield Interpretation(f'{option.evidence}, and {levels.about(rare)} is a mistake', Grade.GUESS, labels)


def _has_two_classes(option: Interpretation, view: DatasetMasks) -> bool:
    return not option.labels or len(set(option.labels.values()) - {view.ignore}) > 1


def level_options(levels: Levels, answers: Answers) -> list[Interpretation]:
    """For levels that have strays. The likeliest comes first."""
    view = levels.view
    stated = [*_cityscapes(levels), *_brightness(levels)]
    # A table that fits outranks what the numbers alone suggest.
    if stated and stated[0].grade != Grade.GUESS:
        return stated[:1]
    more, void = list(_more_classes(levels, answers)), list(_void(levels))
    commonest = max(levels.tallies, key=lambda level: levels.tallies[level].pixels)
    lacks_background = not view.has_background and ((commonest == 0 and levels.share([0]) > 0.3) or view.slots == 2)
    is_a_class = not all(map(levels.is_rare, levels.strays)) and (lacks_background or len(levels.strays) > 1)
    options = [
        *_one_based(levels),
        *_display(levels),
        *(more + void if is_a_class else void + more),
        *stated,
        *_foreground(levels),
        *_other_flag(levels, answers),
        *_after_mistakes(levels, answers),
    ]
    return [option for option in options if _has_two_classes(option, view)]
