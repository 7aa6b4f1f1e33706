"""A thumbnail of an input image, turned as mmseg's loader turns it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from mmseg_guard.data.decode import ORIENTATION_TAG, ProblemKind, Unreadable, is_tiff, open_image_file, open_with_pillow
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.image_header import measure_image
from mmseg_guard.data.pixels import stretched
from mmseg_guard.render.html.shrink import fit, shrink

# 8,192 x 8,192, or 256 MB once decoded. A thumbnail is not worth more memory than that.
MAX_DECODED_PIXELS = 2**26
# EXIF's orientation 1 is upright.
_TURNING_ORIENTATIONS = range(2, 9)
# Pillow 9.1 moved its constants into enums.
_RESAMPLING: Any = getattr(Image, 'Resampling', Image)


class Photo(NamedTuple):
    # h x w x 3, uint8.
    thumbnail: np.ndarray
    # The height and width of the full image, once turned.
    shape: tuple[int, int]
    turned: bool


def read_photo(path: str, side: int) -> Photo:
    """Raises ``Unreadable``."""
    with open_image_file(path) as (stream, head):
        if is_tiff(head) and not _is_plain_tiff(path):
            return _from_bands(path, side)
        image = open_with_pillow(stream, head)
        height, width = image.height, image.width
        # A JPEG is then decoded at a smaller size.
        small_height, small_width = fit(height, width, side)
        image.draft('RGB', (small_width, small_height))
        _refuse_large(image.width, image.height)
        image.load()
        if is_tiff(head):
            # Pillow turns a TIFF by itself while it loads.
            shape = (image.height, image.width)
            return Photo(_thumbnail(image, fit(*shape, side)), shape, turned=False)
        upright, turned = _upright(image)
        if upright.size != image.size:
            height, width = width, height
        return Photo(_thumbnail(upright, fit(height, width, side)), (height, width), turned)


def _refuse_large(width: int, height: int) -> None:
    if width * height > MAX_DECODED_PIXELS:
        raise Unreadable(ProblemKind.OVERSIZED, f'at {width:,} x {height:,} pixels it is too large to draw')


def _upright(image: Image.Image) -> tuple[Image.Image, bool]:
    """The image as its EXIF tag turns it, and whether it does."""
    try:
        if image.getexif().get(ORIENTATION_TAG) not in _TURNING_ORIENTATIONS:
            return image, False
        return ImageOps.exif_transpose(image) or image, True
    except Exception:
        # Cameras write broken EXIF blocks beside sound pixels.
        return image, False


def _is_plain_tiff(path: str) -> bool:
    header = measure_image(path, Decoder('pillow'))
    _refuse_large(header.width, header.height)
    return header.bands == 1 or (header.bands == 3 and header.bits <= 8)


def _from_bands(path: str, side: int) -> Photo:
    """The first three bands of a TIFF that is no ordinary photo, each stretched by itself."""
    pixels = Decoder('tifffile', 'unchanged').decode(path)
    if pixels.ndim != 3:
        raise Unreadable(ProblemKind.UNSUPPORTED, f'its shape is {pixels.shape}')
    bands = measure_image(path, Decoder('pillow')).bands
    bands_come_first = pixels.shape[0] == bands and pixels.shape[2] != bands
    if bands_come_first:
        pixels = np.moveaxis(pixels, 0, 2)
    small = shrink(pixels, fit(pixels.shape[0], pixels.shape[1], side))
    planes = [stretched(small[..., min(band, small.shape[2] - 1)]) for band in range(3)]
    return Photo(np.dstack(planes), (pixels.shape[0], pixels.shape[1]), turned=False)


def _thumbnail(image: Image.Image, shape: tuple[int, int]) -> np.ndarray:
    height, width = shape
    if image.mode == 'F' or image.mode.startswith('I'):
        grey = stretched(np.asarray(image.resize((width, height), _RESAMPLING.NEAREST)))
        return np.dstack([grey] * 3)
    if image.width > 2 * width:
        # Averaging four samples a pixel looks nearly as smooth as averaging all, at a fraction of the cost.
        image = image.resize((2 * width, 2 * height), _RESAMPLING.NEAREST)
    return np.asarray(image.convert('RGB').resize((width, height), _RESAMPLING.BILINEAR))
