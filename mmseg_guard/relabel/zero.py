"""Whether 0 is a class or means "unlabelled": what the flags and the masks say about ``reduce_zero_label``."""

from __future__ import annotations

import collections
from typing import Iterable, NamedTuple

from mmseg_guard.common.wording import percent
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import TRAIN, DatasetSpec
from mmseg_guard.core.pipeline import OpKind, Role
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.groups import StoredValues
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.dataset import SuggestedAnswer
from mmseg_guard.relabel.names import starts_with_background

# In a JPEG of small ids, a value with less than this share of the other non-zero pixels is noise.
_NOISE = 0.2


class Disagreement(NamedTuple):
    flags: dict[str, bool]
    # The loader raises on the first sample.
    crashes: bool
    certain: bool


class Zeros(NamedTuple):
    """The stored ids of a run, without 255."""

    highest: float
    # Of all pixels.
    share: float


def flags_of(datasets: Iterable[DatasetSpec]) -> dict[str, bool]:
    """By config key."""
    flags = {}
    for dataset in datasets:
        flags[f'{dataset.key}.reduce_zero_label'] = dataset.reduces_zero
        loader = dataset.step(Role.LOAD_LABELS)
        if loader and loader.arguments.get('reduce_zero_label') is not None:
            flags[f'{loader.key}.reduce_zero_label'] = bool(loader.arguments['reduce_zero_label'])
    return flags


def disagreement(spec: RunSpec) -> Disagreement | None:
    datasets = [dataset for dataset in spec.datasets if dataset.step(Role.LOAD_LABELS) or dataset.bypasses_pipeline]
    within = any(len(set(flags_of([dataset]).values())) > 1 for dataset in datasets)
    effects = {(dataset.name, dataset.path.has(OpKind.REDUCE)) for dataset in datasets}
    # Different dataset classes may well store their labels differently.
    across = len(effects) > len({name for name, _ in effects})
    if not (within or across) or len(set(flags_of(datasets).values())) < 2:
        return None
    crashes = within and spec.framework.compares_reduce_flags
    unscored = all(dataset.split == TRAIN and dataset.reduces_zero for dataset in datasets)
    shifts = unscored or (across and len({dataset.split for dataset in datasets}) > 1)
    return Disagreement(flags_of(datasets), crashes, crashes or shifts)


def zeros_of(run: MeasuredRun) -> Zeros | None:
    """None where the masks hold no ids."""
    stored = StoredValues.of(
        group for stats in run.stats if not stats.behind_custom_code for group in stats.groups.values()
    )
    pixels: collections.Counter[float] = collections.Counter()
    for key, tally in stored.values.items():
        if key.number is None:
            return None
        pixels[key.number] += 0 if key in stored.no_data else tally.pixels
    noisy = collections.Counter({Stored(value).rgb[1]: number for value, number in stored.lossy.items()})
    foreground = sum(number for level, number in noisy.items() if level)
    for level, number in noisy.items():
        if level == 0 or number >= _NOISE * foreground:
            pixels[255 if level > 223 else level] += number
    ids = [level for level, number in pixels.items() if number and 0 <= level < 2**16 - 1 and level != 255]
    return Zeros(max(ids), pixels[0] / stored.pixels) if ids else None


def dropped_class(run: MeasuredRun) -> tuple[Zeros, bool] | None:
    """Where the flag is set everywhere and the ids look as if 0 were a class: the facts, and whether it is certain."""
    datasets = run.spec.datasets
    if not all(dataset.path.has(OpKind.REDUCE) and len(dataset.path.ops) == 1 for dataset in datasets):
        return None
    zeros = zeros_of(run) if all(stats.complete for stats in run.stats) else None
    if not zeros or zeros.share < 0.05:
        return None
    contract = run.spec.contract(datasets[0])
    if zeros.highest not in (0, contract.num_classes - 1):
        return None
    # With two classes, only one would be left.
    return zeros, starts_with_background(contract.class_names) or zeros.highest == 0 or contract.num_classes == 2


def zero_forks(run: MeasuredRun) -> list[SuggestedAnswer]:
    """The settings of the flag that may be meant, the likeliest first. Empty where it is not in doubt."""
    dispute, dropped = disagreement(run.spec), dropped_class(run)
    if not (dispute and dispute.certain) and not dropped:
        return []
    zeros, contract = zeros_of(run), run.spec.contract(run.spec.datasets[0])
    share = f' ({percent(zeros.share)} of the pixels)' if zeros else ''
    keep = SuggestedAnswer(f'0{share} is a class', Answers(reduce_zero=False))
    drop = SuggestedAnswer(f'0{share} means "unlabelled", and the classes start at 1', Answers(reduce_zero=True))
    if zeros and zeros.share and zeros.highest < contract.num_classes:
        is_a_class = starts_with_background(contract.class_names) or contract.num_classes == 2 or not zeros.highest
        return [keep] if is_a_class else [keep, drop]
    return [drop, keep] if zeros and not zeros.share else [keep, drop]
