"""Running a real pipeline one step at a time, without disturbing the run that it belongs to."""

from __future__ import annotations

import contextlib
import copy
import random
import sys
import warnings
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from mmseg_guard.core.dataset import Observed
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.labels.validity import has_channels
from mmseg_guard.openmmlab.label_maps import labels_in
from mmseg_guard.openmmlab.samples import Results

_FLIPS_AND_TURNS = (np.fliplr, np.flipud, np.rot90, lambda a: np.rot90(a, 2), lambda a: np.rot90(a, 3))


@contextlib.contextmanager
def borrowed_randomness(seed: int | None = None) -> Iterator[None]:
    """Whatever is drawn inside, the run's random streams go on as if nothing had been."""
    torch = sys.modules.get('torch')
    saved = random.getstate(), np.random.get_state(), torch.get_rng_state() if torch else None
    try:
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed)
            if torch:
                torch.default_generator.manual_seed(seed)
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            yield
    finally:
        random.setstate(saved[0])
        np.random.set_state(saved[1])
        if torch:
            torch.set_rng_state(saved[2])


def as_plane(labels: np.ndarray) -> np.ndarray:
    """H x W, or H x W x C for colours, as the integers that packing makes of them."""
    while labels.ndim > 2 and labels.shape[0] == 1:
        labels = labels[0]
    with np.errstate(invalid='ignore'):
        whole = labels if labels.dtype.kind in 'iu' else labels.astype(np.int64)
    return whole.reshape(-1, *whole.shape[-2:]) if has_channels(whole) else whole.reshape(-1, whole.shape[-1])


def _private_copy(transform: Any) -> Any:
    """A step may count its calls or hold its own generator."""
    try:
        return copy.deepcopy(transform)
    except Exception:
        return transform


@dataclass(eq=False)
class Tracer:
    steps: Sequence[TransformSpec]
    transforms: Sequence[Any]
    # The dict that the pipeline gets for the sample with this index.
    start: Callable[[int], Results]
    # The dataset that mosaic-like steps draw further samples from.
    dataset: Any = None
    map_name: str = ''

    def run(self, index: int, skip: Callable[[TransformSpec], bool]) -> Iterator[tuple[TransformSpec, Results]]:
        """Each step that ran, and the sample after it. A LabelCheck that would only raise again never runs."""
        results: Any = copy.deepcopy(self.start(index))
        last_custom = max((at for at, step in enumerate(self.steps) if step.role == Role.CUSTOM), default=0)
        for at, (step, original) in enumerate(zip(self.steps, self.transforms)):
            # A custom step after ToTensor works on tensors.
            needed = step.role == Role.PACK and at < last_custom
            if (skip(step) and not needed) or (step.name == 'LabelCheck' and not step.op):
                continue
            transform = _private_copy(original)
            choose = getattr(transform, 'get_indices', None) or getattr(transform, 'get_indexes', None)
            if choose and self.dataset is not None:
                dataset = _private_copy(self.dataset)
                results['mix_results'] = [dataset[int(other)] for other in np.atleast_1d(choose(dataset))]
            results = transform(results)
            if results is None:
                raise ValueError(f'{step.name} dropped the sample')
            results.pop('mix_results', None)
            yield step, results

    def observe(self, index: int) -> Observed:
        """The labels that the pipeline makes of one whole mask."""
        custom = any(step.role == Role.CUSTOM for step in self.steps)
        # Crops and resizes would hide a few stray pixels, and fills would add values that are judged elsewhere.
        left_out = (Role.RESIZE, Role.CROP, Role.GEOMETRY, Role.PHOTOMETRIC, Role.PACK) + (
            () if custom else (Role.LOAD_IMAGE,)
        )
        with borrowed_randomness(index):
            try:
                return self._watch(index, lambda step: step.role in left_out)
            except Exception:
                if not custom:
                    raise
                # A custom step may need what the others leave behind.
                return self._watch(index, lambda step: step.role == Role.PACK)

    def _watch(self, index: int, skip: Callable[[TransformSpec], bool]) -> Observed:
        labels = image = None
        changed_by = left_behind_by = ''
        for step, results in self.run(index, skip):
            new_labels, new_image = labels_in(results, self.map_name), results.get('img')
            if step.role == Role.CUSTOM and new_labels is not None:
                if (
                    labels is None
                    or labels.ndim != new_labels.ndim
                    or set(np.unique(labels)) != set(np.unique(new_labels))
                ):
                    changed_by = str(step)
                elif _left_behind(image, new_image, labels, new_labels):
                    left_behind_by = str(step)
            labels, image = copy.copy(new_labels), copy.copy(new_image)
        if labels is None or not labels.size:
            raise ValueError('the pipeline gave no labels')
        return Observed(as_plane(labels), changed_by, left_behind_by)


def _left_behind(image: Any, new_image: Any, labels: np.ndarray, new_labels: np.ndarray) -> bool:
    if not isinstance(image, np.ndarray) or not isinstance(new_image, np.ndarray) or labels.ndim != 2:
        return False
    if not np.array_equal(labels, new_labels) or np.array_equal(image, new_image) or image.shape[:2] != labels.shape:
        return False
    return any(
        np.array_equal(move(image), new_image) and not np.array_equal(move(labels), labels) for move in _FLIPS_AND_TURNS
    )
