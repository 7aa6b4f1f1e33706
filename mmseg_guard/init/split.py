"""Making a validation split where the dataset has none."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import itertools
import os
import re
from typing import AbstractSet, Hashable, Iterable, Sequence

VALIDATION_SHARE = 0.2


def _source_name(path: str) -> str:
    """Roboflow names the augmented copies of one photo ``NAME.rf.HASH.jpg``."""
    folder, name = os.path.split(path)
    return os.path.join(folder, re.sub(r'\.rf\.[0-9a-f]{32}\.\w+$', '', name))


def _groups(images: Sequence[str], duplicates: Iterable[Sequence[str]]) -> list[list[int]]:
    leader = {name: name for name in map(_source_name, images)}

    def find(name: str) -> str:
        while leader[name] != name:
            name = leader[name]
        return name

    for copies in duplicates:
        for path in copies[1:]:
            leader[find(_source_name(path))] = find(_source_name(copies[0]))
    groups = collections.defaultdict(list)
    for index, path in enumerate(images):
        groups[find(_source_name(path))].append(index)
    return list(groups.values())


def choose_validation(
    images: Sequence[str], classes: Sequence[AbstractSet[Hashable]], duplicates: Iterable[Sequence[str]], seed: int
) -> set[int]:
    """The positions of the images to validate on. ``classes`` says what each one's mask holds.

    The choice rests on the files' names and the seed, so it is the same on every machine. Empty if all are copies.
    """

    def draw(group: list[int]) -> bytes:
        return hashlib.sha256(os.fsencode(f'{seed} {os.path.basename(images[group[0]])}')).digest()

    groups = sorted(_groups(images, duplicates), key=draw)
    held = [frozenset().union(*(classes[index] for index in group)) for group in groups]
    in_training = collections.Counter(label for labels in held for label in labels)
    wanted = max(1, round(VALIDATION_SHARE * len(images)))
    chosen: set[int] = set()
    validated: set[Hashable] = set()
    # First the images that bring a class that validation lacks, so that each class gets a score.
    for only_new in (True, False):
        for group, labels in zip(groups, held):
            fits = len(chosen) + len(group) <= wanted or (not chosen and not only_new)
            spare = all(in_training[label] > 1 for label in labels)
            if fits and spare and group[0] not in chosen and not (only_new and labels <= validated):
                chosen.update(group)
                validated |= labels
                in_training.subtract(labels)
    if not chosen and len(groups) > 1:
        # Every image has a class of its own, so training must lose one.
        losses = [sum(in_training[label] == 1 for label in labels) for labels in held]
        chosen.update(groups[losses.index(min(losses))])
    return chosen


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
