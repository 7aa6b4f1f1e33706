"""The masks hold raw Cityscapes ids (0..33), where the 19 train ids are expected.

## What goes wrong

Cityscapes ships `*_labelIds.png`. mmseg reads `*_labelTrainIds.png`, which you must generate. Renaming the first to
the second leaves ids up to 33 in a 19-class model: an illegal memory access, often reported at `loss.item()`.

## How it is detected

By content, not by name. The model has 19 classes, the masks hold only ids up to 33 and several above 18, and either
the class names are Cityscapes', the pixels are shared as in street scenes, or the ids fit the official table.

## How to fix it

Run upstream's `cityscapes.py` converter on the original download, or let `mmseg-guard fix` apply the official table
with `RemapLabels`.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import shares_text
from mmseg_guard.core.edits import RELABEL
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.data.groups import label_pixels
from mmseg_guard.data.run_stats import MaskPool
from mmseg_guard.relabel.guesses import are_raw_cityscapes_ids
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.masks import CRASH, about_masks, datasets_of, expected_text, illegal_labels

# That of "bicycle", the last of the labelIds.
_HIGHEST_RAW_ID = 33


@check(MaskPool, 'raw Cityscapes ids', rank=30)
def find_raw_ids(pool: MaskPool) -> Iterator[Finding]:
    contract = pool.contract
    datasets = datasets_of(group for group in pool.offenders if max(group.labels) <= _HIGHEST_RAW_ID)
    groups = [group for group in pool.labelled if group.dataset in datasets]
    pixels, illegal = label_pixels(groups), illegal_labels(pool, groups)
    if not are_raw_cityscapes_ids(dict(pixels.items()), contract.num_classes, contract.class_names):
        return
    folder = pool.spec.framework.converter_folder
    finding = Finding(
        'cityscapes-label-ids',
        ERROR,
        'the masks hold raw Cityscapes ids (labelIds), not train ids (labelTrainIds)',
        f"or generate the train ids from the original download with mmseg's tools/{folder}/cityscapes.py",
        config_keys=(contract.num_classes_key,),
        found=f'ids up to {max(pixels)} and no 255: {shares_text(pixels)}',
        expected=expected_text(contract),
        effect=CRASH,
        fix=RELABEL,
    )
    yield about_masks(finding, pool, groups, lambda group: group.stored_as(illegal), all_files=True)
