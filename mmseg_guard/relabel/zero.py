"""Whether 0 is a class or means "unlabelled": what the flags and the masks say about ``reduce_zero_label``."""

from __future__ import annotations

import collections
from typing import Iterable, NamedTuple

from mmseg_guard.common.wording import percent
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import TRAIN, DatasetSpec
from mmseg_guard.core.model import Contract
from mmseg_guard.core.pipeline import OpKind, Role
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.groups import StoredValues
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.guesses import NOISY_WHITE, WHITES
from mmseg_guard.relabel.mapping import SuggestedAnswer
from mmseg_guard.relabel.names import starts_with_background

# In a JPEG of small ids, a value with less than this share of the other non-zero pixels is noise.
_NOISE_SHARE = 0.2
# Fewer zeros than this are what unlabelled pixels look like.
_LEAST_CLASS_SHARE = 0.05


class Disagreement(NamedTuple):
    """The config sets ``reduce_zero_label`` in two ways."""

    # By config key.
    flags: dict[str, bool]
    # The loader raises on the first sample.
    crashes: bool
    certain: bool


class Zeros(NamedTuple):
    """The stored ids of a run, without 255."""

    highest: float
    # That of 0, of all pixels.
    share: float


def flags_of(datasets: Iterable[DatasetSpec]) -> dict[str, bool]:
    """Each ``reduce_zero_label`` of these datasets and their loaders, by config key."""
    flags = {}
    for dataset in datasets:
        flags[f'{dataset.key}.reduce_zero_label'] = dataset.reduces_zero
        loader = dataset.step(Role.LOAD_LABELS)
        if loader and loader.arguments.get('reduce_zero_label') is not None:
            flags[f'{loader.key}.reduce_zero_label'] = bool(loader.arguments['reduce_zero_label'])
    return flags


def _flags_differ(datasets: Iterable[DatasetSpec]) -> bool:
    return len(set(flags_of(datasets).values())) > 1


def disagreement(spec: RunSpec) -> Disagreement | None:
    """Between a dataset and its loader, or between datasets of one class."""
    datasets = [dataset for dataset in spec.datasets if dataset.step(Role.LOAD_LABELS) or dataset.bypasses_pipeline]
    within_a_dataset = any(_flags_differ([dataset]) for dataset in datasets)
    # Different dataset classes may well store their labels differently.
    reducing = {dataset.name for dataset in datasets if dataset.path.has(OpKind.REDUCE)}
    across_datasets = any(dataset.name in reducing and not dataset.path.has(OpKind.REDUCE) for dataset in datasets)
    if not (within_a_dataset or across_datasets) or not _flags_differ(datasets):
        return None
    crashes = within_a_dataset and spec.framework.compares_reduce_flags
    only_trains_reduced = all(dataset.split == TRAIN and dataset.reduces_zero for dataset in datasets)
    across_splits = across_datasets and len({dataset.split for dataset in datasets}) > 1
    return Disagreement(flags_of(datasets), crashes, certain=crashes or only_trains_reduced or across_splits)


def zeros_of(run: MeasuredRun) -> Zeros | None:
    """None where the masks hold no ids."""
    groups = [group for stats in run.stats if not stats.behind_custom_code for group in stats.groups.values()]
    stored = StoredValues.of(groups)
    pixels: collections.Counter[float] = collections.Counter()
    for key, tally in stored.values.items():
        if key.number is None:
            return None
        if key not in stored.no_data:
            pixels[key.number] += tally.pixels
    noisy = {Stored(value).rgb[1]: number for value, number in stored.lossy.items()}
    least = _NOISE_SHARE * sum(number for level, number in noisy.items() if level)
    for level, number in noisy.items():
        if level == 0 or (number >= least and level <= NOISY_WHITE):
            pixels[level] += number
    ids = [level for level, number in pixels.items() if number and 0 <= level < max(WHITES) and level != 255]
    return Zeros(max(ids), pixels[0] / stored.pixels) if ids else None


def _zero_must_be_a_class(zeros: Zeros, contract: Contract) -> bool:
    """It has a name, or without it at most one class would be left."""
    return starts_with_background(contract.class_names) or zeros.highest == 0 or contract.num_classes == 2


def dropped_class(run: MeasuredRun) -> tuple[Zeros, bool] | None:
    """Where the flag is set everywhere and the ids look as if 0 were a class: the facts, and whether it is certain."""
    datasets = run.spec.datasets
    only_reduce = all(dataset.path.has(OpKind.REDUCE) and len(dataset.path.ops) == 1 for dataset in datasets)
    if not only_reduce or not all(stats.complete for stats in run.stats):
        return None
    zeros = zeros_of(run)
    if not zeros or zeros.share < _LEAST_CLASS_SHARE:
        return None
    contract = run.spec.contract(datasets[0])
    if zeros.highest not in (0, contract.num_classes - 1):
        return None
    return zeros, _zero_must_be_a_class(zeros, contract)


def zero_suggestions(run: MeasuredRun) -> list[SuggestedAnswer]:
    """The settings of the flag that may be meant, the likeliest first. Empty where it is not in doubt."""
    dispute = disagreement(run.spec)
    if not (dispute and dispute.certain) and not dropped_class(run):
        return []
    zeros, contract = zeros_of(run), run.spec.contract(run.spec.datasets[0])
    share = f' ({percent(zeros.share)} of the pixels)' if zeros else ''
    keep = SuggestedAnswer(f'0{share} is a class', Answers(reduce_zero=False))
    drop = SuggestedAnswer(f'0{share} means "unlabelled", and the classes start at 1', Answers(reduce_zero=True))
    if zeros and not zeros.share:
        return [drop, keep]
    if zeros and zeros.highest < contract.num_classes and _zero_must_be_a_class(zeros, contract):
        return [keep]
    return [keep, drop]
