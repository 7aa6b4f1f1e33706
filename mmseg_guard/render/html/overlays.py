"""Labels laid over their images: the contact sheet, the close-ups of each class, and two readings side by side."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmseg_guard.core.findings import Example
from mmseg_guard.core.images import Comparison
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.render.html.colours import Colouring, label_colour
from mmseg_guard.render.html.pictures import (
    JPEG,
    THUMBNAIL_SIDE,
    Figure,
    aligned,
    attempt,
    labels_by_value,
    photo_of,
    picture,
    pixels_of,
    size_text,
)
from mmseg_guard.render.html.shrink import fit, matcher, shrink, span

SHEET_SIDE, CROP_SIDE = 288, 176
# A crop is cut from the image at this size, and is at least this many of its pixels wide.
_CROPPED_FROM, _SMALLEST_CROP = 1024, 48
# A crop doubles its side for as long as that multiplies the class's pixels in it by this much.
_WORTH_GROWING = 1.8
# A line doubles its pixels too, so a crop also stops before the class fills less of it than this.
_LEAST_FILLED = 0.1
# In a crop the class is brightened up to this level, by at most this factor, and the rest is dimmed.
_BRIGHT, _LARGEST_GAIN, _DIMMED = 200, 4, 0.45
# A few glints do not count as the brightness of an object.
_BRIGHTNESS_PERCENTILE = 98
_DARK_GROUND = np.uint8(16)


def draw_overlay(example: Example, split: SplitSummary) -> Figure:
    """The labels laid over the image, or the labels alone where the two do not line up."""
    return attempt(_draw_overlay, example, split)


def draw_comparison(example: Comparison, split: SplitSummary | None) -> Figure:
    """The image, its mask over it, and the other reading over it."""
    return attempt(_draw_comparison, example, split)


def draw_crop(example: Example, split: SplitSummary, label: int) -> Figure:
    """The place where this pair has most of one class."""
    return attempt(_draw_crop, example, split, label)


def _edges(keys: np.ndarray) -> np.ndarray:
    """The pixels that differ from the one above or to the left."""
    keys = np.atleast_3d(keys)
    edges = np.zeros(keys.shape[:2], bool)
    edges[1:] = (keys[1:] != keys[:-1]).any(axis=2)
    edges[:, 1:] |= (keys[:, 1:] != keys[:, :-1]).any(axis=2)
    return edges


def _blended(behind: np.ndarray, painted: np.ndarray) -> np.ndarray:
    """The outlines keep their whole colour."""
    return np.where(_edges(painted)[..., None], painted, behind // 2 + painted // 2)


def _draw_overlay(figure: Figure, example: Example, split: SplitSummary) -> None:
    photo = photo_of(figure, example, SHEET_SIDE)
    pixels = pixels_of(figure, example)
    if pixels is None:
        return
    shape = fit(pixels.shape[0], pixels.shape[1], SHEET_SIDE)
    small = shrink(pixels, shape)
    colouring = Colouring([small], labels_by_value(example, [small]), split, keep_stored_colours=not example.label_of)
    painted = colouring.paint(small)
    behind = aligned(photo, example, pixels, shape)
    caption = size_text(pixels.shape)
    width = shape[1] / max(shape)
    if behind is None:
        figure.pictures.append(picture('Labels', caption, painted, width))
        if photo:
            figure.notes.append(f'No overlay: the image ({size_text(photo.shape)}) does not line up with the labels.')
    else:
        figure.pictures.append(picture('Overlay', caption, _blended(behind, painted), width, JPEG))
    figure.legend = colouring.legend()


def _draw_comparison(figure: Figure, example: Comparison, split: SplitSummary | None) -> None:
    photo = photo_of(figure, example, THUMBNAIL_SIDE)
    masks = {'the mask as it is': pixels_of(figure, example)}
    if example.other_mask:
        other = pixels_of(figure, dataclasses.replace(example, mask=example.other_mask))
        masks[example.other_title] = example.other_turn.apply(other) if example.other_turn else other
    if photo is None:
        return
    behind = photo.thumbnail
    width = photo.shape[1] / max(photo.shape)
    figure.pictures.append(picture('Image', size_text(photo.shape), behind, width, JPEG))
    for caption, pixels in masks.items():
        if pixels is not None:
            small = shrink(pixels, (behind.shape[0], behind.shape[1]))
            painted = Colouring([small], example.label_of, split, keep_stored_colours=True).paint(small)
            figure.pictures.append(picture('Overlay', f'with {caption}', _blended(behind, painted), width, JPEG))


class _Square(NamedTuple):
    top: int
    left: int
    side: int
    # How many pixels of the class it holds.
    pixels: int


def _densest_square(sums: np.ndarray, side: int) -> _Square:
    """``sums`` holds, for each corner, the count of the class's pixels above it and to its left."""
    inside = sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
    most = int(inside.max())
    places = np.argwhere(inside == most)
    # Of the squares that hold as much, the middle one has the class in its centre.
    distances = np.abs(places - places.mean(axis=0)).sum(axis=1)
    top, left = places[distances.argmin()].tolist()
    return _Square(top, left, side, most)


def _window(holds: np.ndarray) -> tuple[slice, slice]:
    """A square round the densest part, which grows while it gains much of the class."""
    height, width = holds.shape
    largest = min(height, width)
    sums = np.pad(holds.cumsum(axis=0, dtype=np.int32).cumsum(axis=1), ((1, 0), (1, 0)), mode='constant')
    best = _densest_square(sums, min(_SMALLEST_CROP, largest))
    while best.side < largest:
        doubled = _densest_square(sums, min(2 * best.side, largest))
        if doubled.pixels < max(_WORTH_GROWING * best.pixels, _LEAST_FILLED * doubled.side**2):
            break
        best = doubled
    # A quarter more, to show what surrounds the class.
    side = min(best.side + best.side // 4, largest)
    margin = (side - best.side) // 2
    return span(best.top - margin, side, height), span(best.left - margin, side, width)


def _draw_crop(figure: Figure, example: Example, split: SplitSummary, label: int) -> None:
    photo = photo_of(figure, example, _CROPPED_FROM)
    pixels = pixels_of(figure, example)
    if pixels is None:
        return
    shape = fit(pixels.shape[0], pixels.shape[1], _CROPPED_FROM)
    values = [value for value, given in example.label_of.items() if given == label]
    holds = matcher(pixels, values)(shrink(pixels, shape))
    if not holds.any():
        figure.notes.append('Too small to show.')
        return
    window = _window(holds)
    behind = aligned(photo, example, pixels, shape)
    colour = np.array(label_colour(label, split), np.uint8)
    size = (CROP_SIDE, CROP_SIDE)
    inside = shrink(holds[window], size)
    if behind is None:
        crop = np.where(inside[..., None], colour, _DARK_GROUND)
    else:
        resized = Image.fromarray(np.ascontiguousarray(behind[window])).resize(size)
        crop = _highlighted(np.asarray(resized), inside)
        crop[_edges(inside)] = colour
    figure.pictures.append(picture(f'Class {label}', '', crop, 1, JPEG))


def _highlighted(photo: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The ground is dimmed. An object in the shade would then be black on it, so the object is brightened."""
    gain = 1.0
    if inside.any():
        brightness = float(np.percentile(photo.max(axis=2)[inside], _BRIGHTNESS_PERCENTILE))
        gain = float(np.clip(_BRIGHT / max(1.0, brightness), 1, _LARGEST_GAIN))
    return (photo * np.where(inside[..., None], gain, _DIMMED)).clip(0, 255).astype(np.uint8)
