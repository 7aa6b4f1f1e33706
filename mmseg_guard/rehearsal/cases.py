"""Choosing the batches that are most likely to fail, from what the scan knows."""

from __future__ import annotations

import itertools
from typing import Iterable, Iterator, NamedTuple, Sequence

from mmseg_guard.data.hard_batches import Size, SplitFacts, area, first_with, hardest_batches, hardest_first
from mmseg_guard.rehearsal.draws import Draws

# A batch with more pixels is cut to two samples, which have the same faults.
_MOST_BATCH_PIXELS = 1 << 19
_SAMPLES_OF_A_CUT_BATCH = 2
# Training crops or pads, so a few of the stored sizes stand for the rest.
_TRAINING_SIZES = 4
# About a second of a sampler's time.
_MOST_BATCHES_READ = 500_000
NO_BATCH = 'a rehearsal on the CPU'


class Pick(NamedTuple):
    """A sample, by its index in the dataset, and how its random steps are to fall."""

    sample: int
    draws: Draws = Draws.FREE
    seed: int = 0


class Case(NamedTuple):
    """One batch, and what it is in words."""

    what: str
    picks: Sequence[Pick]
    # False where the values matter too, so that an earlier batch of the same shapes does not stand for it.
    by_shape: bool = True


def _picks(samples: Iterable[int], draws: Draws = Draws.FREE) -> list[Pick]:
    return [Pick(sample, draws) for sample in samples]


def evaluation_cases(batches: Sequence[Sequence[int]], facts: SplitFacts, limit: int) -> tuple[list[Case], int]:
    """Up to ``limit`` of the loader's own batches, and how many distinct sizes they leave out."""
    chosen, sizes_left_out = hardest_batches(batches, facts, limit)
    return [Case('', _picks(batch)) for batch in chosen], sizes_left_out


class Epoch(NamedTuple):
    """What the real sampler gives."""

    first: Sequence[int]
    # Empty unless it is short, and the run gets that far.
    last: Sequence[int]
    # Those that the run gets to, up to a limit.
    batches: Sequence[Sequence[int]]


def read_epoch(batches: Iterable[Sequence[int]], length: int, most_iterations: int) -> Epoch:
    """``length`` is what the loader says. An endless sampler goes on past it, with full batches."""
    most_batches = max(1, min(length, most_iterations, _MOST_BATCHES_READ))
    reached = list(itertools.islice(batches, most_batches))
    if not reached:
        return Epoch((), (), reached)
    first, last = reached[0], reached[-1]
    return Epoch(first, last if len(last) < len(first) else (), reached)


def largest_area(sizes: Iterable[Size | None]) -> int:
    """Where no size is known, that of a large image."""
    return max(map(area, filter(None, sizes)), default=_MOST_BATCH_PIXELS)


def batch_size_to_try(batch_size: int, facts: SplitFacts) -> int:
    if batch_size * largest_area(facts.stored) <= _MOST_BATCH_PIXELS:
        return batch_size
    return min(batch_size, _SAMPLES_OF_A_CUT_BATCH)


def as_on_two_gpus(case: Case) -> Case:
    """SyncBN sees the samples of every GPU as one batch."""
    if len(case.picks) > 1:
        return case
    return case._replace(picks=[*case.picks, *case.picks])


def ordinary_cases(epoch: Epoch, size: int) -> Iterator[Case]:
    """Those that the sampler itself gives."""
    yield Case('an ordinary batch', _picks(epoch.first[:size]))
    if epoch.last:
        yield Case('the last batch of an epoch', _picks(epoch.last[:size]))


def _batch_at_the_end(samples: Sequence[int], real_size: int, size: int) -> list[int]:
    """A batch is padded to its largest sample. So one that is cut down keeps both ends of the real one."""
    real = list(itertools.islice(itertools.cycle(samples), real_size))
    return [*real[: size - 1], real[-1]]


def extreme_cases(epoch: Epoch, facts: SplitFacts, size: int) -> Iterator[Case]:
    """For a loader that shuffles, where any samples can meet in a batch."""
    areas = {sample: area(stored) for sample, stored in enumerate(facts.stored) if stored}
    by_area = sorted(areas, key=lambda sample: areas[sample]) or epoch.first
    smallest = _batch_at_the_end(by_area, len(epoch.first), size)
    largest = _batch_at_the_end(by_area[::-1], len(epoch.first), size)
    yield Case(f'the smallest images, with {Draws.LOW.value}', _picks(smallest, Draws.LOW))
    for draws in (Draws.HIGH, Draws.OFF):
        yield Case(f'the largest images, with {draws.value}', _picks(largest, draws))
    if size > 1:
        large = _picks(largest[: size - 1], Draws.HIGH)
        yield Case('the smallest and the largest sample in one batch', [Pick(smallest[0], Draws.LOW), *large])
        yield Case('samples with and without random steps in one batch', [Pick(largest[-1], Draws.OFF), *large])
    sample_of = first_with(facts.stored)
    if len(sample_of) > 1:
        for hard in hardest_first(sample_of)[:_TRAINING_SIZES]:
            yield Case('an image of an unusual size', _with_partners(Pick(sample_of[hard]), epoch, size))


def _with_partners(pick: Pick, epoch: Epoch, size: int) -> list[Pick]:
    """A batch of ``pick`` and ordinary samples."""
    partners = _picks(sample for sample in epoch.first if sample != pick.sample)
    return [pick, *partners][:size]


def ignored_crops_case(ignored: Sequence[Pick], epoch: Epoch, size: int) -> Case:
    """Crops that are too few to fill a real batch share theirs with ordinary samples."""
    fills_a_batch = len(ignored) == len(epoch.first)
    picks = ignored[:size] if fills_a_batch else _with_partners(ignored[0], epoch, size)
    return Case('a crop whose pixels are all ignored', picks, by_shape=False)


def cases_in_order(batches: Sequence[Sequence[int]], facts: SplitFacts) -> Iterator[Case]:
    """For a loader that does not shuffle. It may keep some samples apart, so only its own batches are tried."""
    what = 'a batch with an unusual size'
    chosen, _ = hardest_batches(batches, facts, _TRAINING_SIZES)
    for batch in chosen:
        yield Case(what, _picks(batch))
        for draws in (Draws.LOW, Draws.HIGH, Draws.OFF):
            yield Case(f'{what}, with {draws.value}', _picks(batch, draws))
