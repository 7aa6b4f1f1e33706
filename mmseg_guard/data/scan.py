"""Streaming the facts of many files: from the cache where they are unchanged, else from the workers."""

from __future__ import annotations

import collections
import contextlib
import itertools
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Optional, Sequence, Union

from mmseg_guard.core.dataset import Pair
from mmseg_guard.data.cache import CacheSection, CacheSlot, FactsCache
from mmseg_guard.data.decode import ProblemKind
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.measure import Facts, Problem
from mmseg_guard.data.stamps import stamps_of
from mmseg_guard.data.workers import Job, WorkerPool, measure_all, usable_cores
from mmseg_guard.errors import describe_error

Reader = Optional[Callable[[str], bytes]]

# The items that go to a worker at once. A batch of this size is also one block of the cache.
_MAX_BATCH = 64
# A small request is cut finer, so that no worker is left with a long tail.
_BATCHES_PER_WORKER = 4
# Enough to keep each worker busy while its last results are read.
_WAITING_PER_WORKER = 2
# Starting workers takes longer than measuring this many ordinary masks.
_FEW_FILES = 24
# A few huge masks, or many image headers, are worth sharing out too.
_SECONDS_ALONE = 1.0


class Measured(NamedTuple):
    """The facts of one pair. ``image`` is None if there is none, or it was not asked for."""

    mask: Facts
    image: Facts | None


class _Column(NamedTuple):
    """One measurement of every item of a request."""

    kind: str
    decoder: Decoder | None
    # For each file that the measurement reads: its path per item, and its storage backend.
    paths: Sequence[Sequence[str]]
    readers: Sequence[Reader]


@dataclass(frozen=True)
class ScanRequest:
    """Asks for a ``Measured`` per pair: the values of the mask, and the header of the image."""

    pairs: Sequence[Pair]
    with_images: bool = True
    read_mask: Reader = None
    read_image: Reader = None
    mask_decoder: Decoder | None = None
    image_decoder: Decoder | None = None

    def columns(self) -> list[_Column]:
        images = [pair.image or '' for pair in self.pairs] if self.with_images else [''] * len(self.pairs)
        return [
            _Column('mask', self.mask_decoder, [[pair.mask for pair in self.pairs]], [self.read_mask]),
            _Column('image', self.image_decoder, [images], [self.read_image]),
        ]

    def results(self, columns: Sequence[list[Any]]) -> Iterator[Any]:
        return map(Measured, *columns)


@dataclass(frozen=True)
class PairRequest:
    """Asks for one measurement per item, which reads an image and then some masks. A mask's path may be empty."""

    pairs: Sequence[tuple[str, ...]]
    read_mask: Reader = None
    read_image: Reader = None
    image_decoder: Decoder | None = None
    kind: str = 'pixels'

    def columns(self) -> list[_Column]:
        paths = list(zip(*self.pairs))
        return [_Column(self.kind, self.image_decoder, paths, [self.read_image] + [self.read_mask] * (len(paths) - 1))]

    def results(self, columns: Sequence[list[Any]]) -> Iterator[Any]:
        return iter(columns[0])


Request = Union[ScanRequest, PairRequest]


class _Miss(NamedTuple):
    """An item that must be measured."""

    position: int
    slot: CacheSlot
    job: Job


@dataclass
class _Answers:
    """The facts of one column of a batch. Those of the misses are None until they are measured."""

    facts: list[Any]
    misses: list[_Miss] = field(default_factory=list)
    # Where to keep all of them together, once they are known.
    block: CacheSlot | None = None


