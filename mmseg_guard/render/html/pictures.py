"""The pictures of the HTML report. Drawing never raises: a figure says in its notes what it could not show."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass, field
from typing import Any, Callable, Mapping, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from mmseg_guard.common.values import Value
from mmseg_guard.common.wording import count, values_text
from mmseg_guard.core.findings import Example
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.data.decode import Unreadable, read_mask
from mmseg_guard.errors import describe_error
from mmseg_guard.render.html.colours import MARK, Colouring, Legend
from mmseg_guard.render.html.photo import Photo, read_photo
from mmseg_guard.render.html.shrink import Marks, find_marks, fit, matcher, shrink, span

THUMBNAIL_SIDE = 480
ZOOM_ROWS, ZOOM_COLUMNS, ZOOM_FACTOR = 16, 32, 15
# Marks on a smaller share of a picture are easy to miss, so they are thickened.
_SPARSE_SHARE = 0.01
# The frame round the close-up stands clear of the marks inside it.
_FRAME_MARGIN = 9
PNG, JPEG = 'png', 'jpeg'
_ENCODER_OPTIONS = {PNG: {'compress_level': 4}, JPEG: {'quality': 75}}
_TIMES = '\N{MULTIPLICATION SIGN}'


class Picture(NamedTuple):
    title: str
    caption: str
    uri: str
    # The share of its column that the picture fills. Pictures of one figure are drawn to one scale.
    width: float
    # Small pictures are enlarged with hard edges. Shrinking that way would drop thin lines.
    smooth: bool


@dataclass
class Figure:
    """The pictures of one mask, with their legend."""

    mask: str
    image: str | None
    pictures: list[Picture] = field(default_factory=list)
    legend: Legend = field(default_factory=Legend)
    notes: list[str] = field(default_factory=list)


def draw_example(example: Example, split: SplitSummary | None) -> Figure:
    """The image, the mask, the offending pixels and a close-up of them. ``split`` names the classes."""
    return attempt(_draw_example, example, split)


def attempt(draw: Callable[..., None], example: Example, *arguments: Any) -> Figure:
    """The figure as far as ``draw`` gets with it."""
    figure = Figure(example.mask, example.image)
    try:
        draw(figure, example, *arguments)
    except Exception as error:
        figure.notes.append(f'Could not be drawn: {describe_error(error)}')
    return figure


def _draw_example(figure: Figure, example: Example, split: SplitSummary | None) -> None:
    # The image comes first, so that it and a huge mask are never decoded at the same time.
    photo = photo_of(figure, example)
    pixels = pixels_of(figure, example)
    # A tall picture is narrowed, so that no row of pictures is higher than a column is wide.
    longest = _longest_side(photo, pixels)
    if photo:
        caption = size_text(photo.shape)
        if photo.turned:
            caption += ', turned by its EXIF tag'
        figure.pictures.append(picture('Image', caption, photo.thumbnail, photo.shape[1] / longest, JPEG))
    if pixels is None:
        return

    width = pixels.shape[1] / longest
    shape = fit(pixels.shape[0], pixels.shape[1], THUMBNAIL_SIDE)
    small = shrink(pixels, shape)
    flag = matcher(pixels, example.offending)
    marks = find_marks(pixels, flag, shape) if example.offending else None
    parts = [small]
    if marks:
        parts += [marks.specimens, pixels[_window(marks, pixels)]]
    colouring = Colouring(parts, labels_by_value(example, parts), split, keep_stored_colours=True)
    painted = colouring.paint(small)
    title = 'Mask' if example.labels is None else 'Labels in the pipeline'
    figure.pictures.append(picture(title, _mask_caption(pixels, colouring), painted, width))
    figure.legend = colouring.legend(flag(colouring.values()))

    if marks:
        behind = aligned(photo, example, pixels, shape)
        marked = _marked(painted if behind is None else behind, marks, pixels)
        figure.pictures.append(picture('Offending pixels', f'{marks.pixels:,}, in red', marked, width))
        crop = pixels[_window(marks, pixels)]
        zoom = _zoomed(colouring.paint(crop), flag(crop))
        caption = f'at row {marks.focus[0]}, column {marks.focus[1]}'
        figure.pictures.append(picture('Close-up', caption, zoom, crop.shape[1] / max(crop.shape[:2])))
    elif example.offending:
        figure.notes.append(f'Nothing is marked: this mask holds no pixel of {values_text(example.offending)}.')


def _longest_side(photo: Photo | None, pixels: np.ndarray | None) -> int:
    sides = [1]
    if photo:
        sides += photo.shape
    if pixels is not None:
        sides += pixels.shape[:2]
    return max(sides)


def _mask_caption(pixels: np.ndarray, colouring: Colouring) -> str:
    caption = size_text(pixels.shape)
    if pixels.ndim == 3:
        caption += f', {count(pixels.shape[2], "channel")}'
        if colouring.recoloured:
            caption += ', in false colours'
    return caption


def photo_of(figure: Figure, example: Example, side: int = THUMBNAIL_SIDE) -> Photo | None:
    """The example's image. Where it cannot be read, the figure gets a note."""
    if not example.image:
        return None
    try:
        return read_photo(example.image, side)
    except Unreadable as error:
        figure.notes.append(f'No picture of the image: {error}.')
        return None


