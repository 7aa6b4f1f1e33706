"""The run's own decoder: the library calls that mmseg's loaders make, without importing mmcv.

What a decoder makes of an unusual or damaged file changes from release to release, so it is asked, never guessed.
"""

from __future__ import annotations

import functools
import importlib.util
import io
import os
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps, PngImagePlugin

from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.decode import ProblemKind, Unreadable, channels_of, open_image_file
from mmseg_guard.errors import Unknown, describe_error

_LIBRARIES = {'cv2': ('cv2',), 'pillow': ('PIL',), 'tifffile': ('tifffile', 'imagecodecs')}
# The values of OpenCV's IMREAD_ constants, by mmcv's names for them.
_CV2_FLAGS = {
    'unchanged': -1,
    'grayscale': 0,
    'color': 1,
    'grayscale_ignore_orientation': 128,
    'color_ignore_orientation': 129,
}


class Decoder(NamedTuple):
    """The settings of a loader that decide what it makes of a file."""

    # A loader's imdecode_backend and color_type.
    backend: str = 'cv2'
    flag: str | int = 'color'
    # Pillow's LOAD_TRUNCATED_IMAGES and MAX_TEXT_CHUNK, which a user's code may have changed.
    lenient: bool = False
    text_limit: int = 2**20

    @property
    def follows_exif(self) -> bool:
        """Whether it turns a photo upright by its orientation tag."""
        return self.backend in ('cv2', 'pillow') and self.flag in ('color', 'grayscale')

    def decode(self, source: str | bytes) -> np.ndarray:
        """What the loader gets from a path or a file's bytes. Colours are in BGR order, except from tifffile.

        Raises ``Unreadable`` if this decoder fails on the file, and ``Unknown`` if it cannot be asked.
        """
        self._require_library()
        with open_image_file(source, self.lenient) as (stream, _):
            saved, PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_CHUNK, self.text_limit
            try:
                return self._decode(stream.read())
            except (MemoryError, Unreadable):
                raise
            except Exception as error:
                # Pillow's text for this holds a memory address.
                reason = 'it does not know the format' if 'Unidentified' in repr(error) else describe_error(error)
                raise Unreadable(ProblemKind.REFUSED, f'{self.backend} cannot read it ({reason})') from None
            finally:
                PngImagePlugin.MAX_TEXT_CHUNK = saved

    def _require_library(self) -> None:
        is_cv2_number = self.backend == 'cv2' and isinstance(self.flag, int)
        if self.backend not in _LIBRARIES or not (self.flag in _CV2_FLAGS or is_cv2_number):
            raise Unknown(f'the {self.backend} decoder with color_type={self.flag!r} is not known')
        try:
            importlib.import_module(_LIBRARIES[self.backend][0])
        except Exception as error:
            raise Unknown(f'{self.backend} does not import ({describe_error(error)})') from None

    def _decode(self, content: bytes) -> np.ndarray:
        if self.backend == 'tifffile':
            import tifffile

            return tifffile.imread(io.BytesIO(content))
        if self.backend == 'pillow':
            return self._from_pillow(Image.open(io.BytesIO(content)))
        import cv2

        flag = _CV2_FLAGS[self.flag] if isinstance(self.flag, str) else self.flag
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flag)
        if pixels is None:
            raise Unreadable(ProblemKind.REFUSED, 'cv2 cannot read it')
        return pixels

    def _from_pillow(self, image: Image.Image) -> np.ndarray:
        if image.format == 'EPS':
            raise ValueError('PostScript is a program, and is not run')
        if self.follows_exif:
            image = ImageOps.exif_transpose(image) or image
        if self.flag != 'unchanged':
            image = _as_rgb(image)
        if str(self.flag).startswith('grayscale'):
            image = image.convert('L')
        # Old numpy swallows a decoding error raised inside the array conversion.
        image.load()
        return swap_red_and_blue(np.asarray(image))


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode != 'LA':
        return image.convert('RGB')
    # mmcv lays grey with alpha over this colour.
    return Image.composite(image.convert('RGB'), Image.new('RGB', image.size, (124, 117, 104)), image.getchannel('A'))


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    """RGB to BGR, or back. Grey and any further channels stay as they are."""
    channels = channels_of(pixels)
    if channels < 3:
        return pixels
    return pixels[..., [2, 1, 0, *range(3, channels)]]


def _in_this_process(backend: str, flag: str | int) -> Decoder:
    if backend != 'pillow':
        return Decoder(backend, flag)
    return Decoder(backend, flag, bool(ImageFile.LOAD_TRUNCATED_IMAGES), PngImagePlugin.MAX_TEXT_CHUNK)


def mask_decoder(dataset: DatasetSpec) -> Decoder | None:
    """None where custom code loads the masks."""
    if not dataset.steps:
        return Decoder(dataset.path.decoder, 'unchanged')
    custom_loader = dataset.custom_code and not dataset.bypasses_pipeline and dataset.step(Role.LOAD_LABELS) is None
    if custom_loader:
        return None
    return _in_this_process(dataset.path.decoder, 'unchanged')


def image_decoder(dataset: DatasetSpec) -> Decoder | None:
    """None where custom code loads the images. A bare folder gets mmseg's default."""
    if not dataset.steps:
        return Decoder()
    loader = dataset.step(Role.LOAD_IMAGE)
    if loader is None:
        return None
    arguments = loader.arguments
    return _in_this_process(arguments.get('imdecode_backend') or 'cv2', arguments.get('color_type', 'color'))


def _installed_at(library: str) -> str:
    """When the library's main file was last written. Empty if it is not installed."""
    try:
        origin = getattr(importlib.util.find_spec(library), 'origin', None)
        return str(os.stat(origin).st_ctime_ns) if origin else ''
    except (OSError, ValueError):
        return ''


@functools.lru_cache(maxsize=None)
def decoder_stamp(decoder: Decoder | None) -> str:
    """For a cache key: it changes with the decoder's settings, and when its library is replaced."""
    if decoder is None:
        return ''
    libraries = _LIBRARIES.get(decoder.backend, ())
    return ','.join([*map(str, decoder), *map(_installed_at, libraries)])
