"""What the rules about masks share: choosing files and examples, and common phrases."""

from __future__ import annotations

import dataclasses
from typing import Callable, Iterable, Iterator, Sequence

from mmseg_guard.common.values import Value
from mmseg_guard.common.wording import id_range, listing
from mmseg_guard.core.dataset import TEST, VAL, DatasetSpec
from mmseg_guard.core.edits import RELABEL
from mmseg_guard.core.findings import Example, Finding
from mmseg_guard.core.model import Contract
from mmseg_guard.data.groups import MaskGroup, label_pixels
from mmseg_guard.data.run_stats import MaskPool
from mmseg_guard.rules.shared.refusals import refusal_finding

CRASH = 'a crash in the loss (on a GPU: an illegal memory access or a device-side assert), or silently wrong training'
# How many masks the HTML report draws for one finding.
EXAMPLES_DRAWN = 3


def expected_text(contract: Contract) -> str:
    """The legal labels, each with the setting that makes it so."""
    counted = contract.num_classes_key
    if counted.endswith(('num_classes', 'num-classes')):
        counted += f'={contract.stated_classes or contract.num_classes}'
    classes = f'{id_range(contract.num_classes)} ({counted})'
    if contract.ignore_index is None:
        return classes
    return f'{classes} or {contract.ignore_index} ({contract.ignore_key})'


def class_text(contract: Contract, label: int) -> str:
    """The class by its id, and by its name if it has one."""
    if label < len(contract.class_names):
        return f'class {label} "{contract.class_names[label]}"'
    return f'class {label}'


def datasets_of(groups: Iterable[MaskGroup]) -> list[DatasetSpec]:
    return list(dict.fromkeys(group.dataset for group in groups))


def are_only_scored(groups: Iterable[MaskGroup]) -> bool:
    """Whether these masks reach the metric alone, and no loss."""
    return all(group.dataset.split in (VAL, TEST) for group in groups)


def origin_text(groups: Sequence[MaskGroup], labels: Iterable[int]) -> str:
    """Whether these labels are on disk already, or which step makes them."""
    makers = [group.made_by for group in groups if group.made_by]
    if makers:
        return f'seen after {makers[0]}, in the real pipeline'
    wanted = set(labels)
    changed = {}
    for group in groups:
        for value, label in group.label_of.items():
            if label in wanted and value != label:
                changed[value] = label
    if not changed:
        first_files = {pair for group in groups for pair in group.pairs[:2]}
        return 'already in the stored files' if len(first_files) > 1 else 'the stored file'
    path, storage = groups[0].dataset.path, groups[0].storage
    steps = [op.name for op in path.ops]
    if storage.bits < 8:
        steps.insert(0, f'the {path.decoder} decoder, which scales {storage.bits}-bit grey')
    value, label = next(iter(changed.items()))
    return f'the stored files, through {listing(steps) or "the cast to 8 bits"}: {value} becomes {label}'


def about_masks(
    finding: Finding,
    pool: MaskPool,
    groups: Sequence[MaskGroup],
    offending: Callable[[MaskGroup], Sequence[Value]] | None = None,
    all_files: bool = False,
) -> Finding:
    """Attach the files that hold ``offending`` values, or all of the groups' files, and a few to draw."""
    files: dict[str, None] = {}
    examples: dict[str, Example] = {}
    for group in groups:
        values: tuple[Value, ...] = ()
        holders = group.pairs
        if offending:
            values = tuple(offending(group))
            holders = group.holding(values)
        named = group.pairs if all_files else holders
        files.update(dict.fromkeys(pair.mask for pair in named))
        # Labels that a step has made are not in the file, so a picture of the file would not show them.
        if not group.made_by:
            for pair in holders[: EXAMPLES_DRAWN - len(examples)]:
                examples[pair.mask] = Example(pair.mask, pair.image, values, group.label_of)
    return dataclasses.replace(finding, files=tuple(files), files_checked=pool.total, examples=tuple(examples.values()))


def refusals(pool: MaskPool, code: str) -> Iterator[Finding]:
    """What one of our own transforms will refuse at run time, said beforehand."""
    for group in pool.groups:
        if group.refusal is None:
            continue
        finding = refusal_finding(group.refusal)
        if finding.code == code:
            yield about_masks(dataclasses.replace(finding, fix=RELABEL), pool, [group])


def illegal_labels(pool: MaskPool, groups: Iterable[MaskGroup]) -> dict[int, int]:
    """Pixels per label that is neither a class nor ignored."""
    return {label: n for label, n in sorted(label_pixels(groups).items()) if not pool.contract.allows(label)}
