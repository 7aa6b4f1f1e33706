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

from typing import Iterator, NamedTuple

from mmseg_guard.common.wording import count
from mmseg_guard.core.edits import Fix, Remedy, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding, Severity, urgency
from mmseg_guard.data.image_stats import ReceivedImages, Trace
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.images import fit_to_images, has_built_in_loader, image_loaders, keep_everything
from mmseg_guard.rules.shared.remedies import help_of


class _Fault(NamedTuple):
    severity: Severity
    # The channels that arrive, and those that are needed.
    given: int
    wanted: int
    expected: str
    effect: str


def _loses_bands(trace: Trace) -> bool:
    """Grey and colour files may rightly be loaded as each other. With any other number of bands, some are lost."""
    pixels = trace.pixels
    if pixels is None or not has_built_in_loader(trace):
        return False
    return pixels.bands not in (1, 3, pixels.loaded.channels)


def _load_as_colour(images: ReceivedImages) -> Remedy | None:
    loaders = [loader for loader in image_loaders(images.spec) if loader.arguments.get('color_type') != 'color']
    if not loaders:
        return None
    keys = tuple(f'{loader.key}.color_type' for loader in loaders)
    fix = Fix('load every image as three channels', False, tuple(SetValue(key, 'color') for key in keys))
    return Remedy(help_of(fix), keys, fix)


def _remedy(images: ReceivedImages, trace: Trace, wanted: int) -> Remedy:
    pixels = trace.pixels
    if pixels is None or not has_built_in_loader(trace):
        return fit_to_images(images)
    loaded, whole = pixels.loaded, pixels.whole
    if whole and pixels.whole_decoder:
        other_decoder_helps = _loses_bands(trace) or whole.channels == wanted
        if whole.channels != loaded.channels and other_decoder_helps:
            return keep_everything(images, pixels.whole_decoder)
    if _loses_bands(trace):
        return Remedy('install imagecodecs, so that tifffile can read these files, and run the check again')
    is_photo = loaded.dtype == 'uint8' and pixels.bands in (1, 3)
    backbone_takes = images.first_layer or images.model.channels or 3
    if is_photo and loaded.channels != 3 and wanted == backbone_takes == 3:
        return _load_as_colour(images) or fit_to_images(images)
    return fit_to_images(images)


def _finding(images: ReceivedImages, trace: Trace, fault: _Fault) -> Finding:
    remedy, loader = _remedy(images, trace, fault.wanted), trace.stages[0]
    if trace.pixels and _loses_bands(trace):
        message = 'the loader does not keep the bands of the images'
        kept = count(trace.pixels.loaded.channels, 'channel')
        found = f'the file holds {count(trace.pixels.bands, "band")}, and {loader.name} makes {kept} of them'
    else:
        message, found = 'the images have other channels than the config expects', count(fault.given, 'channel')
    return Finding(
        'image-channels',
        fault.severity,
        message,
        remedy.words,
        files=(trace.path,),
        config_keys=remedy.keys or (loader.key,),
        found=found,
        expected=fault.expected,
        effect=fault.effect,
        fix=remedy.fix,
    )


def _at_a_normalization(trace: Trace) -> _Fault | None:
    for position in trace.normalizers:
        before, stage = trace.stages[position - 1].bands, trace.stages[position]
        assert before and stage.normalization
        given = before.channels
        key, mean, std, swapped_by = stage.normalization
        name, wanted = ('mean', len(mean)) if len(mean) != given else ('std', len(std))
        expected = f'{wanted} (the length of {key}.{name})'
        if stage.error and wanted != given:
            return _Fault(ERROR, given, wanted, expected, f'{stage.name} raises at the first such image')
        if stage.error and swapped_by and given != 3:
            return _Fault(ERROR, given, 3, f'3 ({key}.{swapped_by})', f'{stage.name} raises')
        if given == 1 and wanted > 1 and _loses_bands(trace):
            effect = 'the first band is copied into every channel, and the model never sees the others'
            return _Fault(ERROR, given, wanted, expected, effect)
    return None


def _at_the_backbone(images: ReceivedImages, trace: Trace) -> _Fault | None:
    takes, received = images.first_layer, trace.received
    if not takes or not received or received.channels == takes:
        return None
    source = images.model.channels_key if images.model.channels == takes else "the backbone's first layer"
    return _Fault(ERROR, received.channels, takes, f'{takes} ({source})', "a size error in the backbone's first layer")


def _at_the_loader(trace: Trace) -> _Fault | None:
    if trace.pixels is None or not _loses_bands(trace):
        return None
    # A custom step may read the other bands by itself.
    if trace.received and trace.received.channels >= trace.pixels.bands:
        return None
    return _Fault(WARNING, 0, trace.pixels.bands, '', 'the model never sees the other bands')


@check(ReceivedImages, 'the channels of the images')
def find_wrong_channels(images: ReceivedImages) -> Iterator[Finding]:
    findings = []
    for trace in images.traces:
        fault = _at_a_normalization(trace) or _at_the_backbone(images, trace) or _at_the_loader(trace)
        if fault:
            findings.append(_finding(images, trace, fault))
    if findings:
        yield min(findings, key=urgency)
