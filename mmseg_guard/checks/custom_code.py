"""What a finding about labels is worth behind custom code.

`check` runs that code, and lets the real model decide. The hook does not: it sets such files aside, and warns once.
"""

from __future__ import annotations

import dataclasses
import enum
from typing import Iterator, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.model import Contract, Head, LossTrial, PlantedLabels
from mmseg_guard.core.pipeline import Role
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.groups import label_pixels
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.errors import Unknown
from mmseg_guard.labels.predict import MaskState
from mmseg_guard.rules.custom_code import (
    ABOUT_THE_LOSS,
    misused_channel,
    not_proven,
    right_in_training,
    soft_labels_in_the_metric,
)

# Each takes a training step. Between them they hold every colour, unless there are very many.
_MOST_COLOR_MASKS_TRIED = 8
# What soft or multi-label masks look like to rules that expect class ids.
_NOT_CLASS_IDS = ('label-out-of-range', 'interpolated-mask', 'color-mask')


def untried_code(stats: DatasetStats) -> tuple[str, ...]:
    """The custom classes that get these labels before the loss or the metric does, and that were not run on them."""
    spec, dataset = stats.spec, stats.dataset
    names = list(dataset.custom_code) if stats.trial_failure else []
    if spec.sandbox is None and dataset.split == TRAIN:
        names += spec.custom_code
    elif spec.sandbox is None:
        names += [*spec.custom_predictors, dataset.custom_metric]
    return tuple(dict.fromkeys(name for name in names if name))


def loads_with_custom_code(stats: DatasetStats) -> bool:
    """Whether custom code decides which files are opened, or opens them."""
    dataset = stats.dataset
    if dataset.bypasses_pipeline:
        return bool(dataset.custom_code)
    roles = [step.role for step in dataset.steps]
    if Role.LOAD_LABELS not in roles or Role.CUSTOM in roles[: roles.index(Role.LOAD_LABELS)]:
        return True
    return bool(set(dataset.custom_loading) - {step.name for step in dataset.steps})


def set_aside(stats: DatasetStats) -> None:
    """Take from the rules all that only a prediction says of this dataset."""
    stats.groups, stats.complete = {}, False
    if stats.trial_failure:
        stats.behind_custom_code = True
        if loads_with_custom_code(stats):
            stats.bad_masks, stats.bad_images, stats.mismatches = [], [], []


class _AtTheLoss(enum.Enum):
    """What became of some label values."""

    # An operation got an illegal label, or the step raised on them and not on legal ones.
    WRONG = enum.auto()
    UNCHANGED = enum.auto()
    CORRECTED = enum.auto()


class _Unwatched(Unknown):
    """The step ran to its end on these labels, and nothing indexed with them."""


def _try(spec: RunSpec, planted: PlantedLabels) -> LossTrial:
    if spec.sandbox is None:
        raise Unknown('only mmseg-guard check runs your code to see')
    if spec.try_loss is None:
        raise Unknown('no training sample was at hand to try it')
    return spec.try_loss(planted)


def _require_a_loss(trial: LossTrial) -> None:
    if trial.error:
        raise Unknown(f'on the CPU it raised {trial.error}')
    if not trial.inputs:
        raise _Unwatched('its loss cannot be watched')


def _follow_values(spec: RunSpec, values: Sequence[int], contract: Contract, map_name: str) -> _AtTheLoss:
    """Raises ``Unknown``, with the reason, where the model does not tell."""
    trial = _try(spec, PlantedLabels(map_name, tuple(values)))
    if any(seen.illegal for seen in trial.inputs):
        return _AtTheLoss.WRONG
    legal = tuple(value for value in values if contract.allows(value))
    if trial.error and not _try(spec, PlantedLabels(map_name, legal or (0,))).error:
        return _AtTheLoss.WRONG
    if not trial.inputs:
        _require_a_loss(trial)
    if len(legal) < len(values):
        return _AtTheLoss.CORRECTED
    if any(seen.labels == set(values) and seen.contract.num_classes == contract.num_classes for seen in trial.inputs):
        return _AtTheLoss.UNCHANGED
    if all(seen.labels <= set(values) for seen in trial.inputs):
        raise Unknown('its loss takes only some of them')
    return _AtTheLoss.CORRECTED


def _weigh_colors(finding: Finding, spec: RunSpec, trained: Sequence[DatasetStats]) -> Finding | None:
    """Each channel may be a task of its own, so the masks that hold each colour are tried as they are."""
    masks = []
    for stats in trained:
        groups = [group for group in stats.groups.values() if group.state == MaskState.CHANNELS]
        chosen = {pair for group in groups for pair in group.cover(_MOST_COLOR_MASKS_TRIED)}
        masks += [(stats.dataset, index) for index, pair in enumerate(stats.dataset.pairs or ()) if pair in chosen]
    if not masks:
        raise Unknown('no training sample was at hand to try it')
    unseen = None
    for dataset, index in masks[:_MOST_COLOR_MASKS_TRIED]:
        trial = _try(spec, PlantedLabels(mask=(dataset, index)))
        misused = next((seen for seen in trial.inputs if seen.illegal), None)
        if misused:
            return misused_channel(misused, spec.custom_code, (dataset.pairs or ())[index].mask)
        if trial.error and not _try(spec, PlantedLabels(mask=(dataset, index), as_one_channel=True)).error:
            return finding
        if trial.error or not trial.inputs:
            unseen = trial
    if unseen:
        _require_a_loss(unseen)
    return None


