"""Choosing, from the sizes that the scan found, the batches that are most likely to fail."""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from typing import Container, Iterable, Iterator, NamedTuple, Sequence, Tuple

from mmseg_guard.core.dataset import TEST, DatasetSpec, Split
from mmseg_guard.data.run_stats import MeasuredRun

# No larger batch is ever made of wholly ignored crops alone.
_MOST_IGNORED = 16
# The oddest, the smallest and the largest size.
_SIZES_TRIED_FIRST = 3
# (width, height)
Size = Tuple[int, int]


@dataclass(frozen=True)
class SplitFacts:
    """What the scan knows of a split. Samples are counted as the split's dataset counts them."""

    # By sample: the size in the file, and the size that the built-in resize steps will make of it. None if not read.
    stored: Sequence[Size | None] = ()
    resized: Sequence[Size | None] = ()
    # The samples with the largest share of ignored pixels, most first.
    most_ignored: Sequence[int] = ()
    ignore_index: int | None = None
    is_remote: bool = False
    has_labels: bool = True

    def fit(self, length: int) -> bool:
        """False where a wrapper orders the samples in its own way. One that repeats them all does no harm."""
        return any(self.stored) and length % len(self.stored) == 0


class _Resize(NamedTuple):
    scale: Sequence[int]
    keeps_ratio: bool


def _fixed_resizes(dataset: DatasetSpec) -> Iterator[_Resize]:
    """The built-in resizes that leave nothing to chance."""
    for step in dataset.steps:
        arguments = step.arguments
        scale = arguments.get('scale')
        if not scale and arguments.get('img_scale'):
            scale = arguments['img_scale'][0]
        if not scale:
            continue
        if step.name == 'MultiScaleFlipAug':
            inner = getattr(arguments.get('transforms'), 'transforms', ())
            yield from (_Resize(scale, member.keep_ratio) for member in inner if hasattr(member, 'keep_ratio'))
        elif step.name == 'Resize' and not arguments.get('ratio_range'):
            yield _Resize(scale, bool(arguments.get('keep_ratio')))


def _resized(size: Size, resizes: Sequence[_Resize]) -> Size:
    """It only puts the samples in order. Their true size comes from the real pipeline."""
    for scale, keeps_ratio in resizes:
        if keeps_ratio:
            factor = min(max(scale) / max(size), min(scale) / min(size))
            size = max(1, int(size[0] * factor + 0.5)), max(1, int(size[1] * factor + 0.5))
        else:
            size = scale[0], scale[1]
    return size


def split_facts(run: MeasuredRun, split: Split) -> SplitFacts:
    """The facts of the split's datasets, laid end to end as a ConcatDataset lays their samples."""
    datasets = run.spec.split(split)
    stats_of = {stats.dataset: stats for stats in run.stats}
    stored: list[Size | None] = []
    resized: list[Size | None] = []
    ignored: dict[int, float] = {}
    for dataset in datasets:
        stats, pairs = stats_of.get(dataset), dataset.pairs or ()
        if stats is None:
            stored += [None] * len(pairs)
            resized += [None] * len(pairs)
            continue
        if stats.ignored_share:
            for sample, pair in enumerate(pairs, len(stored)):
                if pair in stats.ignored_share:
                    ignored[sample] = stats.ignored_share[pair]
        resizes = list(_fixed_resizes(dataset))
        after: dict[Size | None, Size] = {size: _resized(size, resizes) for size in stats.sizes}
        sizes = list(map(stats.size_of.get, pairs))
        stored += sizes
        resized += map(after.get, sizes)
    return SplitFacts(
        stored,
        resized,
        heapq.nlargest(_MOST_IGNORED, ignored, key=ignored.__getitem__),
        run.spec.heads[0].ignore_index if run.spec.heads else None,
        any(dataset.read_mask or dataset.read_image for dataset in datasets),
        split != TEST or all(dataset.pairs is not None for dataset in datasets),
    )


def area(size: Size) -> int:
    return size[0] * size[1]


def _aspect(size: Size) -> float:
    return size[0] / size[1]


def _halvings(size: Size) -> tuple[int, int]:
    """The largest power of two that divides each side. The lower it is, the fewer strides the side fits."""
    return size[0] & -size[0], size[1] & -size[1]


def hardest_first(sizes: Iterable[Size]) -> list[Size]:
    """Each size once: the oddest sides and the extremes, then one of each other kind, then the rest."""
    by_oddness = sorted(set(sizes), key=lambda size: (sorted(_halvings(size)), size))
    if not by_oddness:
        return []
    first = [
        by_oddness[0],
        min(by_oddness, key=area),
        max(by_oddness, key=area),
        min(by_oddness, key=lambda size: _halvings(size)[0]),
        min(by_oddness, key=lambda size: _halvings(size)[1]),
        min(by_oddness, key=_aspect),
        max(by_oddness, key=_aspect),
    ]
    kinds: dict[tuple[int, int], Size] = {}
    for size in by_oddness:
        kinds.setdefault(_halvings(size), size)
    return list(dict.fromkeys([*first, *kinds.values(), *by_oddness]))


def first_with(sizes: Sequence[Size | None], among: Container[int] | None = None) -> dict[Size, int]:
    """The first sample of each size."""
    first: dict[Size, int] = {}
    for sample, size in enumerate(sizes):
        if size and (among is None or sample in among):
            first.setdefault(size, sample)
    return first


def _mixed_batch(batches: Sequence[Sequence[int]], sizes: Sequence[Size | None]) -> list[Sequence[int]]:
    """The first batch whose samples differ in size, if there is one."""
    for batch in batches:
        in_batch = {sizes[sample % len(sizes)] for sample in batch} - {None}
        if len(in_batch) > 1:
            return [batch]
    return []


def hardest_batches(
    batches: Sequence[Sequence[int]], facts: SplitFacts, limit: int
) -> tuple[list[tuple[int, ...]], int]:
    """Up to ``limit`` of a loader's own batches, and how many distinct sizes they leave out."""
    if not batches or not any(facts.stored):
        first_and_last = [*batches[:1], *batches[-1:]]
        return _distinct(first_and_last), 0
    total = len(facts.stored)
    batch_of = {sample % total: batch for batch in reversed(batches) for sample in batch}
    resized = first_with(facts.resized, among=batch_of)
    stored = first_with(facts.stored, among=batch_of)
    hard = [batch_of[resized[size]] for size in hardest_first(resized)]
    # Files of different sizes may be resized alike, and the labels still have the size of the file.
    extremes = []
    if stored:
        smallest, largest = min(stored, key=area), max(stored, key=area)
        extremes = [batch_of[stored[smallest]], batch_of[stored[largest]]]
    short = [batches[-1]] if len(batches[-1]) < len(batches[0]) else []
    mixed = _mixed_batch(batches, facts.resized) + _mixed_batch(batches, facts.stored)
    by_urgency = [*mixed, *hard[:_SIZES_TRIED_FIRST], *extremes, *short, *hard[_SIZES_TRIED_FIRST:]]
    chosen = _distinct(by_urgency or batches[:1])[:limit]
    covered = {facts.resized[sample % total] for batch in chosen for sample in batch}
    return chosen, len(resized.keys() - covered)


def _distinct(batches: Iterable[Sequence[int]]) -> list[tuple[int, ...]]:
    return list(dict.fromkeys(map(tuple, batches)))
