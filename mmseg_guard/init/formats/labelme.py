"""labelme's JSON files: one for each image, with its shapes."""

from __future__ import annotations

import base64
import functools
import io
import math
from typing import Any, Mapping

import numpy as np
from PIL import Image, ImageDraw

from mmseg_guard.init.files import Shape

NOTE = 'where shapes overlap, the one that was drawn later is on top, as in labelme'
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


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and isinstance(content.get('shapes'), list) and 'imagePath' in content


def _disc(centre: tuple[float, float], radius: float) -> list[float]:
    return [centre[0] - radius, centre[1] - radius, centre[0] + radius, centre[1] + radius]


def _covers(kind: str, points: list[tuple[float, float]], patch: str, height: int, width: int) -> np.ndarray:
    canvas = Image.new('L', (width, height))
    pen = ImageDraw.Draw(canvas)
    xs, ys = zip(*points)
    if kind == 'rectangle':
        pen.rectangle([min(xs), min(ys), max(xs), max(ys)], fill=1, outline=1)
    elif kind == 'circle':
        pen.ellipse(_disc(points[0], math.hypot(xs[1] - xs[0], ys[1] - ys[0])), fill=1, outline=1)
    elif kind in ('line', 'linestrip'):
        pen.line(points, fill=1, width=_LINE_WIDTH, joint='curve')
    elif kind in ('point', 'points'):
        for point in points:
            pen.ellipse(_disc(point, _POINT_RADIUS), fill=1, outline=1)
    elif kind == 'mask':
        canvas.paste(Image.open(io.BytesIO(base64.b64decode(patch))).convert('L'), (round(xs[0]), round(ys[0])))
    else:
        pen.polygon(points, fill=1, outline=1)
    return np.asarray(canvas) > 0


def read_shapes(content: Mapping[str, Any]) -> list[Shape | None]:
    """None for a shape with too few points to draw, which a stray click leaves behind."""
    shapes: list[Shape | None] = []
    for shape in content['shapes']:
        kind, points = shape.get('shape_type') or 'polygon', [(float(x), float(y)) for x, y in shape['points']]
        if kind not in _FEWEST_POINTS:
            raise ValueError(f'it has a shape of the unknown type {kind!r}')
        covers = functools.partial(_covers, kind, points, shape.get('mask') or '')
        shapes.append(Shape(str(shape['label']).strip(), covers) if len(points) >= _FEWEST_POINTS[kind] else None)
    return shapes
