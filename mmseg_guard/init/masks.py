"""Pairing images with masks. A pair needs a reason: its names match, in folders that correspond as wholes."""

from __future__ import annotations

import collections
import dataclasses
import os
from typing import Iterable, Sequence

from mmseg_guard.data.names import UNLABELLED, Content, split_of, word_split, words_of
from mmseg_guard.init import places
from mmseg_guard.init.doubts import ask_about_doubts, rival_images, settle_rivals
from mmseg_guard.init.files import Choices, DataFolder, Export, Sample, by_folder
from mmseg_guard.init.looks import look_like_labels
from mmseg_guard.init.matching import ImageIndex, Match, named_as_masks
from mmseg_guard.init.places import Partners, PictureFolder, Sides

_JPEG = ('.jpg', '.jpeg')
# By the answer to `--assume mask-number`: what a mask's number adds to its image's.
_STEPS = {None: 0, 'next': 1, 'previous': -1}


class _Pairing:
    """Gathers matches, from the closest correspondence of folders to the loosest."""

    def __init__(self, data: DataFolder, folders: Sequence[PictureFolder], choices: Choices) -> None:
        self._data, self._folders, self._choices = data, folders, choices
        self._chosen_images = data.chosen(data.pictures, '--images', choices.images)
        self._chosen_masks = data.chosen(data.names, '--masks', choices.masks)
        self._sides = places.sort_into_sides(folders, self._chosen_images, self._chosen_masks)
        self.matches: list[Match] = []
        # The pairs of folders that may or may not belong together.
        self.doubts: set[tuple[str, str]] = set()
        self._paired_images: set[str] = set()
        self._settled_masks: set[str] = set()
        # Masks that lie among images.
        self._masks_beside: set[str] = set()

    def run(self) -> None:
        choices, sides = self._choices, self._sides
        self._pair_named_beside()
        for partners in places.at_one_place(sides, lambda folder: folder.place):
            self._pair(partners)
            self._settle(partners)
        if choices.images or choices.masks:
            self._pair_all(places.at_one_place(self._unpaired(), lambda folder: folder.given_place))
        loose = places.one_within_the_other(Sides(sides.images, self._unpaired().masks))
        self._pair_all(map(self._without_labels, loose))
        if all(map(places.names_one_folder_each, sides, (choices.images, choices.masks))):
            self._pair_all(places.at_one_place(self._unpaired(), lambda folder: folder.below_given))
        self._pair_other_beside()
        if choices.images and choices.masks and not self.matches:
            self._pair(Partners(sides.images, sides.masks))
        self._add_labels_among_images()

    def _unpaired(self) -> Sides:
        images = [folder for folder in self._sides.images if folder.name not in self._paired_images]
        return Sides(images, [folder for folder in self._sides.masks if folder.name not in self._settled_masks])

    def _without_labels(self, partners: Partners) -> Partners:
        """A folder that nothing names may hold other labels as well as images."""
        images = [
            folder
            for folder in partners.images
            if folder.content or folder.given is not None or not look_like_labels(self._data, folder.pictures)
        ]
        return partners._replace(images=images)

    def _index(self, images: Iterable[str]) -> ImageIndex:
        return ImageIndex(images, _STEPS[self._choices.assumed.get('mask-number')])

    def _take(self, matches: Sequence[Match]) -> None:
        self.matches += matches
        for image_folder, mask_folder in (match.folders for match in matches if match.is_sure):
            self._paired_images.add(image_folder)
            self._settled_masks.add(mask_folder)

    def _settle(self, partners: Partners) -> None:
        """Masks that have a folder of images of their own are never paired elsewhere, whatever it lacks."""
        if any(folder.content is Content.IMAGES for folder in partners.images):
            self._settled_masks.update(folder.name for folder in partners.masks)

    def _pair_all(self, all_partners: Iterable[Partners]) -> None:
        had_masks = set(self._paired_images)
        for partners in all_partners:
            matches = self._pair(partners)
            if partners.is_loose and not (self._choices.images and self._choices.masks):
                self.doubts.update(_doubtful_folders(partners, matches, had_masks))

    def _pair(self, partners: Partners) -> list[Match]:
        images = (name for folder in partners.images for name in folder.pictures)
        index = self._index(name for name in images if name not in self._masks_beside)
        matches = []
        for folder in partners.masks:
            found = index.match(folder.pictures, self._choices.suffix)
            matches += [match for match in found if os.path.dirname(match.image) != folder.name]
        self._take(matches)
        return matches

    def _pair_beside(self, folder: PictureFolder, masks: Sequence[str]) -> None:
        """The folder's other pictures may be the images of these masks."""
        not_images = set(masks)
        images = [name for name in folder.pictures if name not in not_images and self._may_be_image(name)]
        matches = self._index(images).match(filter(self._may_be_mask, masks), self._choices.suffix)
        if any(match.is_sure for match in matches):
            self._masks_beside.update(masks)
            self._take(matches)

    def _may_be_image(self, name: str) -> bool:
        return not self._choices.images or name in self._chosen_images

    def _may_be_mask(self, name: str) -> bool:
        return not self._choices.masks or name in self._chosen_masks

    def _pair_named_beside(self) -> None:
        """``a.jpg`` beside ``a_mask.png``."""
        for folder in self._folders:
            if folder.content in (Content.IMAGES, None):
                self._pair_beside(folder, named_as_masks(folder.pictures))

    def _pair_other_beside(self) -> None:
        """In folders that are not used otherwise: ``a.jpg`` beside ``a.png``, and pairs in a folder named for masks."""
        used = {name for match in self.matches if match.is_sure for name in match.folders}
        with_own_masks = {os.path.dirname(name) for name in self._masks_beside}
        for folder in self._folders:
            if folder.name in used and folder.name not in with_own_masks:
                continue
            is_given = any(name in self._chosen_masks for name in folder.pictures)
            if folder.content is Content.EXTRAS and not is_given:
                continue
            if folder.content in (Content.MASKS, Content.EXTRAS):
                self._pair_beside(folder, named_as_masks(folder.pictures))
            others = [name for name in folder.pictures if name not in self._masks_beside]
            self._pair_beside(dataclasses.replace(folder, pictures=others), self._masks_by_format(others))

    def _add_labels_among_images(self) -> None:
        """An unused a_road.png beside a used a.png is a rival for its mask, if it looks like labels."""
        used = {name for match in self.matches for name in (match.image, match.mask)}
        images_in = by_folder({match.image for match in self.matches})
        for folder in self._folders:
            unused = [name for name in folder.pictures if name not in used and self._may_be_mask(name)]
            if not (unused and folder.name in images_in):
                continue
            by_ending = collections.defaultdict(list)
            for match in self._index(images_in[folder.name]).match(unused, self._choices.suffix):
                by_ending[match.ending].append(match._replace(is_sure=False))
            for matches in by_ending.values():
                if look_like_labels(self._data, [match.mask for match in matches]):
                    self.matches += matches

    def _masks_by_format(self, names: Sequence[str]) -> list[str]:
        """Of pictures in several formats, those that the flags or the pixels show to be masks."""
        if self._choices.masks and not all(map(self._may_be_mask, names)):
            return list(filter(self._may_be_mask, names))
        by_format = collections.defaultdict(list)
        for name in names:
            extension = os.path.splitext(name)[1].lower()
            by_format[_JPEG if extension in _JPEG else extension].append(name)
        if len(by_format) < 2:
            return []
        # Nobody saves the photos without loss and their masks as JPEG.
        by_format.pop(_JPEG, None)
        labels = (files for files in by_format.values() if look_like_labels(self._data, files) is not False)
        return [name for files in labels for name in files]


