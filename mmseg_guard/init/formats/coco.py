"""COCO's JSON files: one for each split, with polygons or run-length masks."""

from __future__ import annotations

import collections
import functools
from typing import Any, Mapping, Sequence

import numpy as np

from mmseg_guard.core.questions import Assumptions
from mmseg_guard.data.names import split_of
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.formats.annotations import Annotation, Reader
from mmseg_guard.init.formats.finder import ImageFinder
from mmseg_guard.init.formats.shapes import (
    NO_PATCH,
    NO_POINTS,
    Drawing,
    Patch,
    Shape,
    checked_points,
    checked_size,
    cut_out,
)

# In pixels. pycocotools takes 80 bytes for each, and does not check that it got them.
_LONGEST_OUTLINE = 5_000_000
# A packed run length has five bits in each character, a bit for "more follow", and its sign in the last one.
_FIRST_CHARACTER, _BITS, _MORE, _SIGN = ord('0'), 5, 0x20, 0x10


def _coder() -> Any:
    try:
        from pycocotools import mask as coder
    except ImportError as error:
        raise CannotRun(f'drawing COCO polygons needs pycocotools ({error})\nRun: pip install pycocotools') from error
    return coder


def _cover_polygons(lengths: Sequence[int], points: np.ndarray, height: int, width: int) -> Patch:
    """``lengths`` has the number of points of each polygon. pycocotools takes time for every pixel of its canvas."""
    if not len(points):
        return NO_PATCH
    if np.abs(points - np.roll(points, 1, axis=0)).max(axis=1).sum() > _LONGEST_OUTLINE:
        raise ValueError(f'it has an outline past the limit of {_LONGEST_OUTLINE:,} pixels in length')
    # pycocotools rounds to fifths of a pixel. Rounding first keeps the move from changing a tie.
    points = np.where(points < 0, points, np.floor(5 * points + 0.5) / 5)
    corners = np.clip([points.min(axis=0) - 1, points.max(axis=0) + 2], 0, (width, height))
    (left, top), (right, bottom) = corners.astype(int)
    if right <= left or bottom <= top:
        return NO_PATCH
    polygons = [part.ravel().tolist() for part in np.split(points - (left, top), np.cumsum(lengths)[:-1])]
    coder = _coder()
    return Patch(top, left, coder.decode(coder.merge(coder.frPyObjects(polygons, bottom - top, right - left))) > 0)


def _unpacked_runs(text: str) -> np.ndarray:
    """pycocotools does not give the runs, and fills a mask that they leave short with whatever memory held."""
    codes = np.frombuffer(text.encode('ascii'), np.uint8).astype(np.int64) - _FIRST_CHARACTER
    if not len(codes) or codes[-1] & _MORE:
        raise ValueError('it has a run-length mask that is cut off')
    ends = np.flatnonzero((codes & _MORE) == 0) + 1
    lengths = np.diff(ends, prepend=0)
    starts = ends - lengths
    places = np.arange(len(codes)) - np.repeat(starts, lengths)
    runs = np.add.reduceat((codes % _MORE) << (_BITS * places), starts)
    is_negative = (codes[ends - 1] & _SIGN) > 0
    runs[is_negative] -= 1 << (_BITS * lengths[is_negative])
    # From the fourth on, each is the difference to the run two before it.
    runs[1::2] = np.cumsum(runs[1::2])
    runs[2::2] = np.cumsum(runs[2::2])
    return runs


def _checked_runs(outline: Mapping[str, Any], height: int, width: int) -> np.ndarray:
    if list(outline['size']) != [height, width]:
        raise ValueError(f'it has a mask of the size {outline["size"]} for an image of the size {[height, width]}')
    counts = outline['counts']
    runs = _unpacked_runs(counts) if isinstance(counts, str) else np.array(counts, np.int64).ravel()
    if runs.sum() != height * width or runs.min() < 0 or runs.max() > height * width:
        raise ValueError(f'it has a run-length mask of {runs.sum():,} pixels for an image of {height * width:,}')
    return runs.astype(np.int32)


def _cover_runs(runs: np.ndarray, points: np.ndarray, height: int, width: int) -> Patch:
    """The runs go down the columns, and every second one is covered."""
    return cut_out(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T)


