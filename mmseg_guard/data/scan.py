"""Streaming the facts of many files: from the cache where they are unchanged, else from the workers."""

from __future__ import annotations

import collections
import contextlib
import itertools
import time
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Callable, Iterator, NamedTuple, Optional, Sequence, Union

from mmseg_guard.core.dataset import Pair
from mmseg_guard.data.cache import CacheSection, FactsCache
from mmseg_guard.data.decode import ProblemKind
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.measure import Facts, Problem
from mmseg_guard.data.stamps import stamps_of
from mmseg_guard.data.workers import Job, WorkerPool, measure_all, usable_cores
from mmseg_guard.errors import describe_error

Reader = Optional[Callable[[str], bytes]]

_MAX_BATCH = 64
# Starting workers takes longer than measuring this many ordinary masks.
_FEW_FILES = 24
# A few huge masks, or many image headers, are worth sharing out too.
_SECONDS_ALONE = 1.0


class Measured(NamedTuple):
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
    job: Job
    keep: Callable[[Any], None]


class _Lookup:
    """Goes down one column, a batch at a time."""

    def __init__(self, column: _Column, cache: FactsCache) -> None:
        self._column, self._section = column, CacheSection(cache, column.kind, column.decoder)
        self._is_optional = column.kind == 'image'
        is_cached = cache.is_open and not any(column.readers) and any(map(any, column.paths))
        self._stamps = _joint_stamps(column.paths) if is_cached else itertools.repeat(None)

    def batch(self, start: int, end: int, misses: list[_Miss]) -> list[Any]:
        """The facts that are known. Each of the others is filled in when its miss is kept."""
        files = list(zip(*(paths[start:end] for paths in self._column.paths)))
        keys, stamps = self._section.keys(files), list(itertools.islice(self._stamps, len(files)))
        found = self._section.get(keys, stamps)
        for position, facts in enumerate(found):
            if facts is None and (files[position][0] or not self._is_optional):
                self._miss(files[position], found, position, keys[position], stamps[position], misses)
        return found

    def _miss(
        self,
        files: Sequence[str],
        found: list[Any],
        position: int,
        key: bytes,
        stamp: bytes | None,
        misses: list[_Miss],
    ) -> None:
        def keep(facts: Any) -> None:
            found[position] = facts
            self._section.put(key, stamp, facts)

        first, *others = (_fetch(path, read) if read else path for path, read in zip(files, self._column.readers))
        if isinstance(first, Problem):
            found[position] = first
        else:
            sources = (first, *('' if isinstance(other, Problem) else other for other in others)) if others else first
            misses.append(_Miss((self._column.kind, sources, self._column.decoder), keep))


def _joint_stamps(paths: Sequence[Sequence[str]]) -> Iterator[bytes | None]:
    if len(paths) == 1:
        return stamps_of(paths[0])
    stamps = stamps_of([path for files in zip(*paths) for path in files if path])
    taken = ([next(stamps) if path else b';' for path in files] for files in zip(*paths))
    return (None if None in parts else b''.join(filter(None, parts)) for parts in taken)


def scan_files(request: Request, jobs: int | None = None, use_cache: bool = True) -> Iterator[Any]:
    """The facts of each pair, in order. Only a few batches are held at a time."""
    total, workers = len(request.pairs), jobs or usable_cores()
    size = max(1, min(_MAX_BATCH, total // (4 * workers)))
    missed, share_from = 0, time.monotonic() + _SECONDS_ALONE
    waiting: collections.deque[tuple[list[list[Any]], list[_Miss], Future | None]] = collections.deque()
    with contextlib.closing(FactsCache(use_cache)) as cache, contextlib.closing(WorkerPool(workers)) as pool:
        lookups = [_Lookup(column, cache) for column in request.columns()]

        def finish() -> Iterator[Any]:
            columns, misses, future = waiting.popleft()
            results = (future.result() if future else None) or measure_all([miss.job for miss in misses])
            for miss, facts in zip(misses, results):
                miss.keep(facts)
            return request.results(columns)

        for start in range(0, total, size):
            misses: list[_Miss] = []
            columns = [lookup.batch(start, start + size, misses) for lookup in lookups]
            missed += sum(miss.job[0] != 'image' for miss in misses)
            shared = bool(misses) and workers > 1 and (missed > _FEW_FILES or time.monotonic() > share_from)
            waiting.append((columns, misses, pool.submit([miss.job for miss in misses]) if shared else None))
            while waiting and (len(waiting) > 2 * workers or not shared):
                yield from finish()
        while waiting:
            yield from finish()


def _fetch(path: str, read: Callable[[str], bytes]) -> bytes | Problem:
    try:
        return bytes(read(path))
    except (FileNotFoundError, KeyError):
        return Problem(ProblemKind.MISSING, 'no such file')
    except Exception as error:
        return Problem(ProblemKind.DENIED, f'its storage backend failed ({describe_error(error)})')
