"""Two classes, and masks that hold 255: it may be the foreground, or mean "unlabelled"."""

from __future__ import annotations

import enum
from typing import Callable, Iterable, NamedTuple, Sequence

from mmseg_guard.common.wording import count, percent, values_text
from mmseg_guard.data.groups import MaskGroup, distinct_groups
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.encoding import Encoding
from mmseg_guard.relabel.mapping import Grade, Interpretation
from mmseg_guard.relabel.mask_sets import MaskKind, MaskSet

# An object seldom takes a corner of so many of its masks. A no-data border does, and so does a turned tile's fill.
_BORDER_SHARE = 0.9
# A white that covers more of the pixels than this may be the paper, and not the ink.
_BACKGROUND_SHARE = 0.8


class White(enum.Enum):
    """What 255 is in one split."""

    # It is absent, or lies beside class 1 in one mask.
    VOID = enum.auto()
    # It takes the corners of its masks, and other masks hold class 1.
    BORDER = enum.auto()
    UNCLEAR = enum.auto()
    # Most masks use it, where the others use 1.
    LIKELY_FOREGROUND = enum.auto()
    FOREGROUND = enum.auto()


_FOREGROUND_GRADES = {
    White.FOREGROUND: Grade.SURE,
    White.LIKELY_FOREGROUND: Grade.INFERRED,
    White.UNCLEAR: Grade.GUESS,
}


class Holders(NamedTuple):
    """Counts of masks."""

    # With 255 beside another value.
    white: int
    ones: int
    both: int
    # Of those with 255 beside another value.
    white_corners: int
    all_white: int


def holders(groups: Iterable[MaskGroup], number_of: Callable[[MaskGroup, Stored], float | None]) -> Holders:
    """``number_of`` says which values count as 1, and which as 255."""
    white = ones = both = corners = all_white = 0
    for group in distinct_groups(groups):
        corners += group.void_corners
        for keys, files in group.value_sets().items():
            held = {number_of(group, key) for key in keys}
            if 255 in held and len(keys) == 1:
                all_white += files
            elif 255 in held:
                white += files
            if 1 in held:
                ones += files
            if held >= {1, 255}:
                both += files
    return Holders(white, ones, both, corners - all_white, all_white)


def judge_white(split: Holders, run: Holders) -> White:
    # Beside masks that hold class 1, a mask that is wholly 255 is a tile with no data.
    is_drawn = split.white or (split.all_white and not run.ones)
    if not is_drawn or (split.ones and run.both):
        return White.VOID
    if run.ones and split.white_corners >= _BORDER_SHARE * split.white:
        return White.BORDER if split.ones else White.UNCLEAR
    if run.both:
        return White.UNCLEAR
    if not split.ones:
        return White.FOREGROUND
    return White.LIKELY_FOREGROUND if split.white >= max(2, split.ones) else White.UNCLEAR


def _exact_groups(mask_sets: Sequence[MaskSet]) -> list[MaskGroup]:
    return [group for mask_set in mask_sets if not mask_set.is_noisy for group in mask_set.groups]


def _judge(encoding: Encoding, as_void: Interpretation, everyone: Sequence[MaskSet]) -> tuple[White, Holders]:
    """The verdict on this encoding's white, and the counts of its masks."""

    def number_of(_: MaskGroup, key: Stored) -> float | None:
        if key.number in encoding.open_whites:
            return 255
        return 1 if as_void.labels.get(key.number or 0) == 1 else None

    held = holders(_exact_groups(encoding.mask_sets), number_of)
    if all(mask_set.is_noisy for mask_set in encoding.mask_sets):
        return White.FOREGROUND, held
    verdict = judge_white(held, holders(_exact_groups(everyone), number_of))
    # Where JPEG or RGB masks draw the foreground in white, a white corner does not prove a border.
    others = [mask_set for mask_set in everyone if mask_set not in encoding.mask_sets]
    pictures = [mask_set for mask_set in others if mask_set.is_noisy or mask_set.kind == MaskKind.CHANNELS]
    if verdict == White.BORDER and any(key.number == 255 for mask_set in pictures for key in mask_set.tallies):
        verdict = White.UNCLEAR
    return verdict, held


def _holds_two_whites(encoding: Encoding) -> bool:
    """Files of one depth have one white, so a second one means something else."""
    for group in _exact_groups(encoding.mask_sets):
        if len({key.number for key in group.tallies()}.intersection(encoding.open_whites)) > 1:
            return True
    return False


def interpret_white(encoding: Encoding, as_void: Interpretation, everyone: Sequence[MaskSet]) -> list[Interpretation]:
    """What to put in place of an interpretation that takes white as unlabelled. The likeliest comes first."""
    whites, levels, dataset = encoding.open_whites, encoding.levels, encoding.dataset
    if not whites or any(as_void.labels.get(level) != dataset.ignore for level in whites):
        return [as_void]
    verdict, held = _judge(encoding, as_void, everyone)
    if verdict in (White.VOID, White.BORDER):
        return [as_void]

    and_the_rest = f', and {as_void.evidence}' if as_void.evidence else ''
    evidence = f'{levels.about(whites)} is the foreground'
    if held.ones:
        evidence += f', as 1 is in {count(held.ones, "other mask")}'
    # Beside another fault, white proves nothing.
    grade = Grade.GUESS if encoding.strays else max(_FOREGROUND_GRADES[verdict], as_void.grade)
    foreground = Interpretation(evidence + and_the_rest, grade, {**as_void.labels, **dict.fromkeys(whites, 1)})

    if _holds_two_whites(encoding):
        low, high = min(whites), max(whites)
        evidence = f'{values_text([low])} is the foreground, and {levels.about([high])} means "unlabelled"'
        apart = Interpretation(evidence + and_the_rest, Grade.GUESS, {**foreground.labels, high: dataset.ignore})
        return [apart, foreground.as_guess()]

    white = values_text(whites)
    if verdict != White.FOREGROUND:
        void = Interpretation(f'{white} means "unlabelled"{and_the_rest}', Grade.GUESS, as_void.labels)
        return [void, foreground] if verdict == White.UNCLEAR else [foreground, void]
    share = levels.share(whites)
    if dataset.has_background and share > _BACKGROUND_SHARE and 0 in levels.ids:
        evidence = f'{white} is the background (it covers {percent(share)} of the pixels)'
        labels = {**as_void.labels, 0: 1, **dict.fromkeys(whites, 0)}
        return [Interpretation(evidence + and_the_rest, Grade.GUESS, labels), foreground.as_guess()]
    return [foreground]
