"""Choosing the batches that are most likely to fail, from what the scan knows."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Iterable, Iterator, NamedTuple, Sequence, Tuple

from mmseg_guard.rehearsal.draws import Draws

# (width, height)
Size = Tuple[int, int]

# A batch with more pixels is cut to two samples, which have the same faults.
_MOST_BATCH_PIXELS = 1 << 19
_TRAINING_SIZES = 4
_MOST_BATCHES_READ = 500_000
_HIGH_ENDS = (Draws.HIGH, Draws.OFF)
ORDINARY = 'an ordinary batch'
NO_BATCH = 'a rehearsal on the CPU'


@dataclass(frozen=True)
class SplitFacts:
    """What the scan knows of a split. Samples are counted as the split's dataset counts them."""

    # By sample: the size in the file, and the size that the stock resize steps will make of it. None if not read.
    stored: Sequence[Size | None] = ()
    resized: Sequence[Size | None] = ()
    # The samples with the largest share of ignored pixels, most first.
    most_ignored: Sequence[int] = ()
    ignore_index: int | None = None
    is_remote: bool = False
    has_labels: bool = True

    def fit(self, length: int) -> bool:
        """False where a wrapper orders the samples in its own way. One that repeats them all does no harm."""
        return any(self.stored) and length % len(self.stored) == 0


class Pick(NamedTuple):
    sample: int
    draws: Draws = Draws.FREE
    seed: int = 0


class Case(NamedTuple):
    """One batch, and what it is in words."""

    what: str
    picks: Sequence[Pick]
    # False where the values matter too, so that an earlier batch of the same shapes does not stand for it.
    by_shape: bool = True


def _area(size: Size) -> int:
    return size[0] * size[1]


def _halvings(size: Size) -> tuple[int, int]:
    """The largest power of two that divides each side. The lower it is, the fewer strides the side fits."""
    return size[0] & -size[0], size[1] & -size[1]


def hardest_first(sizes: Iterable[Size]) -> list[Size]:
    """Each size once: the oddest sides and the extremes, then one of each other kind, then the rest."""
    by_oddness = sorted(set(sizes), key=lambda size: (sorted(_halvings(size)), size))
    if not by_oddness:
        return []
    first = [
        by_oddness[0],
        min(by_oddness, key=_area),
        max(by_oddness, key=_area),
        *(min(by_oddness, key=lambda size, side=side: _halvings(size)[side]) for side in (0, 1)),  # type: ignore[misc]
        *(extreme(by_oddness, key=lambda size: size[0] / size[1]) for extreme in (min, max)),
    ]
    kinds: dict[tuple[int, int], Size] = {}
    for size in by_oddness:
        kinds.setdefault(_halvings(size), size)
    return list(dict.fromkeys([*first, *kinds.values(), *by_oddness]))


def _first_with(sizes: Sequence[Size | None]) -> dict[Size, int]:
    return {size: sample for sample, size in reversed(list(enumerate(sizes))) if size}


def _case_of(what: str, samples: Iterable[int]) -> Case:
    return Case(what, [Pick(sample) for sample in samples])


def _mixed_batch(batches: Sequence[Sequence[int]], sizes: Sequence[Size | None]) -> list[Sequence[int]]:
    return [batch for batch in batches if len({sizes[sample % len(sizes)] for sample in batch} - {None}) > 1][:1]


def evaluation_cases(batches: Sequence[Sequence[int]], facts: SplitFacts, limit: int) -> tuple[list[Case], int]:
    """Up to ``limit`` of the loader's own batches, and how many distinct sizes they leave out."""
    if not batches or not any(facts.stored):
        return [_case_of('', batch) for batch in dict.fromkeys(map(tuple, [*batches[:1], *batches[-1:]]))], 0
    total = len(facts.stored)
    batch_of = {sample % total: batch for batch in reversed(batches) for sample in batch}
    resized, stored = (
        _first_with([size if sample in batch_of else None for sample, size in enumerate(sizes)])
        for sizes in (facts.resized, facts.stored)
    )
    hard = [batch_of[resized[size]] for size in hardest_first(resized)]
    # Files of different sizes may be resized alike, and the labels still have the size of the file.
    extremes = [batch_of[stored[extreme(stored, key=_area)]] for extreme in (min, max) if stored]
    short = [batches[-1]] if len(batches[-1]) < len(batches[0]) else []
    mixed = _mixed_batch(batches, facts.resized) + _mixed_batch(batches, facts.stored)
    chosen = list(dict.fromkeys(map(tuple, [*mixed, *hard[:3], *extremes, *short, *hard[3:]] or batches[:1])))[:limit]
    covered = {facts.resized[sample % total] for batch in chosen for sample in batch}
    return [_case_of('', batch) for batch in chosen], len(resized.keys() - covered)


