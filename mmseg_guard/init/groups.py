"""Which images are so alike that a new split must keep them on one side."""

from __future__ import annotations

import collections
import os
import re
from typing import Hashable, Iterable, Iterator, NamedTuple, Sequence, Tuple

from mmseg_guard.data.names import stem_of
from mmseg_guard.init.files import path_parts

# Numbered names are cut into blocks. Few blocks have few borders, and more serve where each class is in one block only.
_BLOCK_COUNTS = (5, 20)
_BLOCKS = 'each block of neighbouring numbers'
# A word with more changes between letters and digits than this is a hash, whose start means nothing.
_MOST_RUNS = 6
_RUN = re.compile(r'\d+|\D+')
_SEPARATORS = re.compile(r'[\W_]+')
_SOURCE = re.compile(r'(?<![a-z])(patient|case|subject|subj|video|vid|clip|scene|slide)[\W_]?0*(\d+)', re.IGNORECASE)
# Roboflow names the augmented copies of one photo NAME.rf.HASH.jpg.
_ROBOFLOW_COPY = re.compile(r'\.rf\.[0-9a-f]{32}$')
_AUGMENTED = re.compile(
    r'(?<![a-z])(aug|augmented|augmentations?|[hv]?flip|flipped|mirror|mirrored|rot|rotate|rotated)\d*(?![a-z])',
    re.IGNORECASE,
)

# The folders of a path, each with a separator at its end, and then the words and numbers of the file's name.
Tokens = Tuple[str, ...]


class Grouping(NamedTuple):
    # The positions of each group's images.
    groups: list[list[int]]
    # Completes "kept on one side: ...". Empty where only copies are.
    kept_together: str
    # True for folders and names, each of which may be one video or patient. Blocks are only our own cut.
    may_be_sources: bool = False


def is_for_augmented(folder: str) -> bool:
    return any(_AUGMENTED.fullmatch(part) for part in path_parts(folder))


def _tokens(name: str) -> Tokens:
    """An augmented copy has the tokens of its original."""
    folder, file_name = os.path.split(name)
    stem = _AUGMENTED.sub('', _ROBOFLOW_COPY.sub('', stem_of(file_name)))
    tokens = [part + os.sep for part in path_parts(folder)]
    for word in _SEPARATORS.split(stem):
        runs = _RUN.findall(word)
        tokens += runs if len(runs) <= _MOST_RUNS else [word]
    return tuple(tokens)


def _sharing(keys: Iterable[Hashable]) -> list[list[int]]:
    """The positions of equal keys."""
    positions = collections.defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return list(positions.values())


def _joined(total: int, sets: Iterable[Sequence[int]]) -> list[list[int]]:
    """The groups that result when sets with a common member are joined."""
    leaders = list(range(total))

    def leader_of(position: int) -> int:
        while leaders[position] != position:
            leaders[position] = leaders[leaders[position]]
            position = leaders[position]
        return position

    for first, *others in sets:
        for other in others:
            leaders[leader_of(other)] = leader_of(first)
    return _sharing(map(leader_of, range(total)))


def _sources(names: Sequence[str]) -> dict[str, list[int]]:
    """The images of each patient, video and the like that a path names, wherever they lie."""
    positions = collections.defaultdict(list)
    for position, name in enumerate(names):
        source = _SOURCE.search(name)
        if source:
            positions[f'{source.group(1).lower()} {source.group(2)}'].append(position)
    # The frames of the only video must be cut somewhere.
    return positions if len(positions) > 1 else {}


def _in_blocks(keys: Sequence[Tokens], block_count: int) -> list[Hashable]:
    """Keys that differ only in their last number become runs of neighbours, with about as many images each."""
    blocks: list[Hashable] = list(keys)
    numbered = collections.defaultdict(list)
    for position, key in enumerate(keys):
        if key and key[-1].isdecimal():
            numbered[key[:-1]].append((int(key[-1]), position))
    for start, sequence in numbered.items():
        block_of: dict[int, int] = {}
        for rank, (number, position) in enumerate(sorted(sequence)):
            blocks[position] = start, block_of.setdefault(number, rank * block_count // len(sequence))
    return blocks


def _is_folder(key: Tokens) -> bool:
    return bool(key) and key[-1].endswith(os.sep)


def _levels(tokens: Sequence[Tokens]) -> Iterator[tuple[Sequence[Hashable], str]]:
    """Keys for the images and what they stand for, from the widest groups to single names."""
    for depth in range(1, max(map(len, tokens)) + 1):
        keys = [name[:depth] for name in tokens]
        if any(map(_is_folder, keys)):
            yield keys, 'each folder'
        for block_count in _BLOCK_COUNTS:
            blocks = _in_blocks(keys, block_count)
            if len(set(blocks)) < len(set(keys)):
                yield blocks, _BLOCKS
        yield keys, 'names that start alike'


def _span(names: Sequence[str], group: Sequence[int]) -> str:
    in_order = sorted((names[position] for position in group), key=lambda name: (len(name), name))
    return f'{in_order[0]} to {in_order[-1]}'


def groupings(names: Sequence[str], copies: Iterable[Sequence[int]], by_name: bool = True) -> Iterator[Grouping]:
    """From the widest groups to the narrowest. Copies, and the images of one named source, are never parted."""
    tokens = list(map(_tokens, names))
    sources = _sources(names) if by_name else {}
    inseparable = [*copies, *_sharing(tokens), *sources.values()]
    narrowest = _joined(len(names), inseparable)
    levels = _levels(tokens) if by_name else ()
    for keys, kind in levels:
        alike = _sharing(keys)
        groups = _joined(len(names), [*inseparable, *alike])
        if 1 < len(groups) < len(narrowest):
            yield Grouping(groups, f'{kind}, such as {_span(names, max(alike, key=len))}', kind != _BLOCKS)
    source = next(iter(sources), '')
    yield Grouping(narrowest, source and f'the images that name one source, such as {source}')
