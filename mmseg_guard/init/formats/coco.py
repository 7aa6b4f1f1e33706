"""COCO's JSON files: one for each split, with polygons or run-length masks."""

from __future__ import annotations

import functools
from typing import Any, Mapping, Sequence

import numpy as np

from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import Drawing, Shape

NOTE = 'where objects overlap, the smaller one is on top; a crowd is drawn with its class, like any other object'


def is_coco(content: Any) -> bool:
    lists = ('images', 'annotations', 'categories')
    return isinstance(content, dict) and all(isinstance(content.get(key), list) for key in lists)


def _coder() -> Any:
    try:
        from pycocotools import mask as coder
    except ImportError as error:
        raise CannotRun(f'drawing COCO polygons needs pycocotools ({error})\nRun: pip install pycocotools') from error
    return coder


def _polygons_cover(polygons: list[list[float]], height: int, width: int) -> np.ndarray:
    """Only the box around them is drawn, since pycocotools takes time for every pixel."""
    coder, covered = _coder(), np.zeros((height, width), bool)
    corners = [np.reshape(polygon[: len(polygon) // 2 * 2], (-1, 2)) for polygon in polygons]
    # pycocotools rounds to fifths of a pixel. Rounding first keeps the move from changing a tie.
    corners = [np.where(part < 0, part, np.floor(5 * part + 0.5) / 5) for part in corners]
    points = np.concatenate(corners)
    (left, top), (right, bottom) = np.clip([points.min(0) - 1, points.max(0) + 2], 0, (width, height)).astype(int)
    if right > left and bottom > top:
        moved = [(part - (left, top)).ravel().tolist() for part in corners]
        covered[top:bottom, left:right] = coder.decode(
            coder.merge(coder.frPyObjects(moved, bottom - top, right - left))
        )
    return covered


def _outline_covers(outline: Any, height: int, width: int) -> np.ndarray:
    if isinstance(outline, list):
        return _polygons_cover(outline, height, width)
    coder = _coder()
    if list(outline['size']) != [height, width]:
        raise ValueError(f'it has a mask of the size {outline["size"]} for an image of the size {[height, width]}')
    if isinstance(outline['counts'], list):
        outline = coder.frPyObjects(outline, height, width)
    return coder.decode(outline).view(bool)


def _outline(annotation: Mapping[str, Any]) -> Any:
    """Polygons, or a run-length mask. pycocotools would read a polygon of two points as a box."""
    outline = annotation.get('segmentation') or []
    if isinstance(outline, dict):
        return outline
    polygons = outline if all(isinstance(part, list) for part in outline) else [outline]
    return [[float(number) for number in polygon] for polygon in polygons if len(polygon) >= 6]


def _shape(annotation: Mapping[str, Any], names: Mapping[Any, str]) -> Shape:
    if annotation['category_id'] not in names:
        raise ValueError(f'an annotation has category_id {annotation["category_id"]!r}, which is not in "categories"')
    outline = _outline(annotation)
    if outline:
        return Shape(names[annotation['category_id']], functools.partial(_outline_covers, outline))
    # A box says that an object is there, but not which pixels it has.
    left, top, width, height = map(float, annotation.get('bbox') or (0, 0, 0, 0))
    corners = [left, top, left + width, top, left + width, top + height, left, top + height]
    return Shape(None, functools.partial(_outline_covers, [corners]))


def read_drawings(content: Mapping[str, Any], source: str) -> list[tuple[str, Drawing]]:
    """Each image's file name, with its objects."""
    names = {category['id']: str(category['name']).strip() for category in content['categories']}
    shapes: dict[Any, list[Shape]] = {image['id']: [] for image in content['images']}
    if len(shapes) < len(content['images']):
        raise ValueError('two of its images have the same id')
    for annotation in content['annotations']:
        if annotation['image_id'] not in shapes:
            raise ValueError(f'an annotation has image_id {annotation["image_id"]!r}, which is not in "images"')
        shapes[annotation['image_id']].append(_shape(annotation, names))
    return [
        (image['file_name'], Drawing(source, int(image['height']), int(image['width']), shapes[image['id']]))
        for image in content['images']
    ]


def read_labels(content: Mapping[str, Any]) -> Sequence[str]:
    """By id. Roboflow adds a category for the whole project, which is the parent of the others and has no object."""
    used = {annotation['category_id'] for annotation in content['annotations']}
    parents = {category.get('supercategory') for category in content['categories']}
    categories = sorted(content['categories'], key=lambda category: category['id'])
    return [
        str(category['name']).strip()
        for category in categories
        if category['id'] in used
        or category['name'] not in parents
        or category['name'] == category.get('supercategory')
    ]
