"""Reading text files that name a dataset's pictures."""

from __future__ import annotations

import collections
import os
import re
from typing import Iterable, Iterator, Sequence

from mmseg_guard.common.files import text_of
from mmseg_guard.core.dataset import Split
from mmseg_guard.data.names import split_of, stem_of, words_of
from mmseg_guard.data.pairing import IMAGE_EXTENSIONS, has_image_extension

LIST_EXTENSIONS = ('.txt', '.lst', '.list', '.csv', '.tsv')
_LIST_WORDS = frozenset(('list', 'set', 'split', 'pair', 'pairs', 'files', 'names', 'ids'))
_AFTER_EXTENSION = re.compile(f'({"|".join(map(re.escape, sorted(IMAGE_EXTENSIONS)))}) +', re.IGNORECASE)


def cells_of(line: str) -> list[str]:
    """A space parts two cells only after a picture's name, since a name may hold spaces."""
    cells = re.split(r'[,;\t]', _AFTER_EXTENSION.sub(r'\1\t', line))
    return [cell.strip(' "\'') for cell in cells if cell.strip(' "\'')]


def read_lines(path: str) -> list[str]:
    with open(path, 'rb') as stream:
        lines = text_of(stream.read()).replace('\\', '/').splitlines()
    return [line.strip() for line in lines if line.strip()]


def _spellings(path: str) -> Iterator[tuple[int, str]]:
    """The ways to name a file, the fullest first, each with the number of leading folders that it drops."""
    parts = path.replace(os.sep, '/').split('/')
    for dropped in range(len(parts)):
        tail = '/'.join(parts[dropped:])
        yield dropped, tail
        if has_image_extension(tail):
            yield dropped, stem_of(tail)


class Finder:
    """Finds the files that a list names, although the dataset was moved."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[str, list[str]] = collections.defaultdict(list)
        self._whole_names = set()
        for name in names:
            self._whole_names.add(name)
            for _, spelling in _spellings(name):
                self._names[spelling].append(name)

    def _find(self, written: str, near: str | None) -> tuple[int, Sequence[str]]:
        beside_the_list = os.path.normpath(os.path.join(near or '', written))
        if near is not None and '/' in written and beside_the_list in self._whole_names:
            return 0, [beside_the_list]
        for dropped, spelling in _spellings(written):
            if spelling in self._names:
                return dropped, self._names[spelling]
        return 0, ()

    def find_all(self, column: Iterable[str], near: str | None = None) -> list[Sequence[str]]:
        """The whole column has moved alike. A path that fits only with less of it names a file that is missing.

        ``near`` is the list's folder. A path that leads from there to a file names that file alone.
        """
        found = [self._find(written, near) for written in column]
        moved = min((dropped for dropped, names in found if names), default=0)
        return [names if dropped == moved else () for dropped, names in found]


def list_split(name: str) -> Split | None:
    """For a file that is named for a split and nothing else."""
    file_name = os.path.basename(name)
    telling_words = set(words_of(stem_of(file_name))) - _LIST_WORDS
    return split_of(file_name) if len(telling_words) == 1 else None
