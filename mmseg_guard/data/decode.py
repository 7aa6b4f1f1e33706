"""Decoding a mask file to the values that it stores, before any loader changes them."""

from __future__ import annotations

import contextlib
import functools
import io
import logging
import os
import stat
import struct
import warnings
from typing import Any, BinaryIO, Iterator

import numpy as np
from PIL import Image, ImageFile

from mmseg_guard.common.values import TextEnum
from mmseg_guard.core.stored import Storage, StoredMask
from mmseg_guard.errors import describe_error

# 32,768 x 32,768. A larger mask is refused from its header, before any memory is spent on it.
MAX_PIXELS = 2**30
_MAX_TIFF_BYTES = 4 * MAX_PIXELS
# A larger image is converted in strips, which avoids a third copy of it.
_STRIP_PIXELS = 2**24
# Enough to tell any format, and to hold a PNG's header.
_HEAD_BYTES = 64
# Naming a size saves open() two system calls.
_BUFFER_BYTES = 8192
_TIFF_MAGIC = (b'II*\0', b'MM\0*', b'II+\0', b'MM\0+')
_GEO_TAGS = (33550, 33922, 34264, 34735)
_NODATA_TAG = 42113
# Depth, compression, photometric, fill order, planes, predictor, extra samples and sample format.
_LAYOUT_TAGS = (258, 259, 262, 266, 284, 317, 338, 339)
ORIENTATION_TAG = 274
_MASK_FORMATS = {'PNG', 'BMP', 'GIF', 'JPEG', 'MPO', 'WEBP', 'TIFF', 'PPM', 'TGA', 'JPEG2000', 'DIB', 'PCX', 'AVIF'}
_TIFF_UNCOMPRESSED = 1
_TIFF_JPEG_COMPRESSIONS = (6, 7)
_TIFF_WHITE_IS_ZERO = 0
# Where a PNG's header has its bits per value and its colour type, and all its options.
PNG_DEPTH_AT = 24
_PNG_COLOR_TYPE_AT = 25
_PNG_OPTIONS = slice(24, 29)
_PNG_GREY, _PNG_GREY_ALPHA = 0, 4
_LOGGERS = [logging.getLogger(name) for name in ('PIL.TiffImagePlugin', 'tifffile', 'tifffile.tifffile')]


class ProblemKind(TextEnum):
    """Why a file cannot be read."""

    MISSING = 'missing'
    EMPTY = 'empty'
    LFS = 'lfs'
    TRUNCATED = 'truncated'
    OVERSIZED = 'oversized'
    # Not an image.
    FOREIGN = 'foreign'
    DENIED = 'denied'
    UNSUPPORTED = 'unsupported'
    # The run's own decoder fails on it.
    REFUSED = 'refused'


