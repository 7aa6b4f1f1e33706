"""Verifying by another road: what the real loader gives must be the planned mapping, applied to the stored files."""

from __future__ import annotations

import functools
from typing import Iterator, Sequence

import numpy as np

from mmseg_guard.common.sampling import spread
from mmseg_guard.common.wording import count, values_text
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.report import Report
from mmseg_guard.core.stored import StoredMask
from mmseg_guard.data.measure import measure_mask
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.fix.masks import Copying, stored_mask
from mmseg_guard.fix.plan import Plan
from mmseg_guard.fix.target import Loader, Target
from mmseg_guard.labels.mapping import LabelMap, stored_keys
from mmseg_guard.labels.predict import predict
from mmseg_guard.rehearsal.sandbox import in_sandbox

# So many masks are taken from all over a dataset, whatever they hold.
_EVENLY_SPREAD = 8
# For each way of storing masks, at most so many more are taken for their values, and so many for their palettes.
_PER_GROUP = 24
# Enough to load those from a slow disk, through a slow custom step.
_SECONDS = 900


def _chosen(stats: DatasetStats) -> list[int]:
    """The indexes of files that between them hold every value in every way of storing it, and some more."""
    pairs = stats.dataset.pairs or ()
    wanted = set()
    for group in stats.groups.values():
        wanted.update(group.cover(_PER_GROUP))
        wanted.update(holders[0] for holders in list(group.palettes.values())[:_PER_GROUP])
    telling = [index for index, pair in enumerate(pairs) if pair in wanted]
    return sorted({*spread(len(pairs), _EVENLY_SPREAD), *telling})


def _planned(mask: StoredMask, dataset: DatasetSpec, label_map: LabelMap | None, how: Copying) -> np.ndarray | None:
    """The labels that one mask should give. None where that is not known."""
    if label_map is None:
        # Two JPEG libraries differ in their noise.
        if mask.storage.lossy and dataset.path.decoder != 'pillow':
            return None
        facts = measure_mask(mask)
        label_map = LabelMap(dict(zip(stored_keys(facts), predict(facts, dataset.path).labels)))
        mask = mask._replace(storage=mask.storage._replace(lossy=False))
    labels = label_map.apply(mask)
    if how.turn and labels is not None:
        return how.turn.apply(labels)
    return labels


def _foreign_labels(planned: np.ndarray, loaded: np.ndarray, ignore: int | None) -> str:
    foreign = set(np.unique(loaded).tolist()) - {*np.unique(planned).tolist(), ignore}
    return f'the labels {values_text(sorted(foreign))}, which the plan does not have' if foreign else ''


def _wrong_pixels(planned: np.ndarray, loaded: np.ndarray) -> str:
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
        path = (dataset.pairs or ())[index].mask
        mask = stored_mask(path, dataset)
        planned = _planned(mask, dataset, plan.maps.get(dataset.key), how)
        if planned is None:
            continue
        try:
            label_maps = load(index)
        except Exception as error:
            raise Unknown(f'it raised {describe_error(error)}') from None
        # Custom steps may crop or flip, and only the decoder knows whether it turns a tagged file.
        pixels_may_move = bool(dataset.custom_code) or mask.storage.orientation != 1
        for loaded in label_maps:
            if pixels_may_move:
                difference = _foreign_labels(planned, loaded, stats.contract.ignore_index)
            else:
                difference = _wrong_pixels(planned, loaded)
            if difference:
                return compared, f'for {path} it gives {difference}'
        if label_maps:
            compared += 1
    return compared, ''


def _loaders(written: DatasetSpec, target: Target) -> Iterator[tuple[str, Loader]]:
    observe = written.observe
    if observe:
        yield written.key, lambda index: [observe(index).labels]
    yield from target.other_loaders(written).items()


def _first_difference(stats: DatasetStats, written: DatasetSpec, plan: Plan, target: Target, report: Report) -> str:
    """For one dataset, as it was planned and as the written config has it."""
    listed = len(written.pairs or ())
    if listed != len(stats.dataset.pairs or ()):
        return f'{written.key} lists {count(listed, "mask")}, and the plan had {stats.total:,}'
    how = target.copying.get(written.key, Copying())
    is_remote = bool(written.read_mask or written.read_image)
    for name, load in _loaders(written, target):
        try:
            compared, difference = in_sandbox(functools.partial(_compare, stats, plan, how, load), _SECONDS, is_remote)
        except Unknown as reason:
            if name == written.key and not written.custom_code:
                return f'{name} could not be loaded: {reason}'
            report.note_skipped(f'the labels that {name} gives', str(reason))
            continue
        if difference:
            return f'{name}: {difference}'
        if compared:
            report.note_checked(f'that {name} gives the planned labels, on {count(compared, "mask")}')
    return ''


def wrong_labels(plan: Plan, target: Target, written: Sequence[DatasetSpec], report: Report) -> str:
    """The first difference, in words. What was compared is noted in ``report``."""
    if plan.read is None:
        return ''
    for stats in plan.read.stats:
        if stats.behind_custom_code or not stats.groups:
            continue
        dataset = written[plan.read.spec.datasets.index(stats.dataset)]
        difference = _first_difference(stats, dataset, plan, target, report)
        if difference:
            return difference
    return ''
