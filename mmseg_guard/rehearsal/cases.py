"""Choosing the batches that are most likely to fail, from what the scan knows."""

from __future__ import annotations

import itertools
from typing import Iterable, Iterator, NamedTuple, Sequence

from mmseg_guard.data.hard_batches import Size, SplitFacts, area, first_with, hardest_batches, hardest_first
from mmseg_guard.rehearsal.draws import Draws

# A batch with more pixels is cut to two samples, which have the same faults.
_MOST_BATCH_PIXELS = 1 << 19
_TRAINING_SIZES = 4
_MOST_BATCHES_READ = 500_000
_HIGH_ENDS = (Draws.HIGH, Draws.OFF)
ORDINARY = 'an ordinary batch'
NO_BATCH = 'a rehearsal on the CPU'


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


def _case_of(what: str, samples: Iterable[int]) -> Case:
    return Case(what, [Pick(sample) for sample in samples])


def evaluation_cases(batches: Sequence[Sequence[int]], facts: SplitFacts, limit: int) -> tuple[list[Case], int]:
    """Up to ``limit`` of the loader's own batches, and how many distinct sizes they leave out."""
    chosen, sizes_left_out = hardest_batches(batches, facts, limit)
    return [_case_of('', batch) for batch in chosen], sizes_left_out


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
    return max(map(area, filter(None, sizes)), default=_MOST_BATCH_PIXELS)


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
    by_area = sorted(known, key=lambda sample: area(known[sample])) or epoch.first
    smallest, largest = (_batch_at_the_end(order, len(epoch.first), size) for order in (by_area, by_area[::-1]))
    for what, samples, draws in (('smallest', smallest, Draws.LOW), *(('largest', largest, end) for end in _HIGH_ENDS)):
        yield Case(f'the {what} images, with {draws.value}', [Pick(sample, draws) for sample in samples])
    if size > 1:
        large = [Pick(sample, Draws.HIGH) for sample in largest[: size - 1]]
        yield Case('the smallest and the largest sample in one batch', [Pick(smallest[0], Draws.LOW), *large])
        yield Case('samples with and without random steps in one batch', [Pick(largest[-1], Draws.OFF), *large])
    sample_of = first_with(facts.stored)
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
