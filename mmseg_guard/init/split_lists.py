"""Lists that say which images are in which split, as VOC's and CVAT's ImageSets do."""

from __future__ import annotations

import collections
import os
import re
from typing import NamedTuple, Sequence

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import TEST, TRAIN, VAL, Split
from mmseg_guard.core.questions import Assumptions
from mmseg_guard.data.pairing import has_image_extension
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import DataFolder, Export, by_folder, path_parts
from mmseg_guard.init.lists import LIST_EXTENSIONS, Finder, cells_of, list_split, read_lines
from mmseg_guard.init.matching import MOST_RIVALS

# VOC's lists for tasks other than segmentation.
_OTHER_TASKS = ('Main', 'Layout', 'Action')


class _SplitLists(NamedTuple):
    """The lists of one folder."""

    names: list[str]
    images: dict[Split, list[str]]
    notes: list[str]


class _ListReader:
    def __init__(self, data: DataFolder, images: Sequence[str]) -> None:
        self._data = data
        # By folder, the images anywhere below it.
        self._images_below: dict[str, list[str]] = collections.defaultdict(list)
        for image in images:
            parts = path_parts(image)
            for end in range(len(parts)):
                self._images_below[os.sep.join(parts[:end])].append(image)
        self._finders: dict[str, tuple[Finder, Finder]] = {}

    def _finders_near(self, folder: str) -> tuple[Finder, Finder]:
        """Of images and of their folders. A list speaks of the nearest folder above it that holds images."""
        while folder not in self._images_below:
            folder = os.path.dirname(folder)
        if folder not in self._finders:
            images = self._images_below[folder]
            self._finders[folder] = Finder(images), Finder(by_folder(images))
        return self._finders[folder]

    def _lines(self, name: str) -> list[str]:
        path = self._data.path(name)
        try:
            return read_lines(path) if os.path.isfile(path) else []
        except UnicodeDecodeError as error:
            raise CannotRun(f'the split file {path} is not saved as UTF-8; save it as UTF-8') from error
        except OSError as error:
            raise CannotRun(f'the split file {path} cannot be read: {error}') from error

    def _read(self, name: str) -> tuple[list[str], list[str]]:
        """The images that a list names, and its lines that name none. A line may name a video's whole folder."""
        lines = self._lines(name)
        image_finder, folder_finder = self._finders_near(os.path.dirname(name))
        whole_lines = image_finder.find_all(lines)
        first_pictures = image_finder.find_all(map(_first_picture, lines))
        found: list[str] = []
        unknown = []
        for line, whole, first, folders in zip(lines, whole_lines, first_pictures, folder_finder.find_all(lines)):
            images = first or whole
            if len(images) == 1:
                found += images
            elif len(folders) == 1:
                found += self._images_below[folders[0]]
            else:
                unknown.append(line)
        return found, unknown

    def read_folder(self, names: Sequence[str]) -> _SplitLists:
        lists = _SplitLists([], {}, [])
        for name in names:
            split = list_split(name)
            found, unknown = self._read(name)
            if split and found:
                lists.names.append(name)
                lists.images.setdefault(split, []).extend(found)
            if found and unknown:
                missing = f'{count(len(unknown), "name")} of no labelled image: {listing(unknown, 2)}'
                lists.notes.append(f'{self._data.path(name)} has {missing}')
        return lists


def _first_picture(line: str) -> str:
    """Or else the first word."""
    pictures = filter(has_image_extension, cells_of(line))
    return next(pictures, re.split(r'[\s,;]', line)[0])


def _choose_lists(data: DataFolder, by_place: dict[str, _SplitLists], assumed: Assumptions) -> list[_SplitLists]:
    """Lists of different images add up. Those that split the same images differently, as folds do, are a question."""
    split_given: dict[str, set[Split]] = {}
    for folder, lists in by_place.items():
        own = collections.defaultdict(set)
        for split, images in lists.images.items():
            for image in images:
                own[image].add(split)
        if any(split_given.setdefault(image, splits) != splits for image, splits in own.items()):
            offered = list(by_place)[:MOST_RIVALS] + [assumed.get('lists') or folder]
            conditions = {name: f'the lists in {data.path(name)} are meant' for name in offered if name in by_place}
            return [by_place[assumed.choose('lists', 'several folders of lists split the same images', conditions)]]
    return list(by_place.values())


def apply_split_lists(data: DataFolder, export: Export, assumed: Assumptions) -> None:
    """Where no folder is named for validation. A folder that is named for testing stays so."""
    names = [name for name in data.ending_with(*LIST_EXTENSIONS) if list_split(name)]
    if not names or any(sample.split == VAL for sample in export.samples):
        return
    name_of = {data.path(name): name for name in data.pictures}
    samples = {name_of[sample.image]: sample for sample in export.samples}
    reader = _ListReader(data, list(samples))
    by_place = {}
    for folder, files in by_folder(names).items():
        lists = reader.read_folder(files)
        if lists.images and os.path.basename(folder) not in _OTHER_TASKS:
            by_place[folder or os.curdir] = lists
    listed: dict[Split, dict[str, None]] = {TRAIN: {}, VAL: {}, TEST: {}}
    for lists in _choose_lists(data, by_place, assumed):
        data.lists.update(lists.names)
        export.notes += lists.notes
        for split, images in lists.images.items():
            listed[split].update(dict.fromkeys(images))
    if not any(listed.values()):
        return
    has_training_list = bool(listed[TRAIN])
    rest = [name for name in samples if not any(name in images for images in listed.values())]
    for name in rest:
        if samples[name].split == TEST:
            listed[TEST][name] = None
        elif not has_training_list:
            listed[TRAIN][name] = None
    export.samples = [samples[name]._replace(split=split) for split, images in listed.items() for name in images]
