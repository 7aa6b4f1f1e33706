"""From a folder as it was downloaded to its samples, each with its split where the folder says so."""

from __future__ import annotations

import os

from mmseg_guard.common.wording import command_line, count, listing, short_path
from mmseg_guard.data.polygon_files import first_polygons
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import Choices, DataFolder, Export
from mmseg_guard.init.formats.polygons import find_polygons
from mmseg_guard.init.masks import by_folder, find_masks
from mmseg_guard.init.split_lists import apply_split_lists

# Annotations that we do not read, by the ending of their files.
_OTHER_FORMATS = {
    '.xml': 'XML files are not read; export masks or COCO JSON from your labelling tool.',
    '.json': "Its JSON files are neither labelme's nor COCO's; export masks or COCO JSON from your labelling tool.",
    '.yaml': 'YOLO labels are not read; export masks or COCO JSON from your labelling tool.',
    '.zip': 'Unpack its zip files first.',
}


def _nothing_found(data: DataFolder) -> CannotRun:
    folders = by_folder(data.pictures)
    lines = [f'found no image with a mask or with polygons in {data.root}']
    lines += [
        f'  {data.path(folder)}: {count(len(names), "picture")}, such as {names[0]}'
        for folder, names in list(folders.items())[:8]
    ]
    if len(folders) > 1:
        lines.append('Name the two folders with --images DIR and --masks DIR. A mask needs the name of its image.')
    else:
        lines.append('Give a folder that holds both the images and their labels.')
    lines += [advice for extension, advice in _OTHER_FORMATS.items() if data.ending_with(extension)][:1]
    return CannotRun('\n'.join(lines))


def _find_samples(data: DataFolder, choices: Choices) -> Export | None:
    json_files = data.ending_with('.json')
    if choices.masks:
        chosen = set(data.chosen(data.pictures + json_files, '--masks', choices.masks))
        polygons = find_polygons(data, [name for name in json_files if name in chosen], choices)
        return polygons or (find_masks(data, choices) if chosen.intersection(data.pictures) else None)
    masks = find_masks(data, choices)
    unused = first_polygons(map(data.path, json_files), data.root)
    if masks and unused:
        flag = command_line('--masks', short_path(os.path.dirname(unused.file) or os.curdir, data.root))
        masks.notes.append(f'used the masks, and not the {unused.format} files; for those, add {flag}')
    return masks or find_polygons(data, json_files, choices)


def find_export(data: DataFolder, choices: Choices) -> Export:
    export = _find_samples(data, choices)
    if export is None:
        raise _nothing_found(data)
    if not any(sample.split for sample in export.samples):
        apply_split_lists(data, export)
    for reason in dict.fromkeys(data.left_out.values()):
        paths = [data.path(name) for name, why in data.left_out.items() if why == reason]
        export.notes.append(f'left out {count(len(paths), "file")}: {reason} ({listing(paths, 2)})')
    return export
