"""mmseg's cast to 8 bits changes the stored ids: they are above 255, negative or fractional.

## What goes wrong

`LoadAnnotations` casts every mask to uint8 without a check. 256 becomes 0, 300 becomes 44, 2.7 becomes 2. The result
may be out of range, or a valid but wrong class that trains in silence.

## How it is detected

The stored values are read before the cast and compared with what the cast makes of them. A 16-bit or float file that
holds small whole ids stays quiet. Where only -1 or the type's largest value lands on the ignore value 255, the run
works, and the finding is a warning.

## How to fix it

Save the masks as 8-bit PNG with ids from 0, and 255 for unlabelled pixels. `mmseg-guard fix` writes such files where
the values allow one reading (a GeoTIFF's no-data value), and with `--unsafe` where it must infer one. Otherwise
it asks. More than 255 classes need a loader of your own.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import listing, value_text
from mmseg_guard.core.edits import RELABEL
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.data.run_stats import MaskPool
from mmseg_guard.relabel.dataset import VOID_LEVELS
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.masks import about_masks, expected_text


@check(MaskPool, 'ids that do not fit 8 bits', rank=20)
def find_overflow(pool: MaskPool) -> Iterator[Finding]:
    groups = [group for group in pool.groups if group.wrapped]
    if not groups:
        return
    contract = pool.contract
    casts = {v: cast for group in groups for v, cast in group.wrapped.items() if not isinstance(v, tuple)}
    lost_foreground = contract.num_classes == 2 and not any(1 in group.labels for group in pool.labelled)
    harmless = contract.ignore_index == 255 and set(casts) <= set(VOID_LEVELS) and not lost_foreground
    advice = 'save the masks as 8-bit PNG, with ids from 0 and with 255 for unlabelled pixels'
    if contract.num_classes > 255:
        advice = f'LoadAnnotations cannot carry {contract.num_classes} classes: use a loader that keeps 16 bits'
    finding = Finding(
        'label-overflow',
        WARNING if harmless else ERROR,
        "the loader's cast to 8 bits changes stored ids",
        f'if these pixels are unlabelled, nothing is wrong; otherwise {advice}' if harmless else advice,
        found=listing((f'{value_text(value)} becomes {cast}' for value, cast in casts.items()), 6)
        + f', in {listing(sorted({f"{c.storage.bits}-bit {c.storage.format}" for c in groups}))}',
        expected=expected_text(contract),
        effect='no crash; these pixels are ignored' if harmless else 'wrong classes in silence, or a crash in the loss',
        fix=None if harmless or contract.num_classes > 255 else RELABEL,
    )
    yield about_masks(finding, pool, groups, lambda group: list(group.wrapped))
