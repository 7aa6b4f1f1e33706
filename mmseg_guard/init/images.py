"""How to load a dataset's images so that no band and no depth is lost, and their mean and std."""

from __future__ import annotations

import contextlib
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from mmseg_guard.common.sampling import even_sample
from mmseg_guard.data.decode import Unreadable
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.pixels import measure_bands, measure_pixels
from mmseg_guard.errors import Unknown

# A dataset's images are mostly stored alike, and their mean settles long before this many.
_FILES_TRIED, _FILES_MEASURED = 8, 64
_DEFAULT_DECODER = Decoder('cv2', 'color')


class Loading(NamedTuple):
    # The arguments of LoadImageFromFile. Empty for ordinary photos, whose mean and std are then in RGB order.
    loader: Mapping[str, Any]
    mean: Sequence[float]
    std: Sequence[float]


# The middle of the 8-bit range, for a dataset none of whose images can be read.
_UNMEASURED = Loading({}, [128.0] * 3, [64.0] * 3)


def _rounded(numbers: Iterable[float]) -> list[float]:
    return [float(f'{number:.4g}') for number in numbers]


def _special_decoder(paths: Sequence[str]) -> Decoder | None:
    """None where the default loader loses nothing but transparency."""
    for path in even_sample(paths, _FILES_TRIED):
        with contextlib.suppress(Unknown, Unreadable):
            pixels = measure_pixels([path, ''], None)
            if pixels.whole and (pixels.whole.dtype != 'uint8' or pixels.bands not in (1, 3)):
                return pixels.whole_decoder
    return None


def choose_loading(paths: Sequence[str]) -> Loading:
    """Files that cannot be read are passed over here. The check of the written config names them."""
    decoder = _special_decoder(paths)
    bands = measure_bands(even_sample(paths, _FILES_MEASURED), decoder or _DEFAULT_DECODER)
    if bands is None:
        return _UNMEASURED
    mean = _rounded(bands.mean)
    # A constant band must not be divided by 0.
    std = [number or 1.0 for number in _rounded(bands.std)]
    if decoder is None:
        return Loading({}, mean[::-1], std[::-1])
    return Loading({'color_type': decoder.flag, 'imdecode_backend': decoder.backend, 'to_float32': True}, mean, std)
