"""Asking the user wherever the folders can be paired in more than one way."""

from __future__ import annotations

import collections
import os
from typing import Callable, Collection, Hashable, Iterable, Iterator, Sequence

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.questions import Question, Suggestion
from mmseg_guard.data.names import UNLABELLED, Content, is_for_instances, split_of, words_of
from mmseg_guard.init.files import Choices, DataFolder, path_parts
from mmseg_guard.init.flags import both_flags_for, flags_for
from mmseg_guard.init.looks import look_like_labels
from mmseg_guard.init.matching import MOST_RIVALS, ImageIndex, Match
from mmseg_guard.init.places import PictureFolder, in_two_splits, twin_keys

KeyOf = Callable[[Match], Hashable]


def _grouped(matches: Iterable[Match], key_of: KeyOf) -> list[list[Match]]:
    groups = collections.defaultdict(list)
    for match in matches:
        groups[key_of(match)].append(match)
    return list(groups.values())


def _own_words(folder: str, partner: str) -> frozenset[str]:
    """What marks a kind of folder in every split: `gt` for train/gt and for val_gt, beside their images."""
    own_parts = set(path_parts(folder)).difference(path_parts(partner))
    partners_parts = set(path_parts(partner)).difference(path_parts(folder))
    return frozenset(words_of(' '.join(own_parts))).difference(words_of(' '.join(partners_parts)))


def _mask_kind(match: Match) -> Hashable:
    image_folder, mask_folder = match.folders
    return _own_words(mask_folder, image_folder)


def _image_kind(match: Match) -> Hashable:
    return _own_words(*match.folders)


def _image_folder(match: Match) -> Hashable:
    return match.folders[0]


def _mask_folder(match: Match) -> Hashable:
    return match.folders[1]


def _telling_apart(groups: Sequence[Sequence[Match]], kind_of: KeyOf, folder_of: KeyOf) -> KeyOf:
    """By kind, one answer settles all splits. Where two rival folders are of one kind, each is a kind of its own."""
    if all(len(set(map(kind_of, rivals))) == len(set(map(folder_of, rivals))) for rivals in groups):
        return kind_of
    return folder_of


def _preferring(kind: Hashable, kind_of: KeyOf, groups: Sequence[Sequence[Match]]) -> list[Match]:
    """All matches but those of the folders that are rivals of this kind anywhere."""
    beaten: set[tuple[str, str]] = set()
    for rivals in groups:
        if kind in map(kind_of, rivals):
            beaten.update(match.folders for match in rivals if kind_of(match) != kind)
    return [match for rivals in groups for match in rivals if match.folders not in beaten]


def _preferring_format(chosen: Match, rivals: Sequence[Match], groups: Sequence[Sequence[Match]]) -> list[Match]:
    """All matches but those whose image has the extension of another of the ``rivals``."""
    beaten = {os.path.splitext(match.image)[1] for match in rivals} - {os.path.splitext(chosen.image)[1]}
    return [match for group in groups for match in group if not match.image.endswith(tuple(beaten))]


def _one_of_each(rivals: Sequence[Match], kind_of: KeyOf) -> list[Match]:
    return [group[0] for group in _grouped(rivals, kind_of)][:MOST_RIVALS]


def _ask_which_image(data: DataFolder, groups: Sequence[Sequence[Match]]) -> Question:
    rivals = max(groups, key=len)
    kind_of = _telling_apart(groups, _image_kind, _image_folder)
    in_one_folder = len(_one_of_each(rivals, kind_of)) == 1
    offered = rivals if in_one_folder else _one_of_each(rivals, kind_of)
    suggestions = []
    for match in offered:
        if in_one_folder:
            kept = _preferring_format(match, rivals, groups)
        else:
            kept = _preferring(kind_of(match), kind_of, groups)
        flags = flags_for(data, '--images', (other.image for other in kept), by_extension=in_one_folder)
        suggestions.append(Suggestion(f'its image is {data.path(match.image)}', flags))
    return Question(f'the mask {data.path(rivals[0].mask)} has the name of more than one image', suggestions)


def _ask_which_folder(data: DataFolder, groups: Sequence[Sequence[Match]]) -> Question:
    """As in DRIVE, which has vessels and the field of view."""
    kind_of = _telling_apart(groups, _mask_kind, _mask_folder)
    rivals = max((_one_of_each(group, kind_of) for group in groups), key=len)
    suggestions = []
    for match in rivals:
        kept = _preferring(kind_of(match), kind_of, groups)
        flags = flags_for(data, '--masks', (other.mask for other in kept))
        suggestions.append(Suggestion(f'{data.path(match.mask)} holds the classes', flags))
    return Question(f'{data.path(rivals[0].image)} has masks in more than one folder', suggestions)


