"""Making a validation split where the dataset has none."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import itertools
import os
from typing import AbstractSet, Hashable, Iterable, NamedTuple, Sequence

from mmseg_guard.core.questions import NO_ASSUMPTIONS, Assumptions
from mmseg_guard.init.folders import below_one_folder
from mmseg_guard.init.groups import Grouping, groupings

VALIDATION_SHARE = 0.2
# Whole groups seldom add up to that. With less than this the scores are noise, and with more, training starves.
_LEAST_SHARE, _LARGEST_SHARE = 0.05, 0.5


class NewSplit(NamedTuple):
    # The positions of its images. Empty if all images are copies of one.
    chosen: AbstractSet[int]
    # Completes "kept on one side: ...". Empty where only copies are.
    kept_together: str = ''
    # True where wider groups had to be cut, to keep every class in training or to get a usable share.
    cuts_groups: bool = False

    @property
    def summary(self) -> str:
        """One line about what was kept on one side."""
        text = f'kept on one side: {self.kept_together or "only copies of one image"}'
        if self.cuts_groups:
            text += '; wider groups had to be cut'
        return text


class _Group(NamedTuple):
    positions: Sequence[int]
    classes: frozenset[Hashable]


def _choose_groups(groups: Sequence[_Group], total: int) -> set[int]:
    """Whole groups, which leave each class in training. Empty if there are none."""
    in_training = collections.Counter(label for group in groups for label in group.classes)
    wanted = max(1, round(VALIDATION_SHARE * total))
    chosen: set[int] = set()
    validated: set[Hashable] = set()

    def take(group: _Group, most: float) -> None:
        fits = len(chosen) + len(group.positions) <= most
        is_spare = all(in_training[label] > 1 for label in group.classes)
        if fits and is_spare and group.positions[0] not in chosen:
            chosen.update(group.positions)
            validated.update(group.classes)
            in_training.subtract(group.classes)

    # First those that bring a class that validation lacks, so that each class gets a score.
    for group in groups:
        if not group.classes <= validated:
            take(group, wanted)
    for group in groups:
        take(group, wanted)
    for group in sorted(groups, key=lambda group: len(group.positions)):
        if 2 * len(chosen) < wanted:
            take(group, _LARGEST_SHARE * total)
    return chosen


def _least_missed(groups: Sequence[_Group]) -> set[int]:
    """Where no group can be spared: the one with which training loses the fewest classes, and then images."""
    holders = collections.Counter(label for group in groups for label in group.classes)

    def loss(group: _Group) -> tuple[int, int]:
        return sum(holders[label] == 1 for label in group.classes), len(group.positions)

    return set(min(groups, key=loss).positions) if len(groups) > 1 else set()


def _must_stay_whole(grouping: Grouping, total: int, assumed: Assumptions) -> bool:
    """For groups that give no usable split. Raises ``Question``, since cutting them may leak."""
    is_one_sequence = max(map(len, grouping.groups)) > (1 - _LEAST_SHARE) * total
    if is_one_sequence or not grouping.may_be_sources:
        return False
    problem = (
        f'a new validation split should keep on one side: {grouping.kept_together}\n'
        'But then training would lack a class, or validation would have too few images.'
    )
    conditions = {
        'cut': 'these groups are kinds of images, and may be cut',
        'whole': 'each is one video, scene or patient, and must stay whole even so',
    }
    return assumed.choose('groups', problem, conditions) == 'whole'


def choose_validation(
    images: Sequence[str],
    classes: Sequence[AbstractSet[Hashable]],
    duplicates: Iterable[Sequence[str]],
    seed: int,
    assumed: Assumptions = NO_ASSUMPTIONS,
) -> NewSplit:
    """``classes`` says what each image's mask holds.

    The choice rests on the files' names and the seed, so it is the same on every machine.
    """
    names = below_one_folder(images)[1]
    position_of = {image: position for position, image in enumerate(images)}
    copies = [[position_of[image] for image in same] for same in duplicates]

    def draw(positions: Sequence[int]) -> bytes:
        name = names[positions[0]].replace(os.sep, '/')
        return hashlib.sha256(os.fsencode(f'{seed} {name}')).digest()

    by_name = assumed.get('groups') != 'none'
    validation = NewSplit(set())
    for level, grouping in enumerate(groupings(names, copies, by_name)):
        groups = [
            _Group(positions, frozenset().union(*(classes[position] for position in positions)))
            for positions in sorted(grouping.groups, key=draw)
        ]
        chosen = _choose_groups(groups, len(images))
        validation = NewSplit(chosen or _least_missed(groups), grouping.kept_together, cuts_groups=level > 0)
        if len(chosen) >= _LEAST_SHARE * len(images) or _must_stay_whole(grouping, len(images), assumed):
            break
    return validation


def identical_files(paths: Sequence[str]) -> list[list[str]]:
    """Only files of equal size are read. Files that cannot be read are left to the check."""
    groups = [list(paths)]
    for key_of in (os.path.getsize, _digest):
        by_key = collections.defaultdict(list)
        for path in itertools.chain.from_iterable(groups):
            with contextlib.suppress(OSError):
                by_key[key_of(path)].append(path)
        groups = [group for group in by_key.values() if len(group) > 1]
    return groups


def _digest(path: str) -> bytes:
    with open(path, 'rb') as stream:
        return hashlib.sha256(stream.read()).digest()