def with_heads_matched(spec: RunSpec) -> RunSpec:
    """Where heads differ in size, find the head that gets each label map. Failing that, take the largest."""
    if spec.head_of or not spec.custom_code or len({head.num_labels for head in spec.heads}) < 2:
        return spec
    names = {'', *(other.map_name for dataset in spec.datasets for other in dataset.more_maps)}
    return dataclasses.replace(spec, head_of={name: _head_of(spec, name) for name in sorted(names)})


def _head_of(spec: RunSpec, map_name: str) -> Head:
    """The other maps hold only 0, so a loss that gets a 1 has this map."""
    by_size = sorted(spec.heads, key=lambda head: head.num_labels)
    try:
        inputs = _try(spec, PlantedLabels(map_name, (0, 1))).inputs
    except Unknown:
        inputs = ()
    sizes = {seen.contract.num_classes for seen in inputs if 1 in seen.labels}
    return next((head for head in by_size if head.num_labels in sizes), by_size[-1])


def weigh_errors(spec: RunSpec, all_stats: Sequence[DatasetStats], report: Report) -> None:
    """Keep each error about labels that is proven, drop it where the model corrects them, and otherwise warn."""
    findings, any_changed = [], False
    if any(_is_made_for_the_loss(finding, spec, all_stats) for finding in report.errors):
        report.note_skipped(
            'the training labels', f'they are no class ids, and {listing(spec.custom_code)} trains on them'
        )
        report.findings = list(_without_soft_labels(report.findings, all_stats))
    for finding in report.findings:
        weighed: Finding | None = finding
        if finding.severity == ERROR and finding.code in ABOUT_THE_LOSS:
            weighed = _weighed(finding, spec, all_stats)
        any_changed = any_changed or weighed is not finding
        if weighed:
            findings.append(weighed)
        else:
            report.note_checked(f'the labels that the loss gets behind {listing(spec.custom_code)}, on the CPU')
    if any_changed:
        # The classes were counted in labels that the loss may never see.
        report.findings = [finding for finding in findings if finding.code != 'class-never-seen']


def _is_made_for_the_loss(finding: Finding, spec: RunSpec, all_stats: Sequence[DatasetStats]) -> bool:
    """Whether most training masks are soft or have several channels, and a custom loss takes them as they are.

    A stray id is one value, or is in few masks.
    """
    trained = [stats for stats in all_stats if stats.dataset.split == TRAIN]
    if finding.code not in _NOT_CLASS_IDS or not (spec.custom_code and trained):
        return False
    groups = [group for stats in trained for group in stats.groups.values()]
    files = set(finding.files)
    masks = [pair.mask for group in groups for pair in group.pairs]
    no_classes = [label for label in label_pixels(groups) if not trained[0].contract.allows(label)]
    if 2 * sum(mask in files for mask in masks) <= len(masks) or (finding.code != 'color-mask' and len(no_classes) < 2):
        return False
    try:
        _weighed_in_the_model(finding, spec, trained)
    except Unknown as reason:
        return isinstance(reason, _Unwatched)
    return False


def _without_soft_labels(findings: Sequence[Finding], all_stats: Sequence[DatasetStats]) -> Iterator[Finding]:
    """What is left concerns the masks that a built-in metric will count as class ids."""
    scored = [stats for stats in all_stats if stats.dataset.split != TRAIN and not stats.dataset.custom_metric]
    counted = {pair.mask for stats in scored for group in stats.groups.values() for pair in group.pairs}
    for finding in findings:
        files = [path for path in finding.files if path in counted]
        if finding.code in _NOT_CLASS_IDS and files:
            yield soft_labels_in_the_metric(finding, files)
        elif finding.code not in (*_NOT_CLASS_IDS, 'loss-trains-on-ignored', 'class-never-seen'):
            yield finding


def _holds_any(stats: DatasetStats, files: set[str]) -> bool:
    return any(pair.mask in files for group in stats.groups.values() for pair in group.pairs)


def _weighed(finding: Finding, spec: RunSpec, all_stats: Sequence[DatasetStats]) -> Finding | None:
    files = set(finding.files)
    touched = [stats for stats in all_stats if _holds_any(stats, files)]
    trained = [stats for stats in touched if stats.dataset.split == TRAIN]
    if touched and not trained:
        return _weighed_for_the_metric(finding, touched)
    untried = [name for stats in all_stats if stats.dataset.split == TRAIN for name in untried_code(stats)]
    if finding.labels and untried:
        return not_proven(finding, list(dict.fromkeys(untried)), 'each batch will show whether it does')
    if not spec.custom_code or not (trained or finding.labels):
        return finding
    try:
        weighed = _weighed_in_the_model(finding, spec, trained)
    except Unknown as reason:
        return not_proven(finding, spec.custom_code, str(reason))
    is_scored_as_stored = any(stats not in trained and not stats.dataset.custom_metric for stats in touched)
    if weighed is None and is_scored_as_stored:
        return right_in_training(finding, spec.custom_code)
    return weighed


def _weighed_in_the_model(finding: Finding, spec: RunSpec, trained: Sequence[DatasetStats]) -> Finding | None:
    if finding.code == 'color-mask':
        return _weigh_colors(finding, spec, trained)
    contract, map_name = spec.contract(), ''
    if trained:
        contract, map_name = trained[0].contract, trained[0].dataset.map_name
    values = label_pixels(group for stats in trained for group in stats.groups.values()) or {0, *finding.labels}
    outcome = _follow_values(spec, sorted(values), contract, map_name)
    return None if outcome is _AtTheLoss.CORRECTED else finding


def _weighed_for_the_metric(finding: Finding, touched: Sequence[DatasetStats]) -> Finding:
    if all(stats.dataset.custom_metric for stats in touched):
        return not_proven(finding, [touched[0].dataset.custom_metric], 'we do not know how it scores them')
    return finding
