"""The values that reach the model are nearly constant, clipped, or far from the normalisation.

## What goes wrong

The default loader keeps only the top 8 bits of a 16-bit file, so 12-bit data becomes 0..16: nearly black. Read
unchanged, the same data is far too large for ImageNet's mean and std, and `PhotoMetricDistortion` cuts it off at 255.
Images of 0..1 have the opposite fault, and so do images that are normalised twice. Nothing crashes, and little
is learnt.

## How it is detected

A few images of each dataset go through the real loader, pipeline and normalisation. A finding needs one of these:

- The loader reduces deeper files to 8 bits, and no value is above 32.
- `PhotoMetricDistortion` gets values of 0..1, or more than 5% of them are outside 0..255.
- The normalised values are on average more than 8 from zero. An 8-bit photo stays within 2.7.
- No normalised image has a standard deviation above 0.03, though its file is not blank, and they differ little.

It is an error where the images were seen to lose their content: all constant, or clipped. Otherwise it is a warning.
A std of 1 means that the values are not scaled on purpose, and is not judged.

## How to fix it

The help gives the loader's arguments that keep the depth of your files, and the mean and std that were measured on
them. `mmseg-guard fix --unsafe` writes both into a new config. Remove `PhotoMetricDistortion` unless the images are
8-bit colour.
"""

from __future__ import annotations

import math
import statistics
from typing import Iterator, Sequence

from mmseg_guard.common.wording import listing, percent
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.findings import ERROR, WARNING, Finding, Severity, urgency
from mmseg_guard.core.images import Bands
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.image_stats import ImageSample, ReceivedImages, Trace
from mmseg_guard.labels.bands import pooled
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.images import (
    FOR_BYTES_ONLY,
    LEAST_CONTRAST,
    bands_text,
    fit_to_images,
    has_built_in_loader,
    keep_everything,
    range_text,
)

# In grey levels: an image with nothing brighter uses an eighth of the range at most.
_NEARLY_BLACK = 32
# Clipping a larger share of the values than this changes what the image shows.
_MOST_CLIPPED = 0.05
# Floats up to here were meant as 0..1. Resizing and sensors overshoot a little.
_HIGHEST_FRACTION = 1.5
# After a normalisation that fits, values lie about 1 from zero and have a std of about 1. These are far from that.
_FAR = 8.0
_FLAT, _SPREAD = 0.03, 0.25


def _finding(
    trace: Trace, severity: Severity, message: str, remedy: Remedy, *, found: str, effect: str, expected: str = ''
) -> Finding:
    return Finding(
        'image-range',
        severity,
        message,
        remedy.words,
        files=(trace.path,),
        config_keys=remedy.keys or (trace.stages[0].key,),
        found=found,
        expected=expected,
        effect=effect,
        fix=remedy.fix,
    )


def _is_left_nearly_black(whole: Bands, loaded: Bands) -> bool:
    is_reduced = loaded.dtype == 'uint8' and whole.dtype != 'uint8'
    # Deep files with few values lose nothing, unless they lose all.
    loses_values = max(whole.high) > max(loaded.high) or whole.dtype.startswith('float')
    return is_reduced and loses_values and max(loaded.high) <= _NEARLY_BLACK and max(whole.std) > 0


def _depth_lost(images: ReceivedImages, sample: ImageSample) -> Iterator[Finding]:
    read_whole = [
        (trace, trace.pixels.whole_decoder) for trace in sample.traces if trace.pixels and trace.pixels.whole_decoder
    ]
    if not read_whole:
        return
    trace, decoder = read_whole[0]
    whole, loaded = sample.whole(decoder), sample.loaded()
    if has_built_in_loader(trace) and whole and loaded and _is_left_nearly_black(whole, loaded):
        yield _finding(
            trace,
            WARNING if max(loaded.std) else ERROR,
            'the loader reduces the images to 8 bits, which leaves them nearly black',
            keep_everything(images, decoder),
            found=f'{bands_text(whole, "band")}, loaded as {range_text(loaded)}',
            effect='the model sees little of what the files hold',
        )


def _is_fraction(bands: Bands) -> bool:
    return bands.dtype.startswith('float') and 0 < max(bands.high) <= _HIGHEST_FRACTION and min(bands.low) >= 0