def pixels_of(figure: Figure, example: Example) -> np.ndarray | None:
    """The example's mask or label map. Where it cannot be drawn, the figure gets a note."""
    try:
        pixels = read_mask(example.mask).pixels if example.labels is None else np.asarray(example.labels)
    except Unreadable as error:
        figure.notes.append(f'No picture of the mask: {error}.')
        return None
    if pixels.ndim not in (2, 3) or not pixels.size:
        figure.notes.append(f'No picture of the mask: its shape is {pixels.shape}.')
        return None
    return pixels.view(np.uint8) if pixels.dtype == bool else pixels


def labels_by_value(example: Example, parts: list[np.ndarray]) -> Mapping[Value, int]:
    """A label map from the pipeline already holds labels."""
    if example.label_of or example.labels is None or parts[0].dtype.kind == 'f':
        return example.label_of
    return {label: label for part in parts for label in np.unique(part).tolist()}


def aligned(photo: Photo | None, example: Example, pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray | None:
    """The image's thumbnail, if it matches the mask's pixel for pixel. A pipeline may have cropped or flipped."""
    if photo is None or example.labels is not None or photo.shape != pixels.shape[:2]:
        return None
    return shrink(photo.thumbnail, shape)


def _window(marks: Marks, pixels: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of the close-up."""
    row, column = marks.focus
    rows = span(row - ZOOM_ROWS // 2, ZOOM_ROWS, pixels.shape[0])
    columns = span(column - ZOOM_COLUMNS // 2, ZOOM_COLUMNS, pixels.shape[1])
    return rows, columns


def _marked(background: np.ndarray, marks: Marks, pixels: np.ndarray) -> np.ndarray:
    """Red on dark grey, with a frame round the close-up."""
    # Sixteen greys are enough to tell the place, and compress well.
    grey = (background.mean(axis=2) // 16 * 7 + 16).astype(np.uint8)
    canvas = np.dstack([grey] * 3)
    canvas[marks.cells] = MARK
    if not _is_large(marks.cells):
        return canvas
    if marks.cells.mean() < _SPARSE_SHARE:
        canvas[_thickened(marks.cells)] = MARK
    rows, columns = _window(marks, pixels)
    scale = max(marks.cells.shape) / max(pixels.shape[:2])
    corners = [round(edge * scale) - _FRAME_MARGIN for edge in (columns.start, rows.start)]
    corners += [round(edge * scale) + _FRAME_MARGIN for edge in (columns.stop, rows.stop)]
    image = Image.fromarray(canvas)
    ImageDraw.Draw(image).rectangle(corners, outline=(255, 255, 255), width=2)
    return np.asarray(image)


def _thickened(cells: np.ndarray, radius: int = 2) -> np.ndarray:
    """A lone pixel becomes a dot that survives the browser's own shrinking."""
    padded = np.pad(cells, radius, mode='constant')
    height, width = cells.shape
    offsets = range(2 * radius + 1)
    return np.any([padded[top : top + height, left : left + width] for top in offsets for left in offsets], axis=0)


def _zoomed(painted: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Each pixel as a square of a grid. The rest is dimmed, as a colour mask may be red itself."""
    squares = np.where(hits[..., None], np.array(MARK, np.uint8), painted // 8 * 5)
    zoom = squares.repeat(ZOOM_FACTOR, axis=0).repeat(ZOOM_FACTOR, axis=1)
    grid = np.zeros(zoom.shape[:2], bool)
    grid[::ZOOM_FACTOR] = grid[:, ::ZOOM_FACTOR] = True
    zoom[grid] = zoom[grid] // 4 * 3
    return zoom


def size_text(shape: tuple[int, ...]) -> str:
    return f'{shape[1]} wide {_TIMES} {shape[0]} high'


def _is_large(thumbnail: np.ndarray) -> bool:
    """Whether the page may show it at less than its own size."""
    return max(thumbnail.shape[:2]) > THUMBNAIL_SIDE // 2


def picture(title: str, caption: str, pixels: np.ndarray, width: float, kind: str = PNG) -> Picture:
    """The pixels, encoded so that the page can hold them."""
    stream = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(stream, kind, **_ENCODER_OPTIONS[kind])
    uri = f'data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode("ascii")}'
    return Picture(title, caption, uri, width, smooth=_is_large(pixels))
