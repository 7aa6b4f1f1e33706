"""labelme's JSON files: one for each image, with its shapes."""

from __future__ import annotations

import base64
import collections
import filecmp
import functools
import math
import os
from typing import Any, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from mmseg_guard.common.wording import count
from mmseg_guard.data.decode import Unreadable, read_mask
from mmseg_guard.data.names import split_of, stem_of
from mmseg_guard.init.formats.annotations import Annotation, Reader
from mmseg_guard.init.formats.finder import ImageFinder, as_path
from mmseg_guard.init.formats.shapes import NO_PATCH, Drawing, Patch, Shape, checked_points, checked_size, cut_out

# The sizes that labelme gives to shapes that have no area.
_LINE_WIDTH, _POINT_RADIUS = 10, 5
_FEWEST_POINTS = {
    'polygon': 3,
    'oriented_rectangle': 3,
    'rectangle': 2,
    'circle': 2,
    'line': 2,
    'linestrip': 2,
    'mask': 2,
    'point': 1,
    'points': 1,
}


def _disc(centre: Sequence[float], radius: float) -> list[float]:
    return [centre[0] - radius, centre[1] - radius, centre[0] + radius, centre[1] + radius]


def _stored_patch(text: str) -> Image.Image:
    try:
        pixels = read_mask(base64.b64decode(text)).pixels
    except Unreadable as problem:
        raise ValueError(f'the picture of a mask shape cannot be read: {problem}') from None
    return Image.fromarray(np.atleast_3d(pixels)[..., :3].any(axis=2).astype(np.uint8))


def _cover(kind: str, patch: str, points: np.ndarray, height: int, width: int) -> Patch:
    if len(points) < _FEWEST_POINTS[kind]:
        return NO_PATCH
    canvas = Image.new('L', (width, height))
    pen = ImageDraw.Draw(canvas)
    corners = [(x, y) for x, y in points.tolist()]
    if kind == 'rectangle':
        pen.rectangle([*points.min(axis=0).tolist(), *points.max(axis=0).tolist()], fill=1, outline=1)
    elif kind == 'circle':
        pen.ellipse(_disc(corners[0], math.hypot(*(points[1] - points[0]))), fill=1, outline=1)
    elif kind in ('line', 'linestrip'):
        pen.line(corners, fill=1, width=_LINE_WIDTH, joint='curve')
    elif kind in ('point', 'points'):
        for corner in corners:
            pen.ellipse(_disc(corner, _POINT_RADIUS), fill=1, outline=1)
    elif kind == 'mask':
        canvas.paste(_stored_patch(patch), (round(corners[0][0]), round(corners[0][1])))
    else:
        pen.polygon(corners, fill=1, outline=1)
    return cut_out(np.asarray(canvas) > 0)


def _shape(entry: Mapping[str, Any]) -> Shape:
    kind, points = entry.get('shape_type') or 'polygon', checked_points(entry['points'])
    if kind not in _FEWEST_POINTS:
        raise ValueError(f'it has a shape of the unknown type {kind!r}')
    if len(points) != len(entry['points']):
        raise ValueError('it has a shape whose points are no pairs of x and y')
    if entry['label'] is None or not str(entry['label']).strip():
        raise ValueError('it has a shape with no label')
    return Shape(str(entry['label']).strip(), points, functools.partial(_cover, kind, entry.get('mask') or ''))


def _written_name(annotation: Annotation) -> str:
    return os.path.basename(as_path(annotation.written))


def _own_name(annotation: Annotation) -> str:
    """labelme saves ``a.json`` for ``a.jpg``. Some scripts save ``a.jpg.json``."""
    stem, extension = stem_of(os.path.basename(annotation.file)), os.path.splitext(annotation.written)[1]
    return stem if stem == _written_name(annotation) else stem + (extension or '.jpg')


def _is_stale(annotation: Annotation) -> bool:
    """Whether imagePath has another name than the file itself."""
    return bool(annotation.written) and _own_name(annotation) != _written_name(annotation)


