"""The model gets other channels than the file holds, or than `mean` or `in_channels` expect.

## What goes wrong

`LoadImageFromFile` makes three channels of every file. A fourth band is lost, and a model with `in_channels=4` crashes.
`color_type='unchanged'` is not always enough: OpenCV reads only the first band of many TIFFs, and the normalisation
then copies that band into all four channels. Such a run trains, on a quarter of its data.

## How it is detected

A few images of each dataset, and one of each kind of file, go through the real loader, the real pipeline and the
normalisation. Their channels are compared with the bands in the file and with the length of `mean`. If they differ
from `in_channels`, the real backbone is built, and its first layer decides.

A crash is an error, and so is one band copied in place of several. Bands that are only left out give a warning.
Transparency is not counted as a band, and a grey image may be copied into three channels.

## How to fix it

The help gives the loader's arguments that keep every band of your files, and the mean and std that were measured on
them. `mmseg-guard fix --unsafe` writes both into a new config. If you leave bands out on purpose, silence the code.
The onedl fork takes only one mean or three, so there other images get one mean and std for all their bands.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import count
from mmseg_guard.core.edits import Fix, Remedy, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding, Severity, urgency
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.image_stats import ReceivedImages, Trace
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.images import fit_to_images, has_built_in_loader, keep_everything
from mmseg_guard.rules.shared.remedies import help_of


def _loses_bands(trace: Trace) -> bool:
    pixels = trace.pixels
    return bool(pixels and has_built_in_loader(trace) and pixels.bands not in (1, 3, pixels.loaded.channels))


def _remedy(images: ReceivedImages, trace: Trace, wanted: int) -> Remedy:
    pixels = trace.pixels if has_built_in_loader(trace) else None
    if pixels and pixels.whole and pixels.whole_decoder and pixels.whole.channels != pixels.loaded.channels:  # noqa: SIM102
        if _loses_bands(trace) or pixels.whole.channels == wanted:
            return keep_everything(images, pixels.whole_decoder)
    if _loses_bands(trace):
        return Remedy('install imagecodecs, so that tifffile can read these files, and run the check again')
    is_photo = pixels and pixels.loaded.dtype == 'uint8' and pixels.bands in (1, 3) and pixels.loaded.channels != 3
    if is_photo and wanted == 3 == (images.first_layer or images.model.channels or 3):
        loaders = filter(None, (dataset.step(Role.LOAD_IMAGE) for dataset in images.spec.datasets))
        keys = tuple(f'{step.key}.color_type' for step in loaders if step.arguments.get('color_type') != 'color')
        if keys:
            fix = Fix('load every image as three channels', False, tuple(SetValue(key, 'color') for key in keys))
            return Remedy(help_of(fix), keys, fix)
    return fit_to_images(images)


def _finding(
    images: ReceivedImages, trace: Trace, severity: Severity, given: int, wanted: int, expected: str, effect: str
) -> Finding:
    remedy, loader = _remedy(images, trace, wanted), trace.stages[0]
    if trace.pixels and _loses_bands(trace):
        message = 'the loader does not keep the bands of the images'
        kept = count(trace.pixels.loaded.channels, 'channel')
        found = f'the file holds {count(trace.pixels.bands, "band")}, and {loader.name} makes {kept} of them'
    else:
        message, found = 'the images have other channels than the config expects', count(given, 'channel')
    return Finding(
        'image-channels',
        severity,
        message,
        remedy.words,
        files=(trace.path,),
        config_keys=remedy.keys or (loader.key,),
        found=found,
        expected=expected,
        effect=effect,
        fix=remedy.fix,
    )


def _faults(images: ReceivedImages, trace: Trace) -> Iterator[Finding]:
    for position in trace.normalizers:
        before, stage = trace.stages[position - 1].bands, trace.stages[position]
        assert before and stage.normalization
        given, (key, mean, std, swapped_by) = before.channels, stage.normalization
        name, wanted = ('mean', len(mean)) if len(mean) != given else ('std', len(std))
        expected = f'{wanted} (the length of {key}.{name})'
        if stage.error and wanted != given:
            yield _finding(
                images, trace, ERROR, given, wanted, expected, f'{stage.name} raises at the first such image'
            )
        elif stage.error and swapped_by and given != 3:
            yield _finding(images, trace, ERROR, given, 3, f'3 ({key}.{swapped_by})', f'{stage.name} raises')
        elif given == 1 < wanted and _loses_bands(trace):
            effect = 'the first band is copied into every channel, and the model never sees the others'
            yield _finding(images, trace, ERROR, given, wanted, expected, effect)
    takes, received = images.first_layer, trace.received
    if takes and received and received.channels != takes:
        source = images.model.channels_key if images.model.channels == takes else "the backbone's first layer"
        effect = "a size error in the backbone's first layer"
        yield _finding(images, trace, ERROR, received.channels, takes, f'{takes} ({source})', effect)
    # A step of the user's may read the other bands by itself.
    if trace.pixels and _loses_bands(trace) and not (received and received.channels >= trace.pixels.bands):
        yield _finding(images, trace, WARNING, 0, trace.pixels.bands, '', 'the model never sees the other bands')


@check(ReceivedImages, 'the channels of the images')
def find_wrong_channels(images: ReceivedImages) -> Iterator[Finding]:
    first_faults = (next(_faults(images, trace), None) for trace in images.traces)
    yield from sorted(filter(None, first_faults), key=urgency)[:1]
