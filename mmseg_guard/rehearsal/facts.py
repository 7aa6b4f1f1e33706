"""What the scan found, in the form that the choice of hard cases needs."""

from __future__ import annotations

import functools
import heapq
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.core.dataset import TEST, DatasetSpec, Split
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rehearsal.cases import Size, SplitFacts

# No larger batch is ever made of wholly ignored crops alone.
_MOST_IGNORED = 16


def _stock_resizes(dataset: DatasetSpec) -> Iterator[tuple[Sequence[int], bool]]:
    """The scale of each fixed resize, and whether it keeps the ratio."""
    for step in dataset.steps:
        arguments: Mapping[str, Any] = step.arguments
        scale = arguments.get('scale') or (arguments.get('img_scale') or [None])[0]
        if step.name == 'MultiScaleFlipAug':
            inner = getattr(arguments.get('transforms'), 'transforms', ())
            yield from ((scale, member.keep_ratio) for member in inner if scale and hasattr(member, 'keep_ratio'))
        elif step.name == 'Resize' and scale and not arguments.get('ratio_range'):
            yield scale, bool(arguments.get('keep_ratio'))


def _resized(resizes: Sequence[tuple[Sequence[int], bool]], size: Size | None) -> Size | None:
    """It only puts the samples in order. Their true size comes from the real pipeline."""
    for scale, keeps_ratio in resizes:
        if size and keeps_ratio:
            factor = min(max(scale) / max(size), min(scale) / min(size))
            size = max(1, int(size[0] * factor + 0.5)), max(1, int(size[1] * factor + 0.5))
        elif size:
            size = scale[0], scale[1]
    return size


def split_facts(run: MeasuredRun, split: Split) -> SplitFacts:
    datasets = run.spec.split(split)
    stats_of = {stats.dataset: stats for stats in run.stats}
    stored: list[Size | None] = []
    resized: list[Size | None] = []
    ignored: dict[int, float] = {}
    for dataset in datasets:
        stats, pairs = stats_of.get(dataset), dataset.pairs or ()
        sizes = [stats.size_of.get(pair) for pair in pairs] if stats else [None] * len(pairs)
        shares = stats.ignored_share if stats else {}
        ignored.update((sample, shares[pair]) for sample, pair in enumerate(pairs, len(stored)) if pair in shares)
        stored += sizes
        resized += map(functools.lru_cache(None)(functools.partial(_resized, list(_stock_resizes(dataset)))), sizes)
    return SplitFacts(
        stored,
        resized,
        heapq.nlargest(_MOST_IGNORED, ignored, key=ignored.__getitem__),
        run.spec.heads[0].ignore_index if run.spec.heads else None,
        any(dataset.read_mask or dataset.read_image for dataset in datasets),
        split != TEST or all(dataset.pairs is not None for dataset in datasets),
    )
