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
from mmseg_guard.core.edits import RELABEL, Fix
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
    casts: dict[float, int] = {}
    for group in groups:
        casts.update({value: cast for value, cast in group.wrapped.items() if not isinstance(value, tuple)})
    changes = listing((f'{value_text(value)} becomes {cast}' for value, cast in casts.items()), 6)
    formats = listing(sorted({f'{group.storage.bits}-bit {group.storage.format}' for group in groups}))
    advice = 'save the masks as 8-bit PNG, with ids from 0 and with 255 for unlabelled pixels'
    fix: Fix | None = RELABEL
    if contract.num_classes > 255:
        advice = f'LoadAnnotations cannot carry {contract.num_classes} classes: use a loader that keeps 16 bits'
        fix = None
    lost_foreground = contract.num_classes == 2 and not any(1 in group.labels for group in pool.labelled)
    only_void_is_cast = contract.ignore_index == 255 and set(casts) <= set(VOID_LEVELS)
    if only_void_is_cast and not lost_foreground:
        severity, effect, fix = WARNING, 'no crash; these pixels are ignored', None
        advice = f'if these pixels are unlabelled, nothing is wrong; otherwise {advice}'
    else:
        severity, effect = ERROR, 'wrong classes in silence, or a crash in the loss'
    finding = Finding(
        'label-overflow',
        severity,
        "the loader's cast to 8 bits changes stored ids",
        advice,
        found=f'{changes}, in {formats}',
        expected=expected_text(contract),
        effect=effect,
        fix=fix,
    )
    yield about_masks(finding, pool, groups, lambda group: list(group.wrapped))