def _polygons(outline: list[Any]) -> list[np.ndarray]:
    """Some tools write one polygon without the list around it, or write its points as pairs."""
    is_one = not all(isinstance(part, list) and len(part) != 2 for part in outline)
    polygons = map(checked_points, [outline] if is_one else outline)
    # pycocotools would read a polygon of two points as a box.
    return [points for points in polygons if len(points) >= 3]


def _polygon_shape(label: str | None, polygons: Sequence[np.ndarray]) -> Shape:
    cover = functools.partial(_cover_polygons, [len(points) for points in polygons])
    return Shape(label, np.concatenate([NO_POINTS, *polygons]), cover)


def _shape(annotation: Mapping[str, Any], label: str, height: int, width: int) -> Shape:
    outline = annotation.get('segmentation') or []
    if isinstance(outline, dict):
        return Shape(label, NO_POINTS, functools.partial(_cover_runs, _checked_runs(outline, height, width)))
    polygons = _polygons(outline)
    if polygons:
        return _polygon_shape(label, polygons)
    if not annotation.get('bbox'):
        return _polygon_shape(None, [])
    # A box says that an object is there, but not which pixels it has.
    left, top, box_width, box_height = map(float, annotation['bbox'])
    right, bottom = left + box_width, top + box_height
    return _polygon_shape(None, [checked_points([left, top, right, top, right, bottom, left, bottom])])


def _categories(content: Mapping[str, Any]) -> dict[Any, str]:
    """By id. Roboflow adds a category for the whole project, which is the parent of the others and has no object."""
    used = {annotation['category_id'] for annotation in content['annotations']}
    parents = {category.get('supercategory') for category in content['categories']}
    names: dict[Any, str] = {}
    for category in sorted(content['categories'], key=lambda category: category['id']):
        number, name = category['id'], str(category['name']).strip()
        is_parent = category['name'] in parents and category['name'] != category.get('supercategory')
        if is_parent and number not in used:
            continue
        if names.setdefault(number, name) != name:
            raise ValueError(f'it gives the category id {number} to both {names[number]!r} and {name!r}')
    return names


def _labels(content: Mapping[str, Any], path: str, assumed: Assumptions) -> dict[Any, str]:
    """The label of each category id."""
    names = _categories(content)
    twice = [name for name, times in collections.Counter(names.values()).items() if times > 1]
    if not twice:
        return names
    numbers = [str(number) for number, name in names.items() if name == twice[0]]
    problem = f'in {path}, the categories {" and ".join(numbers)} have one name, {twice[0]!r}'
    conditions = {'one-class': 'they are one class', 'two-classes': 'each is a class of its own'}
    if assumed.choose('same-name', problem, conditions) == 'one-class':
        return names
    return {number: f'{name}_{number}' if name in twice else name for number, name in names.items()}


class CocoReader(Reader):
    @staticmethod
    def knows(content: Any) -> bool:
        lists = ('images', 'annotations', 'categories')
        return isinstance(content, dict) and all(isinstance(content.get(key), list) for key in lists)

    def read(self, name: str, content: Mapping[str, Any]) -> None:
        path = self.data.path(name)
        labels = _labels(content, path, self.assumed)
        self.labels += labels.values()
        sizes = {image['id']: checked_size(image['height'], image['width']) for image in content['images']}
        if len(sizes) < len(content['images']):
            raise ValueError('two of its images have the same id')
        shapes: dict[Any, list[Shape]] = {number: [] for number in sizes}
        for annotation in content['annotations']:
            image_id, category_id = annotation['image_id'], annotation['category_id']
            if image_id not in sizes:
                raise ValueError(f'an annotation has image_id {image_id!r}, which is not in "images"')
            if category_id not in labels:
                raise ValueError(f'an annotation has category_id {category_id!r}, which is not in "categories"')
            shapes[image_id].append(_shape(annotation, labels[category_id], *sizes[image_id]))
        split = split_of(name)
        for image in content['images']:
            drawing = Drawing(path, *sizes[image['id']], shapes[image['id']])
            self.annotations.append(Annotation(name, str(image['file_name']), drawing, split))

    def images(self, finder: ImageFinder) -> list[str | None]:
        wanted = collections.defaultdict(list)
        for annotation in self.annotations:
            wanted[annotation.file].append(annotation.written)
        found = finder.elsewhere(wanted, {file: finder.near(file, names) for file, names in wanted.items()})
        return [found[annotation.file].get(annotation.written) for annotation in self.annotations]
