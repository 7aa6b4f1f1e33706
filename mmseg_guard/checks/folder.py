"""Checking a folder of masks that no config describes."""

from __future__ import annotations

import os
from dataclasses import dataclass

from mmseg_guard.checks.init_command import init_command
from mmseg_guard.checks.options import Options
from mmseg_guard.checks.run import diagnose
from mmseg_guard.common.sampling import even_sample
from mmseg_guard.common.wording import command_line, count, listing, short_path
from mmseg_guard.core.dataset import DatasetSpec, Layout, Pair, Split
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.model import Head
from mmseg_guard.core.pipeline import LabelOp, LabelPath, OpKind
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.core.stored import MaskFacts
from mmseg_guard.data.folder import Listing, list_folder
from mmseg_guard.data.measure import measure_file
from mmseg_guard.data.polygon_files import ONLY_BOXES, PolygonFormat, beside_in_yolo, first_polygons, polygons_near
from mmseg_guard.errors import CannotRun

FOLDER = 'the folder'
_MOST_MASK_VALUES = 100


@dataclass(frozen=True)
class MaskFolder:
    """What the command line says about a folder."""

    masks: str
    num_classes: int
    images: str | None = None
    ignore_index: int = 255
    reduce_zero_label: bool = False
    suffix: str = ''

    def fix_command(self) -> str:
        words = ['--masks', self.masks, '--num-classes', str(self.num_classes)]
        if self.images:
            words += ['--images', self.images]
        if self.ignore_index != 255:
            words += ['--ignore-index', str(self.ignore_index)]
        if self.reduce_zero_label:
            words.append('--reduce-zero-label')
        if self.suffix:
            words += ['--suffix', self.suffix]
        masks, out = (os.path.join(os.path.realpath(path), '') for path in (self.masks, 'fixed'))
        # `fix` refuses a folder that overlaps the masks.
        if masks.startswith(out) or out.startswith(masks):
            out = short_path(min(masks, out, key=len).rstrip(os.sep) + '_fixed')
        else:
            out = 'fixed'
        return command_line('mmseg-guard', 'fix', *words, '--out', out)


def _is_photo(path: str) -> bool:
    facts = measure_file('mask', path)
    return isinstance(facts, MaskFacts) and (facts.storage.lossy or len(facts.values) > _MOST_MASK_VALUES)


def _refuse_polygons(folder: MaskFolder, found: Listing) -> None:
    """Where the labels are polygons, the only pictures are the photos."""
    images = folder.images or folder.masks
    inside = first_polygons((os.path.join(folder.masks, name) for name in found.other_files), images)
    polygons = inside or polygons_near(folder.masks, images)
    sample = [pair.mask for pair in even_sample(found.pairs, 5)]
    if not polygons:
        return
    # Masks may lie beside the polygons that they were drawn from. No mask has a file of YOLO's under its own name.
    labelled = polygons.format == PolygonFormat.YOLO and all(map(_has_yolo_labels, sample))
    if labelled or all(_is_photo(path) for path in sample if os.path.exists(path)):
        advice = f'mmseg needs masks. To draw them and write a config, run:\n  {init_command(polygons.folder)}'
        raise CannotRun(f'{folder.masks} holds no masks: {polygons}\n{ONLY_BOXES if polygons.only_boxes else advice}')


def _has_yolo_labels(picture: str) -> bool:
    folder, name = os.path.split(os.path.abspath(picture))
    labels = beside_in_yolo(folder, 'images', 'labels')
    return labels != folder and os.path.isfile(os.path.join(labels, os.path.splitext(name)[0] + '.txt'))


def read_folder(folder: MaskFolder, report: Report) -> RunSpec:
    for path in (folder.masks, folder.images):
        if path is not None and not os.path.isdir(path):
            raise CannotRun(f'{command_line(path)} {"is not a folder" if os.path.exists(path) else "does not exist"}')
    found = list_folder(folder.masks, folder.images, folder.suffix)
    if found.unlisted:
        raise CannotRun(f'cannot list {listing(found.unlisted, 3)}; check the permissions')
    _refuse_polygons(folder, found)
    if found.photo_folders:
        reason = 'taken to hold the images; if it holds masks, scan it on its own'
        report.note_skipped(listing((os.path.join(folder.masks, name) for name in found.photo_folders), 3), reason)
    if found.photos_beside:
        report.note_checked(f'{count(found.photos_beside, "file")} beside the masks, taken as their images')
    if folder.suffix:
        report.note_skipped(f'files that do not end in {folder.suffix}', 'left out by --suffix')
    if found.other_files:
        report.note_skipped(
            count(len(found.other_files), 'file'), f'no image extension ({listing(found.other_files, 3)})'
        )
    lonely = sum(pair.image is None for pair in found.pairs) if folder.images else 0
    if lonely:
        report.note_skipped(f'the sizes of {count(lonely, "mask")}', f'no image in {folder.images} has their name')
    return folder_spec(folder, found.pairs)


def folder_spec(folder: MaskFolder, pairs: list[Pair]) -> RunSpec:
    ops = (LabelOp(OpKind.REDUCE, name='--reduce-zero-label'),) if folder.reduce_zero_label else ()
    dataset = DatasetSpec(
        Split.ALL,
        FOLDER,
        reduces_zero=folder.reduce_zero_label,
        path=LabelPath(ops=ops),
        layout=Layout(mask_folder=folder.masks),
        pairs=pairs,
    )
    head = Head('', '', folder.num_classes, max(2, folder.num_classes), folder.ignore_index)
    return RunSpec(Framework(), (head,), (dataset,), fix_command=folder.fix_command())


def check_folder(folder: MaskFolder, options: Options) -> Report:
    report = Report()
    return diagnose(read_folder(folder, report), options, report)
