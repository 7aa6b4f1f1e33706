"""Finding the masks, and their images, in folders that no config describes."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from mmseg_guard.core.dataset import Pair
from mmseg_guard.data.pairing import has_image_extension, walk_files

_MASK_TAIL = re.compile(r'[_.-](masks?|labels?|lab|gt|seg|ann|anno|annotation|manual1?|1stHO)$', re.IGNORECASE)
_JPEG = ('.jpg', '.jpeg')
# A dataset's root holds its photos under one of these names.
_PHOTO_FOLDERS = frozenset(('images', 'image', 'imgs', 'img', 'img_dir', 'jpegimages', 'leftimg8bit', 'photos'))
_LITTER = ('thumbs.db', 'desktop.ini')


class Listing(NamedTuple):
    pairs: list[Pair]
    # Files that were passed over: photos that sit beside their masks, and files with no image extension.
    photos_beside: int
    other_files: list[str]
    # Folders that were passed over: those that hold the photos, and those that cannot be listed.
    photo_folders: list[str]
    unlisted: list[str]


def _stem(path: str) -> str:
    return os.path.splitext(path)[0]


def _photos_among(names: list[str]) -> dict[str, str]:
    """By mask, the photo in its folder: ``x.jpg`` beside ``x_mask.png`` or ``x.png``."""
    by_stem: dict[str, str] = {}
    for name in names:
        if name.lower().endswith(_JPEG) or _stem(name) not in by_stem:
            by_stem[_stem(name)] = name
    photos = {}
    for name in names:
        stem = _stem(name)
        bare = _MASK_TAIL.sub('', stem)
        photo = by_stem.get(bare, name)
        if photo != name and (bare != stem or photo.lower().endswith(_JPEG)):
            photos[name] = photo
    return photos


def _shared_tail(stems: list[str]) -> str:
    """What all stems end with, from a separator on: ``_leftImg8bit``."""
    tail = os.path.commonprefix([stem[::-1] for stem in stems])[::-1] if len(stems) > 1 else ''
    match = re.search(r'[_.-][A-Za-z][^/\\]*$', tail)
    return match.group() if match else ''


def _match(masks: list[str], images: list[str], suffix: str) -> tuple[dict[str, str], list[str]]:
    """By mask its image, under the naming that pairs the most, and the name without its ending of each image."""
    mask_stems, image_stems = [_stem(name) for name in masks], [_stem(name) for name in images]
    mask_tail, image_tail = _shared_tail(mask_stems), _shared_tail(image_stems)
    mask_namings = [
        mask_stems,
        [_MASK_TAIL.sub('', stem) for stem in mask_stems],
        [name[: -len(suffix)] for name in masks] if suffix else [],
        [stem[: -len(mask_tail)] for stem in mask_stems] if mask_tail else [],
    ]
    best: tuple[dict[str, str], list[str]] = ({}, image_stems)
    for image_keys in (image_stems, [stem[: -len(image_tail)] for stem in image_stems] if image_tail else []):
        image_of = dict(zip(image_keys, images))
        for mask_keys in mask_namings:
            matched = {mask: image_of[key] for mask, key in zip(masks, mask_keys) if key in image_of}
            best = (matched, image_keys) if len(matched) > len(best[0]) else best
    return best


def _photo_folder(name: str) -> str:
    """The folder of photos that ``name`` is in, told by what it is called. Empty if there is none."""
    parts = name.split(os.sep)[:-1]
    depth = next((depth for depth, part in enumerate(parts, start=1) if part.lower() in _PHOTO_FOLDERS), 0)
    return os.sep.join(parts[:depth])


def _photo_folders(names: list[str]) -> list[str]:
    """A folder counts only where other files, the masks, are next to it."""
    found = set(map(_photo_folder, names))
    others = {os.path.dirname(name) + os.sep for name in names if not _photo_folder(name)} if len(found) > 1 else set()
    parents = {other[:end] for other in others for end in range(len(other)) if not end or other[end] == os.sep}
    return sorted(folder for folder in found if folder and os.path.dirname(folder) in parents)


def _split_off_photos(names: list[str]) -> tuple[list[str], list[str]]:
    """The masks, and the photos that sit beside them."""
    photos = _photos_among(names)
    beside = set(photos.values())
    if photos and 2 * len(photos) >= len(names) - len(beside):
        # A photo whose mask is missing is still a photo.
        mask_extensions = tuple({os.path.splitext(name)[1] for name in photos})
        beside.update(name for name in names if name.lower().endswith(_JPEG) and not name.endswith(mask_extensions))
    return [name for name in names if name not in beside], [name for name in names if name in beside]


def _pairs(mask_folder: str, masks: list[str], image_folder: str, images: list[str], suffix: str) -> list[Pair]:
    image_of, keys = _match(masks, images, suffix) if images else ({}, [])
    pairs = [
        Pair(os.path.join(mask_folder, name), os.path.join(image_folder, image_of[name]) if name in image_of else None)
        for name in masks
    ]
    key_of = dict(zip(images, keys))
    tail = next((mask[len(key_of[image]) :] for mask, image in image_of.items()), suffix or '.png')
    paired = {key_of[image] for image in image_of.values()}
    lonely = [name for name in images if key_of[name] not in paired] if masks else []
    return pairs + [
        Pair(os.path.join(mask_folder, key_of[name] + tail), os.path.join(image_folder, name)) for name in lonely
    ]


def list_folder(mask_folder: str, image_folder: str | None = None, suffix: str = '') -> Listing:
    """An image that has no mask is paired with the path that its mask would have."""
    names, other_files = [], []
    unlisted: list[str] = []
    for name in walk_files(mask_folder, unlisted):
        if name.endswith(suffix) if suffix else has_image_extension(name):
            names.append(name)
        elif os.path.basename(name).lower() not in _LITTER and not suffix:
            other_files.append(name)
    mask_root, image_root = (os.path.join(os.path.realpath(path), '') for path in (mask_folder, image_folder or '.'))
    photo_folders: list[str] = []
    if image_folder is not None and image_root != mask_root and image_root.startswith(mask_root):
        names = [name for name in names if not (mask_root + name).startswith(image_root)]
    elif not suffix:
        photo_folders = _photo_folders(names)
        skipped = set(photo_folders)
        names = [name for name in names if _photo_folder(name) not in skipped] if skipped else names
    masks, beside = _split_off_photos(names)
    if image_folder is None:
        pairs = _pairs(mask_folder, masks, mask_folder, beside, suffix)
        return Listing(pairs, len(beside), other_files, photo_folders, unlisted)
    mask_paths = {mask_root + name for name in masks}
    images = [
        name
        for name in walk_files(image_folder, unlisted)
        if has_image_extension(name) and image_root + name not in mask_paths
    ]
    return Listing(_pairs(mask_folder, masks, image_folder, images, suffix), 0, other_files, photo_folders, unlisted)
