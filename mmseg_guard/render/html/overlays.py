"""Labels laid over their images: the contact sheet, the close-ups of each class, and two readings side by side."""

from __future__ import annotations

import dataclasses
from typing import Any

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
from mmseg_guard.render.html.shrink import fit, matcher, shrink

SHEET_SIDE, CROP_SIDE = 288, 112
# A crop is cut from the image at this size, and is at least this many of its pixels wide.
_CROPPED_FROM, _SMALLEST_CROP = 1024, 48
_BRIGHT = 200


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
    keys = np.atleast_3d(keys)
    edges = np.zeros(keys.shape[:2], bool)
    edges[1:] = (keys[1:] != keys[:-1]).any(axis=2)
    edges[:, 1:] |= (keys[:, 1:] != keys[:, :-1]).any(axis=2)
    return edges


def _blended(behind: np.ndarray, painted: np.ndarray) -> np.ndarray:
    """The outlines keep their whole colour."""
    return np.where(_edges(painted)[..., None], painted, behind // 2 + painted // 2)


def _draw_overlay(figure: Figure, example: Example, split: SplitSummary) -> None:
    photo, pixels = photo_of(figure, example, SHEET_SIDE), pixels_of(figure, example)
    if pixels is None:
        return
    shape = fit(pixels.shape[0], pixels.shape[1], SHEET_SIDE)
    small = shrink(pixels, shape)
    colouring = Colouring([small], labels_by_value(example, [small]), split, keep_own_colours=not example.label_of)
    painted, behind = colouring.paint(small), aligned(photo, example, pixels, shape)
    caption, width = size_text(pixels.shape), shape[1] / max(shape)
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
    behind, width = photo.thumbnail, photo.shape[1] / max(photo.shape)
    figure.pictures.append(picture('Image', size_text(photo.shape), behind, width, JPEG))
    for caption, pixels in masks.items():
        if pixels is not None:
            small = shrink(pixels, (behind.shape[0], behind.shape[1]))
            painted = Colouring([small], example.label_of, split, keep_own_colours=True).paint(small)
            figure.pictures.append(picture('Overlay', f'with {caption}', _blended(behind, painted), width, JPEG))


def _window(holds: np.ndarray) -> tuple[slice, slice]:
    """A square round the densest part, which grows while it gains much of the class."""
    height, width = holds.shape
    sums = np.pad(holds.cumsum(axis=0, dtype=np.int32).cumsum(axis=1), ((1, 0), (1, 0)), mode='constant')
    side, best = min(_SMALLEST_CROP, height, width), (0, 0, 0, 0)
    while True:
        inside = sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
        most = int(inside.max())
        if most < 1.8 * best[0]:
            break
        places = np.argwhere(inside == most)
        # Of the squares that hold as much, the middle one has the class in its centre.
        top, left = places[np.abs(places - places.mean(axis=0)).sum(axis=1).argmin()].tolist()
        best = most, top, left, side
        if side == min(height, width):
            break
        side = min(2 * side, height, width)
    _, top, left, side = best
    wider = min(side * 5 // 4, height, width)
    top, left = (max(0, min(start - (wider - side) // 2, end - wider)) for start, end in ((top, height), (left, width)))
    return slice(top, top + wider), slice(left, left + wider)


def _draw_crop(figure: Figure, example: Example, split: SplitSummary, label: int) -> None:
    photo, pixels = photo_of(figure, example, _CROPPED_FROM), pixels_of(figure, example)
    if pixels is None:
        return
    shape = fit(pixels.shape[0], pixels.shape[1], _CROPPED_FROM)
    values = [value for value, given in example.label_of.items() if given == label]
    holds = matcher(pixels, values)(shrink(pixels, shape))
    if not holds.any():
        figure.notes.append('Too small to show.')
        return
    window, behind = _window(holds), aligned(photo, example, pixels, shape)
    colour, size = np.array(label_colour(label, split), np.uint8), (CROP_SIDE, CROP_SIDE)
    inside = shrink(holds[window], size)
    if behind is None:
        crop: Any = np.where(inside[..., None], colour, np.uint8(16))
    else:
        crop = np.asarray(Image.fromarray(np.ascontiguousarray(behind[window])).resize(size))
        # An object in the shade would be black on a dimmed ground.
        gain = np.clip(_BRIGHT / max(1.0, np.percentile(crop.max(axis=2)[inside], 98)), 1, 4) if inside.any() else 1
        crop = (crop * np.where(inside[..., None], gain, 0.45)).clip(0, 255).astype(np.uint8)
        crop[_edges(inside)] = colour
    figure.pictures.append(picture(f'Class {label}', '', crop, 1, JPEG))
