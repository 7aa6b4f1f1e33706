"""A label is neither a class nor the ignore value.

## What goes wrong

The loss uses each label as an index. On a CPU a bad one raises `Target N is out of bounds`. On a GPU it is a
device-side assert, or, up to torch 2.2, an illegal memory access or silent garbage. The traceback points at a later
line, such as `accuracy` or `loss.item()`. One stray pixel is enough, and it may be hours before that sample is loaded.

## How it is detected

Every stored value is followed through the decoder, the 8-bit cast, `reduce_zero_label`, the class subset and our own
transforms. The hook checks each batch as well, and then names the step that made the value. This code is used when no
more specific cause fits. The help lists the ways to read the values, the likeliest first, each with its command.

## How to fix it

| The values are | Remedy | Answer for `mmseg-guard fix` |
|---|---|---|
| A stray or a void id | Correct the file, or map the id to the ignore value with `RemapLabels` | `--map 11=ignore` |
| One class more than the model has | Raise `num_classes` on every head; the background counts | `--num-classes 12` |
| Ids 1..N with 0 for unlabelled | Set `reduce_zero_label=True` | `--reduce-zero-label` |
| Display values (0/127), or the brightness of colours | Map them to ids with `RemapLabels` | `--map 127=1` |

Where the values leave only one reading, `mmseg-guard fix --unsafe` needs no answer.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import pixels_text
from mmseg_guard.core.edits import RELABEL
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.data.run_stats import MaskPool
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.masks import (
    CRASH,
    about_masks,
    are_only_scored,
    expected_text,
    illegal_labels,
    origin_text,
    refusals,
)
from mmseg_guard.rules.strays import OUT_OF_RANGE


@check(MaskPool, 'label range', rank=60, symptom_of=['reduce-zero-label-mismatch'])
def find_labels_out_of_range(pool: MaskPool) -> Iterator[Finding]:
    yield from refusals(pool, 'label-out-of-range')
    contract, groups = pool.contract, pool.offenders
    if not groups:
        return
    illegal = illegal_labels(pool, groups)
    effect = CRASH
    if are_only_scored(groups):
        effect = 'no crash; the metric drops these pixels from the labels, and the scores are wrong'
    finding = Finding(
        'label-out-of-range',
        ERROR,
        OUT_OF_RANGE,
        '',
        config_keys=(contract.num_classes_key,),
        found=pixels_text(illegal),
        origin=origin_text(groups, illegal),
        expected=expected_text(contract),
        effect=effect,
        fix=RELABEL,
    )
    yield about_masks(finding, pool, groups, lambda group: group.stored_as(illegal))
