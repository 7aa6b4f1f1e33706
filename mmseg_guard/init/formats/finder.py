"""Finding the images that an annotation names.

They lie in one folder, which belongs to the annotation: each word of its path is in the annotation's path too, but for
words such as "images". So ``train2017`` belongs to ``annotations/instances_train2017.json``, and ``test`` does not.
An image that is not in that folder is missing.
"""

from __future__ import annotations

import collections
import itertools
import os
from typing import Collection, Dict, Iterator, Mapping

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.questions import Question, Suggestion
from mmseg_guard.data.names import Content, folder_content, split_of, stem_of, word_content, word_split, words_of
from mmseg_guard.init.files import Choices, DataFolder
from mmseg_guard.init.flags import flags_for

# The picture for each name, as the annotation writes it.
Found = Dict[str, str]
_MOST_OFFERED = 4


def as_path(written: str) -> str:
    """The annotation may come from Windows."""
    return os.path.normpath(written.replace('\\', '/'))


def _words(path: str) -> frozenset[str]:
    """Those that tell one part of a dataset from another. ``valid`` is ``val``."""
    words = set()
    for word in words_of(path):
        split = word_split(word)
        if split:
            words.add(split.value)
        elif word != 'data' and word_content(word) not in (Content.IMAGES, Content.MASKS):
            words.add(word)
    return frozenset(words)


def _folders_above(name: str) -> Iterator[str]:
    while name:
        name = os.path.dirname(name)
        yield name


def _spellings(names: Collection[str]) -> Iterator[dict[str, str]]:
    """The names as paths, and then without more and more of the folders that they had on another machine."""
    paths = {name: as_path(name) for name in names}
    yield paths
    parts = {name: path.split(os.sep) for name, path in paths.items()}
    shared = os.path.commonprefix([path[:-1] for path in parts.values()])
    for depth in range(1, len(shared) + 1):
        yield {name: os.sep.join(path[depth:]) for name, path in parts.items()}
    file_names = {name: path[-1] for name, path in parts.items()}
    if len(set(file_names.values())) == len(set(paths.values())):
        yield file_names


def _with_small_extension(name: str) -> str:
    stem, extension = os.path.splitext(name)
    return stem + extension.lower()


def _joined(holders: Collection[Found]) -> Found | None:
    """None if two folders have different pictures for one name."""
    joined: Found = {}
    for found in holders:
        for name, picture in found.items():
            if joined.setdefault(name, picture) != picture:
                return None
    return joined


def _pattern(folder: str) -> str:
    """``train/imgs`` gives ``imgs``, which chooses ``val/imgs`` too."""
    name = os.path.basename(folder)
    return folder if _words(name) else name or os.curdir


def _fullest(holders: Mapping[str, Found]) -> list[str]:
    return sorted(holders, key=lambda folder: -len(holders[folder]))


def _folders_of(*holders: Found) -> set[str]:
    return {os.path.dirname(picture) for found in holders for picture in found.values()}


