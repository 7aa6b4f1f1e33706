"""`scan` with no class count: say what the masks hold, and report only what is wrong for any count."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

from mmseg_guard.checks.folder import MaskFolder, folder_spec, read_folder
from mmseg_guard.checks.init_command import dataset_root, init_command
from mmseg_guard.checks.options import Options
from mmseg_guard.checks.run import diagnose
from mmseg_guard.common.wording import command_line
from mmseg_guard.core.dataset import Pair
from mmseg_guard.core.report import Report
from mmseg_guard.data.run_stats import MaskPool, MeasuredRun
from mmseg_guard.data.scan import ScanRequest
from mmseg_guard.init.contents import Contents
from mmseg_guard.rules.catalog import checks_for
from mmseg_guard.scan.description import Reading, describe, description_record, reading_of

# These judge the values by the class count, which here is only ours.
_NEED_A_COUNT = ('class-never-seen', 'one-based-labels', 'cityscapes-label-ids', 'ignored-class')


class Description(NamedTuple):
    report: Report
    # Empty where no mask could be read.
    text: str
    record: dict[str, Any]
    next_step: str


def _next_step(folder: MaskFolder, pairs: list[Pair], reading: Reading) -> str:
    has_images = any(pair.image for pair in pairs)
    root = dataset_root(folder.masks, folder.images or (folder.masks if has_images else None))
    flags = [f'--suffix={folder.suffix}'] if folder.suffix else []
    flags += ['--reduce-zero-label'] if folder.reduce_zero_label else []
    if root:
        named = ['--images', folder.images, '--masks', folder.masks] if folder.images else []
        return f'next, to write a config for this dataset, run:\n  {init_command(root, *named, *flags)}'
    if reading.num_classes == 255:
        return 'next, with DATA as the folder that holds the images too, run:\n  mmseg-guard init DATA --out run'
    flags += ['--ignore-index', str(folder.ignore_index)] if folder.ignore_index != 255 else []
    again = command_line('mmseg-guard', 'scan', folder.masks, *flags, '--num-classes', str(reading.num_classes))
    return f'next, check the masks against your class count. If that is {reading.num_classes}, run:\n  {again}'


def describe_folder(folder: MaskFolder, options: Options) -> Description:
    """The ``num_classes`` of ``folder`` is not used."""
    report = Report()
    pairs = list(read_folder(folder, report).datasets[0].pairs or ())
    measured = options.progress(options.scan(ScanRequest(pairs, False)), len(pairs), 'masks')
    stored = Contents(item.mask for item in measured)
    reading = reading_of(stored, folder.ignore_index, folder.reduce_zero_label)
    spec = folder_spec(dataclasses.replace(folder, num_classes=reading.num_classes), pairs)
    diagnose(dataclasses.replace(spec, fix_command=''), options, report)
    report.findings = [
        # What was expected of the values would quote that count.
        dataclasses.replace(finding, expected='') if finding.examples else finding
        for finding in report.findings
        if finding.code not in _NEED_A_COUNT
    ]
    vouching = (*_NEED_A_COUNT, 'label-out-of-range', 'ignore-index-mismatch', 'reduce-zero-label-mismatch')
    vacuous = {entry.covers for kind in (MaskPool, MeasuredRun) for entry in checks_for(kind) if entry.code in vouching}
    report.checked = [what for what in report.checked if what not in vacuous]
    report.note_skipped('whether the values fit your classes', 'add --num-classes N')
    if not stored.pixels:
        return Description(report, '', {}, '')
    return Description(
        report, describe(stored, reading), description_record(stored, reading), _next_step(folder, pairs, reading)
    )
