"""Running a real pipeline one step at a time, on copies of its steps."""

from __future__ import annotations

import contextlib
import copy
import sys
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy as np

from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.core.dataset import Observed
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.openmmlab.label_maps import as_plane, labels_in
from mmseg_guard.openmmlab.samples import Results

# Crops and resizes would hide a few stray pixels, and fills would add values that are judged elsewhere.
_LEFT_OUT = (Role.RESIZE, Role.CROP, Role.GEOMETRY, Role.PHOTOMETRIC, Role.PACK)


@contextlib.contextmanager
def without_opencv_threads() -> Iterator[None]:
    """Loader workers are forked later, and can hang if OpenCV has started its threads by then."""
    opencv: Any = sys.modules.get('cv2')
    with contextlib.ExitStack() as undo:
        if opencv and opencv.getNumThreads() > 1:
            undo.callback(opencv.setNumThreads, opencv.getNumThreads())
            opencv.setNumThreads(0)
        yield


def _private_copy(transform: Any) -> Any:
    """A step may count its calls or hold its own generator."""
    try:
        return copy.deepcopy(transform)
    except Exception:
        return transform


@dataclass(eq=False)
class Tracer:
    """A built pipeline. Whoever runs it must know that its custom code may be run; see ``RunSpec.try_out``."""

    steps: Sequence[TransformSpec]
    transforms: Sequence[Any]
    # The dict that the pipeline gets for the sample with this index.
    start: Callable[[int], Results]
    # The dataset that the pipeline belongs to, and the custom wrappers around that, outermost first.
    dataset: Any = None
    custom_wrappers: Sequence[Any] = ()
    map_name: str = ''

    def run(self, index: int, skip: Callable[[TransformSpec], bool]) -> Iterator[tuple[TransformSpec, Any]]:
        """Each step that ran, and the sample after it. A LabelCheck that would only raise again never runs."""
        results: Any = copy.deepcopy(self.start(index))
        for position, step in enumerate(self.steps):
            # A custom step after ToTensor works on tensors.
            is_needed = step.role == Role.PACK and _has_custom_step(self.steps[position:])
            only_checks = step.name == 'LabelCheck' and not step.op
            if only_checks or (skip(step) and not is_needed):
                continue
            with without_opencv_threads():
                results = self._apply(_private_copy(self.transforms[position]), results)
            if results is None:
                raise ValueError(f'{step.name} dropped the sample')
            yield step, results

    def _apply(self, transform: Any, results: Any) -> Any:
        """As MultiImageMixDataset would, for a step that mixes in further samples."""
        choose = getattr(transform, 'get_indices', None) or getattr(transform, 'get_indexes', None)
        if choose is None or self.dataset is None:
            return transform(results)
        dataset = _private_copy(self.dataset)
        others = [dataset[int(other)] for other in np.atleast_1d(choose(dataset))]
        results = transform({**results, 'mix_results': others})
        if results is not None:
            results.pop('mix_results', None)
        return results

    def observe(self, index: int, draw: int = 0) -> Observed:
        """The labels that the pipeline makes of one whole mask. Each ``draw`` has other random numbers."""
        with borrowed_randomness(seed_of(index, draw)):
            if not _has_custom_step(self.steps):
                return self._watch(index, (*_LEFT_OUT, Role.LOAD_IMAGE))
            try:
                return self._watch(index, _LEFT_OUT)
            except Exception:
                # A custom step may need what the others leave behind.
                return self._watch(index, (Role.PACK,))

    def _watch(self, index: int, left_out: Sequence[Role]) -> Observed:
        labels = image = None
        changed_by = left_behind_by = ''
        for step, results in self.run(index, lambda step: step.role in left_out):
            new_labels = labels_in(results, self.map_name)
            new_image = results.get('img') if isinstance(results, Mapping) else None
            if step.role == Role.CUSTOM and new_labels is not None:
                if labels is None or not hold_the_same_values(labels, new_labels):
                    changed_by = str(step)
                elif _left_behind(image, new_image, labels, new_labels):
                    left_behind_by = str(step)
            labels, image = copy.copy(new_labels), copy.copy(new_image)
        if labels is None or not labels.size:
            raise ValueError('the pipeline gave no labels')
        return Observed(as_plane(labels), changed_by, left_behind_by)


def seed_of(index: int, draw: int) -> int:
    """For the random steps of one loading of one sample."""
    return hash((index, draw)) % 2**31 if draw else index


def hold_the_same_values(labels: np.ndarray, others: np.ndarray) -> bool:
    """Whether two label maps are alike but for their sizes and the places of their values."""
    return as_plane(labels).ndim == as_plane(others).ndim and np.array_equal(np.unique(labels), np.unique(others))


def _has_custom_step(steps: Sequence[TransformSpec]) -> bool:
    return any(step.role == Role.CUSTOM for step in steps)


def _flips_and_turns(array: np.ndarray) -> list[np.ndarray]:
    return [np.fliplr(array), np.flipud(array), *(np.rot90(array, quarters) for quarters in (1, 2, 3))]


def _left_behind(image: Any, new_image: Any, labels: np.ndarray, new_labels: np.ndarray) -> bool:
    """Whether a step has flipped or turned the image, and not the labels."""
    if not isinstance(image, np.ndarray) or not isinstance(new_image, np.ndarray):
        return False
    if image.shape[:2] != labels.shape or np.array_equal(image, new_image) or not np.array_equal(labels, new_labels):
        return False
    for moved_image, moved_labels in zip(_flips_and_turns(image), _flips_and_turns(labels)):
        if np.array_equal(moved_image, new_image) and not np.array_equal(moved_labels, labels):
            return True
    return False
