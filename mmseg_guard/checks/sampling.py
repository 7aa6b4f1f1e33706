"""Where a pipeline has a step that we do not know, watch the real thing on chosen samples instead of predicting."""

from __future__ import annotations

import functools
from typing import Collection, NamedTuple

from mmseg_guard.common.isolation import in_child
from mmseg_guard.common.sampling import even_sample
from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import DatasetSpec, Pair
from mmseg_guard.core.pipeline import LabelPath, Role
from mmseg_guard.core.report import Report
from mmseg_guard.core.stored import MaskFacts
from mmseg_guard.data.decode import ProblemKind
from mmseg_guard.data.groups import MaskGroup, label_pixels
from mmseg_guard.data.measure import measure_array
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.labels.predict import MaskState

_EVENLY_SPREAD = 8
_PER_GROUP = 64
_AS_OBSERVED = LabelPath(decoder='none')


class _Seen(NamedTuple):
    """What the real pipeline made of one mask."""

    facts: MaskFacts
    changed_by: str
    left_behind_by: str
    dropped_by: str


def observe_pipeline(stats: DatasetStats, report: Report) -> None:
    """Keep the prediction if the samples confirm it. Otherwise put what was seen in its place."""
    dataset = stats.dataset
    if not dataset.custom_code and not _loader_was_edited(stats):
        return
    custom = listing(dataset.custom_code, 3) or 'an edited LoadAnnotations'
    group_of = {pair: group for group in stats.groups.values() for pair in group.cover(_PER_GROUP)}
    has_custom_loader = dataset.step(Role.LOAD_LABELS) is None
    # The user's loader may read what we cannot, so one file with each kind of problem is tried.
    doubtful = {problem.kind: pair for pair, problem in stats.bad_masks} if has_custom_loader else {}
    broken = set() if has_custom_loader else {pair for pair, _ in stats.bad_masks + stats.bad_images}
    # Any loader would wait for ever on a named pipe.
    broken |= {pair for pair, problem in stats.bad_masks if problem.kind == ProblemKind.DENIED}
    seen, failure = _watch(
        dataset, {*group_of, *doubtful.values(), *even_sample(dataset.pairs or (), _EVENLY_SPREAD)} - broken
    )
    stats.bad_masks = [(pair, problem) for pair, problem in stats.bad_masks if doubtful.get(problem.kind) not in seen]
    stats.left_behind_by = next(filter(None, (sample.left_behind_by for sample in seen.values())), '')
    if seen and all(sample.dropped_by for sample in seen.values()):
        stats.groups, stats.complete, stats.behind_custom_code = {}, False, True
        wrapper = next(iter(seen.values())).dropped_by
        report.note_skipped(f'the labels of {dataset.key}', f'{wrapper} does not hand them to the model')
    elif _confirms(stats, group_of, seen):
        report.note_checked(f'{custom} on {count(len(seen), "sample")} of {dataset.key}: it keeps label values')
    elif seen or has_custom_loader or any(group.state == MaskState.LABELS for group in stats.groups.values()):
        # Otherwise the pipeline fails on masks that we predict to be unusable, which confirms that too.
        _replace_prediction(stats, group_of, seen, custom)
        reason = f'mmseg_guard cannot predict {custom}, so it checked only {count(len(seen), "sample")}'
        report.note_skipped(f'the remaining labels of {dataset.key}', f'{reason}; {failure}' if failure else reason)


def _watch(dataset: DatasetSpec, chosen: Collection[Pair]) -> tuple[dict[Pair, _Seen], str]:
    """The samples that loaded, and the first failure in words."""
    try:
        return in_child(functools.partial(_watch_here, dataset, chosen)) if chosen else ({}, '')
    except Unknown as reason:
        return {}, str(reason)


def _watch_here(dataset: DatasetSpec, chosen: Collection[Pair]) -> tuple[dict[Pair, _Seen], str]:
    assert dataset.observe and dataset.pairs
    seen: dict[Pair, _Seen] = {}
    failure = ''
    for index, pair in enumerate(dataset.pairs):
        if pair in chosen and pair not in seen:
            try:
                labels, *steps = dataset.observe(index)
                seen[pair] = _Seen(measure_array(labels), *steps)
            except Exception as error:
                failure = failure or f'it raised {describe_error(error)}, on {pair.mask}'
    return seen, failure


def _replace_prediction(
    stats: DatasetStats, group_of: dict[Pair, MaskGroup], seen: dict[Pair, _Seen], custom: str
) -> None:
    stats.predicted_labels = frozenset(label_pixels(stats.groups.values()))
    stats.groups, stats.complete, stats.behind_custom_code = {}, False, True
    for pair, (facts, changed_by, _, _) in seen.items():
        group = group_of.get(pair)
        legal = all(not isinstance(value, tuple) and stats.contract.allows(value) for value in facts.values)
        if group and group.storage.lossy and not legal:
            facts = facts._replace(storage=facts.storage._replace(format=group.storage.format, lossy=True))
        stats.add_labels(pair, facts, _AS_OBSERVED, changed_by or custom)


def _suspect_labels(group: MaskGroup, stats: DatasetStats) -> set[int]:
    suspects = {label for label in group.labels if not stats.contract.allows(label)}
    is_black_and_white = stats.contract.num_classes == 2 and 255 in group.labels and 1 not in group.labels
    return suspects | {255} if is_black_and_white else suspects


def _loader_was_edited(stats: DatasetStats) -> bool:
    """People patch mmseg's own loader to remap their masks, so try it before raising an alarm."""
    tried: dict[Pair, MaskGroup] = {}
    for group in stats.groups.values():
        all_suspect = group.state == MaskState.CHANNELS or group.wrapped
        holders = group.pairs if all_suspect else group.holding(group.stored_as(_suspect_labels(group, stats)))
        tried.update(dict.fromkeys(holders[:1], group))
    seen, _ = _watch(stats.dataset, tried)
    return any(_contradicts(tried[pair], sample.facts, stats) for pair, sample in seen.items())


def _contradicts(group: MaskGroup, facts: MaskFacts, stats: DatasetStats) -> bool:
    if facts.storage.channels > 1:
        return False
    values, suspects = set(facts.values), _suspect_labels(group, stats)
    suspects_are_gone = bool(suspects) and not group.wrapped and not values & suspects
    return group.state == MaskState.CHANNELS or not values <= set(group.labels) or suspects_are_gone


def _confirms(stats: DatasetStats, group_of: dict[Pair, MaskGroup], seen: dict[Pair, _Seen]) -> bool:
    """Whether the pipeline gave every predicted label and no other, apart from what padding adds."""
    accounted_for = sum(len(group.pairs) for group in stats.groups.values()) + len(stats.bad_masks)
    if not group_of or accounted_for != stats.total:
        return False
    for group in set(group_of.values()):
        samples = [seen.get(pair) for pair, owner in group_of.items() if owner is group]
        found = [sample.facts for sample in samples if sample]
        values = {value for facts in found for value in facts.values}
        if group.state != MaskState.LABELS:
            confirmed = all(facts.storage.channels > 1 for facts in found)
        else:
            allowed = {*group.labels, stats.contract.ignore_index}
            confirmed = len(found) == len(samples) and set(group.labels) <= values <= allowed
        if not confirmed:
            return False
    return True
