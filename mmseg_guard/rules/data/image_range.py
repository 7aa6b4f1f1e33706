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
- No normalised image has a standard deviation above 0.03, though its file is not blank.

It is an error where the images were seen to lose their content: all constant, or clipped. Otherwise it is a warning.
A std of 1 means that the values are not scaled on purpose, and is not judged.

## How to fix it

The help gives the loader's arguments that keep the depth of your files, and the mean and std that were measured on
them. `mmseg-guard fix --unsafe` writes both into a new config. Remove `PhotoMetricDistortion` unless the images are
8-bit colour.
"""

from __future__ import annotations

import math
from typing import Iterator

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
    bands_text,
    fit_to_images,
    has_built_in_loader,
    keep_everything,
    range_text,
)

_NEARLY_BLACK, _MOST_CLIPPED, _FAR, _FLAT = 32, 0.05, 8.0, 0.03


def _finding(trace: Trace, severity: Severity, message: str, remedy: Remedy, **slots: str) -> Finding:
    keys = remedy.keys or (trace.stages[0].key,)
    return Finding('image-range', severity, message, remedy.words, (trace.path,), keys, fix=remedy.fix, **slots)  # type: ignore[arg-type]


def _depth_lost(images: ReceivedImages, sample: ImageSample) -> Iterator[Finding]:
    trace = next((trace for trace in sample.traces if trace.pixels and trace.pixels.whole_decoder), None)
    decoder = trace.pixels.whole_decoder if trace and trace.pixels else None
    if not (trace and decoder and has_built_in_loader(trace)):
        return
    whole, loaded = sample.whole(decoder), sample.loaded()
    if whole and loaded and loaded.dtype == 'uint8' != whole.dtype and max(loaded.high) <= _NEARLY_BLACK:
        # Deep files with few values lose nothing, unless they lose all.
        lost = max(whole.high) > max(loaded.high) or whole.dtype.startswith('float')
        if lost and max(whole.std) > 0:
            yield _finding(
                trace,
                WARNING if max(loaded.std) else ERROR,
                'the loader reduces the images to 8 bits, which leaves them nearly black',
                keep_everything(images, decoder),
                found=f'{bands_text(whole, "band")}, loaded as {range_text(loaded)}',
                effect='the model sees little of what the files hold',
            )


def _is_fraction(bands: Bands) -> bool:
    return bands.dtype.startswith('float') and 0 < max(bands.high) <= 1.5 and min(bands.low) >= 0


def _clipped(images: ReceivedImages, sample: ImageSample) -> Iterator[Finding]:
    passes = [
        (trace, before.bands, stage)
        for trace in sample.traces
        for before, stage in zip(trace.stages, trace.stages[1:])
        if stage.name == FOR_BYTES_ONLY and stage.role != Role.CUSTOM and before.bands
    ]
    given = pooled([bands for _, bands, _ in passes]) if passes else None
    if given and (given.beyond_bytes > _MOST_CLIPPED or _is_fraction(given)):
        # Each of its changes is made by chance, so a single pass may leave an image alone.
        was_seen = any(stage.bands is None or stage.bands.dtype == 'uint8' for _, _, stage in passes)
        share = '' if _is_fraction(given) else f'; {percent(given.beyond_bytes)} are outside 0..255'
        yield _finding(
            passes[0][0],
            ERROR if was_seen else WARNING,
            f'{FOR_BYTES_ONLY} forces the images into whole numbers of 0..255',
            fit_to_images(images),
            found=bands_text(given) + share,
            expected='8-bit colour',
            effect='most training images lose their content, and validation images do not',
        )


def _rescale(images: ReceivedImages, sample: ImageSample) -> Remedy:
    """Training comes first, so a fault that is reported for another split is one that training does not have."""
    if sample.dataset.split == TRAIN or not any(other.dataset.split == TRAIN for other in images.samples):
        return fit_to_images(images)
    key = sample.dataset.key
    return Remedy(f'store, load and normalise the images of {key} as those of training, which fit', (key,))


def _badly_scaled(images: ReceivedImages, sample: ImageSample) -> Iterator[Finding]:
    traces = [trace for trace in sample.traces if trace.received and trace.normalizers]
    if not traces or images.model.custom_code:
        return
    trace, received = traces[0], pooled([trace.received for trace in traces if trace.received])
    chain = list(filter(None, (trace.stages[position].normalization for position in trace.normalizers)))
    scaling = [normalization for normalization in chain if set(normalization.std) != {1}]
    inputs = list(filter(None, (each.stages[each.normalizers[0] - 1].bands for each in traces)))
    distance = max(map(math.hypot, received.mean, received.std))
    detail = max(max(each.received.std) for each in traces if each.received)
    is_flat = detail < _FLAT and any(max(bands.std) > 0 for bands in inputs)
    if not scaling or received.non_finite or not (distance > _FAR or is_flat):
        return
    keys = tuple(normalization.key for normalization in scaling)
    twice = Remedy(f'normalise once: {listing(keys)} both do, so remove {keys[0]}', keys)
    mean, std = (sum(numbers) / len(numbers) for numbers in (received.mean, received.std))
    yield _finding(
        trace,
        WARNING,
        'after normalisation the images are nearly constant' if is_flat else 'mean and std do not fit the images',
        twice if len(scaling) > 1 else _rescale(images, sample),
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
