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
    non_finite = 0
    if pixels.dtype.kind == 'f':
        non_finite = pixels.size - int(np.count_nonzero(np.isfinite(pixels)))
    # An odd step does not fall in with the blocks of a JPEG or the cells of a sensor.
    step = int(math.sqrt(pixels.shape[0] * pixels.shape[1] / _PIXELS_READ)) | 1
    planes = [plane.astype(np.float64).ravel() for plane in np.moveaxis(pixels[::step, ::step], 2, 0)]
    if non_finite:
        planes = list(map(_finite_values, planes))
    with np.errstate(all='ignore'):
        mean = tuple(float(plane.mean()) for plane in planes)
        std = tuple(float(plane.std()) for plane in planes)
    low = tuple(float(plane.min()) for plane in planes)
    high = tuple(float(plane.max()) for plane in planes)
    beyond_bytes = float(np.mean([np.mean((plane < 0) | (plane > 255)) for plane in planes]))
    return Bands(pixels.dtype.name, mean, std, low, high, non_finite, beyond_bytes)


def _finite_values(plane: np.ndarray) -> np.ndarray:
    """A single 0 where there are none, so that there are statistics."""
    finite = plane[np.isfinite(plane)]
    return finite if finite.size else np.zeros(1)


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
    means = np.array([bands.mean for bands in alike])
    with np.errstate(all='ignore'):
        variance_within = np.square([bands.std for bands in alike]).mean(axis=0)
        std = np.sqrt(variance_within + means.var(axis=0))
    return Bands(
        alike[0].dtype,
        tuple(means.mean(axis=0).tolist()),
        tuple(std.tolist()),
        tuple(np.min([bands.low for bands in alike], axis=0).tolist()),
        tuple(np.max([bands.high for bands in alike], axis=0).tolist()),
        sum(bands.non_finite for bands in alike),
        sum(bands.beyond_bytes for bands in alike) / len(alike),
    )