def _ask_which_ending(data: DataFolder, groups: Sequence[Sequence[Match]]) -> Question:
    """As in Cityscapes, which has ids and colours, and in BUSI, which has a mask for each lesion."""
    rivals = max(groups, key=len)
    merging = Suggestion(
        'each shows other objects of the same classes, and they are to be merged', ['--assume', 'masks=merged']
    )
    single = [
        Suggestion(f'only the masks that end like {data.path(match.mask)} count', [f'--suffix={match.ending}'])
        for match in _one_of_each(rivals, lambda match: match.ending)
        if match.ending
    ]
    all_have_several = all(len(group) > 1 for group in groups)
    suggestions = [*single, merging] if all_have_several else [merging, *single]
    names = listing((os.path.basename(match.mask) for match in rivals), 3)
    return Question(f'{data.path(rivals[0].image)} has {count(len(rivals), "mask")}: {names}', suggestions)


def settle_rivals(data: DataFolder, matches: Sequence[Match], choices: Choices) -> list[Match]:
    """The matches to use. Each mask has one image, and each image one mask unless they are to be merged."""
    groups = []
    for rivals in _grouped(matches, lambda match: match.image):
        if any(match.is_sure for match in rivals):
            # --suffix=.png also takes a_left.png, but means a.png.
            meant = [match for match in rivals if choices.suffix and match.ending == choices.suffix]
            groups.append(meant or rivals)
    kept = [match for group in groups for match in group]
    by_mask = _grouped(kept, lambda match: match.mask)
    if len(by_mask) < len(kept):
        raise _ask_which_image(data, by_mask)
    if choices.assumed.get('masks') == 'merged':
        return kept
    if any(len(set(map(_mask_folder, group))) > 1 for group in groups):
        raise _ask_which_folder(data, groups)
    if len(groups) < len(kept):
        raise _ask_which_ending(data, groups)
    return kept


def ask_about_doubts(data: DataFolder, matches: Sequence[Match], doubts: Collection[tuple[str, str]]) -> None:
    """``doubts`` are folders of images, each with a folder of masks that may not be its own."""
    doubted = _grouped((match for match in matches if match.folders in doubts), lambda match: match.folders)
    if not doubted:
        return
    sure = [match for match in matches if match.folders not in doubts]
    suggestions = [Suggestion('all such files are pairs', both_flags_for(data, matches))]
    if sure:
        suggestions.append(Suggestion('they are not', both_flags_for(data, sure)))
    singled_out = doubted[:MOST_RIVALS] if len(doubted) > 1 else []
    for group in singled_out:
        image_folder, mask_folder = map(data.path, group[0].folders)
        condition = f'of these, only {image_folder} and {mask_folder} belong together'
        suggestions.append(Suggestion(condition, both_flags_for(data, [*sure, *group])))
    example = doubted[0][0]
    raise Question(
        f'{data.path(example.mask)} has the name of {data.path(example.image)}, '
        'but nothing else shows that their folders belong together',
        suggestions,
    )


def _may_be_the_images(rival: PictureFolder, used: str) -> bool:
    """A folder that is named for another split, or as unlabelled, only has the same names."""
    return split_of(rival.name) == split_of(used) and UNLABELLED.isdisjoint(words_of(rival.name))


def rival_images(data: DataFolder, folders: Sequence[PictureFolder], matches: Sequence[Match]) -> list[Match]:
    """The matches that an unused folder would give, where it stands in the place of a used one: raw/ beside inputs/."""
    used = {name for match in matches for name in match.folders}
    unused_twins = collections.defaultdict(list)
    for folder in folders:
        if folder.content is None and folder.name not in used and not look_like_labels(data, folder.pictures):
            for _, key in twin_keys(folder.name):
                unused_twins[key].append(folder)
    by_name = {folder.name: folder for folder in folders}
    found: list[Match] = []
    for image_folder, mask_folder in sorted({match.folders for match in matches if match.is_sure}):
        for position, key in twin_keys(image_folder):
            # A name that the masks have too is that of a scene, and says nothing of what the folder holds.
            if path_parts(image_folder)[position] not in path_parts(mask_folder):
                rivals = [twin for twin in unused_twins[key][:MOST_RIVALS] if _may_be_the_images(twin, image_folder)]
                found += _alike_in_names(rivals, [by_name[mask_folder]])
    return found


