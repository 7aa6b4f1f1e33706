"""Classes for masks that come with no names. Each stored value is a class of its own, and nothing is merged."""

from __future__ import annotations

import collections
import itertools
from typing import Mapping, NamedTuple, Sequence

from mmseg_guard.common.values import Value
from mmseg_guard.common.wording import count
from mmseg_guard.core.answers import IGNORE, Answer, Answers
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.class_files import MOST_CLASSES
from mmseg_guard.init.classes import Classes, display_color
from mmseg_guard.init.contents import Contents
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.guesses import WHITES, are_ids, classes_in_bands, is_two_level, noise_peaks

_ORIGIN = 'numbered, because no file names them; to name them, add {}'
# More values than this, unless they count up from 0, are soft edges or noise.
_MOST_VALUES = 40
# Among values that were chosen for the eye, this many that each cover less than this share are blends or slips.
_FEWEST_STRAYS, _LEAST_CLASS_SHARE = 3, 1e-4


class _Numbering(NamedTuple):
    # The values that each get a class.
    values: Sequence[Value] = ()
    # Where there are none: a class count with which the planner reads the masks, or asks.
    fewest_classes: int = 2


def _too_many(number: int, noun: str) -> CannotRun:
    return CannotRun(
        f'no file names the classes, and the masks hold {count(number, noun)} or more, too many to give each a class\n'
        'If these are the photos, or masks of single objects, give the folder of the class masks with --masks.\n'
        'If not, say what the classes are: give --colors and a file with a row name,r,g,b for each colour.'
    )


def _opaque(keys: Sequence[Stored]) -> list[Stored]:
    highest_alpha = max((key.alpha or 0 for key in keys), default=0)
    return [key for key in keys if key.alpha is None or 2 * key.alpha >= highest_alpha]


def _number_levels(keys: Sequence[Stored], stored: Contents) -> _Numbering:
    numbers = {key.number for key in keys if key not in stored.no_data or key.number == 0}
    levels = sorted(number for number in numbers if number is not None and number >= 0 and number not in WHITES)
    if are_ids(levels):
        return _Numbering(levels)
    main = [key.number for key in keys if stored.exact[key] >= _LEAST_CLASS_SHARE * stored.pixels]
    if len(set(main)) > 1 and len(set(levels) - set(main)) >= _FEWEST_STRAYS:
        return _Numbering(fewest_classes=len(set(main)))
    if len(levels) > _MOST_VALUES:
        raise _too_many(len(levels), 'value')
    if numbers.intersection(WHITES):
        # White may be the last class, or "unlabelled".
        return _Numbering(fewest_classes=len(levels) + 1)
    return _Numbering(levels)


def _numbering(stored: Contents, answers: Answers) -> _Numbering:
    if answers.num_classes:
        return _Numbering(fewest_classes=answers.num_classes)
    pixels = stored.unanswered(answers)
    if is_two_level(collections.Counter(pixels) + stored.lossy):
        return _Numbering()
    if stored.lossy and not answers.values:
        return _Numbering(fewest_classes=len(noise_peaks(stored.lossy)))
    if classes_in_bands(pixels):
        return _Numbering(fewest_classes=classes_in_bands(pixels))
    opaque = _opaque(list(pixels))
    if all(key.number is not None for key in opaque):
        return _number_levels(opaque, stored)
    colors = sorted({key.rgb for key in opaque})
    if len(colors) > _MOST_VALUES:
        raise _too_many(len(colors), 'colour')
    return _Numbering(colors)


def _value_name(value: Value) -> str:
    if isinstance(value, tuple):
        return 'color_' + '_'.join(f'{level:g}' for level in value)
    return f'value_{value:g}'


def _first_free(names: Mapping[int, str]) -> int:
    return next(index for index in itertools.count() if index not in names)


def _keeps_ids(values: Sequence[Value], answers: Answers) -> bool:
    """Whether the values are class ids as they are."""
    levels = [value for value in values if not isinstance(value, tuple)]
    first = int(bool(answers.reduce_zero))
    answers_first = any(answer.value == first and answer.target != IGNORE for answer in answers.values)
    return len(levels) == len(values) and are_ids(levels) and (first in levels or answers_first)


def _add_answered_names(answers: Answers, names: dict[int, str]) -> None:
    """``--map 255=crack`` names a class. It keeps the stored value as its id where that is next in line."""
    for value, name, *_ in answers.values:
        if not isinstance(name, str) or name == IGNORE or name in names.values():
            continue
        next_ids = range(0 if answers.reduce_zero else len(names) + len(answers.values))
        if isinstance(value, int) and value in next_ids and value not in names:
            names[value] = name
        else:
            names[_first_free(names)] = name


def numbered_classes(stored: Contents, answers: Answers) -> Classes:
    values, fewest_classes = _numbering(stored, answers)
    keeps_ids = _keeps_ids(values, answers)
    targets = [answer.target for answer in answers.values if isinstance(answer.target, int)]
    names = {target: f'class_{target}' for target in targets if 0 <= target < MOST_CLASSES}
    moved: dict[Value, int] = {}
    for value in values:
        if keeps_ids and not isinstance(value, tuple):
            index = int(value) - bool(answers.reduce_zero)
            names[index] = f'class_{index}'
        else:
            moved[value] = _first_free(names)
            names[moved[value]] = _value_name(value)
    _add_answered_names(answers, names)
    indexes = range(max(2, fewest_classes, max(names, default=0) + 1))
    all_names = [names.get(index, f'class_{index}') for index in indexes]
    colors = {index: tuple(map(int, value)) for value, index in moved.items() if isinstance(value, tuple)}
    palette = [colors.get(index) or display_color(index) for index in indexes]
    if colors:
        table = tuple((color, index) for index, color in colors.items())
        return Classes(all_names, palette, _ORIGIN.format('--colors FILE'), Answers(table=table))
    stated = tuple(Answer(value, index, optional=True) for value, index in moved.items())
    return Classes(all_names, palette, _ORIGIN.format('--classes FILE'), Answers(stated))
