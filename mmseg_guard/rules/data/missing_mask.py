"""A mask, or an image that a split file lists, does not exist.

## What goes wrong

mmseg lists the images, and makes each mask's name from them without looking at the disk. The run crashes when that
sample is loaded.

## How it is detected

Every path is opened. The finding gives the likely reason:

- another suffix, another letter case, or a folder that does not exist;
- a split file that mmseg reads wrongly: it has a byte order mark, blank lines, backslashes, or names with their suffix;
- an image such as `x.jpg.jpg`, for which mmseg 0.x looks for `x.png.png`.

Windows line ends are fine. A test split may have no labels at all. The finding is a warning where your own code runs
before the loader, or in its place, since that code may open other files.

## How to fix it

Follow the reason. `mmseg-guard fix` corrects a suffix, and writes a plain split file if every name in it has an image.
It never invents a mask.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import count
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.decode import ProblemKind
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.layout import built_in_loader_opens, likely_reason

_RESTORE = Remedy(
    'restore the files, or take their samples out of the dataset; an image with no object needs a mask of zeros'
)


@check(DatasetStats, 'that every image has a mask', rank=2)
def find_missing_files(stats: DatasetStats) -> Iterator[Finding]:
    masks = {pair: pair.mask for pair, problem in stats.bad_masks if problem.kind == ProblemKind.MISSING}
    images = {pair: pair.image or '' for pair, problem in stats.bad_images if problem.kind == ProblemKind.MISSING}
    # A sample that lacks both is named once, by its mask.
    files = tuple({**images, **masks}.values())
    if not files:
        if not any(pair.image for pair in stats.dataset.pairs or ()):
            raise Unknown('no image was listed')
        return
    how_many = f'{count(len(files), "sample")} of {stats.total:,} in {stats.dataset.key}'
    found, remedy = likely_reason(stats) or (how_many, _RESTORE)
    opens_mask = masks and built_in_loader_opens(stats, Role.LOAD_LABELS)
    opens_image = images and built_in_loader_opens(stats, Role.LOAD_IMAGE)
    if opens_mask or opens_image:
        severity, effect = ERROR, 'a FileNotFoundError when that sample is loaded'
    else:
        severity, effect = WARNING, 'a FileNotFoundError, unless your own code opens other files'
    yield Finding(
        'missing-mask',
        severity,
        'a mask does not exist' if masks else 'a listed image does not exist',
        remedy.words,
        files,
        remedy.keys,
        found=found,
        effect=effect,
        files_checked=stats.total,
        fix=remedy.fix,
        cause='mask' if masks else 'image',
    )
