"""An image's size and orientation, from its first and last bytes. A file that looks damaged goes to the decoder."""

from __future__ import annotations

import functools
import io
import struct
import zlib
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from mmseg_guard.data.decode import (
    ORIENTATION_TAG,
    PNG_DEPTH_AT,
    ProblemKind,
    Unreadable,
    format_name,
    is_cut_off,
    is_tiff,
    open_image_file,
    open_with_pillow,
)
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.errors import Unknown

# EXIF data has at most 64 KB, and a few text chunks may follow it.
_PNG_TAIL_BYTES = 72 * 1024
# Taken from the middle and from the end of a file. Its start is a header, which many files share.
_FINGERPRINT_BYTES = 1024
# Some programs add a few bytes after a PNG's end mark.
_PNG_END_WITHIN = 64
# The EXIF orientations that turn or mirror an image.
_MOVING_ORIENTATIONS = range(2, 9)
_PNG_END, _JPEG_END = b'IEND\xaeB`\x82', b'\xff\xd9'
_TIFF_PALETTE = 3
# By Pillow's mode, where it is not 8.
_BITS = {'1': 1, 'I;16': 16, 'I;16B': 16, 'I': 32, 'F': 32}
_CUT_OFF = 'the file ends before its last pixels'


class ImageFacts(NamedTuple):
    """What is known of an image without decoding it."""

    format: str
    # As stored.
    width: int
    height: int
    orientation: int
    # Whether the run's decoder turns or mirrors the pixels for that orientation, and whether that swaps the sides.
    turned: bool = False
    swapped: bool = False
    # What is wrong with a file that the decoder still loads, or could not be asked about.
    damage: str = ''
    # As stored. A palette counts as three bands, and alpha as one.
    bands: int = 0
    bits: int = 0
    # Equal for copies of one file, and almost never for others.
    fingerprint: int = 0

    @property
    def loaded_size(self) -> tuple[int, int]:
        """The (width, height) that the run's decoder gives."""
        return (self.height, self.width) if self.swapped else (self.width, self.height)


def swaps_sides(orientation: int) -> bool:
    """Whether this EXIF orientation turns an image by a quarter."""
    return orientation >= 5


def measure_image(source: str | bytes, decoder: Decoder) -> ImageFacts:
    """Read the header of a path or of a file's bytes. Raises ``Unreadable``."""
    try:
        facts, ends_well = _read_header(source, lenient=decoder.backend != 'pillow' or decoder.lenient)
    except Unreadable as problem:
        return _without_header(source, decoder, problem)
    if not ends_well:
        facts = facts._replace(damage=_damage(source, decoder))
    if facts.orientation in _MOVING_ORIENTATIONS:
        turned, swapped = _effect_of_tag(decoder, facts.format, facts.orientation)
        facts = facts._replace(turned=turned, swapped=swapped)
    return facts


def _without_header(source: str | bytes, decoder: Decoder, problem: Unreadable) -> ImageFacts:
    """OpenCV knows formats that Pillow does not."""
    if problem.is_final:
        raise problem
    try:
        height, width = decoder.decode(source).shape[:2]
    except (Unknown, Unreadable, ValueError):
        raise problem from None
    return ImageFacts('other', width, height, 1)


def _damage(source: str | bytes, decoder: Decoder) -> str:
    """Of a file with no end mark. Phones append whole videos to a JPEG, so that alone proves nothing."""
    try:
        decoder.decode(source)
    except Unreadable as failure:
        if failure.kind is not ProblemKind.REFUSED:
            raise
        raise Unreadable(ProblemKind.TRUNCATED, f'the file is cut off, and {failure}') from None
    except Unknown:
        pass
    try:
        Decoder('pillow', 'unchanged').decode(source)
    except Unreadable:
        return _CUT_OFF
    return ''


