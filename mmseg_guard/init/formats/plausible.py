"""A look at the shapes before they are drawn: in other units, outside their images, or with almost no pixels."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from mmseg_guard.common.wording import count
from mmseg_guard.core.questions import Assumptions
from mmseg_guard.init.formats.shapes import Drawing, Shape

# Fractions of an image's size may overshoot a little.
_LARGEST_FRACTION = 1.1
# Shapes that all stay in the first 100 pixels may be in percent, if there are this many, on images this large.
_FEWEST_IN_PERCENT, _SHORTEST_SIDE_FOR_PERCENT = 3, 200
# Of sound annotations, a smaller share lies mostly outside the image.
_OVERHANGING_SHARE = 0.05
# A shape of this many pixels is what is left of a click.
_SPECK_PIXELS = 4
_SHAPES_DRAWN = 50


def _is_in_fractions(shape: Shape) -> bool:
    points = shape.points
    return bool(len(points) and np.abs(points).max() <= _LARGEST_FRACTION and (points % 1).any())


def _is_in_percent(drawings: Sequence[Drawing]) -> bool:
    shapes = [shape for drawing in drawings for shape in drawing.shapes]
    are_large = all(min(drawing.height, drawing.width) >= _SHORTEST_SIDE_FOR_PERCENT for drawing in drawings)
    are_small = (len(shape.points) and shape.points.max() <= 100 for shape in shapes)
    return len(shapes) >= _FEWEST_IN_PERCENT and are_large and all(are_small)


def _scaled(drawing: Drawing, whole: int) -> Drawing:
    """``whole`` is the coordinate of the far edge: 1 or 100."""
    shapes = []
    for shape in drawing.shapes:
        if whole > 1 or np.abs(shape.points).max(initial=0) <= _LARGEST_FRACTION:
            shape = shape._replace(points=shape.points * (drawing.width, drawing.height) / whole)
        shapes.append(shape)
    return drawing._replace(shapes=shapes)


def _in_pixels(drawings: Sequence[Drawing], assumed: Assumptions) -> Sequence[Drawing]:
    sources = [drawing.source for drawing in drawings for shape in drawing.shapes if _is_in_fractions(shape)]
    if sources:
        problem = f'all coordinates lie in 0..1 for {count(len(sources), "shape")}, such as one in {sources[0]}'
        conditions = {'fractions': "they are fractions of the image's size", 'pixels': 'they are stray clicks'}
        if assumed.choose('coordinates', problem, conditions) == 'fractions':
            return [_scaled(drawing, 1) for drawing in drawings]
    elif assumed.get('coordinates') == 'percent' or _is_in_percent(drawings):
        problem = f'no coordinate in {drawings[0].source} is over 100, though the images are much larger'
        conditions = {'percent': "they are percent of the image's size", 'pixels': 'they are pixels'}
        if assumed.choose('coordinates', problem, conditions) == 'percent':
            return [_scaled(drawing, 100) for drawing in drawings]
    return drawings


def _share_inside(shape: Shape, drawing: Drawing) -> float:
    """Of the box around its points, grown by a pixel so that a line has an area too."""
    if not len(shape.points):
        return 1
    low, high = shape.points.min(axis=0) - 1, shape.points.max(axis=0) + 1
    inside = np.minimum(high, (drawing.width + 1, drawing.height + 1)) - np.maximum(low, -1)
    return float(np.prod(inside.clip(0) / (high - low)))


def _ask_about_outside(shapes: Sequence[tuple[Shape, Drawing]], assumed: Assumptions) -> None:
    shares = [_share_inside(shape, drawing) for shape, drawing in shapes]
    overhanging = sum(share < 1 / 2 for share in shares)
    if min(shares) > 0 and overhanging < _OVERHANGING_SHARE * len(shapes):
        return
    shape, drawing = shapes[shares.index(min(shares))]
    (left, top), (right, bottom) = shape.points.min(axis=0), shape.points.max(axis=0)
    problem = (
        f'{overhanging:,} of {count(len(shapes), "shape")} lie mostly outside their image. In {drawing.source}, one '
        f'spans x {left:g}..{right:g} and y {top:g}..{bottom:g} on an image of {drawing.width} x {drawing.height}\n'
        'The images may have been resized or cropped after they were labelled. If so, export them together again.'
    )
    assumed.choose('shapes', problem, {'right': 'the shapes are right, and may be cut off at the edge'})


def _ask_about_specks(shapes: Sequence[tuple[Shape, Drawing]], assumed: Assumptions) -> None:
    tried = shapes[:: len(shapes) // _SHAPES_DRAWN + 1]
    specks = [drawing for shape, drawing in tried if np.count_nonzero(drawing.patch(shape).covered) <= _SPECK_PIXELS]
    if 2 * len(specks) >= len(tried):
        problem = (
            f'the annotations draw almost nothing: {len(specks)} of the {count(len(tried), "shape")} that were tried '
            f'cover {_SPECK_PIXELS} pixels or fewer, such as one in {specks[0].source}\n'
            'A polygon needs three points or more, given in pixels.'
        )
        assumed.choose('shapes', problem, {'right': 'the objects really are so small'})


def plausible_drawings(drawings: Sequence[Drawing], assumed: Assumptions, are_pixels: bool) -> Sequence[Drawing]:
    """The same drawings, in pixels. At least one must have a shape. Raises ``Question``."""
    if not are_pixels:
        drawings = _in_pixels(drawings, assumed)
    shapes = [(shape, drawing) for drawing in drawings for shape in drawing.shapes]
    _ask_about_outside(shapes, assumed)
    _ask_about_specks(shapes, assumed)
    return drawings