class Epoch(NamedTuple):
    """What the real sampler gives."""

    first: Sequence[int]
    # Empty unless it is short, and the run gets that far.
    last: Sequence[int]
    # Those that the run gets to, up to a limit.
    batches: Sequence[Sequence[int]]


def read_epoch(batches: Iterable[Sequence[int]], length: int, most_iterations: int) -> Epoch:
    """``length`` is what the loader says. An endless sampler goes on past it, with full batches."""
    reached = list(itertools.islice(batches, max(1, min(length, most_iterations, _MOST_BATCHES_READ))))
    first, last = (reached[0], reached[-1]) if reached else ((), ())
    return Epoch(first, last if len(last) < len(first) else (), reached)


def largest_area(sizes: Iterable[Size | None]) -> int:
    """Where no size is known, that of a large image."""
    return max(map(_area, filter(None, sizes)), default=_MOST_BATCH_PIXELS)


def batch_size_to_try(batch_size: int, facts: SplitFacts) -> int:
    return batch_size if batch_size * largest_area(facts.stored) <= _MOST_BATCH_PIXELS else min(batch_size, 2)


def as_on_two_gpus(case: Case) -> Case:
    return case._replace(picks=[*case.picks] * 2) if len(case.picks) == 1 else case


def last_batch_case(samples: Sequence[int]) -> Case:
    return _case_of('the last batch of an epoch', samples)


def _batch_at_the_end(samples: Sequence[int], real_size: int, size: int) -> list[int]:
    """A batch is padded to its largest sample. So one that is cut down keeps both ends of the real one."""
    real = (list(samples[:real_size]) * real_size)[:real_size]
    return [*real[: size - 1], real[-1]]


def extreme_cases(epoch: Epoch, facts: SplitFacts, size: int) -> Iterator[Case]:
    """For a loader that shuffles, where any samples can meet in a batch."""
    known = {sample: stored for sample, stored in enumerate(facts.stored) if stored}
    by_area = sorted(known, key=lambda sample: _area(known[sample])) or epoch.first
    smallest, largest = (_batch_at_the_end(order, len(epoch.first), size) for order in (by_area, by_area[::-1]))
    for what, samples, draws in (('smallest', smallest, Draws.LOW), *(('largest', largest, end) for end in _HIGH_ENDS)):
        yield Case(f'the {what} images, with {draws.value}', [Pick(sample, draws) for sample in samples])
    if size > 1:
        large = [Pick(sample, Draws.HIGH) for sample in largest[: size - 1]]
        yield Case('the smallest and the largest sample in one batch', [Pick(smallest[0], Draws.LOW), *large])
        yield Case('samples with and without random steps in one batch', [Pick(largest[-1], Draws.OFF), *large])
    sample_of = _first_with(facts.stored)
    for hard in hardest_first(sample_of)[:_TRAINING_SIZES] if len(sample_of) > 1 else ():
        yield _case_of('an image of an unusual size', with_partners(sample_of[hard], epoch, size))


def with_partners(sample: int, epoch: Epoch, size: int) -> list[int]:
    return [sample, *(other for other in epoch.first if other != sample)][:size]


def cases_in_order(batches: Sequence[Sequence[int]], facts: SplitFacts) -> Iterator[Case]:
    """For any other loader. It may keep some samples apart, so only its own batches are tried."""
    chosen, _ = evaluation_cases(batches, facts, _TRAINING_SIZES)
    for case in chosen:
        for draws in Draws:
            what = ', with '.join(filter(None, ['a batch with an unusual size', draws.value]))
            yield Case(what, [Pick(pick.sample, draws) for pick in case.picks])
