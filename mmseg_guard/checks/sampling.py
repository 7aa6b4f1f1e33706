"""Behind a custom step, watch the real pipeline on chosen samples instead of predicting."""

from __future__ import annotations

import functools
import time
from typing import Collection, Mapping, NamedTuple

import numpy as np

from mmseg_guard.common.sampling import spread
from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import DatasetSpec, Observed, Pair
from mmseg_guard.core.pipeline import LabelPath, Role
from mmseg_guard.core.report import Report
from mmseg_guard.core.stored import MaskFacts
from mmseg_guard.data.decode import ProblemKind
from mmseg_guard.data.groups import MaskGroup, label_pixels
from mmseg_guard.data.measure import measure_array
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.labels.predict import MaskState
from mmseg_guard.labels.validity import labels_pass

# Beside the masks that between them hold every stored value.
_EVENLY_SPREAD = 8
_MOST_PER_GROUP = 64
# A custom step may crop at random, and miss the few pixels that matter.
_MOST_DRAWS = 20
# For a dataset with no mask files, where only its samples can show a stray value.
_SECONDS_WITHOUT_FILES = 20
_AS_OBSERVED = LabelPath(decoder='none')
_WHITE = 255


class _Seen(NamedTuple):
    """What the real pipeline made of one mask."""

    facts: MaskFacts
    changed_by: str
    left_behind_by: str
    dropped_by: str


class _Sampled(NamedTuple):
    seen: dict[Pair, _Seen]
    # The first sample that did not load, in words.
    failure: str = ''
    # False where the pipeline could not be tried at all.
    was_run: bool = True


def observe_pipeline(stats: DatasetStats, report: Report) -> None:
    """Keep the prediction if the samples confirm it. Otherwise put what was seen in its place."""
    dataset = stats.dataset
    if not dataset.custom_code and not _loader_was_edited(stats):
        return
    custom = listing(dataset.custom_code, 3) or 'an edited LoadAnnotations'
    group_of = {pair: group for group in stats.groups.values() for pair in group.cover(_MOST_PER_GROUP)}
    sampled = _sample_masks(stats, group_of)
    seen = sampled.seen
    has_usable_masks = any(group.state == MaskState.LABELS for group in stats.groups.values())
    if not seen and sampled.was_run and not has_usable_masks and dataset.step(Role.LOAD_LABELS):
        # The pipeline fails on masks that we predict to be unusable, which confirms that too.
        return
    stats.left_behind_by = next((sample.left_behind_by for sample in seen.values() if sample.left_behind_by), '')
    if not seen:
        stats.trial_failure = sampled.failure or 'no sample could be loaded'
        report.note_skipped(f'the labels of {dataset.key} behind {custom}', stats.trial_failure)
    elif all(sample.dropped_by for sample in seen.values()):
        _replace_prediction(stats, group_of, {}, custom)
        wrapper = next(iter(seen.values())).dropped_by
        report.note_skipped(f'the labels of {dataset.key}', f'{wrapper} does not hand them to the model')
    elif _confirms(stats, group_of, seen):
        report.note_checked(f'{custom} on {count(len(seen), "sample")} of {dataset.key}: it keeps label values')
    else:
        _replace_prediction(stats, group_of, seen, custom)
        _note_the_rest(dataset, sampled, custom, report)


def observe_samples(stats: DatasetStats, report: Report) -> None:
    """For a dataset that lists no mask files. As many of its samples are loaded as time allows."""
    dataset = stats.dataset
    custom = listing(dataset.custom_code, 3)
    names = {}
    for index, pair in enumerate(dataset.pairs or ()):
        names[index] = Pair(pair.image or f'sample {index} of {dataset.key}')
    sampled = _sample(stats, names, seconds=_SECONDS_WITHOUT_FILES)
    _replace_prediction(stats, {}, sampled.seen, custom)
    if not sampled.seen:
        report.note_skipped(f'the labels of {dataset.key} behind {custom}', sampled.failure)
        return
    report.note_checked(f'the labels of {count(len(sampled.seen), "sample")} of {dataset.key}, as {custom} gives them')
    if len(sampled.seen) < len(names):
        _note_the_rest(dataset, sampled, custom, report)


def _note_the_rest(dataset: DatasetSpec, sampled: _Sampled, custom: str, report: Report) -> None:
    reason = f'mmseg_guard cannot predict {custom}, so it checked only {count(len(sampled.seen), "sample")}'
    if sampled.failure:
        reason += f'; {sampled.failure}'
    report.note_skipped(f'the remaining labels of {dataset.key}', reason)


def _sample_masks(stats: DatasetStats, group_of: Mapping[Pair, MaskGroup]) -> _Sampled:
    pairs = stats.dataset.pairs or ()
    chosen = {*group_of, *(pairs[index] for index in spread(len(pairs), _EVENLY_SPREAD))}
    if stats.dataset.step(Role.LOAD_LABELS):
        return _sample_pairs(stats, chosen - {pair for pair, _ in stats.bad_masks + stats.bad_images})
    # A custom loader may read what we cannot, so one file with each kind of problem is tried.
    example_of = {problem.kind: pair for pair, problem in stats.bad_masks}
    # Any loader would wait for ever on a named pipe.
    denied = {pair for pair, problem in stats.bad_masks if problem.kind == ProblemKind.DENIED}
    sampled = _sample_pairs(stats, {*chosen, *example_of.values()} - denied)
    readable = {kind for kind, pair in example_of.items() if pair in sampled.seen}
    stats.bad_masks = [(pair, problem) for pair, problem in stats.bad_masks if problem.kind not in readable]
    return sampled