class _Lookup:
    """Goes down one column, a batch at a time."""

    def __init__(self, column: _Column, cache: FactsCache) -> None:
        self._column = column
        self._section = CacheSection(cache, column.kind, column.decoder)
        are_local_files = not any(column.readers) and any(map(any, column.paths))
        self._stamps: Iterator[bytes | None] = itertools.repeat(None)
        if cache.is_open and are_local_files:
            self._stamps = _joint_stamps(column.paths)

    def look_up(self, start: int, end: int) -> _Answers:
        """Batches must be asked for in their order."""
        paths = [of_one_file[start:end] for of_one_file in self._column.paths]
        stamps = list(itertools.islice(self._stamps, len(paths[0])))
        block = None
        if len(stamps) == _MAX_BATCH:
            block = self._section.block_slot(self._column.paths[0][0], start, itertools.chain(*paths), stamps)
            unchanged = self._section.get_block(block)
            if unchanged:
                return _Answers(unchanged)
        items = list(zip(*paths))
        slots = list(map(self._section.slot, items, stamps))
        answers = _Answers(self._section.get(slots), block=block)
        for position, item in enumerate(items):
            has_no_image = self._column.kind == 'image' and not item[0]
            if answers.facts[position] is not None or has_no_image:
                continue
            source = self._source(item)
            if isinstance(source, Problem):
                answers.facts[position] = source
            else:
                job = self._column.kind, source, self._column.decoder
                answers.misses.append(_Miss(position, slots[position], job))
        return answers

    def _source(self, item: Sequence[str]) -> Any:
        """What a worker is given for the item. It is a ``Problem`` if the first file cannot be fetched."""
        first, *others = map(_fetch, item, self._column.readers)
        if isinstance(first, Problem) or not others:
            return first
        return (first, *('' if isinstance(other, Problem) else other for other in others))

    def complete(self, answers: _Answers, measured: Iterator[Any]) -> list[Any]:
        """Take the facts of each miss from ``measured``, and cache them."""
        for miss in answers.misses:
            facts = answers.facts[miss.position] = next(measured)
            self._section.put(miss.slot, facts)
        if answers.block:
            self._section.put_block(answers.block, answers.facts)
        return answers.facts


def _joint_stamps(paths: Sequence[Sequence[str]]) -> Iterator[bytes | None]:
    """One per item, which changes when any of its files does."""
    if len(paths) == 1:
        return stamps_of(paths[0])
    return _stamps_of_items(list(zip(*paths)))


def _stamps_of_items(items: Sequence[Sequence[str]]) -> Iterator[bytes | None]:
    stamps = stamps_of([path for item in items for path in item if path])
    for item in items:
        parts: list[Any] = [next(stamps) if path else b';' for path in item]
        yield None if None in parts else b''.join(parts)


class _Batch(NamedTuple):
    # One for each column.
    answers: list[_Answers]
    jobs: list[Job]
    # None where the jobs are left to this process.
    future: Future[list[Facts] | None] | None


def _finish(batch: _Batch, lookups: Iterable[_Lookup]) -> list[list[Any]]:
    """All the facts of a batch, by column."""
    from_workers = batch.future.result() if batch.future else None
    measured = iter(from_workers or measure_all(batch.jobs))
    return [lookup.complete(answers, measured) for lookup, answers in zip(lookups, batch.answers)]


def scan_files(request: Request, jobs: int | None = None, use_cache: bool = True) -> Iterator[Any]:
    """The facts of each pair, in order. Only a few batches are held at a time. ``jobs`` is the number of workers."""
    total, workers = len(request.pairs), jobs or usable_cores()
    size = max(1, min(_MAX_BATCH, total // (_BATCHES_PER_WORKER * workers)))
    decodes, started = 0, time.monotonic()
    waiting: collections.deque[_Batch] = collections.deque()
    with contextlib.closing(FactsCache(use_cache)) as cache, contextlib.closing(WorkerPool(workers)) as pool:
        lookups = [_Lookup(column, cache) for column in request.columns()]
        for start in range(0, total, size):
            answers = [lookup.look_up(start, start + size) for lookup in lookups]
            to_do = [miss.job for column in answers for miss in column.misses]
            decodes += sum(kind != 'image' for kind, _, _ in to_do)
            workers_pay = decodes > _FEW_FILES or time.monotonic() - started > _SECONDS_ALONE
            if to_do and workers > 1 and workers_pay:
                waiting.append(_Batch(answers, to_do, pool.submit(to_do)))
                may_wait = _WAITING_PER_WORKER * workers
            else:
                waiting.append(_Batch(answers, to_do, None))
                may_wait = 0
            while len(waiting) > may_wait:
                yield from request.results(_finish(waiting.popleft(), lookups))
        for batch in waiting:
            yield from request.results(_finish(batch, lookups))


def _fetch(path: str, read: Reader) -> str | bytes | Problem:
    """A local path as it is, and the bytes of a file in a storage backend."""
    if read is None:
        return path
    try:
        return bytes(read(path))
    except (FileNotFoundError, KeyError):
        return Problem(ProblemKind.MISSING, 'no such file')
    except Exception as error:
        return Problem(ProblemKind.DENIED, f'its storage backend failed ({describe_error(error)})')