def _by_neighbour_key(folders: Sequence[PictureFolder]) -> dict[Hashable, list[PictureFolder]]:
    """A key is shared by folders whose paths differ in one name, and by a folder and those directly inside it."""
    index = collections.defaultdict(list)
    for folder in folders:
        as_parent = (tuple(path_parts(folder.name)), ())
        for key in [as_parent, *(key for _, key in twin_keys(folder.name))]:
            index[key].append(folder)
    return index


def _neighbourhoods(
    images: Sequence[PictureFolder], labels: Sequence[PictureFolder]
) -> Iterator[tuple[list[PictureFolder], list[PictureFolder]]]:
    images_at, labels_at = _by_neighbour_key(images), _by_neighbour_key(labels)
    return ((images_at[key], labels_at[key]) for key in labels_at if key in images_at)


def _alike_in_names(images: Sequence[PictureFolder], labels: Sequence[PictureFolder]) -> Iterator[Match]:
    """The matches of folders in which most names match."""
    sizes = {folder.name: len(folder.pictures) for folder in (*images, *labels)}
    index = ImageIndex(name for folder in images for name in folder.pictures)
    for folder in labels:
        sure = (match for match in index.match(folder.pictures) if match.is_sure)
        for group in _grouped(sure, lambda match: match.folders):
            image_folder, mask_folder = group[0].folders
            is_whole = 2 * len(group) > min(sizes[image_folder], sizes[mask_folder])
            if is_whole and not in_two_splits(image_folder, mask_folder):
                yield from group


def _holds_instances(folder: PictureFolder) -> bool:
    return folder.content is Content.EXTRAS and is_for_instances(
        os.sep.join(path_parts(folder.name)[folder.telling_part :])
    )


def _unused_labels(
    data: DataFolder, folders: Sequence[PictureFolder], matches: Sequence[Match], choices: Choices
) -> list[Match]:
    """The matches that the unused folders of labels would give."""
    used_images = {match.folders[0] for match in matches}
    used_masks = {match.folders[1] for match in matches}
    chosen = {os.path.dirname(name) for name in data.chosen(data.pictures, '--images', choices.images)}
    images, labels, instances = [], [], []
    for folder in folders:
        if folder.name in used_images or folder.name in chosen:
            images.append(folder)
        elif folder.name in used_masks:
            continue
        elif folder.content is Content.EXTRAS:
            if _holds_instances(folder):
                instances.append(folder)
        elif folder.content is Content.MASKS or look_like_labels(data, folder.pictures):
            labels.append(folder)
        elif not chosen:
            images.append(folder)
    found = [match for near in _neighbourhoods(images, labels) for match in _alike_in_names(*near)]
    # Beside masks of classes, those of instances are no question.
    bare_images = [folder for folder in images if folder.name not in used_images]
    found += [match for near in _neighbourhoods(bare_images, instances) for match in _alike_in_names(*near)]
    if not (found or matches):
        return list(_alike_in_names(images, labels + instances))
    return found


def ask_about_unused(
    data: DataFolder, folders: Sequence[PictureFolder], matches: Sequence[Match], choices: Choices
) -> None:
    """Raises ``Question`` if a folder that is not used looks like labels, and has the names of images near it."""
    found = _unused_labels(data, folders, matches, choices)
    if not found:
        return
    suggestions = []
    for group in _grouped(found, lambda match: (_image_kind(match), _mask_kind(match)))[:MOST_RIVALS]:
        relabelled = {match.folders[0] for match in group}
        others = [match for match in matches if match.folders[0] not in relabelled]
        condition = f'{data.path(group[0].mask)} holds the classes of {data.path(group[0].image)}'
        suggestions.append(Suggestion(condition, both_flags_for(data, [*others, *group])))
    image_folder, mask_folder = map(data.path, found[0].folders)
    if not matches:
        raise Question(
            'the names of the folders do not say which hold the images, and which their classes', suggestions
        )
    suggestions.append(Suggestion(f'{mask_folder} is not to be used', both_flags_for(data, matches)))
    raise Question(f'{mask_folder} looks like labels for {image_folder}, but its name does not say so', suggestions)
