"""A class has no pixel in a split.

## What goes wrong

A class that training never sees is never predicted. A class that validation never sees scores nan or 0. This is
normal in a small split, so the finding is a warning. It can also mean that the class list is in another order than the
ids, or longer.

## How it is detected

From the pixel counts of a whole split, after every remapping. It is left out beside an error, which usually explains
it, and after a partial scan. Behind a loader or step of your own, it is reported when the masks hold several values and
your code gives only one class, as when a 0/1 mask is cut at 128.

## How to fix it

Add masks with that class to the split, or take the class out of the class list and lower `num_classes`. If the gap is
known, silence the code: `--ignore class-never-seen`, or `ignore=['class-never-seen']` on the hook.
"""

from __future__ import annotations

from typing import Iterator, Sequence

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import TEST, VAL, Split
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.model import Contract
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import ANY_ERROR, Needs, check
from mmseg_guard.rules.shared.masks import class_text


def _custom_code_leaves_one_class(all_stats: Sequence[DatasetStats], classes_seen: int) -> bool:
    """The samples that were watched hold every stored value between them."""
    watched = [stats for stats in all_stats if stats.behind_custom_code and stats.groups]
    return classes_seen <= 1 and any(len(stats.predicted_labels) > 1 for stats in watched)


def _classes(contract: Contract) -> range:
    """A head may have more channels than there are classes."""
    listed = len(contract.class_names) or contract.num_classes
    return range(min(contract.num_classes, listed))


@check(MeasuredRun, 'classes without pixels', rank=90, needs=Needs.MASKS, symptom_of=[ANY_ERROR])
def find_absent_classes(run: MeasuredRun) -> Iterator[Finding]:
    gaps: dict[Split, str] = {}
    needs_more_masks = False
    advice = 'add masks with that class, or take it out of the class list and lower num_classes'
    for split in dict.fromkeys(stats.dataset.split for stats in run.stats):
        all_stats = run.stats_of(split)
        contract, pixels = all_stats[0].contract, run.labels(split)
        classes = _classes(contract)
        absent = [label for label in classes if not pixels[label] and label != contract.ignore_index]
        if split == TEST or not absent:
            continue
        names = listing((class_text(contract, label) for label in absent), 6)
        if _custom_code_leaves_one_class(all_stats, len(classes) - len(absent)):
            custom = listing(dict.fromkeys(group.made_by for stats in all_stats for group in stats.groups.values()))
            advice = f'check which values {custom} expects in the masks, such as 0 and 255 in place of 0 and 1'
            gaps[split] = f'the masks hold several values, but {custom} gave no pixel of {names}'
        elif all(stats.complete for stats in all_stats):
            masks = sum(stats.total for stats in all_stats)
            gaps[split] = f'no pixel of {names} in {count(masks, "mask")}'
        else:
            needs_more_masks = True
    if gaps:
        yield Finding(
            'class-never-seen',
            WARNING,
            'a class has no pixel in a split',
            f'{advice}\n'
            "if the gap is known, pass --ignore class-never-seen, or ignore=['class-never-seen'] to the hook",
            found='\n'.join(f'{split}: {text}' for split, text in gaps.items()),
            effect='its IoU is nan or 0' if list(gaps) == [VAL] else 'the model never learns it',
        )
    if needs_more_masks:
        raise Unknown('that needs every mask to be read')