class ImageFinder:
    """All paths start at the dataset's folder. A source is a JSON file, or a folder of them."""

    def __init__(self, data: DataFolder, choices: Choices) -> None:
        self._data = data
        # For each picture that --images selects, the folder that the flag names.
        self._chosen = data.chosen(data.pictures, '--images', choices.images)
        self.pictures = list(self._chosen) or data.pictures
        self._by_stem: dict[str, list[str]] = collections.defaultdict(list)
        self._by_file_stem: dict[str, list[str]] = collections.defaultdict(list)
        for name in self.pictures:
            self._by_stem[stem_of(name)].append(name)
            self._by_file_stem[stem_of(os.path.basename(name))].append(name)
        folders = {folder for name in self.pictures for folder in _folders_above(name)}
        self._words_of = {folder: _words(folder) for folder in sorted(folders)}
        # Each folder stands under its rarest word, so that a source need not look at every folder.
        uses = collections.Counter(word for words in self._words_of.values() for word in words)
        self._under_word: dict[str, list[str]] = collections.defaultdict(list)
        for folder, words in self._words_of.items():
            self._under_word[min(words, key=uses.__getitem__, default='')].append(folder)

    def at(self, folder: str, written: str) -> str | None:
        """The picture at exactly this path from ``folder``."""
        name = os.path.normpath(os.path.join(folder, as_path(written)))
        return name if name in self._by_stem.get(stem_of(name), ()) else None

    def _held(self, folder: str, paths: Mapping[str, str], any_type: bool) -> Found:
        """With ``any_type``, the images may have been converted, so that only their stems count."""
        found = {}
        for written, path in paths.items():
            name = os.path.normpath(os.path.join(folder, path))
            pictures = self._by_stem.get(stem_of(name), [])
            if name in pictures:
                pictures = [name]
            elif not any_type:
                pictures = [own for own in pictures if _with_small_extension(own) == _with_small_extension(name)]
            if len(pictures) == 1:
                found[written] = pictures[0]
        return found

    def _may_hold_photos(self, folder: str, source: str) -> bool:
        is_above = (source + os.sep).startswith(folder + os.sep)
        return is_above or bool(self._chosen) or folder_content(folder) not in (Content.MASKS, Content.EXTRAS)

    def _own_folders(self, source: str) -> list[str]:
        words = _words(source)
        near = (folder for word in ('', *sorted(words)) for folder in self._under_word.get(word, ()))
        return [folder for folder in near if self._words_of[folder] <= words and self._may_hold_photos(folder, source)]

    def _closest(self, source: str, holders: Mapping[str, Found]) -> Found:
        """``train/images`` is closer to ``train/a.json`` than ``images`` is."""
        words = {folder: self._words_of[folder] for folder in holders}
        closest = [folder for folder in holders if not any(words[folder] < other for other in words.values())]
        joined = _joined([holders[folder] for folder in closest])
        if joined is not None:
            return joined
        preferred = [folder for folder in closest if folder in map(self._chosen.get, holders[folder].values())]
        beside = [folder for folder in closest if folder in (source, os.path.dirname(source))]
        for folders in (preferred, beside):
            if len(folders) == 1 and len(holders[folders[0]]) == max(len(holders[folder]) for folder in closest):
                return holders[folders[0]]
        paths = {folder: self._data.path(folder) for folder in closest}
        offers = [Suggestion(f'they are those in {paths[own]}', ['--images', _pattern(own)]) for own in closest]
        raise Question(
            f'{self._data.path(source)} names images that are in {" and also in ".join(paths.values())}', offers
        )

    def near(self, source: str, names: Collection[str]) -> Found:
        """The pictures of these names in the folder that belongs to the source."""
        folders = self._own_folders(source)
        for any_type, paths in itertools.product((False, True), _spellings(names)):
            holders = {folder: self._held(folder, paths, any_type) for folder in folders}
            holders = {folder: found for folder, found in holders.items() if found}
            if holders:
                return self._closest(source, holders)
        return {}

    def _strangers(self, source: str, names: Collection[str], taken: Collection[str]) -> dict[str, Found]:
        """The folders of no other source and no other split that have pictures of these names."""
        for paths in _spellings(names):
            folders = set()
            for path in paths.values():
                ending = os.sep + stem_of(path)
                for picture in self._by_file_stem.get(stem_of(os.path.basename(path)), ()):
                    if (os.sep + stem_of(picture)).endswith(ending):
                        folders.add(stem_of(picture)[: -len(ending)])
            holders = {}
            for folder in sorted(folders):
                is_other_split = len({split_of(folder), split_of(source)} - {None}) > 1
                if is_other_split or not self._may_hold_photos(folder, source):
                    continue
                found = self._held(folder, paths, False) or self._held(folder, paths, True)
                if found and _folders_of(found).isdisjoint(taken):
                    holders[folder] = found
            if holders:
                return holders
        return {}

    def _has_all_photos(self, folders: Collection[str]) -> bool:
        if len(folders) != 1:
            return False
        start = os.path.join(*folders, '')
        others = {os.path.dirname(name) for name in self.pictures if not name.startswith(start)}
        return all(folder_content(folder) in (Content.MASKS, Content.EXTRAS) for folder in others)

    def _ask_for_folders(self, strangers: Mapping[str, Mapping[str, Found]], taken: set[str]) -> Question:
        """``taken`` are the folders in which other images were found. Each command keeps them."""

        def offer(condition: str, *chosen: Found) -> Suggestion:
            folders = taken | _folders_of(*chosen)
            pictures = [name for name in self.pictures if os.path.dirname(name) in folders]
            return Suggestion(condition, flags_for(self._data, '--images', pictures, by_extension=bool(taken)))

        source, holders = next(iter(strangers.items()))
        path = self._data.path
        offers = []
        if len(holders) > 1 and all(_joined(each.values()) for each in strangers.values()):
            everywhere = (found for each in strangers.values() for found in each.values())
            offers.append(offer('they are spread over these folders', *everywhere))
        of_others = [each[_fullest(each)[0]] for other, each in strangers.items() if other != source]
        for folder in _fullest(holders)[:_MOST_OFFERED]:
            offers.append(offer(f'they are those in {path(folder)}', holders[folder], *of_others))
        if taken:
            offers.append(offer('they are missing, and may be left out'))
        held = listing((f'{path(folder)} ({count(len(found), "image")})' for folder, found in holders.items()), 4)
        problem = f'nothing says where the images of {path(source)} are. Their names are in {held}'
        return Question(f'{problem}\nChoose the folder, or move the annotation into it.', offers)

    def _is_chosen(self, found: Found | None, by_own_folder: bool) -> bool:
        """Where some images were found without it, a flag for a folder above them all says nothing about the rest."""
        if not found or not self._chosen:
            return False
        return not by_own_folder or all(self._chosen[name] == os.path.dirname(name) for name in found.values())

    def elsewhere(self, wanted: Mapping[str, Collection[str]], found: Mapping[str, Found]) -> dict[str, Found]:
        """Adds to ``found`` for the sources that lack most images. Unless all photos lie in one folder, it asks."""
        taken = _folders_of(*found.values())
        strangers = {}
        for source, names in wanted.items():
            if 2 * len(found[source]) >= len(names):
                continue
            holders = self._strangers(source, [name for name in names if name not in found[source]], taken)
            if holders:
                strangers[source] = holders
        joined = {source: _joined(holders.values()) for source, holders in strangers.items()}
        are_chosen = all(self._is_chosen(pictures, bool(taken)) for pictures in joined.values())
        if not are_chosen and not self._has_all_photos(set().union(*strangers.values())):
            raise self._ask_for_folders(strangers, taken)
        return {source: {**found[source], **(joined.get(source) or {})} for source in wanted}
