"""What the rules on images share: words for an image's values, and the settings that load and normalise it well."""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import Fix, Remedy, SetValue
from mmseg_guard.core.images import Bands
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.image_stats import ReceivedImages, Trace
from mmseg_guard.labels.bands import accepted_numbers, pooled
from mmseg_guard.rules.shared.remedies import settings_text

FOR_BYTES_ONLY = 'PhotoMetricDistortion'


def range_text(bands: Bands) -> str:
    return f'{_short(min(bands.low)):g}..{_short(max(bands.high)):g}'


def bands_text(bands: Bands, noun: str = 'channel') -> str:
    return f'{count(bands.channels, noun)} of {bands.dtype}, with values of {range_text(bands)}'


def _short(number: float) -> float:
    return float(f'{number:.4g}') if abs(number) < 1000 else float(round(number))


def has_built_in_loader(trace: Trace) -> bool:
    return trace.stages[0].role == Role.LOAD_IMAGE


def keep_everything(images: ReceivedImages, decoder: Decoder) -> Remedy:
    """Load every band at its full depth, and fit the normalisation and the model to that."""
    ordered = sorted(images.samples, key=lambda sample: sample.dataset.split != TRAIN)
    whole = next(filter(None, (sample.whole(decoder) for sample in ordered)))
    wanted: dict[str, object] = {'color_type': 'unchanged', 'imdecode_backend': decoder.backend}
    if whole.dtype != 'uint8':
        wanted['to_float32'] = True
    loaders = list(filter(None, (dataset.step(Role.LOAD_IMAGE) for dataset in images.spec.datasets)))
    edits = [
        SetValue(f'{loader.key}.{name}', value)
        for name, value in wanted.items()
        for loader in loaders
        if loader.arguments.get(name) != value
    ]
    edits += _normalize(images, whole, is_bgr=decoder.backend != 'tifffile')
    return _remedy(images, 'load every band at its full depth', edits, whole)


def fit_to_images(images: ReceivedImages) -> Remedy:
    """Keep the loader, and fit the normalisation and the model to what it gives."""
    sample = min(images.samples, key=lambda sample: sample.dataset.split != TRAIN)
    inputs = [trace.stages[(trace.normalizers or [len(trace.stages)])[0] - 1].bands for trace in sample.traces]
    traced = [bands for bands in inputs if bands]
    first = sample.traces[0]
    before = first.stages[1 : first.normalizers[0] if first.normalizers else None]
    # Where no step changes the values for good, the whole sample tells more than the few that were traced.
    unchanged = has_built_in_loader(first) and all(stage.name in (FOR_BYTES_ONLY, 'GenerateEdge') for stage in before)
    bands = (sample.loaded() if unchanged else None) or (pooled(traced) if traced else None)
    if bands is None:
        return Remedy('give mean and std one value for each channel, and in_channels the number of channels')
    return _remedy(images, 'use the measured mean and std', list(_normalize(images, bands, is_bgr=True)), bands)


def _normalize(images: ReceivedImages, bands: Bands, is_bgr: bool) -> Iterator[SetValue]:
    chains = filter(None, map(images.model.normalizations, images.spec.datasets))
    for normalization in dict.fromkeys(chain[0] for chain in chains):
        swaps = bool(normalization.swapped_by) and bands.channels == 3 and is_bgr
        mean, std = accepted_numbers(bands.mean, bands.std, images.spec.framework.normalizes_each_band)
        for name, numbers in (('mean', mean), ('std', [number or 1.0 for number in std])):
            yield SetValue(f'{normalization.key}.{name}', [_short(number) for number in numbers][:: -1 if swaps else 1])
        if normalization.swapped_by and not swaps:
            yield SetValue(f'{normalization.key}.{normalization.swapped_by}', False)


def _remedy(images: ReceivedImages, summary: str, edits: list[SetValue], bands: Bands) -> Remedy:
    model, by_hand = images.model, []
    takes = images.first_layer or model.channels
    spread_over_all = bands.channels == 1 and not edits
    if takes and takes != bands.channels and not model.custom_code and not spread_over_all:
        if model.channels is not None and model.channels != bands.channels:
            edits = [*edits, SetValue(model.channels_key, bands.channels)]
        else:
            by_hand.append(f'use a backbone that takes {count(bands.channels, "channel")}')
    steps = [step.key for dataset in images.spec.datasets for step in dataset.steps if step.name == FOR_BYTES_ONLY]
    is_photo = bands.channels == 3 and bands.dtype == 'uint8'
    if steps and not is_photo:
        by_hand.append(f'remove {FOR_BYTES_ONLY} ({listing(steps)}), which takes only 8-bit colour')
    if not edits and not by_hand:
        by_hand.append(f'set in_channels={bands.channels} in the backbone, or load the images as it expects them')
    lines = [settings_text(edits), *by_hand] if edits else by_hand
    fix = None if by_hand else Fix(summary, False, tuple(edits))
    return Remedy('\nand '.join(lines), tuple(edit.key for edit in edits), fix)
