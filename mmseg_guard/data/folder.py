"""Finding the masks, and their images, in folders that no config describes."""

from __future__ import annotations

import os
import re
from typing import Iterable, NamedTuple

from mmseg_guard.core.dataset import Pair
from mmseg_guard.data.pairing import has_image_extension, walk_files

_MASK_TAIL = re.compile(r'[_.-](masks?|labels?|lab|gt|seg|ann|anno|annotation|manual1?|1stHO)$', re.IGNORECASE)
_JPEG = ('.jpg', '.jpeg')
# A dataset's root holds its photos under one of these names.
_PHOTO_FOLDERS = frozenset(('images', 'image', 'imgs', 'img', 'img_dir', 'jpegimages', 'leftimg8bit', 'photos'))
_LITTER = ('thumbs.db', 'desktop.ini')


class Listing(NamedTuple):
    """The pairs that a folder holds, and what was passed over."""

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
    if len(stems) < 2:
        return ''
    backwards = [stem[::-1] for stem in stems]
    tail = os.path.commonprefix(backwards)[::-1]
    match = re.search(r'[_.-][A-Za-z][^/\\]*$', tail)
    return match.group() if match else ''


def _match(masks: list[str], images: list[str], suffix: str) -> tuple[dict[str, str], list[str]]:
    """By mask its image, under the naming that pairs the most, and the name without its ending of each image."""
    mask_stems, image_stems = [_stem(name) for name in masks], [_stem(name) for name in images]
    mask_tail, image_tail = _shared_tail(mask_stems), _shared_tail(image_stems)
    mask_namings = [mask_stems, [_MASK_TAIL.sub('', stem) for stem in mask_stems]]
    if suffix:
        mask_namings.append(_without(suffix, masks))
    if mask_tail:
        mask_namings.append(_without(mask_tail, mask_stems))
    image_namings = [image_stems]
    if image_tail:
        image_namings.append(_without(image_tail, image_stems))
    best: dict[str, str] = {}
    best_keys = image_stems
    for image_keys in image_namings:
        image_of = dict(zip(image_keys, images))
        for mask_keys in mask_namings:
            matched = {mask: image_of[key] for mask, key in zip(masks, mask_keys) if key in image_of}
            if len(matched) > len(best):
                best, best_keys = matched, image_keys
    return best, best_keys


def _without(tail: str, names: list[str]) -> list[str]:
    return [name[: -len(tail)] for name in names]


def _photo_folder(name: str) -> str:
    """The folder of photos that ``name`` is in, told by what it is called. Empty if there is none."""
    parts = name.split(os.sep)[:-1]
    for depth, part in enumerate(parts, start=1):
        if part.lower() in _PHOTO_FOLDERS:
            return os.sep.join(parts[:depth])
    return ''


def _photo_folders(names: list[str]) -> list[str]:
    """A folder counts only where other files, the masks, are next to it."""
    found = set(map(_photo_folder, names)) - {''}
    if not found:
        return []
    above_others: set[str] = set()
    for folder in {os.path.dirname(name) for name in names if not _photo_folder(name)}:
        parts = folder.split(os.sep)
        above_others.update(os.sep.join(parts[:depth]) for depth in range(len(parts) + 1))
    return sorted(folder for folder in found if os.path.dirname(folder) in above_others)


def _split_off_photos(names: list[str]) -> tuple[list[str], list[str]]:
    """The masks, and the photos that sit beside them."""
    photos = _photos_among(names)
    beside = set(photos.values())
    most_masks_have_one = len(photos) >= (len(names) - len(beside)) / 2
    if photos and most_masks_have_one:
        # A photo whose mask is missing is still a photo.
        mask_extensions = tuple({os.path.splitext(name)[1] for name in photos})
        beside.update(name for name in names if name.lower().endswith(_JPEG) and not name.endswith(mask_extensions))
    return [name for name in names if name not in beside], [name for name in names if name in beside]


def _pairs(mask_folder: str, masks: list[str], image_folder: str, images: list[str], suffix: str) -> list[Pair]:
    """Each mask, with its image if it has one. Then each other image, with the path that its mask would have."""
    if not masks or not images:
        return [Pair(os.path.join(mask_folder, name)) for name in masks]
    image_of, keys = _match(masks, images, suffix)
    pairs = []
    for name in masks:
        image_path = os.path.join(image_folder, image_of[name]) if name in image_of else None
        pairs.append(Pair(os.path.join(mask_folder, name), image_path))
    key_of = dict(zip(images, keys))
    mask_ending = suffix or '.png'
    if image_of:
        mask, image = next(iter(image_of.items()))
        mask_ending = mask[len(key_of[image]) :]
    paired = {key_of[image] for image in image_of.values()}
    for name in images:
        if key_of[name] not in paired:
            pairs.append(Pair(os.path.join(mask_folder, key_of[name] + mask_ending), os.path.join(image_folder, name)))
    return pairs


def _sort_files(names: Iterable[str], suffix: str) -> tuple[list[str], list[str]]:
    """The files that may be masks, and the others that the user may have taken for masks."""
    if suffix:
        return [name for name in names if name.endswith(suffix)], []
    pictures, others = [], []
    for name in names:
        if has_image_extension(name):
            pictures.append(name)
        elif os.path.basename(name).lower() not in _LITTER:
            others.append(name)
    return pictures, others


def _real_root(folder: str) -> str:
    return os.path.join(os.path.realpath(folder), '')


def list_folder(mask_folder: str, image_folder: str | None = None, suffix: str = '') -> Listing:
    """An image that has no mask is paired with the path that its mask would have."""
    unlisted: list[str] = []
    names, other_files = _sort_files(walk_files(mask_folder, unlisted), suffix)
    mask_root, image_root = _real_root(mask_folder), _real_root(image_folder or os.curdir)
    images_are_inside = image_folder is not None and image_root != mask_root and image_root.startswith(mask_root)
    photo_folders: list[str] = []
    if images_are_inside:
        names = [name for name in names if not (mask_root + name).startswith(image_root)]
    elif not suffix:
        photo_folders = _photo_folders(names)
    if photo_folders:
        skipped = set(photo_folders)
        names = [name for name in names if _photo_folder(name) not in skipped]
    masks, beside = _split_off_photos(names)
    if image_folder is None:
        pairs = _pairs(mask_folder, masks, mask_folder, beside, suffix)
        return Listing(pairs, len(beside), other_files, photo_folders, unlisted)
    mask_paths = {mask_root + name for name in masks}
    pictures = filter(has_image_extension, walk_files(image_folder, unlisted))
    images = [name for name in pictures if image_root + name not in mask_paths]
    return Listing(_pairs(mask_folder, masks, image_folder, images, suffix), 0, other_files, photo_folders, unlisted)
