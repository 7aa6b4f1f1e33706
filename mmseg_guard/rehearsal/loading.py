"""Loading a chosen batch through the real dataset and the real collate function."""

from __future__ import annotations

import contextlib
import itertools
import random
from typing import Any, Callable, Iterator, Sequence
from unittest import mock

import numpy as np
import torch
from torch.utils.data._utils import worker

from mmseg_guard.data.hard_batches import SplitFacts
from mmseg_guard.errors import Unknown
from mmseg_guard.openmmlab.read.built_in import is_built_in
from mmseg_guard.rehearsal.cases import Case, Pick
from mmseg_guard.rehearsal.draws import Draws, forced

# The search for a wholly ignored crop takes a few seconds at most.
_CROPS_PER_MASK = 30
_MOST_PIXELS_SEARCHED = 2e7
# Loading a smaller sample costs as much as loading one of this size.
_LEAST_PIXELS = 100_000


def require_indexes(loader: Any) -> None:
    """Cases are chosen by their indexes in the dataset."""
    if getattr(loader, 'batch_sampler', None) is None or isinstance(loader.dataset, torch.utils.data.IterableDataset):
        raise Unknown('its loader does not fetch samples by index')


def batches_of(loader: Any) -> list[Sequence[int]]:
    """The samples of each batch of one pass. An endless sampler would go on."""
    return list(itertools.islice(loader.batch_sampler, len(loader)))


def shuffles(loader: Any) -> bool:
    """Whether any samples can meet in a batch."""
    sampler, batches = loader.sampler, loader.batch_sampler
    at_random = getattr(sampler, 'shuffle', False) or isinstance(sampler, torch.utils.data.RandomSampler)
    return at_random and is_built_in(type(sampler)) and type(batches) is torch.utils.data.BatchSampler


def start_no_workers() -> None:
    """From now on, every loader of this process loads its samples itself, whoever has built it."""
    iterate = torch.utils.data.DataLoader.__iter__

    def iterate_here(loader: Any) -> Any:
        # The loader was built with the real options, so a wrong one has already raised.
        vars(loader).update(real_workers=_real_workers(loader), num_workers=0, timeout=0, pin_memory=False)
        return iterate(loader)

    mock.patch.object(torch.utils.data.DataLoader, '__iter__', iterate_here).start()


def _real_workers(loader: Any) -> int:
    return getattr(loader, 'real_workers', loader.num_workers)


@contextlib.contextmanager
def _as_a_worker(loader: Any) -> Iterator[None]:
    """A dataset may ask which worker it is in, or count on ``worker_init_fn``."""
    workers = _real_workers(loader)
    if not workers:
        yield
        return
    info = worker.WorkerInfo(id=0, num_workers=workers, seed=0, dataset=loader.dataset)
    with mock.patch.object(worker, '_worker_info', info):
        start, loader.worker_init_fn = loader.worker_init_fn, None
        if start:
            start(0)
        yield


def _load_sample(loader: Any, pick: Pick, position: int = 0) -> Any:
    """Seeded, so that the same pick in the same position gives the same sample. It changes ``loader``."""
    seed = pick.seed or hash((pick.sample, position)) % 2**31
    with _as_a_worker(loader):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        with forced(pick.draws):
            return loader.dataset[pick.sample]


def load_batch(loader: Any, case: Case) -> Any:
    samples = [_load_sample(loader, pick, position) for position, pick in enumerate(case.picks)]
    per_gpu = getattr(loader.collate_fn, 'keywords', {}).get('samples_per_gpu', len(samples))
    if per_gpu < len(samples):
        # mmcv 1.x would keep the rest for other GPUs.
        return loader.collate_fn(samples, samples_per_gpu=len(samples))
    return loader.collate_fn(samples)


def _crops_to_try(sample: int) -> Iterator[Pick]:
    """Two corners, and then crops at random."""
    for draws in (Draws.LOW, Draws.HIGH):
        yield Pick(sample, draws, seed=1)
    for seed in range(1, _CROPS_PER_MASK):
        yield Pick(sample, seed=seed)


def find_ignored_crops(loader: Any, facts: SplitFacts, batch_size: int, labels_of: Callable[[Any], Any]) -> list[Pick]:
    """Picks whose labels are all ignored, from up to ``batch_size`` different masks."""
    found: list[Pick] = []
    pixels = 0
    for sample in facts.most_ignored:
        width, height = facts.stored[sample] or (0, 0)
        for pick in _crops_to_try(sample):
            pixels += max(width * height, _LEAST_PIXELS)
            if pixels > _MOST_PIXELS_SEARCHED:
                return found
            if _is_wholly_ignored(_load_sample(loader, pick), labels_of, facts.ignore_index):
                found.append(pick)
                break
        if len(found) == batch_size:
            break
    return found


def _is_wholly_ignored(sample: Any, labels_of: Callable[[Any], Any], ignore_index: int | None) -> bool:
    try:
        labels = labels_of(sample)
    except (KeyError, AttributeError, TypeError):
        # The pipeline packs its labels in its own way.
        return False
    return bool((np.asarray(labels) == ignore_index).all())
