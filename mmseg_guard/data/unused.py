"""Finding the files in a dataset's folders that it does not list."""

from __future__ import annotations

import collections
import os
from typing import NamedTuple, Sequence

from mmseg_guard.core.dataset import TRAIN, DatasetSpec
from mmseg_guard.data.pairing import has_image_extension, walk_files


class UnlistedFiles(NamedTuple):
    dataset: DatasetSpec
    # Images that have a mask, and another ending than the dataset looks for.
    images: tuple[str, ...]
    endings: tuple[str, ...]
    masks_without_image: tuple[str, ...]


class UnusedFiles(NamedTuple):
    found: tuple[UnlistedFiles, ...]


def lists_its_folders(dataset: DatasetSpec) -> bool:
    """A split file or a class that lists files in its own way chooses them on purpose."""
    layout, first = dataset.layout, next(iter(dataset.pairs or ()), None)
    if first is None or layout.split_file or dataset.read_mask or dataset.read_image or not layout.image_suffix:
        return False
    name = (first.image or '')[len(os.path.join(layout.image_folder, '')) : -len(layout.image_suffix)]
    return bool(layout.mask_folder) and first.mask == os.path.join(layout.mask_folder, name + layout.mask_suffix)


def find_unused(datasets: Sequence[DatasetSpec]) -> UnusedFiles:
    by_folders = {(d.layout.image_folder, d.layout.mask_folder): d for d in reversed(datasets) if lists_its_folders(d)}
    users = collections.Counter(mask_folder for _, mask_folder in by_folders)
    # Where splits share a folder of masks, it may hold those of a split that this run does not read.
    trains = any(dataset.split == TRAIN for dataset in datasets)
    found = [_left_out(d, datasets, trains and users[d.layout.mask_folder] == 1) for d in by_folders.values()]
    return UnusedFiles(tuple(entry for entry in reversed(found) if entry.images or entry.masks_without_image))


def _left_out(dataset: DatasetSpec, datasets: Sequence[DatasetSpec], owns_masks: bool) -> UnlistedFiles:
    layout = dataset.layout
    mask_root, image_root = os.path.join(layout.mask_folder, ''), os.path.join(layout.image_folder, '')
    masks = {mask_root + name for name in walk_files(layout.mask_folder) if name.endswith(layout.mask_suffix)}
    for other in datasets:
        masks.difference_update(path for pair in other.pairs or () for path in pair)
    stems = {path[len(mask_root) : len(path) - len(layout.mask_suffix)]: path for path in sorted(masks)}
    tail = os.path.splitext('x' + layout.image_suffix)[0][1:]
    images, paired = [], set()
    for name in walk_files(layout.image_folder) if stems else ():
        bare = os.path.splitext(name)[0]
        stem = bare[: len(bare) - len(tail)]
        if stem in stems and bare.endswith(tail) and has_image_extension(name) and image_root + name != stems[stem]:
            paired.add(stem)
            # One with the right ending was left out on purpose, as by `indices`.
            if not name.endswith(layout.image_suffix):
                images.append(image_root + name)
    lonely = [path for stem, path in stems.items() if stem not in paired] if owns_masks else []
    endings = dict.fromkeys(os.path.splitext(path)[1] for path in images)
    return UnlistedFiles(dataset, tuple(images), tuple(endings), tuple(lonely))