def _doubtful_folders(partners: Partners, matches: Sequence[Match], had_masks: set[str]) -> Iterable[tuple[str, str]]:
    """Folders that only lie within one another belong together if most names match, and nothing speaks against it."""
    folders = {folder.name: folder for folder in (*partners.images, *partners.masks)}
    shared = collections.Counter(match.folders for match in matches if match.is_sure)
    claimants = collections.Counter(mask_folder for _, mask_folder in shared)
    for (image_folder, mask_folder), pairs in shared.items():
        images, masks = folders[image_folder], folders[mask_folder]
        words = words_of(os.path.basename(image_folder))
        is_whole = 2 * pairs > min(len(images.pictures), len(masks.pictures))
        is_named = images.content is Content.IMAGES or any(map(word_split, words))
        is_one_of_several = claimants[mask_folder] > 1 and not is_named
        if image_folder in had_masks or is_one_of_several or not is_whole or UNLABELLED.intersection(words):
            yield image_folder, mask_folder


def _explain_left_out(data: DataFolder, folders: Sequence[PictureFolder], matches: Sequence[Match]) -> None:
    used = {name for match in matches for name in (match.image, match.mask)}
    image_folders = {match.folders[0] for match in matches}
    mask_folders = {match.folders[1] for match in matches}
    for folder in folders:
        if folder.name in image_folders and folder.name in mask_folders:
            reason = 'no image or mask of the same name is used'
        elif folder.name in image_folders:
            reason = 'an image with no mask'
        elif folder.name in mask_folders:
            reason = 'a mask with no image, or not the chosen one'
        elif folder.content is Content.EXTRAS:
            reason = 'named as a preview, a prediction or a mask of instances'
        else:
            reason = 'in a folder that is paired with no other'
        data.leave_out((name for name in folder.pictures if name not in used), reason)


def _sample_of(data: DataFolder, image: str, masks: Sequence[str]) -> Sample:
    """From names. Its split is the one that its folders name."""
    split = split_of(os.path.dirname(image)) or split_of(os.path.dirname(masks[0]))
    first, *others = map(data.path, masks)
    return Sample(data.path(image), first, split, more_masks=tuple(others))


def find_masks(data: DataFolder, folders: Sequence[PictureFolder], choices: Choices) -> list[Match]:
    """Empty if no picture is the mask of another. Raises ``Question`` where the folders can be read in several ways."""
    pairing = _Pairing(data, folders, choices)
    pairing.run()
    matches = pairing.matches
    if not choices.images:
        matches += rival_images(data, folders, matches)
    matches = settle_rivals(data, sorted(set(matches)), choices)
    ask_about_doubts(data, matches, pairing.doubts)
    return matches


def export_of(data: DataFolder, folders: Sequence[PictureFolder], matches: Sequence[Match]) -> Export:
    _explain_left_out(data, folders, matches)
    masks_of = collections.defaultdict(list)
    for match in matches:
        masks_of[match.image].append(match.mask)
    return Export([_sample_of(data, image, masks) for image, masks in masks_of.items()])
