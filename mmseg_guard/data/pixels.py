"""Decoding one image: its values, a thumbnail that tells its copies, and how well its mask fits it."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple, Sequence, Union

import numpy as np
from PIL import Image

from mmseg_guard.common.sampling import even_sample
from mmseg_guard.core.images import Bands
from mmseg_guard.data.decode import Unreadable, read_mask
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.image_header import ImageFacts, measure_image
from mmseg_guard.errors import Unknown
from mmseg_guard.labels import fit
from mmseg_guard.labels.bands import bands_of, pooled
from mmseg_guard.labels.turns import Turn

Source = Union[str, bytes]
# Small enough to hide compression noise, and large enough to tell two scenes apart.
_THUMBNAIL_SIDE = 24
# More files no longer move a mean or a std by much.
_FILES_MEASURED = 200
# A band that has its lowest or highest value in more of its pixels than this is transparency.
_ALPHA_SHARE = 0.95
# A mask whose aspect ratio differs from its image's by more than this cannot be laid over it.
_ASPECT_TOLERANCE = 0.02
# Every so many rows are compared first, which settles nearly every case.
_QUICK_ROW_STEP = 16
_PILLOW = Decoder('pillow', 'color')
# Pillow 9.1 moved its constants into enums.
_RESAMPLING: Any = getattr(Image, 'Resampling', Image)


class Fit(NamedTuple):
    """The score of each way to read a mask. Divided by ``chance``, a score is in standard deviations of luck."""

    chance: float
    as_it_is: float
    # In the order of Turn. It is 0 for a turn that would change the mask's shape.
    turned: tuple[float, ...]
    # With the masks of the file before and the file after.
    neighbours: tuple[float, ...]


class Pixels(NamedTuple):
    """What decoding one image has shown."""

    # As the run's decoder gives the image.
    loaded: Bands
    # With all its bands and its depth, and the decoder that gives it so. None if none does.
    whole: Bands | None
    whole_decoder: Decoder | None
    # The bands that the file holds, not counting transparency.
    bands: int
    thumbnail: bytes
    # None if the mask has too little outline, or another shape than the image.
    fit: Fit | None
    is_the_mask: bool


def restore_pixels(fields: Sequence[Any]) -> Pixels:
    """From the plain tuples that the cache keeps."""
    loaded, whole, decoder, bands, thumbnail, fitted, is_the_mask = fields
    parts = Bands(*loaded), whole and Bands(*whole), decoder and Decoder(*decoder)
    return Pixels(*parts, bands, thumbnail, fitted and Fit(*fitted), is_the_mask)


def _keeps_everything(pixels: np.ndarray, header: ImageFacts) -> bool:
    shape = np.atleast_3d(pixels).shape
    deep_enough = 8 * pixels.dtype.itemsize >= header.bits and pixels.dtype.kind in 'uif'
    return deep_enough and shape[:2] == (header.height, header.width) and shape[2:] == (header.bands,)


def _decode_whole(source: Source, header: ImageFacts) -> tuple[np.ndarray, Decoder] | tuple[None, None]:
    """Every band at its full depth, and the first decoder that gives it so."""
    backends = ['cv2', 'tifffile', 'pillow']
    if header.format == 'TIFF' and header.bands > 3:
        # OpenCV takes the fourth band of a TIFF for transparency, and multiplies the others by it.
        backends.remove('cv2')
    for backend in backends:
        decoder = Decoder(backend, 'unchanged')
        with contextlib.suppress(Unknown, Unreadable):
            pixels = decoder.decode(source)
            if _keeps_everything(pixels, header):
                return pixels, decoder
    return None, None


def measure_bands(paths: Sequence[str], decoder: Decoder) -> Bands | None:
    """The values of an even sample of these images, in the decoder's order of bands. None if it reads none."""
    measured = []
    for path in even_sample(paths, _FILES_MEASURED):
        with contextlib.suppress(Unknown, Unreadable):
            measured.append(bands_of(decoder.decode(path)))
    return pooled(measured) if measured else None


def measure_pixels(sources: Sequence[Source], decoder: Decoder | None) -> Pixels:
    """``sources`` are an image, its mask, and the masks of the files before and after it. Raises ``Unreadable``.

    With no decoder, the image is read by any that can.
    """
    image, *masks = sources
    header = measure_image(image, decoder or _PILLOW)
    whole, keeper = None, None
    is_plain = header.bits <= 8 and header.bands in (1, 3)
    if not is_plain:
        whole, keeper = _decode_whole(image, header)
    loaded = whole
    if decoder is not None or loaded is None:
        loaded = (decoder or _PILLOW).decode(image)
    if loaded.ndim not in (2, 3) or not loaded.size:
        raise Unknown(f'it is decoded with the shape {loaded.shape}')
    # The whole image shows more, unless the run turns it and the whole one is not turned.
    square = _square(loaded if whole is None or header.turned else whole)
    mask = _mask(masks[0])
    return Pixels(
        loaded=bands_of(loaded),
        whole=None if whole is None else bands_of(whole),
        whole_decoder=keeper,
        bands=header.bands - int(_has_alpha(header, whole)),
        thumbnail=_thumbnail(square),
        fit=None if header.turned else _fit(square, loaded.shape, mask, masks[1:]),
        is_the_mask=mask is not None and _is_the_mask(loaded, mask),
    )


