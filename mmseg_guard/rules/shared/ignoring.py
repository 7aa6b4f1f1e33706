"""Where a run sets its ignore value, and whether ignored pixels really get there."""

from __future__ import annotations

from mmseg_guard.common.wording import count
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.pipeline import Role
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.shared.padding import fillers


def ignore_settings(spec: RunSpec) -> dict[str, int]:
    """By config key. A head whose losses all have a value of their own never uses its own."""
    settings: dict[str, int | None] = {}
    for head in spec.heads:
        own = {
            f'{loss.key}.{loss.own_ignore_argument}': loss.own_ignore
            for loss in head.losses
            if loss.own_ignore_argument
        }
        if len(own) < len(head.losses) or not own or head.threshold_sampler or head is spec.heads[0]:
            settings[f'{head.key}.ignore_index'] = head.ignore_index
        settings.update(own)
    for dataset in spec.datasets:
        settings[dataset.metric_ignore_key] = dataset.metric_ignore
        checks = [step for step in dataset.steps if step.name == 'LabelCheck' and step.role == Role.GUARD]
        # A check before a remapping may rightly expect another value.
        if checks and not any(step.op for step in dataset.steps[dataset.steps.index(checks[-1]) + 1 :]):
            settings[f'{checks[-1].key}.ignore_index'] = checks[-1].arguments['ignore_index']
    return {key: value for key, value in settings.items() if value is not None}


def pixels_reaching(run: MeasuredRun, key: str, label: int) -> str:
    """In words, how ``label`` gets to the part that has this setting. Empty where it is not known to."""
    for stats in run.stats:
        dataset = stats.dataset
        is_trained = key.startswith('model.') and dataset.split == TRAIN
        if not (is_trained or key == dataset.metric_ignore_key or key.startswith(f'{dataset.key}.')):
            continue
        pixels = sum(group.labels[label] for group in stats.groups.values())
        if pixels:
            return f'the labels of {dataset.key} hold {label} ({count(pixels, "pixel")})'
        steps = [*dataset.label_steps, *filter(None, [run.spec.preprocessor])] if is_trained else []
        filling = fillers(stats) if steps else {}
        for step in steps:
            if step.key in filling and any(fill.value == label for fill in step.fills):
                return f'the labels get {label}: {filling[step.key]}'
    return ''
