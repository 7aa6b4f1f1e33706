"""Verifying by another road: what the real loader gives must be the planned mapping, applied to the stored files."""

from __future__ import annotations

import functools
from typing import Iterator, Sequence

import numpy as np

from mmseg_guard.common.isolation import in_child
from mmseg_guard.common.sampling import spread
from mmseg_guard.common.wording import count, values_text
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.report import Report
from mmseg_guard.data.measure import measure_mask
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.fix.masks import Copying, stored_mask
from mmseg_guard.fix.plan import Plan
from mmseg_guard.fix.target import Loader, Target
from mmseg_guard.labels.mapping import LabelMap, stored_keys
from mmseg_guard.labels.predict import predict

_EVENLY_SPREAD = 8
_PER_GROUP = 24
_SECONDS = 900


def _chosen(stats: DatasetStats) -> list[int]:
    """Files that between them hold every value in every way of storing it, and some more."""
    pairs = stats.dataset.pairs or ()
    wanted = {pair for group in stats.groups.values() for pair in group.cover(_PER_GROUP)}
    wanted |= {held[0] for group in stats.groups.values() for held in list(group.palettes.values())[:_PER_GROUP]}
    return sorted({*spread(len(pairs), _EVENLY_SPREAD), *(index for index, pair in enumerate(pairs) if pair in wanted)})


def _planned(
    dataset: DatasetSpec, index: int, label_map: LabelMap | None, how: Copying
) -> tuple[np.ndarray | None, bool]:
    """The labels that one mask should give, and whether the place of each pixel is known too."""
    mask = stored_mask((dataset.pairs or ())[index].mask, dataset)
    if label_map is None:
        if mask.storage.lossy and dataset.path.decoder != 'pillow':
            return None, False
        facts = measure_mask(mask)
        label_map = LabelMap(dict(zip(stored_keys(facts), predict(facts, dataset.path).labels)))
        mask = mask._replace(storage=mask.storage._replace(lossy=False))
    labels = label_map.apply(mask)
    labels = how.turn.apply(labels) if how.turn and labels is not None else labels
    # The user's steps may crop or flip, and only the decoder knows whether it turns a tagged file.
    return labels, not dataset.custom_code and mask.storage.orientation == 1


def _difference(planned: np.ndarray, loaded: np.ndarray, in_place: bool, ignore: int | None) -> str:
    if not in_place:
        foreign = set(np.unique(loaded).tolist()) - {*np.unique(planned).tolist(), ignore}
        return f'the labels {values_text(sorted(foreign))}, which the plan does not have' if foreign else ''
    if loaded.size != planned.size:
        return f'labels of the shape {loaded.shape}, where the plan has {planned.shape}'
    loaded = loaded.reshape(planned.shape)
    wrong = loaded != planned
    if not wrong.any():
        return ''
    return f'{loaded[wrong][0]} where the plan has {planned[wrong][0]} ({count(int(wrong.sum()), "pixel")} differ)'


def _compare(stats: DatasetStats, plan: Plan, how: Copying, load: Loader) -> tuple[int, str]:
    """How many masks were compared, and the first difference. Raises ``Unknown`` if the pipeline fails."""
    dataset, compared = stats.dataset, 0
    for index in _chosen(stats):
        planned, in_place = _planned(dataset, index, plan.maps.get(dataset.key), how)
        try:
            loaded = load(index) if planned is not None else ()
        except Exception as error:
            raise Unknown(f'it raised {describe_error(error)}') from None
        for labels in loaded:
            difference = _difference(planned, labels, in_place, stats.contract.ignore_index)  # type: ignore[arg-type]
            if difference:
                return compared, f'for {(dataset.pairs or ())[index].mask} it gives {difference}'
        compared += bool(len(loaded))
    return compared, ''


def _loaders(written: DatasetSpec, target: Target) -> Iterator[tuple[str, Loader]]:
    observe = written.observe
    if observe:
        yield written.key, lambda index: [observe(index).labels]
    yield from target.other_loaders(written).items()


def wrong_labels(plan: Plan, target: Target, written: Sequence[DatasetSpec], report: Report) -> str:
    """The first difference, in words. What was compared is noted in ``report``."""
    for stats in plan.read.stats if plan.read else ():
        assert plan.read
        dataset = written[plan.read.spec.datasets.index(stats.dataset)]
        if stats.behind_custom_code or not stats.groups:
            continue
        if len(dataset.pairs or ()) != len(stats.dataset.pairs or ()):
            return f'{dataset.key} lists {count(len(dataset.pairs or ()), "mask")}, and the plan had {stats.total:,}'
        how = target.copying.get(dataset.key, Copying())
        for name, load in _loaders(dataset, target):
            try:
                compared, difference = in_child(functools.partial(_compare, stats, plan, how, load), _SECONDS)
            except Unknown as reason:
                if name == dataset.key and not dataset.custom_code:
                    return f'{name} could not be loaded: {reason}'
                report.note_skipped(f'the labels that {name} gives', str(reason))
                continue
            if difference:
                return f'{name}: {difference}'
            if compared:
                report.note_checked(f'that {name} gives the planned labels, on {count(compared, "mask")}')
    return ''
