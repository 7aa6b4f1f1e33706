"""Checking a folder of masks that no config describes."""

from __future__ import annotations

import os
from dataclasses import dataclass

from mmseg_guard.contract import Head, LabelPath, Layout, Setup, Source, Stage
from mmseg_guard.diagnose import Options, diagnose
from mmseg_guard.errors import CannotRun
from mmseg_guard.facts.folder import list_folder
from mmseg_guard.findings import Report
from mmseg_guard.wording import command_line, count, listing

FOLDER = 'the folder'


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
        words += ['--ignore-index', str(self.ignore_index)] * (self.ignore_index != 255)
        words += ['--reduce-zero-label'] * self.reduce_zero_label + ['--suffix', self.suffix] * bool(self.suffix)
        return command_line('mmseg-guard', 'fix', *words, '--out', 'fixed')


def read_folder(folder: MaskFolder, report: Report) -> Setup:
    for path in filter(None, (folder.masks, folder.images)):
        if not os.path.isdir(path):
            raise CannotRun(f'{path} is not a folder')
        os.listdir(path)
    found = list_folder(folder.masks, folder.images, folder.suffix)
    if found.photos_beside:
        report.note_checked(f'{count(found.photos_beside, "file")} beside the masks, taken as their images')
    if found.other_files:
        report.note_skipped(
            count(len(found.other_files), 'file'), f'no image extension ({listing(found.other_files, 3)})'
        )
    lonely = sum(pair.image is None for pair in found.pairs) if folder.images else 0
    if lonely:
        report.note_skipped(f'the sizes of {count(lonely, "mask")}', f'no image in {folder.images} has their name')
    stages = (Stage('reduce', name='--reduce-zero-label'),) * folder.reduce_zero_label
    source = Source(
        'all',
        FOLDER,
        reduces_zero=folder.reduce_zero_label,
        path=LabelPath(stages=stages),
        layout=Layout(mask_folder=folder.masks),
        pairs=found.pairs,
    )
    head = Head('', '', folder.num_classes, max(2, folder.num_classes), folder.ignore_index)
    return Setup(None, (head,), (source,), fix_command=folder.fix_command())


def check_folder(folder: MaskFolder, options: Options) -> Report:
    report = Report()
    return diagnose(read_folder(folder, report), options, report)
