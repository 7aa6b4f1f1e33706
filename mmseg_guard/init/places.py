"""What each folder of pictures holds, and which folders correspond as wholes.

A folder's *place* is its path without the words that say what it holds. `train/images`, `labels/train` and
`train_masks` all have the place `train`.
"""

from __future__ import annotations

import collections
import os
from dataclasses import dataclass, replace
from typing import Callable, Collection, Hashable, Iterable, Iterator, Mapping, NamedTuple, Sequence, Tuple

from mmseg_guard.data.names import Content, content_of, is_for_instances, split_of, word_content, word_split, words_of
from mmseg_guard.init.files import DataFolder, by_folder, path_parts
from mmseg_guard.init.looks import holds_photos

Place = Tuple[str, ...]
_BOTH = {Content.IMAGES, Content.MASKS}
# Beside a word for images or masks, these say how they are stored, and not which ones they are.
FILLERS = frozenset((
    'dir', 'folder', 'files', 'data', 'class', 'classes', 'id', 'ids', 'index', 'map', 'maps', 'ground', 'pixel',
    'machine', 'binary', 'color', 'colour', 'rgb', 'jpeg', 'jpg', 'png', 'tif', 'fine', 'coarse',
))  # fmt: skip


@dataclass(frozen=True)
class PictureFolder:
    name: str
    pictures: Sequence[str]
    # The words of each part of its path that belong to its place.
    words: Sequence[Place]
    # What its path says that it holds, and the position of the part that says so.
    content: Content | None
    telling_part: int
    # The folder at or above it that --images or --masks has named.
    given: str | None = None

    @property
    def place(self) -> Place:
        return _joined(self.words)

    @property
    def given_depth(self) -> int:
        return len(path_parts(self.given or ''))

    @property
    def given_place(self) -> Place:
        """The user's flag says what the folder holds, so its own name adds nothing but a split."""
        if not self.given:
            return self.place
        words = _plain_words(self.name)
        named = self.given_depth - 1
        words[named] = tuple(filter(word_split, words[named]))
        return _joined(words)

    @property
    def below_given(self) -> Place:
        return _joined(_plain_words(self.name)[self.given_depth :])

    def wider_places(self) -> Iterator[Place]:
        """Its place less one name, or less one word of the telling name: `images/cars` lies within `images`."""
        for position, words in enumerate(self.words):
            yield self._with(position, ())
            if position == self.telling_part:
                yield self._with(position, [word for word in words if word_split(word)])
                yield from (self._with(position, words[:at] + words[at + 1 :]) for at in range(len(words)))

    def _with(self, position: int, words: Sequence[str]) -> Place:
        return _joined([*self.words[:position], words, *self.words[position + 1 :]])


class Partners(NamedTuple):
    """Folders of images, and the folders of masks that correspond to them."""

    images: Sequence[PictureFolder]
    masks: Sequence[PictureFolder]
    # True where one side only lies within the place of the other, so that the files' names must bear it out.
    is_loose: bool = False


def _joined(words: Iterable[Sequence[str]]) -> Place:
    return tuple(word for part in words for word in part)


def twin_keys(folder: str) -> Iterator[tuple[int, Hashable]]:
    """Two folders whose paths differ in one name alone share the key for that position."""
    parts = tuple(path_parts(folder))
    for position in range(len(parts)):
        yield position, (parts[:position], parts[position + 1 :])


def _place_words(part: str, is_telling: bool) -> Place:
    words = []
    for word in words_of(part):
        split = word_split(word)
        if split:
            words.append(split.value)
        elif not (is_telling and (word_content(word) or word in FILLERS)):
            words.append(word)
    return tuple(words)


def _plain_words(folder: str) -> list[Place]:
    return [_place_words(part, False) for part in path_parts(folder)]


def _unnamed(name: str, pictures: Sequence[str]) -> PictureFolder:
    return PictureFolder(name, pictures, _plain_words(name), None, -1)


class _FolderReader:
    """Reads each path beside all the others, since a word such as `target` may as well name a category."""

    def __init__(self, folders: Collection[str]) -> None:
        self._categories: set[str] = set()
        self._index(folders)
        self._categories = {name for folder in folders for name in self._categories_in(folder)}
        self._index(folders)

    def _contents(self, parts: Sequence[str]) -> list[Content | None]:
        return [None if part in self._categories else content_of(part) for part in parts]

    def _index(self, folders: Iterable[str]) -> None:
        self._twin_contents: dict[Hashable, set[Content | None]] = collections.defaultdict(set)
        self._contents_below: dict[Place, set[Content | None]] = collections.defaultdict(set)
        for folder in folders:
            parts = tuple(path_parts(folder))
            contents = self._contents(parts)
            for position, key in twin_keys(folder):
                self._twin_contents[key].add(contents[position])
                self._contents_below[parts[: position + 1]].update(contents[position:])

    def _categories_in(self, folder: str) -> Iterator[str]:
        """As `target` in masks/target, where both raw/target and masks/car exist."""
        parts = path_parts(folder)
        has_told = False
        for position, key in twin_keys(folder):
            twins = self._twin_contents[key]
            if content_of(parts[position]) and None in twins and not twins >= _BOTH:
                if has_told:
                    yield parts[position]
                has_told = True

    def read(self, name: str, pictures: Sequence[str]) -> PictureFolder:
        parts = tuple(path_parts(name))
        contents = self._contents(parts)
        opposed, named = [], []
        for position, key in twin_keys(name):
            # In images/target and masks/target, the name in which the two differ tells.
            if contents[position] and self._twin_contents[key] >= _BOTH:
                opposed.append(position)
            # A folder that holds both kinds says nothing of either.
            elif contents[position] and not self._contents_below[parts[: position + 1]] >= _BOTH:
                named.append(position)
        if not (opposed or named):
            return _unnamed(name, pictures)
        telling = opposed[0] if opposed else named[-1]
        said = {telling}
        if not opposed and telling - 1 in named and contents[telling - 1] is contents[telling]:
            said.add(telling - 1)  # As in annotations/trimaps.
        words = [_place_words(part, position in said) for position, part in enumerate(parts)]
        content = contents[telling]
        if not opposed and is_for_instances(os.sep.join(parts[telling:])):
            content = Content.EXTRAS  # As in annotations/instances.
        return PictureFolder(name, pictures, words, content, telling)