class LabelmeReader(Reader):
    @staticmethod
    def knows(content: Any) -> bool:
        return isinstance(content, dict) and isinstance(content.get('shapes'), list) and 'imagePath' in content

    def read(self, name: str, content: Mapping[str, Any]) -> None:
        height, width = content.get('imageHeight'), content.get('imageWidth')
        size = checked_size(height, width) if height and width else (0, 0)
        shapes = [_shape(entry) for entry in content['shapes']]
        for entry, shape in zip(content['shapes'], shapes):
            if len(shape.points) < _FEWEST_POINTS[entry.get('shape_type') or 'polygon']:
                # A stray click leaves these behind.
                self.too_few_points.append(self.data.path(name))
        drawing = Drawing(self.data.path(name), *size, shapes)
        self.annotations.append(Annotation(name, content['imagePath'] or '', drawing, split_of(os.path.dirname(name))))

    def _by_own_name(self, finder: ImageFinder, by_path: Sequence[str | None]) -> list[str | None]:
        wanted = collections.defaultdict(list)
        for annotation in self.annotations:
            wanted[os.path.dirname(annotation.file)].append(_own_name(annotation))
        found = {folder: finder.near(folder, names) for folder, names in wanted.items()}
        for annotation, picture in zip(self.annotations, by_path):
            if picture and not _is_stale(annotation):
                found[os.path.dirname(annotation.file)].setdefault(_own_name(annotation), picture)
        found = finder.elsewhere(wanted, found)
        return [found[os.path.dirname(item.file)].get(_own_name(item)) for item in self.annotations]

    def _by_image_path(self, finder: ImageFinder) -> list[str | None]:
        """At that very path. For a stale name, also in the folder that belongs to the file."""
        stale = collections.defaultdict(list)
        for annotation in filter(_is_stale, self.annotations):
            stale[os.path.dirname(annotation.file)].append(_written_name(annotation))
        near = {folder: finder.near(folder, names) for folder, names in stale.items()}
        pictures = []
        for annotation in self.annotations:
            folder = os.path.dirname(annotation.file)
            picture = finder.at(folder, annotation.written)
            if picture is None and _is_stale(annotation):
                picture = near[folder].get(_written_name(annotation))
            pictures.append(picture)
        return pictures

    def _are_copies(self, one: str | None, other: str) -> bool:
        if one is None:
            return False
        return one == other or filecmp.cmp(self.data.path(one), self.data.path(other), shallow=False)

    def _trusts_image_path(self, disputes: Sequence[tuple[Annotation, str | None, str]]) -> bool:
        annotation, own, named = disputes[0]
        path = self.data.path
        problem = (
            f'in {count(len(disputes), "labelme file")}, imagePath names another image than the name of the file does: '
            f'{annotation.drawing.source} has {annotation.written!r}'
        )
        own_image = path(own) if own else 'a missing image'
        conditions = {
            'own-name': f'the files were renamed or moved with their images, so that it labels {own_image}',
            'image-path': f'imagePath is right, so that it labels {path(named)}',
        }
        return self.assumed.choose('image', problem, conditions) == 'image-path'

    def images(self, finder: ImageFinder) -> list[str | None]:
        by_path = self._by_image_path(finder)
        by_name = self._by_own_name(finder, by_path)
        if not any(by_name):
            return by_path
        readings = list(zip(self.annotations, by_name, by_path))
        disputes = [(item, own, named) for item, own, named in readings if named and not self._are_copies(own, named)]
        if self.assumed.get('image') == 'image-path' or (disputes and self._trusts_image_path(disputes)):
            return [named if named or _is_stale(item) else own for item, own, named in readings]
        renamed = [item for item, own, _ in readings if own and _is_stale(item)]
        if renamed:
            self.notes.append(
                f'paired {count(len(renamed), "file")} with the image of the same name, and not by imagePath: '
                f'{renamed[0].drawing.source} has {renamed[0].written!r}'
            )
        return by_name
