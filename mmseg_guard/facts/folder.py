"""Finding the masks, and their images, in folders that no config describes."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from mmseg_guard.contract import Pair
from mmseg_guard.facts.pairing import has_image_extension, walk_files

_MASK_TAIL = re.compile(r'[_.-](masks?|labels?|lab|gt|seg|ann|anno|annotation|manual1?|1stHO)$', re.IGNORECASE)
_JPEG = ('.jpg', '.jpeg')
_LITTER = ('thumbs.db', 'desktop.ini')


class Listing(NamedTuple):
    pairs: list[Pair]
    # Files that were passed over: photos that sit beside their masks, and files with no image extension.
    photos_beside: int
    other_files: list[str]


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


def _match(masks: list[str], images: list[str]) -> dict[str, str]:
    """By mask, its image, under the naming that pairs the most."""
    mask_stems, image_stems = [_stem(name) for name in masks], [_stem(name) for name in images]
    mask_tail, image_tail = _shared_tail(mask_stems), _shared_tail(image_stems)
    namings = [
        (mask_stems, image_stems),
        ([_MASK_TAIL.sub('', stem) for stem in mask_stems], image_stems),
        (
            [stem[: len(stem) - len(mask_tail)] for stem in mask_stems],
            [stem[: len(stem) - len(image_tail)] for stem in image_stems],
        ),
    ]
    best: dict[str, str] = {}
    for mask_keys, image_keys in namings:
        image_of = dict(zip(image_keys, images))
        matched = {mask: image_of[key] for mask, key in zip(masks, mask_keys) if key in image_of}
        best = max(best, matched, key=len)
    return best


def list_folder(mask_folder: str, image_folder: str | None = None, suffix: str = '') -> Listing:
    """An image that has no mask is paired with the path that its mask would have."""
    names, other_files = [], []
    for name in walk_files(mask_folder):
        if name.endswith(suffix) if suffix else has_image_extension(name):
            names.append(name)
        elif os.path.basename(name).lower() not in _LITTER and not suffix:
            other_files.append(name)
    photos = _photos_among(names)
    beside = set(photos.values())
    if photos and 2 * len(photos) >= len(names) - len(beside):
        # A photo whose mask is missing is still a photo.
        mask_extensions = {os.path.splitext(name)[1] for name in photos}
        beside.update(
            name for name in names if name.lower().endswith(_JPEG) and not name.endswith(tuple(mask_extensions))
        )
    masks = [name for name in names if name not in beside]
    if image_folder is None:
        pairs = [
            Pair(os.path.join(mask_folder, name), os.path.join(mask_folder, photos[name]) if name in photos else None)
            for name in masks
        ]
        return Listing(pairs, len(beside), other_files)
    mask_paths = {os.path.abspath(os.path.join(mask_folder, name)) for name in masks}
    images = [
        name
        for name in walk_files(image_folder)
        if has_image_extension(name) and os.path.abspath(os.path.join(image_folder, name)) not in mask_paths
    ]
    image_of = _match(masks, images)
    pairs = [
        Pair(os.path.join(mask_folder, name), os.path.join(image_folder, image_of[name]) if name in image_of else None)
        for name in masks
    ]
    tail = next(
        (mask[len(_stem(image)) :] for mask, image in image_of.items() if mask.startswith(_stem(image))), '.png'
    )
    paired = set(image_of.values())
    lonely = [name for name in images if name not in paired] if masks else []
    pairs += [Pair(os.path.join(mask_folder, _stem(name) + tail), os.path.join(image_folder, name)) for name in lonely]
    return Listing(pairs, 0, other_files)
