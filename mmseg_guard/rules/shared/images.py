"""What the rules on images share: words for an image's values, and the settings that load and normalise it well."""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import Fix, Remedy, SetValue
from mmseg_guard.core.images import Bands
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.image_stats import ImageSample, ReceivedImages, Trace
from mmseg_guard.labels.bands import accepted_numbers, pooled
from mmseg_guard.rules.shared.remedies import settings_text

# The built-in step that turns any image into 8-bit colour.
FOR_BYTES_ONLY = 'PhotoMetricDistortion'
# It moves the brightness by up to 32 levels, which drowns images with a smaller std than this.
LEAST_CONTRAST = 16


def range_text(bands: Bands) -> str:
    """The lowest and the highest value, as in "0..255"."""
    return f'{_rounded(min(bands.low)):g}..{_rounded(max(bands.high)):g}'


def bands_text(bands: Bands, noun: str = 'channel') -> str:
    """As in "3 channels of uint8, with values of 0..255"."""
    return f'{count(bands.channels, noun)} of {bands.dtype}, with values of {range_text(bands)}'


def _rounded(number: float) -> float:
    """To four digits, or to a whole number where that has more."""
    if abs(number) < 1000:
        return float(f'{number:.4g}')
    return float(round(number))


def has_built_in_loader(trace: Trace) -> bool:
    return trace.stages[0].role == Role.LOAD_IMAGE


def image_loaders(spec: RunSpec) -> list[TransformSpec]:
    """The built-in step that loads the image, of each dataset that has one."""
    loaders = (dataset.step(Role.LOAD_IMAGE) for dataset in spec.datasets)
    return [loader for loader in loaders if loader]


def _training_first(images: ReceivedImages) -> list[ImageSample]:
    return sorted(images.samples, key=lambda sample: sample.dataset.split != TRAIN)


def keep_everything(images: ReceivedImages, decoder: Decoder) -> Remedy:
    """Load every band at its full depth, and fit the normalisation and the model to that."""
    per_dataset = (sample.whole(decoder) for sample in _training_first(images))
    whole = next(bands for bands in per_dataset if bands)
    wanted: dict[str, object] = {'color_type': 'unchanged', 'imdecode_backend': decoder.backend}
    if whole.dtype != 'uint8':
        wanted['to_float32'] = True
    edits = []
    for name, value in wanted.items():
        for loader in image_loaders(images.spec):
            if loader.arguments.get(name) != value:
                edits.append(SetValue(f'{loader.key}.{name}', value))
    edits += _normalize(images, whole, is_bgr=decoder.backend != 'tifffile')
    return _remedy(images, 'load every band at its full depth', edits, whole)


def _values_to_normalize(sample: ImageSample) -> Bands | None:
    first = sample.traces[0]
    between = first.before_normalizing[1:]
    # Where no step changes the values for good, the whole sample tells more than the few that were traced.
    unchanged = has_built_in_loader(first) and all(stage.name in (FOR_BYTES_ONLY, 'GenerateEdge') for stage in between)
    if unchanged and sample.measured:
        return sample.loaded()
    traced = [trace.unnormalized for trace in sample.traces if trace.unnormalized]
    return pooled(traced) if traced else None


def fit_to_images(images: ReceivedImages) -> Remedy:
    """Keep the loader, and fit the normalisation and the model to what it gives."""
    bands = _values_to_normalize(_training_first(images)[0])
    if bands is None:
        return Remedy('give mean and std one value for each channel, and in_channels the number of channels')
    return _remedy(images, 'use the measured mean and std', list(_normalize(images, bands, is_bgr=True)), bands)


def _normalize(images: ReceivedImages, bands: Bands, is_bgr: bool) -> Iterator[SetValue]:
    """The edits that make each dataset's first normalisation fit these values."""
    chains = [images.model.normalizations(dataset) for dataset in images.spec.datasets]
    for normalization in dict.fromkeys(chain[0] for chain in chains if chain):
        mean, std = accepted_numbers(bands.mean, bands.std, images.spec.framework.normalizes_each_band)
        std = [number or 1.0 for number in std]
        keeps_swapping = bool(normalization.swapped_by) and bands.channels == 3 and is_bgr
        if keeps_swapping:
            mean, std = mean[::-1], std[::-1]
        yield SetValue(f'{normalization.key}.mean', list(map(_rounded, mean)))
        yield SetValue(f'{normalization.key}.std', list(map(_rounded, std)))
        if normalization.swapped_by and not keeps_swapping:
            yield SetValue(f'{normalization.key}.{normalization.swapped_by}', False)


def _remedy(images: ReceivedImages, summary: str, edits: list[SetValue], bands: Bands) -> Remedy:
    """``edits``, and whatever else the model and the pipeline need to take images with these ``bands``."""
    model, by_hand = images.model, []
    takes = images.first_layer or model.channels
    # A normalisation that is left as it is copies a single band into each of its channels.
    is_copied_to_all = bands.channels == 1 and not edits
    if takes and takes != bands.channels and not model.custom_code and not is_copied_to_all:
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
