"""The statistics of an image's values, per band."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from mmseg_guard.core.images import Bands

# Statistics come from a grid of about this many pixels. NaN is looked for in all of them.
_PIXELS_READ = 2**15


def bands_of(pixels: np.ndarray) -> Bands:
    """For H x W or H x W x C values."""
    pixels = np.atleast_3d(pixels)
    non_finite = pixels.size - int(np.count_nonzero(np.isfinite(pixels))) if pixels.dtype.kind == 'f' else 0
    # An odd step does not fall in with the blocks of a JPEG or the cells of a sensor.
    step = int(math.sqrt(pixels.shape[0] * pixels.shape[1] / _PIXELS_READ)) | 1
    planes = [plane.astype(np.float64).ravel() for plane in np.moveaxis(pixels[::step, ::step], 2, 0)]
    if non_finite:
        planes = [plane[np.isfinite(plane)] if np.isfinite(plane).any() else np.zeros(1) for plane in planes]
    with np.errstate(all='ignore'):
        mean, std, low, high = zip(*(map(float, (p.mean(), p.std(), p.min(), p.max())) for p in planes))
    beyond = float(np.mean([np.mean((plane < 0) | (plane > 255)) for plane in planes]))
    return Bands(pixels.dtype.name, mean, std, low, high, non_finite, beyond)


def accepted_numbers(
    mean: Sequence[float], std: Sequence[float], each_band: bool
) -> tuple[Sequence[float], Sequence[float]]:
    """Where a normalisation takes only one mean or three, other images get one mean and std for all their bands."""
    if each_band or len(mean) in (1, 3):
        return mean, std
    spread = math.sqrt(np.mean(np.square(std)) + np.var(mean))
    return [float(f'{np.mean(mean):.4g}')], [float(f'{spread:.4g}')]


def pooled(images: Sequence[Bands]) -> Bands:
    """Of those images that have the commonest number of bands. Each counts alike, whatever its size."""
    numbers = [bands.channels for bands in images]
    usual = max(set(numbers), key=numbers.count)
    alike = [bands for bands in images if bands.channels == usual]
    mean, std, low, high = (np.array([bands[field] for bands in alike]) for field in range(1, 5))
    with np.errstate(all='ignore'):
        spread = np.sqrt(np.square(std).mean(axis=0) + mean.var(axis=0))
    columns = (tuple(column.tolist()) for column in (mean.mean(axis=0), spread, low.min(axis=0), high.max(axis=0)))
    non_finite, beyond = sum(bands.non_finite for bands in alike), sum(bands.beyond_bytes for bands in alike)
    return Bands(alike[0].dtype, *columns, non_finite, beyond / len(alike))  # type: ignore[call-arg,arg-type]