def read_folders(data: DataFolder) -> list[PictureFolder]:
    pictures = by_folder(data.pictures)
    reader = _FolderReader(pictures)
    folders = [reader.read(name, pictures[name]) for name in pictures]
    image_places = {folder.place for folder in folders if folder.content in (Content.IMAGES, None)}
    for position, folder in enumerate(folders):
        # Where no folder of images bears the name out, the pixels must: face_masks may hold photos.
        is_alone = folder.content is Content.MASKS and folder.place not in image_places
        if is_alone and holds_photos(data, folder.pictures):
            folders[position] = _unnamed(folder.name, folder.pictures)
    return folders


def _as_given(folder: PictureFolder, chosen: Mapping[str, str]) -> PictureFolder | None:
    """The part of the folder that a flag selects."""
    pictures = [name for name in folder.pictures if name in chosen]
    if not pictures:
        return None
    return replace(folder, pictures=pictures, given=chosen[pictures[0]])


def _has_masks_name_below_given(folder: PictureFolder) -> bool:
    """``--images train`` does not mean train/masks."""
    return folder.content is Content.MASKS and folder.telling_part >= folder.given_depth


def _is_meant_as_masks(masks: PictureFolder, images: PictureFolder | None) -> bool:
    """Where both flags take in one folder, the one that names it more closely is meant."""
    if images and images.given_depth == masks.given_depth:
        return masks.content is Content.MASKS
    return not images or masks.given_depth > images.given_depth


class Sides(NamedTuple):
    """The folders that may hold images, and those that may hold masks. One folder may be among both."""

    images: list[PictureFolder]
    masks: list[PictureFolder]


def sort_into_sides(
    folders: Sequence[PictureFolder], chosen_images: Mapping[str, str], chosen_masks: Mapping[str, str]
) -> Sides:
    """The flags decide, and then the folders' names."""
    sides = Sides([], [])
    unnamed = []
    for folder in folders:
        images, masks = _as_given(folder, chosen_images), _as_given(folder, chosen_masks)
        if images and masks and folder.name == images.given == masks.given:
            sides.images.append(images)
            sides.masks.append(masks)
        elif masks and _is_meant_as_masks(masks, images):
            sides.masks.append(masks)
        elif images and not _has_masks_name_below_given(images):
            sides.images.append(images)
        elif folder.content is Content.MASKS and not chosen_masks:
            sides.masks.append(folder)
        elif folder.content in (Content.IMAGES, None) and not chosen_images:
            sides.images.append(folder)
        elif folder.content is None and not chosen_masks:
            unnamed.append(folder)
    # Once --images is given, any other folder may hold the masks.
    return Sides(sides.images, sides.masks or unnamed)


def _indexed(
    folders: Iterable[PictureFolder], keys_of: Callable[[PictureFolder], Iterable[Place]]
) -> dict[Place, list[PictureFolder]]:
    index = collections.defaultdict(list)
    for folder in folders:
        for key in set(keys_of(folder)):
            index[key].append(folder)
    return index


def at_one_place(sides: Sides, place_of: Callable[[PictureFolder], Place]) -> Iterator[Partners]:
    images = _indexed(sides.images, lambda folder: [place_of(folder)])
    for place, masks in _indexed(sides.masks, lambda folder: [place_of(folder)]).items():
        if place in images:
            yield Partners(images[place], masks)


def one_within_the_other(sides: Sides) -> Iterator[Partners]:
    """As `images/train` and `images/val` with `masks`, or `images` with `1st_manual`."""
    images_at = _indexed(sides.images, lambda folder: [folder.place, folder.given_place])
    images_within = _indexed(sides.images, PictureFolder.wider_places)
    # Folders of masks with the same partners are taken together, so that the images are indexed once.
    masks_for = collections.defaultdict(list)
    for folder in sides.masks:
        own = sorted(place for place in {folder.place, folder.given_place} if place in images_within)
        wider = sorted(place for place in set(folder.wider_places()) if place in images_at)
        masks_for[tuple(own), tuple(wider)].append(folder)
    for (own_places, wider_places), masks in masks_for.items():
        images = [folder for place in own_places for folder in images_within[place]]
        images += [folder for place in wider_places for folder in images_at[place]]
        if images:
            yield Partners(list({folder.name: folder for folder in images}.values()), masks, is_loose=True)


def names_one_folder_each(folders: Collection[PictureFolder], patterns: Sequence[str]) -> bool:
    """False without the flag, and where one of its names stands in several places."""
    return bool(patterns) and len({folder.given for folder in folders}) <= len(patterns)


def in_two_splits(one: str, other: str) -> bool:
    return len({split_of(one), split_of(other)} - {None}) == 2
