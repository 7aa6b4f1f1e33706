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


def _binarizing_advice(pool: MaskPool, groups: list[MaskGroup]) -> list[str]:
    """For white on black, a step can cut the noise as the files are loaded."""
    colors, datasets = [Stored(value).rgb for value in stored_pixels(groups)], datasets_of(groups)
    is_grey = all(max(color) - min(color) <= GREY_TOLERANCE for color in colors)
    inverted = (255, 255, 255) in datasets[0].palette[:1]
    if pool.contract.num_classes != 2 or pool.path.ops or inverted or not is_grey or max(map(max, colors)) <= 223:
        return []
    advice = pool.spec.framework.where_to_add("dict(type='BinarizeMask')", 'LoadAnnotations', datasets, [])
    imports = import_advice(pool.spec)
    return [f'{advice}\nand {imports}' if imports else advice]


@check(MaskPool, 'lossy mask formats', rank=10)
def find_lossy_masks(pool: MaskPool) -> Iterator[Finding]:
    cleaned = pool.path.has(OpKind.BINARIZE)
    groups = [c for c in pool.groups if c.storage.lossy and not (cleaned and c.state == MaskState.LABELS)]
    if not groups:
        return
    contract, pixels = pool.contract, stored_pixels(groups)
    formats = listing(sorted({'lossy WebP' if c.storage.format == 'WEBP' else 'JPEG' for c in groups}))
    advice = '\nor, best, '.join([*_binarizing_advice(pool, groups), _EXPORT])
    in_range = all(c.state == MaskState.LABELS and all(map(contract.allows, c.labels)) for c in groups)
    finding = Finding(
        'lossy-mask',
        ERROR,
        f'the masks are {formats}, whose compression invents label values',
        advice,
        found=f'{formats} content with {count(len(pixels), "distinct value")}: {shares_text(pixels, 4)}',
        expected=f'a lossless file with only {expected_text(contract)}',
        effect='no crash, but pixels along the edges train the wrong class' if in_range else CRASH,
        fix=RELABEL,
    )
    yield about_masks(finding, pool, groups, lambda group: _invented(group, pool), all_files=True)


def _invented(group: MaskGroup, pool: MaskPool) -> list[Value]:
    """All but the commonest values, one per class."""
    return [value for value, _ in group.pixels.most_common()[min(pool.contract.num_classes, len(group.pixels) - 1) :]]
