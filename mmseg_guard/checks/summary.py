"""Summing up the labels of each split for the report."""

from __future__ import annotations

import collections
import dataclasses
from typing import Iterator, Sequence

from mmseg_guard.checks.custom_code import untried_code
from mmseg_guard.common.sampling import spread
from mmseg_guard.common.wording import count, percent
from mmseg_guard.core.dataset import TRAIN, Pair, Split
from mmseg_guard.core.findings import Example
from mmseg_guard.core.run import RunSpec
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.data.groups import MaskGroup, label_pixels
from mmseg_guard.data.label_index import LabelIndex
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.labels.predict import MaskState
from mmseg_guard.rules.shared.class_weights import class_pixels, class_weights, weighing
from mmseg_guard.rules.shared.remedies import settings_text

_SAMPLES_DRAWN, _HOLDERS_DRAWN = 24, 3
# Cityscapes and ADE20K are trained without weights, and their commonest class has several hundred times the rarest's.
_EXTREME_RATIO = 1000


def summarize_splits(all_stats: Sequence[DatasetStats]) -> list[SplitSummary]:
    splits = dict.fromkeys(stats.dataset.split for stats in all_stats)
    summaries = (_summarize(split, [stats for stats in all_stats if stats.dataset.split == split]) for split in splits)
    return list(filter(None, summaries))


def _summarize(split: Split, members: Sequence[DatasetStats]) -> SplitSummary | None:
    counted = {
        group: stats.label_index[group]
        for stats in members
        for group in stats.groups.values()
        if group.state == MaskState.LABELS
    }
    if not counted:
        return None
    contract = members[0].contract
    label_sets: collections.Counter[frozenset[int]] = collections.Counter()
    masks_with: collections.Counter[int] = collections.Counter()
    for labels, masks in (entry for label_index in counted.values() for entry in label_index.label_sets.items()):
        label_sets[frozenset(labels).difference([contract.ignore_index])] += masks
        masks_with.update(dict.fromkeys(labels, masks))
    # The report draws a photo upright, which a loader that ignores the tag would not.
    tagged = {
        odd.pair for stats in members for odd in stats.mismatches if odd.image.orientation > 1 and not odd.image.turned
    }
    drawable = {group: label_index for group, label_index in counted.items() if not group.made_by}
    summary = SplitSummary(
        split,
        sum(len(group.pairs) for group in counted),
        dict(label_pixels(counted)),
        contract.num_classes,
        contract.ignore_index,
        contract.class_names,
        tuple(_samples(list(drawable), tagged)),
        dict(masks_with),
        _holders(drawable, tagged),
        label_sets[frozenset({0})],
        label_sets[frozenset()],
    )
    is_whole = split in (TRAIN, Split.ALL) and all(stats.complete for stats in members)
    if is_whole and _is_extremely_uneven(summary):
        summary = dataclasses.replace(summary, class_weights=class_weights(summary))
    if any(map(untried_code, members)):
        # That code may well give other labels than these.
        return summary
    return dataclasses.replace(summary, notes=tuple(_notes(summary, members[0].spec)))


def _example(pair: Pair, group: MaskGroup, tagged: set[Pair]) -> Example:
    return Example(pair.mask, None if pair in tagged else pair.image, (), group.label_of)


def _samples(groups: Sequence[MaskGroup], tagged: set[Pair]) -> Iterator[Example]:
    total = sum(len(group.pairs) for group in groups)
    for index in spread(total, _SAMPLES_DRAWN):
        for group in groups:
            if 0 <= index < len(group.pairs):
                yield _example(group.pairs[index], group, tagged)
            index -= len(group.pairs)


def _holders(groups: dict[MaskGroup, LabelIndex], tagged: set[Pair]) -> dict[int, tuple[Example, ...]]:
    found: dict[int, dict[Pair, MaskGroup]] = collections.defaultdict(dict)
    for group, label_index in groups.items():
        for label, holders in label_index.holders.items():
            # Every other one first, since the very largest are often frames of one scene.
            found[label].update((pair, group) for _, pair in holders[::2] + holders[1::2])
    return {
        label: tuple(_example(pair, group, tagged) for pair, group in list(pairs.items())[:_HOLDERS_DRAWN])
        for label, pairs in sorted(found.items())
    }


def _is_extremely_uneven(summary: SplitSummary) -> bool:
    pixels = class_pixels(summary).values()
    return bool(pixels) and max(pixels) >= _EXTREME_RATIO * min(pixels)


def _named(summary: SplitSummary, label: int) -> str:
    return f'class {label} ({summary.name_of(label)})' if summary.name_of(label) else f'class {label}'


def _notes(summary: SplitSummary, spec: RunSpec) -> Iterator[str]:
    for masks, what in (
        (summary.ignored_masks, 'wholly ignored: no loss and no score comes from them'),
        (summary.empty_masks, f'empty: they hold only {_named(summary, 0)}'),
    ):
        if masks:
            yield f'{masks:,} of {count(summary.masks, "mask")} ({percent(masks / summary.masks)}) are {what}'
    advice = _how_to_weigh(summary.class_weights, spec) if summary.class_weights else None
    if advice is not None:
        pixels = class_pixels(summary)
        rarest, commonest = min(pixels, key=pixels.__getitem__), max(pixels, key=pixels.__getitem__)
        ratio = round(pixels[commonest] / pixels[rarest])
        yield (
            f'{_named(summary, commonest)} has {ratio:,} times the pixels of {_named(summary, rarest)}, '
            f'which may never be predicted{advice}'
        )


def _how_to_weigh(weights: Sequence[float], spec: RunSpec) -> str | None:
    """None where the loss has weights already."""
    if not spec.framework.has_config:
        return f'\nthese weights for a cross-entropy loss make up for it:\n  class_weight={list(weights)}'
    head = spec.heads[0]
    if any(loss.weights for loss in head.losses):
        return None
    edits = weighing(weights, head, spec.framework)
    return f'\nto weigh the classes, {settings_text(edits)}' if edits else ''
