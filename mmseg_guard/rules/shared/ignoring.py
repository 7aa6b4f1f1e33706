"""Where a run sets its ignore value, and whether ignored pixels really get there."""

from __future__ import annotations

from typing import Iterable

from mmseg_guard.common.wording import count
from mmseg_guard.core.dataset import TRAIN, DatasetSpec
from mmseg_guard.core.model import Head
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.rules.shared.padding import fillers, label_steps


def _head_settings(head: Head, is_scored: bool) -> dict[str, int | None]:
    """A head whose losses all have a value of their own never uses its own."""
    of_losses = {
        f'{loss.key}.{loss.own_ignore_argument}': loss.own_ignore for loss in head.losses if loss.own_ignore_argument
    }
    losses_decide = bool(head.losses) and len(of_losses) == len(head.losses)
    if losses_decide and not head.threshold_sampler and not is_scored:
        return of_losses
    return {f'{head.key}.ignore_index': head.ignore_index, **of_losses}


def _final_label_check(dataset: DatasetSpec) -> TransformSpec | None:
    """The LabelCheck that sees the final labels. One before a remapping may rightly expect another value."""
    for step in reversed(dataset.steps):
        if step.name == 'LabelCheck' and step.role == Role.GUARD:
            return step
        if step.op:
            break
    return None


def ignore_settings(spec: RunSpec) -> dict[str, int]:
    """Each ignore value that takes effect in the run, by config key."""
    settings: dict[str, int | None] = {}
    for head in spec.heads:
        settings.update(_head_settings(head, is_scored=head is spec.heads[0]))
    for dataset in spec.datasets:
        settings[dataset.metric_ignore_key] = dataset.metric_ignore
        label_check = _final_label_check(dataset)
        if label_check:
            settings[f'{label_check.key}.ignore_index'] = label_check.arguments['ignore_index']
    return {key: value for key, value in settings.items() if value is not None}


def _source_of(label: int, stats: DatasetStats, key: str) -> str:
    dataset = stats.dataset
    is_trained = key.startswith('model.') and dataset.split == TRAIN
    is_of_dataset = key == dataset.metric_ignore_key or key.startswith(f'{dataset.key}.')
    if not is_trained and not is_of_dataset:
        return ''
    pixels = sum(group.labels[label] for group in stats.groups.values())
    if pixels:
        return f'the labels of {dataset.key} hold {label} ({count(pixels, "pixel")})'
    if not is_trained:
        return ''
    filling = fillers(stats)
    for step in label_steps(stats.spec, dataset):
        if step.key in filling and any(fill.value == label for fill in step.fills):
            return f'the labels get {label}: {filling[step.key]}'
    return ''


def pixels_reaching(run: MeasuredRun, keys: Iterable[str], label: int) -> str:
    """In words, how ``label`` gets to a part that has one of these settings. Empty where it is not known to."""
    for key in keys:
        for stats in run.stats:
            source = _source_of(label, stats, key)
            if source:
                return source
    return ''