def _has_alpha(header: ImageFacts, whole: np.ndarray | None) -> bool:
    """GIS tools tag infrared as transparency, so in a TIFF only the values tell."""
    if header.bands not in (2, 4):
        return False
    if header.format != 'TIFF':
        return True
    if whole is None:
        return header.bits <= 8
    last_band = whole[::3, ::3, -1]
    is_extreme = (last_band == 0) | (last_band == last_band.max())
    return bool(is_extreme.mean() > _ALPHA_SHARE)


def _mask(source: Source) -> np.ndarray | None:
    try:
        return read_mask(source).pixels if source else None
    except Unreadable:
        return None


def _is_the_mask(image: np.ndarray, mask: np.ndarray) -> bool:
    if image.shape[:2] != mask.shape[:2] or mask.ndim != 2:
        return False
    for step in (_QUICK_ROW_STEP, 1):
        if (np.atleast_3d(image)[::step] != mask[::step, :, None]).any():
            return False
    # A blank image beside a blank mask shows nothing.
    return bool(mask.std())


def _square(pixels: np.ndarray) -> np.ndarray:
    """SIDE x SIDE x C floats. Eight-bit values stay as they are, and others are stretched to that range."""
    # Four samples across each pixel of the square are enough, and four bands.
    step = max(1, min(pixels.shape[:2]) // (4 * fit.SIDE))
    planes = np.moveaxis(np.atleast_3d(pixels)[step // 2 :: step, step // 2 :: step, :4], 2, 0)
    smoothing = _RESAMPLING.BOX if min(planes.shape[1:]) >= fit.SIDE else _RESAMPLING.BILINEAR
    shrunk = (Image.fromarray(_as_bytes(plane)).resize((fit.SIDE, fit.SIDE), smoothing) for plane in planes)
    return np.dstack([np.asarray(plane) for plane in shrunk]).astype(np.float32)


def _as_bytes(plane: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(plane) if plane.dtype == np.uint8 else stretched(plane)


def stretched(deep: np.ndarray) -> np.ndarray:
    """16-bit or float values as 8 bits. Percentiles keep a no-data value from flattening the rest."""
    grey = deep.astype(np.float64)
    finite = np.isfinite(grey)
    if not finite.any():
        return np.zeros(grey.shape, np.uint8)
    low, high = np.percentile(grey[finite], (2, 98))
    above_low = np.where(finite, grey, low) - low
    share = np.clip(above_low / ((high - low) or 1), 0, 1)
    return (255 * share).astype(np.uint8)


def _thumbnail(square: np.ndarray) -> bytes:
    grey = Image.fromarray(square.mean(axis=2).round().astype(np.uint8))
    return grey.resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), _RESAMPLING.BOX).tobytes()


def _fit(square: np.ndarray, shape: Sequence[int], mask: np.ndarray | None, others: Sequence[Source]) -> Fit | None:
    if mask is None:
        return None
    relative_aspect = (mask.shape[0] * shape[1]) / (mask.shape[1] * shape[0])
    if abs(relative_aspect - 1) > _ASPECT_TOLERANCE:
        return None
    outline = fit.outline_of(mask)
    if not fit.can_be_judged(outline):
        return None
    contrast = fit.contrast_of(square)
    chance = fit.chance(contrast, outline)
    if not chance:
        return None
    is_square = mask.shape[0] == mask.shape[1]
    turned = []
    for turn in Turn:
        keeps_shape = is_square or not turn.swaps_axes
        turned.append(fit.score(contrast, turn.apply(outline)) if keeps_shape else 0.0)
    neighbours = (_score_of(_mask(other), contrast, chance) for other in others)
    return Fit(chance, fit.score(contrast, outline), tuple(turned), tuple(neighbours))


def _score_of(other: np.ndarray | None, contrast: np.ndarray, chance: float) -> float:
    """A smaller outline is luckier, so its score is scaled down to the luck of the pair's own mask."""
    if other is None:
        return 0.0
    outline = fit.outline_of(other)
    return fit.score(contrast, outline) * chance / (fit.chance(contrast, outline) or 1)