class Unreadable(Exception):
    """A file cannot be decoded. Its text is for the user."""

    def __init__(self, kind: ProblemKind, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind

    @property
    def is_final(self) -> bool:
        """False where another decoder may do better than ours."""
        return self.kind not in (ProblemKind.TRUNCATED, ProblemKind.FOREIGN, ProblemKind.UNSUPPORTED)


@contextlib.contextmanager
def plain_pillow(lenient: bool = False) -> Iterator[None]:
    """Pillow with our size limit in place of its own, and strict unless ``lenient``. The user's settings return."""
    saved = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
    Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = None, lenient
    were_disabled = [logger.disabled for logger in _LOGGERS]
    try:
        for logger in _LOGGERS:
            logger.disabled = True
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            yield
    finally:
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = saved
        for logger, disabled in zip(_LOGGERS, were_disabled):
            logger.disabled = disabled


def _without_waiting(path: str, flags: int) -> int:
    """Opening a named pipe would wait for ever."""
    return os.open(path, flags | getattr(os, 'O_NONBLOCK', 0))


def _open(source: str | bytes) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if '\0' in source:
        raise FileNotFoundError(source)
    stream = open(source, 'rb', _BUFFER_BYTES, opener=_without_waiting)  # noqa: SIM115
    mode = os.fstat(stream.fileno()).st_mode
    if not stat.S_ISREG(mode):
        stream.close()
        kind = 'a named pipe (FIFO)' if stat.S_ISFIFO(mode) else 'a device'
        raise Unreadable(ProblemKind.DENIED, f'it is {kind}, not a file')
    return stream


@contextlib.contextmanager
def open_image_file(source: str | bytes, lenient: bool = False) -> Iterator[tuple[BinaryIO, bytes]]:
    """The file and its first bytes. Whatever goes wrong while it is open becomes ``Unreadable``."""
    try:
        with _open(source) as stream, plain_pillow(lenient):
            head = stream.read(_HEAD_BYTES)
            stream.seek(0)
            if not head:
                raise Unreadable(ProblemKind.EMPTY, 'the file is empty (0 bytes)')
            if head.startswith(b'version https://git-lfs'):
                raise Unreadable(ProblemKind.LFS, 'a Git LFS pointer, not the image itself')
            yield stream, head
    except Unreadable:
        raise
    except (FileNotFoundError, NotADirectoryError):
        raise Unreadable(ProblemKind.MISSING, 'no such file') from None
    except (PermissionError, IsADirectoryError) as error:
        raise Unreadable(ProblemKind.DENIED, str(error.strerror)) from None
    except UnicodeEncodeError as error:
        detail = f'its name does not fit the encoding of this locale ({error.encoding}); set LC_ALL=C.UTF-8'
        raise Unreadable(ProblemKind.DENIED, detail) from None
    except MemoryError:
        raise Unreadable(ProblemKind.UNSUPPORTED, 'there is not enough memory to decode it') from None
    except Exception as error:
        raise Unreadable(ProblemKind.TRUNCATED, f'it does not decode ({describe_error(error)})') from None


def is_tiff(head: bytes) -> bool:
    return head[:4] in _TIFF_MAGIC


def open_with_pillow(stream: BinaryIO, head: bytes) -> Image.Image:
    """Only the header is read. Raises ``Unreadable`` for a file that is no raster image."""
    try:
        image = Image.open(stream)
    except Image.UnidentifiedImageError:
        if head.startswith((b'\x89PNG', b'\xff\xd8', b'GIF8', b'RIFF')):
            raise Unreadable(ProblemKind.TRUNCATED, 'its header is cut off or damaged') from None
        raise Unreadable(ProblemKind.FOREIGN, f'not an image: it starts with {head[:12]!r}') from None
    # Pillow knows formats whose decoding runs other programs (EPS); no mask is one of those.
    if image.format not in _MASK_FORMATS:
        raise Unreadable(ProblemKind.FOREIGN, f'not a raster image that a mask can be: {image.format}')
    return image


def format_name(image: Image.Image) -> str:
    """Pillow calls a JPEG with a second picture in it, as phones write them, MPO."""
    return 'JPEG' if image.format == 'MPO' else str(image.format)


def read_mask(source: str | bytes, decoder: str = 'pillow') -> StoredMask:
    """Decode a path or a file's bytes. Raises ``Unreadable``.

    ``decoder`` is the run's. It settles what a "white is zero" TIFF holds: tifffile does not invert it, the others do.
    """
    with open_image_file(source) as (stream, head):
        if is_tiff(head):
            return _read_tiff(stream, decoder)
        image = open_with_pillow(stream, head)
        _refuse_oversized(*image.size)
        pixels = _pixels_of(image)
        name, mode = format_name(image), image.mode
        bits = 1 if mode == '1' else 8 * pixels.dtype.itemsize
        layout: tuple[Any, ...] = ()
        if name == 'PNG':
            bits = head[PNG_DEPTH_AT]
            pixels, mode = _as_png_stores(pixels, mode, stream, head)
            if decoder != 'pillow':
                layout = _png_layout(stream, head, image)
        lossy = name == 'JPEG' or (name == 'WEBP' and _webp_is_lossy(stream))
        return StoredMask(pixels, Storage(name, mode, bits, channels_of(pixels), lossy), _palette_of(image), layout)


def _as_png_stores(pixels: np.ndarray, mode: str, stream: BinaryIO, head: bytes) -> tuple[np.ndarray, str]:
    """Undo what Pillow does to the pixels and the mode of a PNG that does not have 8 bits."""
    bits, color_type = head[PNG_DEPTH_AT], head[_PNG_COLOR_TYPE_AT]
    if color_type == _PNG_GREY and bits in (2, 4):
        return _unscaled(pixels, bits), mode
    if color_type == _PNG_GREY and bits == 16:
        return pixels, 'I;16'
    if bits == 16 and pixels.dtype == np.uint8:
        if not pixels[..., :3].any():
            pixels = _low_bytes(stream, head, pixels)
        if color_type == _PNG_GREY_ALPHA:
            return pixels[..., 2:], 'LA'
    return pixels, mode


def _png_layout(stream: BinaryIO, head: bytes, image: Image.Image) -> tuple[Any, ...]:
    """Its header's options, its kinds of metadata and its end mark, which cv2 needs and Pillow does not."""
    stream.seek(-8, io.SEEK_END)
    return (head[_PNG_OPTIONS], *image.info, stream.read())


def _refuse_oversized(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unreadable(
            ProblemKind.OVERSIZED, f'{width:,} x {height:,} pixels is past the limit of {MAX_PIXELS:,} pixels'
        )


def channels_of(pixels: np.ndarray) -> int:
    """For an array of H x W, or H x W x C."""
    return pixels.shape[2] if pixels.ndim == 3 else 1


def without_bools(pixels: np.ndarray) -> np.ndarray:
    """True and false as 1 and 0. Any other array stays as it is."""
    return pixels.astype(np.uint8) if pixels.dtype == bool else pixels


def can_be_labels(pixels: np.ndarray) -> bool:
    """Whether this is a picture of real numbers, with or without channels."""
    return pixels.dtype.kind in 'uif' and pixels.ndim in (2, 3)


def _unscaled(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Pillow spreads 2- and 4-bit greys over 0..255. This gives back the stored ids."""
    return pixels // (255 // (2**bits - 1))


def _palette_of(image: Image.Image) -> tuple[int, ...]:
    return tuple(image.getpalette() or ()) if image.mode == 'P' else ()


def _low_bytes(stream: BinaryIO, head: bytes, high: np.ndarray) -> np.ndarray:
    """Of 16-bit colour Pillow keeps the high bytes, which are all 0 where the file holds ids."""
    stream.seek(0)
    image: Any = Image.open(stream)
    if head[_PNG_COLOR_TYPE_AT] == _PNG_GREY_ALPHA:
        # Grey with alpha is four bytes, of which the second is wanted.
        raw_mode, channels = 'RGBA', [1, 1, 1]
    else:
        # Read as little-endian, the other byte is kept.
        raw_mode, channels = f'{image.mode};16L', [0, 1, 2]
    image.tile = [(*tile[:3], raw_mode) for tile in image.tile]
    return np.dstack([_pixels_of(image)[..., channels], high[..., 3:]])


def _pixels_of(image: Image.Image) -> np.ndarray:
    width, height = image.size
    if image.format == 'PNG' and image.mode in ('L', 'P'):
        # The usual mask is decoded straight into the array, which saves two copies and half the memory.
        pixels: np.ndarray = np.zeros((height, width), np.uint8)
        image.im = memory = Image.frombuffer(image.mode, image.size, pixels.data, 'raw', image.mode, 0, 1).im
        image.load()
        if image.im is memory:
            return pixels
    # Old numpy swallows a decoding error raised inside the array conversion.
    image.load()
    # Loading turns a TIFF that has an orientation tag.
    width, height = image.size
    if width * height <= _STRIP_PIXELS:
        pixels = np.asarray(image)
    else:
        rows = max(1, _STRIP_PIXELS // width)
        first = np.asarray(image.crop((0, 0, width, 1)))
        pixels = np.empty((height, *first.shape[1:]), first.dtype)
        for top in range(0, height, rows):
            pixels[top : top + rows] = np.asarray(image.crop((0, top, width, min(top + rows, height))))
    if pixels.dtype == bool:
        # Pillow stores a true pixel as the byte 255.
        return (pixels.view(np.uint8) != 0).view(np.uint8)
    return pixels


def _webp_is_lossy(stream: BinaryIO) -> bool:
    stream.seek(12)
    while True:
        header = stream.read(8)
        if len(header) < 8 or header[:4] in (b'VP8 ', b'VP8L'):
            return header[:4] == b'VP8 '
        size = struct.unpack('<I', header[4:])[0]
        stream.seek(size + size % 2, io.SEEK_CUR)


def _check_tiff_page(page: Any) -> None:
    """Refuse from the header what could not be decoded."""
    _refuse_oversized(page.imagewidth, page.imagelength)
    if page.imagewidth * page.imagelength * page.samplesperpixel * page.bitspersample > 8 * _MAX_TIFF_BYTES:
        detail = f'{page.samplesperpixel} bands of this size are past the limit of 4 GiB'
        raise Unreadable(ProblemKind.OVERSIZED, detail)
    if is_cut_off(page):
        raise Unreadable(ProblemKind.TRUNCATED, 'its pixel data runs past the end of the file')


def _tiff_mode(pixels: np.ndarray, image: Image.Image | None) -> str:
    # Newer Pillow opens some files of several bands as their first band alone.
    if image and (pixels.ndim == 2 or len(image.getbands()) > 1):
        return image.mode
    return 'bands' if pixels.ndim == 3 else str(pixels.dtype)


def _read_tiff(stream: BinaryIO, decoder: str) -> StoredMask:
    import tifffile

    with tifffile.TiffFile(stream) as tiff:
        page: Any = tiff.pages[0]
        _check_tiff_page(page)
        tags = {tag.code: tag.value for tag in page.tags.values()}
        all_pages: list[Any] = [entry.aspage() for entry in tiff.pages]
        full_pages = sum(not (entry.is_reduced or entry.is_mask) for entry in all_pages)
        stream.seek(0)
        try:
            image = Image.open(stream)
        except Exception:
            image = None
        pixels = _tiff_pixels(page, image, decoder)
        if not can_be_labels(pixels):
            raise Unreadable(ProblemKind.FOREIGN, f'not a label map: {pixels.dtype} values in the shape {pixels.shape}')
        storage = Storage(
            'TIFF',
            _tiff_mode(pixels, image),
            int(page.bitspersample),
            channels_of(pixels),
            lossy=int(page.compression) in _TIFF_JPEG_COMPRESSIONS,
            pages=max(full_pages, 1),
            orientation=int(tags.get(ORIENTATION_TAG, 1)),
            geo=any(code in tags for code in _GEO_TAGS),
            nodata=str(tags.get(_NODATA_TAG, '')).strip(),
            pillow_opens=image is not None,
        )
        layout: tuple[Any, ...] = ()
        if len(all_pages) == 1:
            layout = (tiff.byteorder, tiff.is_bigtiff, page.is_tiled, *map(tags.get, _LAYOUT_TAGS))
        return StoredMask(pixels, storage, _palette_of(image) if image else (), layout)


def is_cut_off(page: Any) -> bool:
    """Whether the pixel data of this TIFF page runs past the end of its file."""
    ends = (offset + size for offset, size in zip(page.dataoffsets, page.databytecounts))
    return max(ends) > page.parent.filehandle.size


@functools.lru_cache(maxsize=None)
def _pillow_swaps(dtype: str) -> bool:
    """Pillow swaps the bytes of some compressed big-endian TIFFs twice."""
    import tifffile

    content = io.BytesIO()
    try:
        tifffile.imwrite(content, np.ones((2, 2), dtype), byteorder='>', compression='zlib')
        return bool(np.asarray(Image.open(content))[0, 0] != 1)
    except Exception:
        return False


def _tiff_pixels_by_pillow(page: Any, image: Image.Image) -> np.ndarray:
    pixels = _pixels_of(image)
    if page.parent.byteorder == '>' and page.compression != _TIFF_UNCOMPRESSED and _pillow_swaps(page.dtype.name):
        return pixels.astype(page.dtype).byteswap()
    if image.mode == 'L' and page.bitspersample < 8:
        return _unscaled(pixels, page.bitspersample)
    return pixels


def _tiff_pixels(page: Any, image: Image.Image | None, decoder: str) -> np.ndarray:
    # Pillow undoes "white is zero" and unpacks odd depths as mmseg's loaders do, so it reads those files.
    needs_pillow = page.bitspersample < 8
    if int(page.photometric) == _TIFF_WHITE_IS_ZERO:
        needs_pillow = decoder != 'tifffile'
    if image is not None and needs_pillow:
        return _tiff_pixels_by_pillow(page, image)
    try:
        pixels = page.asarray()
    except Exception as error:
        # tifffile needs the imagecodecs package for LZW and JPEG; Pillow brings its own codecs.
        if image is not None:
            return _tiff_pixels_by_pillow(page, image)
        if 'imagecodecs' in str(error):
            raise Unreadable(ProblemKind.UNSUPPORTED, 'decoding this TIFF needs the imagecodecs package') from None
        raise
    if page.axes.startswith('S'):
        pixels = np.moveaxis(pixels, 0, -1)
    return without_bools(pixels)
