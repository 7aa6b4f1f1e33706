"""Classes for masks that come with no names. Each stored value is a class of its own, and nothing is merged."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from typing import Mapping, Sequence

from mmseg_guard.common.values import Value
from mmseg_guard.common.wording import count
from mmseg_guard.core.answers import IGNORE, Answer, Answers
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.class_files import MOST_CLASSES
from mmseg_guard.init.classes import Classes, display_color, unanswered
from mmseg_guard.init.contents import Contents
from mmseg_guard.labels.mapping import Stored

ORIGIN = 'numbered, because no file names them; to name them, add {}'
# More values than this, unless they count up from 0, are soft edges or noise.
_MOST_VALUES = 40
# The highest raw id of Cityscapes. Up to here, a sample of a dataset may lack many of its ids.
_HIGHEST_SPARSE_ID = 33
_WHITES = (255, 2**16 - 1)


def is_two_level(pixels: Mapping[Stored, int]) -> bool:
    """Black and white with noise or soft edges, or probabilities."""
    levels = [(key.rgb[1], number) for key, number in pixels.items() if key.rgb[1] == key.rgb[1]]
    if any(max(key.rgb) - min(key.rgb) > 40 for key in pixels):
        return False
    if not levels or max(levels)[0] <= 1:
        return any(0 < level < 1 for level, _ in levels)
    between = [number for level, number in levels if 16 < level < 240]
    return len(between) > 8 and 7 * sum(between) < sum(pixels.values()) and max(levels)[0] >= 240


def are_ids(levels: Sequence[float]) -> bool:
    """Whether these count the classes, maybe with gaps. 0, 50, 100 do not: they were chosen for the eye."""
    if not all(level in range(255) for level in levels):
        return False
    step = functools.reduce(math.gcd, map(int, levels), 0)
    return not levels or max(levels) < 2 * len(levels) or (max(levels) <= _HIGHEST_SPARSE_ID and step < 5)


def _band_count(keys: Sequence[Stored]) -> int:
    """For one band per class. A pixel that is in no band is a background."""
    values = [key.value for key in keys if isinstance(key.value, tuple)]
    if not values or any(sum(value) > 1 for value in values):
        return 0
    return len(values[0]) + any(not any(value) for value in values) if any(map(any, values)) else 0


def _values_to_number(stored: Contents, answers: Answers) -> tuple[list[Value], int]:
    """The values that each get a class. Or else none, and a class count with which the planner reads them or asks."""
    pixels = unanswered(stored, answers)
    lossy = stored.lossy
    if is_two_level(collections.Counter(pixels) + lossy) or 0 < len(lossy) <= 4:
        return [], 2
    if lossy and not answers.values:
        raise _too_many('are JPEG files, whose noise hides how many classes there are')
    if _band_count(list(pixels)):
        return [], _band_count(list(pixels))
    opaque = [key for key in pixels if key.alpha is None or 2 * key.alpha >= max(k.alpha or 0 for k in pixels)]
    if any(key.number is None for key in opaque):
        colors: list[Value] = sorted({key.rgb for key in opaque})
        if len(colors) > _MOST_VALUES:
            raise _too_many(f'hold {count(len(colors), "colour")} or more, too many to give each a class')
        return colors, 0
    numbers = {key.number for key in opaque if key not in stored.no_data or key.number == 0}
    levels = sorted(number for number in numbers if number is not None and number >= 0 and number not in _WHITES)
    if not are_ids(levels) and len(levels) > _MOST_VALUES:
        raise _too_many(f'hold {count(len(levels), "value")} or more, too many to give each a class')
    if not are_ids(levels) and numbers.intersection(_WHITES):
        # White may be the last class, or "unlabelled".
        return [], len(levels) + 1
    return list(levels), 0


def _too_many(problem: str) -> CannotRun:
    return CannotRun(
        f'no file names the classes, and the masks {problem}\n'
        'Say what the classes are, with --colors FILE (rows of name,r,g,b), --classes FILE or --num-classes N.\n'
        'To see what the masks hold, run: mmseg-guard scan MASK_DIR'
    )


def _value_name(value: Value) -> str:
    if isinstance(value, tuple):
        return 'color_' + '_'.join(f'{level:g}' for level in value)
    return f'value_{value:g}'


def _first_free(taken: Mapping[int, str]) -> int:
    return next(index for index in itertools.count() if index not in taken)


def _named_by_answers(answers: Answers, taken: dict[int, str]) -> None:
    """``--map 255=crack`` names a class. It keeps the stored value as its id where that is next in line."""
    for answer in answers.values:
        if isinstance(answer.target, str) and answer.target != IGNORE and answer.target not in taken.values():
            own_id = answer.value if isinstance(answer.value, int) else -1
            fits = 0 <= own_id < len(taken) + len(answers.values) and own_id not in taken and not answers.reduce_zero
            taken[own_id if fits else _first_free(taken)] = answer.target


def numbered_classes(stored: Contents, answers: Answers) -> Classes:
    values, fewest = ([], answers.num_classes) if answers.num_classes else _values_to_number(stored, answers)
    levels = [value for value in values if not isinstance(value, tuple)]
    first = int(bool(answers.reduce_zero))
    starts_low = first in levels or any(answer.value == first and answer.target != IGNORE for answer in answers.values)
    keeps_ids = len(levels) == len(values) and are_ids(levels) and starts_low
    targets = [answer.target for answer in answers.values if isinstance(answer.target, int)]
    taken = {target: f'class_{target}' for target in targets if 0 <= target < MOST_CLASSES}
    ids: dict[Value, int] = {}
    for value in values:
        ids[value] = int(value) - first if keeps_ids and not isinstance(value, tuple) else _first_free(taken)
        taken[ids[value]] = f'class_{ids[value]}' if keeps_ids else _value_name(value)
    _named_by_answers(answers, taken)
    names = [taken.get(index, f'class_{index}') for index in range(max(2, fewest, max(taken, default=0) + 1))]
    colors = {index: tuple(map(int, value)) for value, index in ids.items() if isinstance(value, tuple)}
    palette = [colors.get(index) or display_color(index) for index in range(len(names))]
    if colors:
        table = tuple((color, index) for index, color in colors.items())
        return Classes(names, palette, ORIGIN.format('--colors FILE'), Answers(table=table))
    stated = () if keeps_ids else tuple(Answer(value, index, optional=True) for value, index in ids.items())
    return Classes(names, palette, ORIGIN.format('--classes FILE'), Answers(stated))
