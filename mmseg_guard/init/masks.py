"""Finding the images and their masks in folders of any common layout."""

from __future__ import annotations

import collections
import os
from typing import Iterable, Mapping, Sequence

from mmseg_guard.common.wording import command_line, count, listing
from mmseg_guard.data.names import Content, folder_content, likeness, split_of
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import Choices, DataFolder, Export, Sample
from mmseg_guard.init.matching import Match, match_in_one_folder, match_names

# A folder of masks is compared with this many folders of images, those whose paths are most like its own.
_MOST_CANDIDATES = 8


def by_folder(names: Iterable[str]) -> dict[str, list[str]]:
    folders: dict[str, list[str]] = {}
    for name in names:
        folder, file_name = os.path.split(name)
        folders.setdefault(folder, []).append(file_name)
    return folders


def _placed(matches: Iterable[Match], image_folder: str, mask_folder: str) -> list[Match]:
    return [
        Match(os.path.join(image_folder, image), os.path.join(mask_folder, mask), ending)
        for image, mask, ending in matches
    ]


def _match_folder(
    data: DataFolder, mask_folder: str, masks: Sequence[str], image_folders: Mapping[str, Sequence[str]]
) -> list[Match]:
    """Of the folders whose files have these names, the one whose path is most like the masks' holds the images."""
    ranks = {
        folder: (*likeness(folder, mask_folder), folder_content(folder) is Content.IMAGES)
        for folder in image_folders
        if folder != mask_folder
    }
    nearest = sorted((folder for folder in ranks if ranks[folder][0]), key=ranks.__getitem__, reverse=True)
    matched = {folder: match_names(image_folders[folder], masks) for folder in nearest[:_MOST_CANDIDATES]}
    found: list[Match] = []
    # Several folders may share one folder of masks, as images/train and images/val do.
    owner: dict[str, str] = {}
    for folder, matches in matched.items():
        rivals = {owner[match.mask] for match in matches if match.mask in owner}
        tied = [rival for rival in rivals if ranks[rival] == ranks[folder]]
        if tied:
            raise CannotRun(
                f'the masks in {data.path(mask_folder)} have the names of the images in {data.path(tied[0])}, '
                f'and of those in {data.path(folder)}\nChoose one, as in: --images {command_line(tied[0] or os.curdir)}'
            )
        if not rivals:
            owner.update((match.mask, folder) for match in matches)
            found += _placed(matches, folder, mask_folder)
    return found


def _match_folders(data: DataFolder, choices: Choices) -> list[Match]:
    content = {folder: folder_content(folder) for folder in by_folder(data.pictures)}

    def holding(*wanted: Content | None) -> list[str]:
        return [name for name in data.pictures if content[os.path.dirname(name)] in wanted]

    images = data.chosen(data.pictures, '--images', choices.images)
    masks = data.chosen(data.pictures, '--masks', choices.masks) or holding(Content.MASKS)
    if choices.images and not choices.masks:
        masks = sorted(set(masks or holding(None)) - set(images))
    image_folders = by_folder(images or sorted(set(holding(Content.IMAGES, None)) - set(masks)))
    found = []
    for folder, names in by_folder(masks).items():
        found += _match_folder(data, folder, names, image_folders)
    paired = {os.path.dirname(name) for match in found for name in match[:2]}
    together = masks if choices.masks else images or holding(Content.IMAGES, Content.MASKS, None)
    for folder, names in by_folder(together).items():
        if folder not in paired:
            found += _placed(match_in_one_folder(names), folder, folder)
    return [match for match in found if match.mask.endswith(choices.suffix)]


def _refuse_rivals(data: DataFolder, matches: Sequence[Match]) -> None:
    """An image with two masks: Cityscapes has ids and colours, and DRIVE has vessels and the field of view."""
    masks_of = collections.defaultdict(list)
    for match in matches:
        masks_of[match.image].append(match)
    rivals = max(masks_of.values(), key=len)
    if len(rivals) == 1:
        return
    folders = [os.path.dirname(match.mask).split(os.sep) for match in rivals]
    own_names = [next((part for part in parts if any(part not in other for other in folders)), '') for parts in folders]
    flags = [
        command_line('--masks', name) if name else command_line(f'--suffix={match.ending}')
        for name, match in zip(own_names, rivals)
    ]
    lines = [f'  {flag}    for {data.path(match.mask)}' for flag, match in zip(flags, rivals)]
    heading = f'{data.path(rivals[0].image)} has {len(rivals)} masks. Choose the one that holds the classes, and add:'
    raise CannotRun('\n'.join([heading, *lines[:8]]))


def _left_out(data: DataFolder, matches: Sequence[Match], choices: Choices) -> list[str]:
    used = {name for match in matches for name in match[:2]}
    image_folders, mask_folders = ({os.path.dirname(match[side]) for match in matches} for side in (0, 1))
    reasons = collections.defaultdict(list)
    for name in data.pictures:
        folder = os.path.dirname(name)
        if name in used or (choices.suffix and folder in mask_folders - image_folders):
            continue
        if folder in image_folders or folder in mask_folders:
            reasons['no image or mask has the same name'].append(data.path(name))
        elif folder_content(folder) is not Content.EXTRAS:
            reasons['in a folder that is not used'].append(data.path(name))
    return [f'left out {count(len(paths), "file")}, {why}: {listing(paths, 2)}' for why, paths in reasons.items()]


def find_masks(data: DataFolder, choices: Choices) -> Export | None:
    """None if no picture is the mask of another."""
    matches = sorted(_match_folders(data, choices))
    if not matches:
        return None
    _refuse_rivals(data, matches)
    samples = [
        Sample(
            data.path(match.image),
            data.path(match.mask),
            split_of(os.path.dirname(match.image)) or split_of(os.path.dirname(match.mask)),
        )
        for match in matches
    ]
    return Export(samples, notes=_left_out(data, matches, choices))