def _clipped(images: ReceivedImages, sample: ImageSample) -> Iterator[Finding]:
    traces, inputs, outputs = [], [], []
    for trace in sample.traces:
        for before, stage in zip(trace.stages, trace.stages[1:]):
            if stage.name == FOR_BYTES_ONLY and stage.role != Role.CUSTOM and before.bands:
                traces.append(trace)
                inputs.append(before.bands)
                outputs.append(stage.bands)
    if not traces:
        return
    given = pooled(inputs)
    found = bands_text(given)
    if not _is_fraction(given):
        if given.beyond_bytes <= _MOST_CLIPPED:
            return
        found += f'; {percent(given.beyond_bytes)} are outside 0..255'
    # Each of its changes is made by chance, so a single pass may leave an image alone.
    was_seen = any(bands is None or bands.dtype == 'uint8' for bands in outputs)
    yield _finding(
        traces[0],
        ERROR if was_seen else WARNING,
        f'{FOR_BYTES_ONLY} forces the images into whole numbers of 0..255',
        fit_to_images(images),
        found=found,
        expected='8-bit colour',
        effect='most training images lose their content, and validation images do not',
    )


def _rescale(images: ReceivedImages, sample: ImageSample) -> Remedy:
    """Training comes first, so a fault that is reported for another split is one that training does not have."""
    if sample.dataset.split == TRAIN or not any(other.dataset.split == TRAIN for other in images.samples):
        return fit_to_images(images)
    key = sample.dataset.key
    return Remedy(f'store, load and normalise the images of {key} as those of training, which fit', (key,))


def _without_distortion(traces: Sequence[Trace]) -> Remedy | None:
    """Where the mean and std fit the files, and it is the random brightness that takes faint images far from them."""
    stages = traces[0].stages
    distortions = [stage.key for stage in stages if stage.name == FOR_BYTES_ONLY]
    loaded = [trace.stages[0].bands for trace in traces if trace.stages[0].bands]
    normalization = stages[traces[0].normalizers[0]].normalization
    if not (distortions and loaded and normalization):
        return None
    files = pooled(loaded)
    distance = abs(statistics.mean(files.mean) - statistics.mean(normalization.mean))
    if files.dtype != 'uint8' or math.hypot(distance, max(files.std)) > _FAR * min(normalization.std):
        return None
    words = f'remove {FOR_BYTES_ONLY} ({distortions[0]}): it changes the brightness far more than these images vary'
    return Remedy(words, (distortions[0],)) if max(normalization.std) < LEAST_CONTRAST else None


def _scaling_keys(trace: Trace) -> tuple[str, ...]:
    """The config keys of the normalisations that divide by something other than 1."""
    chain = (trace.stages[position].normalization for position in trace.normalizers)
    return tuple(normalization.key for normalization in chain if normalization and set(normalization.std) != {1})


def _badly_scaled(images: ReceivedImages, sample: ImageSample) -> Iterator[Finding]:
    traces = [trace for trace in sample.traces if trace.received and trace.normalizers]
    if not traces or images.model.custom_code:
        return
    inputs = [trace.unnormalized for trace in traces if trace.unnormalized]
    outputs = [trace.received for trace in traces if trace.received]
    received, keys = pooled(outputs), _scaling_keys(traces[0])
    is_far = max(map(math.hypot, received.mean, received.std)) > _FAR
    had_detail = any(max(bands.std) > 0 for bands in inputs)
    # Faint images that differ much in brightness are each nearly constant, under a normalisation that fits them all.
    is_flat = had_detail and max(max(bands.std) for bands in outputs) < _FLAT and max(received.std) < _SPREAD
    if not keys or received.non_finite or not (is_far or is_flat):
        return
    if len(keys) > 1:
        remedy = Remedy(f'normalise once: {listing(keys)} both do, so remove {keys[0]}', keys)
    else:
        remedy = _without_distortion(traces) or _rescale(images, sample)
    mean = sum(received.mean) / received.channels
    std = sum(received.std) / received.channels
    yield _finding(
        traces[0],
        WARNING,
        'after normalisation the images are nearly constant' if is_flat else 'mean and std do not fit the images',
        remedy,
        found=f'{bands_text(pooled(inputs))}\nnormalised, their mean is {mean:.3g} and their std {std:.3g}',
        expected='a mean near 0 and a std near 1',
        effect='pretrained weights do not fit such values, and training is slow or unstable',
    )


@check(ReceivedImages, 'the range of the values that the model receives', symptom_of=['image-channels'])
def find_wrong_ranges(images: ReceivedImages) -> Iterator[Finding]:
    for find in (_depth_lost, _clipped, _badly_scaled):
        found = [finding for sample in images.samples for finding in find(images, sample)]
        if found:
            yield min(found, key=urgency)
            return
