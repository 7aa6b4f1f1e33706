"""Masks are stored as JPEG or lossy WebP, which invents values along every edge.

## What goes wrong

A mask of 0 and 255 comes back from JPEG with dozens of values. Most are out of range and crash the loss. With small
ids the invented values can stay in range, and then train the wrong class in silence.

## How it is detected

By the file's content, whatever its name. There is no finding once `BinarizeMask`, or a transform of your own, turns
the masks into clean labels.

## How to fix it

Best: export the masks again as PNG from the labelling tool. Renaming or converting the JPEG files keeps the noise.

For two classes, add `dict(type='BinarizeMask')` after `LoadAnnotations`. It cuts at 128; taking every non-zero pixel
would swell the foreground. `mmseg-guard fix --unsafe` writes PNG masks cut the same way, and snaps colour masks to
the nearest colour of the palette.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.values import Value
from mmseg_guard.common.wording import count, listing, shares_text
from mmseg_guard.core.edits import RELABEL
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.pipeline import OpKind
from mmseg_guard.data.groups import MaskGroup, stored_pixels
from mmseg_guard.data.run_stats import MaskPool
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.labels.ops import GREY_TOLERANCE
from mmseg_guard.labels.predict import MaskState
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.custom_imports import import_advice
from mmseg_guard.rules.shared.masks import CRASH, about_masks, datasets_of, expected_text

_EXPORT = 'export the masks again as PNG from your labelling tool; converting these files keeps the noise'
# White that went through lossy compression is still brighter than this.
_NEARLY_WHITE = 223


def _are_white_on_black(groups: list[MaskGroup]) -> bool:
    colors = [Stored(value).rgb for value in stored_pixels(groups)]
    is_grey = all(max(color) - min(color) <= GREY_TOLERANCE for color in colors)
    has_white = any(max(color) > _NEARLY_WHITE for color in colors)
    background_is_white = (255, 255, 255) in groups[0].dataset.palette[:1]
    return is_grey and has_white and not background_is_white


def _advice(pool: MaskPool, groups: list[MaskGroup]) -> str:
    """For white on black, a step can cut the noise as the files are loaded."""
    if pool.contract.num_classes != 2 or pool.path.ops or not _are_white_on_black(groups):
        return _EXPORT
    advice = pool.spec.framework.where_to_add("dict(type='BinarizeMask')", 'LoadAnnotations', datasets_of(groups), [])
    imports = import_advice(pool.spec)
    if imports:
        advice += f'\nand {imports}'
    return f'{advice}\nor, best, {_EXPORT}'


def _format_name(group: MaskGroup) -> str:
    return 'lossy WebP' if group.storage.format == 'WEBP' else 'JPEG'


@check(MaskPool, 'lossy mask formats', rank=10)
def find_lossy_masks(pool: MaskPool) -> Iterator[Finding]:
    groups = [group for group in pool.groups if group.storage.lossy]
    if pool.path.has(OpKind.BINARIZE):
        # The step has cut the noise from those that it gave labels.
        groups = [group for group in groups if group.state != MaskState.LABELS]
    if not groups:
        return
    contract, pixels = pool.contract, stored_pixels(groups)
    formats = listing(sorted(set(map(_format_name, groups))))
    in_range = all(group.state == MaskState.LABELS and all(map(contract.allows, group.labels)) for group in groups)
    finding = Finding(
        'lossy-mask',
        ERROR,
        f'the masks are {formats}, whose compression invents label values',
        _advice(pool, groups),
        found=f'{formats} content with {count(len(pixels), "distinct value")}: {shares_text(pixels, 4)}',
        expected=f'a lossless file with only {expected_text(contract)}',
        effect='no crash, but pixels along the edges train the wrong class' if in_range else CRASH,
        fix=RELABEL,
    )
    yield about_masks(finding, pool, groups, lambda group: _invented(group, pool), all_files=True)


def _invented(group: MaskGroup, pool: MaskPool) -> list[Value]:
    """All but the commonest values, one per class."""
    commonest_first = [value for value, _ in group.pixels.most_common()]
    meant = min(pool.contract.num_classes, len(commonest_first) - 1)
    return commonest_first[meant:]
