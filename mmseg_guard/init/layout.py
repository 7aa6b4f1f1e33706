"""From a folder as it was downloaded to its samples, each with its split where the folder says so."""

from __future__ import annotations

import collections
import os
from typing import Iterator, Sequence

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import VAL
from mmseg_guard.core.questions import Question, Suggestion
from mmseg_guard.data.polygon_files import polygon_format
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.doubts import ask_about_unused
from mmseg_guard.init.files import Choices, DataFolder, Export, Sample, by_folder
from mmseg_guard.init.flags import flags_for
from mmseg_guard.init.formats.polygons import find_polygons
from mmseg_guard.init.formats.yolo import label_files
from mmseg_guard.init.groups import is_for_augmented
from mmseg_guard.init.masks import export_of, find_masks
from mmseg_guard.init.matching import Match
from mmseg_guard.init.pair_lists import follows_lists, listed_pairs, matches_of
from mmseg_guard.init.places import PictureFolder, read_folders
from mmseg_guard.init.split_lists import apply_split_lists

# Annotations that we do not read, by the ending of their files.
_OTHER_FORMATS = {
    '.xml': 'XML files are not read; export masks or COCO JSON from your labelling tool.',
    '.json': "Its JSON files are neither labelme's nor COCO's; export masks or COCO JSON from your labelling tool.",
    '.yaml': "YOLO's labels are read from labels/, beside a folder named images/.",
    '.mat': 'MATLAB files are not read; save each mask as a PNG file.',
    '.zip': 'Unpack its zip files first.',
}
_FOLDERS_SHOWN = 8


def _nothing_found(data: DataFolder) -> CannotRun:
    folders = by_folder(data.pictures)
    lines = [f'found no image with a mask or with polygons in {data.root}']
    for folder, names in list(folders.items())[:_FOLDERS_SHOWN]:
        lines.append(f'  {data.path(folder)}: {count(len(names), "picture")}, such as {os.path.basename(names[0])}')
    if len(folders) > 1:
        lines.append('Name the two folders with --images DIR and --masks DIR. A mask needs the name of its image.')
    else:
        lines.append('Give a folder that holds both the images and their labels.')
    advice = [advice for extension, advice in _OTHER_FORMATS.items() if data.ending_with(extension)]
    return CannotRun('\n'.join(lines + advice[:1]))


def _masks_or_polygons(data: DataFolder, matches: Sequence[Match], polygon_file: str) -> Question:
    mask_flags = flags_for(data, '--masks', (match.mask for match in matches))
    return Question(
        f'{data.root} holds both masks and polygons',
        [
            Suggestion(f'masks such as {data.path(matches[0].mask)} are the labels', mask_flags),
            Suggestion(
                f'polygons such as {data.path(polygon_file)} are', ['--masks', '*' + os.path.splitext(polygon_file)[1]]
            ),
        ],
    )


def _match_masks(data: DataFolder, folders: Sequence[PictureFolder], choices: Choices) -> list[Match]:
    """By the files' names, or by a list of pairs."""
    listed = listed_pairs(data)
    if listed and choices.assumed.get('pairs') == 'listed':
        return matches_of(data, listed, choices)
    matches = find_masks(data, folders, choices)
    if choices.masks:
        # What the lists say of other masks is no longer in question.
        chosen = data.chosen(data.names, '--masks', choices.masks)
        listed = [pair for pair in listed if any(mask in chosen for mask in pair.masks)]
    if listed and (not matches or follows_lists(data, listed, matches, choices.assumed)):
        return matches_of(data, listed, choices)
    return matches


def _find_samples(data: DataFolder, choices: Choices) -> Export | None:
    annotations = data.ending_with('.json', '.txt')
    if choices.masks:
        chosen = data.chosen(data.pictures + annotations, '--masks', choices.masks)
        annotations = [name for name in annotations if name in chosen]
        polygons = find_polygons(data, annotations, choices)
        if polygons:
            return polygons
    folders = read_folders(data)
    matches = _match_masks(data, folders, choices)
    if not (matches or choices.masks):
        polygons = find_polygons(data, annotations, choices)
        if polygons:
            return polygons
    if not (matches and choices.masks):
        ask_about_unused(data, folders, matches, choices)
    if not matches:
        return None
    candidates = [*(name for name in annotations if name.lower().endswith('.json')), *label_files(data, annotations)]
    polygon_file = next((name for name in candidates if polygon_format(data.path(name))), None)
    if polygon_file and not choices.masks:
        raise _masks_or_polygons(data, matches, polygon_file)
    return export_of(data, folders, matches)


def _without_augmented(data: DataFolder, samples: list[Sample]) -> list[Sample]:
    """Nothing says which original each copy in a folder such as aug/ has, so a new split would leak through them."""
    if any(sample.split == VAL for sample in samples):
        return samples
    augmented = {data.path(name) for name in data.pictures if is_for_augmented(os.path.dirname(name))}
    return [sample for sample in samples if sample.image not in augmented] or samples


def _leave_out_unused(data: DataFolder, export: Export, reason: str) -> None:
    used = set(export.paths())
    data.leave_out((name for name in data.pictures if data.path(name) not in used), reason)


def _left_out_notes(data: DataFolder) -> Iterator[str]:
    paths_by_reason = collections.defaultdict(list)
    for name, reason in data.left_out.items():
        paths_by_reason[reason].append(data.path(name))
    for reason, paths in paths_by_reason.items():
        yield f'left out {count(len(paths), "file")}: {reason} ({listing(paths, 2)})'


def find_export(data: DataFolder, choices: Choices) -> Export:
    """Afterwards each picture is in a sample, or has its reason in ``data.left_out``."""
    export = _find_samples(data, choices)
    if export is None:
        raise _nothing_found(data)
    _leave_out_unused(data, export, 'no annotation names it')
    apply_split_lists(data, export, choices.assumed)
    _leave_out_unused(data, export, 'no split file lists it')
    export.samples = _without_augmented(data, export.samples)
    _leave_out_unused(data, export, 'augmented copies would leak into the new validation split')
    export.notes += _left_out_notes(data)
    return export
