"""Finding the files in a dataset's folders that it does not list."""

from __future__ import annotations

import collections
import itertools
import os
from typing import NamedTuple, Sequence

from mmseg_guard.core.dataset import TRAIN, DatasetSpec, Layout
from mmseg_guard.data.pairing import has_image_extension, walk_files


class UnlistedFiles(NamedTuple):
    """What one dataset leaves out."""

    dataset: DatasetSpec
    # Images that have a mask, and another ending than the dataset looks for.
    images: tuple[str, ...]
    endings: tuple[str, ...]
    masks_without_image: tuple[str, ...]


class UnusedFiles(NamedTuple):
    """The datasets of a run that leave something out."""

    found: tuple[UnlistedFiles, ...]


def lists_its_folders(dataset: DatasetSpec) -> bool:
    """A split file or a class that lists files in its own way chooses them on purpose."""
    layout = dataset.layout
    if not dataset.pairs or layout.split_file or dataset.read_mask or dataset.read_image:
        return False
    if not layout.image_suffix or not layout.mask_folder:
        return False
    first, image_root = dataset.pairs[0], os.path.join(layout.image_folder, '')
    name = (first.image or '')[len(image_root) : -len(layout.image_suffix)]
    return first.mask == os.path.join(layout.mask_folder, name + layout.mask_suffix)


def find_unused(datasets: Sequence[DatasetSpec]) -> UnusedFiles:
    """Of datasets that read the same folders, the first stands for all."""
    by_folders: dict[tuple[str, str], DatasetSpec] = {}
    for dataset in filter(lists_its_folders, datasets):
        by_folders.setdefault((dataset.layout.image_folder, dataset.layout.mask_folder), dataset)
    users = collections.Counter(mask_folder for _, mask_folder in by_folders)
    trains = any(dataset.split == TRAIN for dataset in datasets)
    found = []
    for dataset in by_folders.values():
        # Where splits share a folder of masks, it may hold those of a split that this run does not read.
        owns_masks = trains and users[dataset.layout.mask_folder] == 1
        unlisted = _left_out(dataset, datasets, owns_masks)
        if unlisted.images or unlisted.masks_without_image:
            found.append(unlisted)
    return UnusedFiles(tuple(found))


def _unlisted_masks(layout: Layout, datasets: Sequence[DatasetSpec]) -> dict[str, str]:
    """By name without its suffix: the paths of the masks in this folder that no dataset lists."""
    root = os.path.join(layout.mask_folder, '')
    paths = {root + name for name in walk_files(layout.mask_folder) if name.endswith(layout.mask_suffix)}
    for dataset in datasets:
        paths.difference_update(itertools.chain.from_iterable(dataset.pairs or ()))
    return {path[len(root) : len(path) - len(layout.mask_suffix)]: path for path in sorted(paths)}


def _left_out(dataset: DatasetSpec, datasets: Sequence[DatasetSpec], owns_masks: bool) -> UnlistedFiles:
    layout = dataset.layout
    masks = _unlisted_masks(layout, datasets)
    if not masks:
        return UnlistedFiles(dataset, (), (), ())
    image_root = os.path.join(layout.image_folder, '')
    # What the suffix has before its extension, such as '_leftImg8bit'.
    tail = os.path.splitext('x' + layout.image_suffix)[0][1:]
    images, paired = [], set()
    for name in filter(has_image_extension, walk_files(layout.image_folder)):
        bare = os.path.splitext(name)[0]
        stem = bare[: len(bare) - len(tail)]
        if stem in masks and bare.endswith(tail) and image_root + name != masks[stem]:
            paired.add(stem)
            # One with the right ending was left out on purpose, as by `indices`.
            if not name.endswith(layout.image_suffix):
                images.append(image_root + name)
    lonely = [path for stem, path in masks.items() if stem not in paired]
    endings = dict.fromkeys(os.path.splitext(path)[1] for path in images)
    return UnlistedFiles(dataset, tuple(images), tuple(endings), tuple(lonely) if owns_masks else ())