def _read_header(source: str | bytes, lenient: bool) -> tuple[ImageFacts, bool]:
    """The facts, and whether the file ends as a whole one does. Unless ``lenient``, bad metadata is refused."""
    with open_image_file(source, lenient) as (stream, head):
        size = stream.seek(0, io.SEEK_END)
        tail_bytes = _PNG_TAIL_BYTES if head.startswith(b'\x89PNG') else _FINGERPRINT_BYTES
        tail = _read_at(stream, size - tail_bytes, size)
        middle = _read_at(stream, size // 2, size // 2 + _FINGERPRINT_BYTES)
        fingerprint = size << 32 | zlib.crc32(middle + tail[-_FINGERPRINT_BYTES:])
        stream.seek(0)
        if is_tiff(head):
            return _read_tiff_header(stream, fingerprint)
        return _read_other_header(open_with_pillow(stream, head), head, tail, fingerprint)


def _read_other_header(image: Image.Image, head: bytes, tail: bytes, fingerprint: int) -> tuple[ImageFacts, bool]:
    name, exif, ends_well = format_name(image), image.info.get('exif'), True
    bands, bits = len(image.getbands()), _BITS.get(image.mode, 8)
    if image.mode == 'P':
        bands = 3
    elif name == 'PNG':
        bits = head[PNG_DEPTH_AT]
    if name == 'PNG':
        exif = exif or _late_exif(tail)
        ends_well = _PNG_END in tail[-_PNG_END_WITHIN:]
    elif name == 'JPEG':
        ends_well = tail.rstrip(b'\0\r\n').endswith(_JPEG_END)
    facts = ImageFacts(name, *image.size, _orientation(exif), bands=bands, bits=bits, fingerprint=fingerprint)
    return facts, ends_well


def _read_tiff_header(stream: BinaryIO, fingerprint: int) -> tuple[ImageFacts, bool]:
    import tifffile

    with tifffile.TiffFile(stream) as tiff:
        page = tiff.pages[0].aspage()
        tags = {tag.code: tag for tag in page.tags.values()}
        orientation = int(tags[ORIENTATION_TAG].value) if ORIENTATION_TAG in tags else 1
        bands, bits = page.samplesperpixel, np.max(page.bitspersample)
        if page.photometric == _TIFF_PALETTE:
            bands, bits = 3, 8
        size = int(page.imagewidth), int(page.imagelength)
        facts = ImageFacts('TIFF', *size, orientation, bands=int(bands), bits=int(bits), fingerprint=fingerprint)
        return facts, not is_cut_off(page)


def _read_at(stream: BinaryIO, start: int, end: int) -> bytes:
    start = max(0, start)
    stream.seek(start)
    return stream.read(end - start)


def _late_exif(tail: bytes) -> bytes | None:
    """ImageMagick puts a PNG's EXIF chunk behind the pixels. Image.getexif() would decode them all to get there."""
    start = tail.find(b'eXIf', 4)
    if start < 0:
        return None
    end = start + 4 + struct.unpack('>I', tail[start - 4 : start])[0]
    is_chunk = tail[end : end + 4] == struct.pack('>I', zlib.crc32(tail[start:end]))
    return b'Exif\0\0' + tail[start + 4 : end] if is_chunk else None


def _orientation(exif_bytes: bytes | None) -> int:
    if not exif_bytes:
        return 1
    try:
        exif = Image.Exif()
        exif.load(exif_bytes)
        return int(exif.get(ORIENTATION_TAG, 1))
    except Exception:
        # Cameras write broken EXIF blocks beside sound pixels.
        return 1


@functools.lru_cache(maxsize=None)
def _effect_of_tag(decoder: Decoder, image_format: str, orientation: int) -> tuple[bool, bool]:
    """Whether the decoder moves the pixels of such a file, and swaps its sides. It is tried on a tiny one."""
    try:
        plain, tagged = (decoder.decode(_tiny_file(image_format, tag)) for tag in (1, orientation))
    except (Unknown, Unreadable, OSError, KeyError):
        turned = (decoder.follows_exif and image_format in ('JPEG', 'PNG')) or image_format == 'TIFF'
        return turned, turned and swaps_sides(orientation)
    return not np.array_equal(plain, tagged), plain.shape != tagged.shape


def _tiny_file(image_format: str, orientation: int) -> bytes:
    image = Image.new('RGB', (32, 16))
    image.paste((255, 255, 255), (0, 0, 8, 8))
    content, exif = io.BytesIO(), Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    if image_format == 'TIFF':
        image.save(content, image_format, tiffinfo=dict(exif))
    else:
        image.save(content, image_format, exif=exif.tobytes())
    return content.getvalue()
