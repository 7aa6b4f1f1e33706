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
from mmseg_guard.init.class_files import IGNORED, MOST_CLASSES
from mmseg_guard.init.contents import Contents
from mmseg_guard.rules.catalog import checks_for
from mmseg_guard.scan.description import ValueKind, describe, description_record, kind_of_values

# These judge the values by the class count, which here is only ours.
_NEED_A_COUNT = ('class-never-seen', 'one-based-labels', 'cityscapes-label-ids', 'ignored-class')
# That these found nothing proves nothing, since we chose a count that fits.
_PASS_BY_OUR_COUNT = (*_NEED_A_COUNT, 'label-out-of-range', 'ignore-index-mismatch', 'reduce-zero-label-mismatch')


class Description(NamedTuple):
    report: Report
    # Empty where no mask could be read.
    text: str
    record: dict[str, Any]
    next_step: str


def _next_step(folder: MaskFolder, pairs: list[Pair], kind: ValueKind) -> str:
    images = folder.images
    if not images and any(pair.image for pair in pairs):
        images = folder.masks
    root = dataset_root(folder.masks, images)
    flags = []
    if folder.suffix:
        flags.append(f'--suffix={folder.suffix}')
    if folder.reduce_zero_label:
        flags.append('--reduce-zero-label')
    if root:
        named = ['--images', folder.images, '--masks', folder.masks] if folder.images else []
        return f'next, to write a config for this dataset, run:\n  {init_command(root, *named, *flags)}'
    if kind.num_classes == MOST_CLASSES:
        return 'next, with DATA as the folder that holds the images too, run:\n  mmseg-guard init DATA --out run'
    if folder.ignore_index != IGNORED:
        flags += ['--ignore-index', str(folder.ignore_index)]
    again = command_line('mmseg-guard', 'scan', folder.masks, *flags, '--num-classes', str(kind.num_classes))
    return f'next, check the masks against your class count. If that is {kind.num_classes}, run:\n  {again}'


def _take_out_the_count(report: Report) -> None:
    """The class count was only ours, so nothing that rests on it may be reported, as a finding or as checked."""
    findings = []
    for finding in report.findings:
        if finding.code not in _NEED_A_COUNT:
            # What was expected of the values would quote that count.
            findings.append(dataclasses.replace(finding, expected='') if finding.examples else finding)
    report.findings = findings
    checks = [*checks_for(MaskPool), *checks_for(MeasuredRun)]
    unproven = {check.covers for check in checks if check.code in _PASS_BY_OUR_COUNT}
    report.checked = [what for what in report.checked if what not in unproven]
    report.note_skipped('whether the values fit your classes', 'add --num-classes N')


def describe_folder(folder: MaskFolder, options: Options) -> Description:
    """The ``num_classes`` of ``folder`` is not used."""
    report = Report()
    pairs = list(read_folder(folder, report).datasets[0].pairs or ())
    measured = options.progress(options.scan(ScanRequest(pairs, False)), len(pairs), 'masks')
    stored = Contents(item.mask for item in measured)
    kind = kind_of_values(stored, folder.ignore_index, folder.reduce_zero_label)
    spec = folder_spec(dataclasses.replace(folder, num_classes=kind.num_classes), pairs)
    diagnose(dataclasses.replace(spec, fix_command=''), options, report)
    _take_out_the_count(report)
    if not stored.pixels:
        return Description(report, '', {}, '')
    next_step = _next_step(folder, pairs, kind)
    return Description(report, describe(stored, kind), description_record(stored, kind), next_step)