def _sample_pairs(stats: DatasetStats, chosen: Collection[Pair]) -> _Sampled:
    if not chosen:
        return _Sampled({})
    index_of: dict[Pair, int] = {}
    for index, pair in enumerate(stats.dataset.pairs or ()):
        if pair in chosen:
            index_of.setdefault(pair, index)
    return _sample(stats, {index: pair for pair, index in index_of.items()})


def _sample(stats: DatasetStats, chosen: Mapping[int, Pair], seconds: float = float('inf')) -> _Sampled:
    try:
        return stats.spec.try_out(functools.partial(_load, stats, chosen, seconds), stats.dataset.custom_code)
    except Unknown as reason:
        return _Sampled({}, str(reason), was_run=False)


def _load(stats: DatasetStats, chosen: Mapping[int, Pair], seconds: float) -> _Sampled:
    deadline = time.monotonic() + seconds
    seen, failure = {}, ''
    for index, pair in chosen.items():
        try:
            labels, *steps = _observe(stats, index, pair)
            seen[pair] = _Seen(measure_array(labels), *steps)
        except Unknown as reason:
            failure = failure or str(reason)
        except Exception as error:
            failure = failure or f'it raised {describe_error(error)}, on {pair.mask}'
        if time.monotonic() > deadline:
            break
    return _Sampled(seen, failure)


def _observe(stats: DatasetStats, index: int, pair: Pair) -> Observed:
    """Where only a part of a doubtful mask comes out, other parts are drawn until one shows an illegal label."""
    observe, contract = stats.dataset.observe, stats.contract
    assert observe
    observed = observe(index)
    width, height = stats.size_of.get(pair, (0, 0))
    if observed.labels.shape[:2] == (height, width) or not _may_hold_strays(stats, pair):
        return observed
    for draw in range(1, _MOST_DRAWS):
        if not labels_pass(np.asarray(observed.labels), contract):
            break
        observed = observe(index, draw)
    return observed


def _may_hold_strays(stats: DatasetStats, pair: Pair) -> bool:
    doubtful = [group for group in stats.groups.values() if not all(map(stats.contract.allows, group.labels))]
    return any(pair in group.pairs for group in doubtful)


def _replace_prediction(
    stats: DatasetStats, group_of: Mapping[Pair, MaskGroup], seen: Mapping[Pair, _Seen], custom: str
) -> None:
    stats.predicted_labels = frozenset(label_pixels(stats.groups.values()))
    stats.groups, stats.complete, stats.behind_custom_code = {}, False, True
    for pair, sample in seen.items():
        facts, group = sample.facts, group_of.get(pair)
        is_legal = all(not isinstance(value, tuple) and stats.contract.allows(value) for value in facts.values)
        if group and group.storage.lossy and not is_legal:
            facts = facts._replace(storage=facts.storage._replace(format=group.storage.format, lossy=True))
        stats.add_labels(pair, facts, _AS_OBSERVED, sample.changed_by or custom)


def _suspect_labels(group: MaskGroup, stats: DatasetStats) -> set[int]:
    suspects = {label for label in group.labels if not stats.contract.allows(label)}
    is_black_and_white = stats.contract.num_classes == 2 and _WHITE in group.labels and 1 not in group.labels
    return suspects | {_WHITE} if is_black_and_white else suspects


def _loader_was_edited(stats: DatasetStats) -> bool:
    """The real loader outranks our prediction, so it is tried before an alarm. Not every edit to it can be told."""
    tried: dict[Pair, MaskGroup] = {}
    for group in stats.groups.values():
        holders = group.pairs
        if group.state != MaskState.CHANNELS and not group.wrapped:
            holders = group.holding(group.stored_as(_suspect_labels(group, stats)))
        tried.update(dict.fromkeys(holders[:1], group))
    seen = _sample_pairs(stats, tried).seen
    return any(_contradicts(tried[pair], sample.facts, stats) for pair, sample in seen.items())


def _contradicts(group: MaskGroup, facts: MaskFacts, stats: DatasetStats) -> bool:
    if facts.storage.channels > 1:
        return False
    values, suspects = set(facts.values), _suspect_labels(group, stats)
    suspects_are_gone = bool(suspects) and not group.wrapped and not values & suspects
    return group.state == MaskState.CHANNELS or not values <= set(group.labels) or suspects_are_gone


def _confirms(stats: DatasetStats, group_of: Mapping[Pair, MaskGroup], seen: Mapping[Pair, _Seen]) -> bool:
    """Whether the pipeline gave every predicted label and no other, apart from what padding adds."""
    accounted_for = sum(len(group.pairs) for group in stats.groups.values()) + len(stats.bad_masks)
    if not group_of or accounted_for != stats.total:
        return False
    for group in set(group_of.values()):
        tried = [pair for pair, owner in group_of.items() if owner is group]
        found = [seen[pair].facts for pair in tried if pair in seen]
        if group.state == MaskState.LABELS:
            values = {value for facts in found for value in facts.values}
            allowed = {*group.labels, stats.contract.ignore_index}
            is_confirmed = len(found) == len(tried) and set(group.labels) <= values <= allowed
        else:
            is_confirmed = all(facts.storage.channels > 1 for facts in found)
        if not is_confirmed:
            return False
    return True
