"""Lists with a column of images and a column of masks."""

from __future__ import annotations

import collections
import os
import re
from typing import Iterator, Mapping, NamedTuple, Sequence

from mmseg_guard.core.questions import Assumptions
from mmseg_guard.data.names import Content, folder_content, stem_of
from mmseg_guard.data.pairing import has_image_extension
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.doubts import settle_rivals
from mmseg_guard.init.files import Choices, DataFolder, path_parts
from mmseg_guard.init.lists import LIST_EXTENSIONS, Finder, cells_of, list_split, read_lines
from mmseg_guard.init.looks import holds_photos, look_like_labels
from mmseg_guard.init.matching import MOST_RIVALS, Match

# A list of a million pairs is smaller. A larger file is a table of something else.
_LARGEST_LIST_BYTES = 2**27


class ListedPair(NamedTuple):
    image: str
    # The other pictures on its line. Empty if none of them exists.
    masks: Sequence[str]
    list_name: str


def _picture_rows(data: DataFolder, name: str) -> list[list[str]]:
    """The lines that name two pictures or more. In a split's list, two bare names count too."""
    path = data.path(name)
    try:
        is_list = os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_LIST_BYTES
        lines = read_lines(path) if is_list else []
    except (OSError, UnicodeDecodeError):
        return []
    rows = []
    for line in lines:
        pictures = list(filter(has_image_extension, cells_of(line)))
        bare_names = re.split(r'[\s,;]+', line)
        if len(pictures) > 1:
            rows.append(pictures)
        elif not pictures and len(bare_names) == 2 and list_split(name):
            rows.append(bare_names)
    return rows


def _narrowed(names: Sequence[str], near: str, masks_wanted: bool) -> str | None:
    """A bare name may fit an image and a mask, or files of several sets, each with a list of its own."""
    if len(names) > 2 * MOST_RIVALS:
        return None
    if len(names) > 1:
        names = [name for name in names if (folder_content(os.path.dirname(name)) is Content.MASKS) == masks_wanted]
    if len(names) > 1:
        names = [name for name in names if name.startswith(os.path.join(near, ''))]
    return names[0] if len(names) == 1 else None


def _masks_come_first(data: DataFolder, columns: Sequence[Sequence[Sequence[str]]]) -> bool:
    """By the folders in which the first column differs from the last. A folder that both have tells nothing."""
    sure = [(first[0], last[0]) for first, last in zip(columns[0], columns[-1]) if len(first) == len(last) == 1]
    if not sure:
        return False
    first_folders, last_folders = (path_parts(os.path.dirname(name)) for name in sure[0])
    content = folder_content(os.sep.join(name for name in first_folders if name not in last_folders))
    if content:
        return content is Content.MASKS
    firsts, lasts = zip(*sure)
    return bool(look_like_labels(data, firsts)) and holds_photos(data, lasts)


def _pairs_of(data: DataFolder, list_name: str, rows: Sequence[Sequence[str]], finder: Finder) -> list[ListedPair]:
    near = os.path.dirname(list_name)
    columns = [finder.find_all(column, near) for column in zip(*rows)]
    if _masks_come_first(data, columns):
        columns.reverse()
    pairs = []
    for images, *others in zip(*columns):
        image = _narrowed(images, near, masks_wanted=False)
        masks = [_narrowed(names, near, masks_wanted=True) for names in others]
        if image:
            pairs.append(ListedPair(image, [mask for mask in masks if mask and mask != image], list_name))
    # The second column of another table repeats a few names, or names images that also stand in the first.
    masks_named = {pair.masks[-1] for pair in pairs if pair.masks} - {pair.image for pair in pairs}
    return pairs if 2 * len(masks_named) > len(pairs) else []


def listed_pairs(data: DataFolder) -> list[ListedPair]:
    """From every list that has a column of images and a column of masks."""
    tables = {name: _picture_rows(data, name) for name in data.ending_with(*LIST_EXTENSIONS)}
    if not any(tables.values()):
        return []
    finder = Finder(data.pictures)
    return [pair for name, rows in tables.items() if rows for pair in _pairs_of(data, name, rows, finder)]


def _unlisted_labels(data: DataFolder, mask_of: Mapping[str, str]) -> Iterator[Match]:
    """As a_mask_1.png beside the listed a_mask.png, unless it is the mask of an image a_1."""
    image_of = {stem_of(mask): image for image, mask in mask_of.items()}
    stems = set(map(stem_of, data.pictures))
    for name in sorted(set(data.pictures) - {*mask_of, *mask_of.values()}):
        numbered = re.fullmatch(r'(.*)([_\- ]\d+)', stem_of(name))
        image = numbered and image_of.get(numbered[1])
        if numbered and image and stem_of(image) + numbered[2] not in stems:
            yield Match(image, name, name[len(numbered[1]) :])


def matches_of(data: DataFolder, pairs: Sequence[ListedPair], choices: Choices) -> list[Match]:
    """The last column holds the masks."""
    data.lists.update(pair.list_name for pair in pairs)
    mask_of: dict[str, str] = {}
    for pair in pairs:
        if pair.masks and mask_of.setdefault(pair.image, pair.masks[-1]) != pair.masks[-1]:
            masks = f'{data.path(mask_of[pair.image])} and {data.path(pair.masks[-1])}'
            raise CannotRun(
                f'the lists give {data.path(pair.image)} two masks, {masks}\n'
                f'Correct {data.path(pair.list_name)}, or move it out of the dataset.'
            )
    listed = [Match(image, mask, os.path.splitext(mask)[1]) for image, mask in sorted(mask_of.items())]
    unlisted = list(_unlisted_labels(data, mask_of))
    if not unlisted:
        return listed
    return settle_rivals(data, listed + unlisted, choices)


def follows_lists(
    data: DataFolder, pairs: Sequence[ListedPair], matches: Sequence[Match], assumed: Assumptions
) -> bool:
    """Whether the lists are to give the pairs, in place of the names. Raises ``Question`` where the two disagree."""
    masks_of = collections.defaultdict(set)
    for match in matches:
        masks_of[match.image].add(match.mask)
    for pair in pairs:
        by_name = masks_of[pair.image]
        if by_name.intersection(pair.masks) or not (by_name or pair.masks):
            continue
        listed = data.path(pair.masks[-1]) if pair.masks else 'a mask that does not exist'
        named = data.path(min(by_name)) if by_name else 'none'
        problem = (
            f'{data.path(pair.list_name)} pairs {data.path(pair.image)} with {listed}, '
            f'but the mask of that name is {named}'
        )
        conditions = {'listed': 'the list is right', 'names': "the files' names are right"}
        return assumed.choose('pairs', problem, conditions) == 'listed'
    return False
