"""What the user says that stored values mean: the answers that `fix` and `init` take on the command line."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from typing import Iterable, NamedTuple, Sequence

from mmseg_guard.common.values import Value
from mmseg_guard.core.stored import NAN

IGNORE, TRANSPARENT = 'ignore', 'transparent'
_RANGE = re.compile(r'(\d+)\.\.(\d+)')
# Every value of a 16-bit mask.
_LONGEST_RANGE = 2**16


class Answer(NamedTuple):
    """What one stored value is."""

    # A number, a colour, or TRANSPARENT.
    value: Value | str
    # A class id, a class name, or IGNORE.
    target: int | str
    # A split or a dataset's config key. Empty for all datasets.
    scope: str = ''
    # A range may name values that no mask holds. A single value that none holds is a typing mistake.
    optional: bool = False


@dataclass(frozen=True)
class Answers:
    """All that the user has said. False if that is nothing."""

    values: tuple[Answer, ...] = ()
    # A colour table: per (r, g, b), a class id, a class name or IGNORE.
    table: tuple[tuple[tuple[int, ...], int | str], ...] = ()
    num_classes: int | None = None
    reduce_zero: bool | None = None

    def __bool__(self) -> bool:
        return self != Answers()

    @property
    def name_values(self) -> bool:
        """Whether they say what some stored value is, and not only what a setting is."""
        return bool(self.values or self.table)

    def then(self, later: Answers) -> Answers:
        """Both sets of answers. Where they differ, ``later`` wins."""
        return Answers(
            self.values + later.values,
            later.table or self.table,
            later.num_classes or self.num_classes,
            self.reduce_zero if later.reduce_zero is None else later.reduce_zero,
        )

    def flags(self) -> list[str]:
        """The words that give these answers on the command line, but for the table."""
        words = []
        if self.num_classes:
            words += ['--num-classes', str(self.num_classes)]
        if self.reduce_zero is not None:
            words.append('--reduce-zero-label' if self.reduce_zero else '--no-reduce-zero-label')
        for run in _runs(self.values):
            words += ['--map', _map_word(run)]
        return words


def folded(name: str) -> str:
    """A class name without what the eye does not see: case, outer spaces, and how accents are encoded."""
    return unicodedata.normalize('NFKC', name).strip().casefold()


def position_of(name: str, class_names: Sequence[str]) -> int | None:
    """An exact match outranks one that only looks the same."""
    if name in class_names:
        return class_names.index(name)
    return next((index for index, listed in enumerate(class_names) if folded(listed) == folded(name)), None)


def _value_word(value: Value | str) -> str:
    if isinstance(value, tuple):
        return ','.join(map(_value_word, value))
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _map_word(run: Sequence[Answer]) -> str:
    """As in 255=1, 1..5=0..4 or train:1=0."""
    first, last = run[0], run[-1]
    values, targets = _value_word(first.value), str(first.target)
    if len(run) > 1:
        values += f'..{_value_word(last.value)}'
    if last.target != first.target:
        targets += f'..{last.target}'
    return f'{first.scope}:{values}={targets}' if first.scope else f'{values}={targets}'


def _continues(run: list[Answer], answer: Answer) -> bool:
    """Whether the values count up, and the targets either all stay or all count up."""
    first, last = run[0], run[-1]
    is_next_value = isinstance(last.value, int) and last.value >= 0 and answer.value == last.value + 1
    if not is_next_value or answer.scope != last.scope:
        return False
    if answer.target == last.target:
        return first.target == last.target
    counts_up = isinstance(last.target, int) and answer.target == last.target + 1
    return counts_up and (len(run) == 1 or first.target != last.target)


def _runs(answers: Iterable[Answer]) -> list[list[Answer]]:
    """Three or more neighbours that can be written as one range stay together."""
    runs: list[list[Answer]] = []
    for answer in answers:
        if runs and _continues(runs[-1], answer):
            runs[-1].append(answer)
        else:
            runs.append([answer])
    kept = []
    for run in runs:
        if len(run) > 2:
            kept.append(run)
        else:
            kept += [[answer] for answer in run]
    return kept


def _number(text: str) -> float:
    number = float(text)
    if number != number:
        return NAN
    return int(number) if number.is_integer() else number


def _parse_value(text: str) -> Value | str:
    if text.lower() == TRANSPARENT:
        return TRANSPARENT
    if re.fullmatch('#[0-9a-fA-F]{6}', text):
        return tuple(bytes.fromhex(text[1:]))
    try:
        numbers = [_number(part) for part in text.strip('()[]').split(',')]
    except ValueError:
        raise ValueError(f'{text!r} is not a number, a range such as 1..5, r,g,b, #rrggbb or {TRANSPARENT}') from None
    return tuple(numbers) if len(numbers) > 1 else numbers[0]


def _parse_target(text: str) -> int | str:
    if re.fullmatch(r'-?\d+', text):
        return int(text)
    return IGNORE if text.lower() == IGNORE else text


def _parse_range(text: str) -> range | None:
    match = _RANGE.fullmatch(text)
    if not match:
        return None
    numbers = range(int(match[1]), int(match[2]) + 1)
    if not 0 < len(numbers) <= _LONGEST_RANGE:
        raise ValueError(f'the range {text} must count up, and hold at most {_LONGEST_RANGE:,} values')
    return numbers


def _parse_one(text: str) -> list[Answer]:
    left, _, right = (part.strip() for part in text.partition('='))
    scope, _, left = (part.strip() for part in left.rpartition(':'))
    if not left or not right:
        raise ValueError('write it as VALUE=TARGET, such as 255=1, 128,0,0=road or 11=ignore')
    values, targets = _parse_range(left), _parse_range(right)
    if targets and len(targets) != len(values or ()):
        raise ValueError('both sides must be ranges of the same length')
    if values is None:
        return [Answer(_parse_value(left), _parse_target(right), scope)]
    each_target = targets or [_parse_target(right)] * len(values)
    return [Answer(value, target, scope, optional=True) for value, target in zip(values, each_target)]


def parse_map(texts: Iterable[str]) -> tuple[Answer, ...]:
    """From the words after each ``--map``. Raises ValueError."""
    answers: dict[tuple[object, str], Answer] = {}
    for text in texts:
        try:
            for answer in _parse_one(text):
                if answers.setdefault((answer.value, answer.scope), answer).target != answer.target:
                    raise ValueError(f'another --map gives {_value_word(answer.value)} another class')
        except ValueError as error:
            raise ValueError(f'--map {text}: {error}') from None
    return tuple(answers.values())
