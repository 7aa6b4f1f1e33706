"""Behind the user's own segmentor, head or loss, the real model decides what a label is worth."""

from __future__ import annotations

import dataclasses
import enum
from typing import Collection, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.model import Contract, Head
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.groups import label_pixels
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.custom_code import ABOUT_THE_LOSS, not_proven, right_in_training


class AtTheLoss(enum.Enum):
    """What became of some label values."""

    # The loss got an illegal label, or the step raised on them and not on legal ones.
    WRONG = enum.auto()
    UNCHANGED = enum.auto()
    CORRECTED = enum.auto()


def follow_to_loss(spec: RunSpec, values: Collection[int], contract: Contract, map_name: str = '') -> AtTheLoss:
    """Raises ``Unknown``, with the reason, where the model does not tell."""
    if spec.try_loss is None:
        raise Unknown('no training sample was at hand to try it')
    trial = spec.try_loss(values, map_name)
    if any(seen.illegal for seen in trial.inputs):
        return AtTheLoss.WRONG
    legal = [value for value in values if contract.allows(value)] or [0]
    if trial.error and (not values or not spec.try_loss(legal, map_name).error):
        return AtTheLoss.WRONG
    if not trial.inputs:
        raise Unknown(f'on the CPU it raised {trial.error}' if trial.error else 'its loss cannot be watched')
    as_sent = any(
        seen.labels == set(values) and seen.contract.num_classes == contract.num_classes for seen in trial.inputs
    )
    is_legal = all(map(contract.allows, values))
    return AtTheLoss.UNCHANGED if as_sent and is_legal else AtTheLoss.CORRECTED


def with_heads_matched(spec: RunSpec) -> RunSpec:
    """Where heads differ in size, find the head that gets each label map. Failing that, take the largest."""
    if not spec.custom_code or len({head.num_labels for head in spec.heads}) < 2:
        return spec
    names = {'', *(other.map_name for dataset in spec.datasets for other in dataset.more_maps)}
    return dataclasses.replace(spec, head_of={name: _head_of(spec, name) for name in sorted(names)})


def _head_of(spec: RunSpec, map_name: str) -> Head:
    try:
        inputs = spec.try_loss((0, 1), map_name).inputs if spec.try_loss else ()
    except Unknown:
        inputs = ()
    sizes = {seen.contract.num_classes for seen in inputs if 1 in seen.labels}
    reached = [head for head in spec.heads if head.num_labels in sizes]
    return min(reached, key=_size) if reached else max(spec.heads, key=_size)


def _size(head: Head) -> int:
    return head.num_labels


def weigh_errors(spec: RunSpec, all_stats: Sequence[DatasetStats], report: Report) -> None:
    """Keep each error about labels that is proven, drop it where the model corrects them, and otherwise warn."""
    before = report.findings
    weighed = [
        _weighed(finding, spec, all_stats) if finding.severity == ERROR and finding.code in ABOUT_THE_LOSS else finding
        for finding in before
    ]
    if any(new is not old for new, old in zip(weighed, before)):
        # The classes were counted in labels that the loss may never see.
        report.findings = [finding for finding in weighed if finding and finding.code != 'class-never-seen']
    if None in weighed:
        report.note_checked(f'the labels that the loss gets behind {listing(spec.custom_code)}, in one step on the CPU')


def _weighed(finding: Finding, spec: RunSpec, all_stats: Sequence[DatasetStats]) -> Finding | None:
    files = set(finding.files)
    touched = [
        stats
        for stats in all_stats
        if any(pair.mask in files for group in stats.groups.values() for pair in group.pairs)
    ]
    trained = [stats for stats in touched if stats.dataset.split == TRAIN]
    if touched and not trained:
        return _weighed_for_the_metric(finding, spec, touched)
    if not spec.custom_code or not (trained or finding.labels):
        return finding
    contract = trained[0].contract if trained else spec.contract()
    values = label_pixels(group for stats in trained for group in stats.groups.values()) or {0, *finding.labels}
    try:
        map_name = trained[0].dataset.map_name if trained else ''
        outcome = follow_to_loss(spec, () if finding.code == 'color-mask' else list(values), contract, map_name)
    except Unknown as reason:
        return not_proven(finding, spec.custom_code, str(reason))
    if outcome is not AtTheLoss.CORRECTED:
        return finding
    return right_in_training(finding, spec.custom_code) if len(touched) > len(trained) else None


def _weighed_for_the_metric(finding: Finding, spec: RunSpec, touched: Sequence[DatasetStats]) -> Finding:
    if spec.framework.has_config and all(stats.dataset.custom_metric for stats in touched):
        return not_proven(finding, [touched[0].dataset.custom_metric], 'we do not know how it scores them')
    return finding
