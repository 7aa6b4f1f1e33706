"""The loader rotates the image by its EXIF tag, and the mask fits the unrotated one.

## What goes wrong

Phones store the sensor's pixels with an orientation tag. mmseg follows the tag for images and not for masks. If the
labelling tool ignored it, the labels miss their objects, and validation stops with a shape error.

## How it is detected

The image has an orientation tag, and the mask has the size of the stored pixels. Decoders differ in which formats they
rotate (JPEG, PNG, TIFF, WebP), so the run's own decoder is tried on a tiny file with the same tag. A mask that was
drawn upright stays quiet. The finding is a warning where the sizes cannot tell (a square image, a half turn, a mirror),
or where the pipeline has a step of your own.

## How to fix it

Set `color_type='color_ignore_orientation'` on `LoadImageFromFile` in every pipeline, as `mmseg-guard fix` does. That
does not help for TIFF images, or if other masks were drawn upright. Then remove the tag from the listed images.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.core.edits import Fix, Remedy, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Example, Finding
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.data.stats import SizeMismatch
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.images import image_loaders
from mmseg_guard.rules.shared.masks import EXAMPLES_DRAWN


def _sort_pairs(run: MeasuredRun) -> tuple[list[SizeMismatch], list[SizeMismatch], bool]:
    """The pairs that are sure to be wrong, those that may be, and whether any mask was drawn upright."""
    proven: list[SizeMismatch] = []
    doubtful: list[SizeMismatch] = []
    upright = False
    for stats in run.stats:
        for mismatch in stats.mismatches:
            image = mismatch.image
            if not image.turned:
                continue
            fits_stored = mismatch.mask_size == (image.width, image.height)
            fits_loaded = mismatch.mask_size == image.loaded_size
            if not fits_stored:
                upright |= fits_loaded
            elif not fits_loaded and not stats.dataset.custom_code:
                proven.append(mismatch)
            elif not fits_loaded or mismatch.mask_orientation != image.orientation:
                doubtful.append(mismatch)
    return proven, doubtful, upright


def _remedy(run: MeasuredRun, mismatches: list[SizeMismatch], upright: bool) -> Remedy:
    edits = tuple(
        SetValue(f'{loader.key}.color_type', f'{loader.arguments["color_type"]}_ignore_orientation')
        for loader in image_loaders(run.spec)
        if loader.arguments.get('color_type') in ('color', 'grayscale')
    )
    keys = tuple(edit.key for edit in edits)
    if upright:
        return Remedy('other masks were drawn upright, so remove the orientation tag from these images alone', keys)
    if any(mismatch.image.format == 'TIFF' for mismatch in mismatches):
        return Remedy('remove the orientation tag from these images; color_type does not turn it off for TIFF')
    fix = Fix('load images as they are stored', True, edits) if edits else None
    return Remedy("set color_type='color_ignore_orientation' on LoadImageFromFile, in every pipeline", keys, fix)


@check(MeasuredRun, 'EXIF orientation of images', needs=Needs.MASKS)
def find_rotated_images(run: MeasuredRun) -> Iterator[Finding]:
    if not any(stats.images_read for stats in run.stats):
        raise Unknown('no image was read')
    proven, doubtful, upright = _sort_pairs(run)
    if upright:
        # The labelling tool follows the tag, so a mask that has the rotated size is right.
        doubtful = [mismatch for mismatch in doubtful if mismatch.mask_size != mismatch.image.loaded_size]
    mismatches = proven + doubtful
    if not mismatches:
        return
    remedy = _remedy(run, mismatches, upright)
    if proven:
        severity, advice, fix = ERROR, remedy.words, remedy.fix
        message = 'the loader rotates the image by its EXIF tag, and the mask fits the unrotated one'
        effect = 'labels that miss their objects in training, and a shape error in the metric'
    else:
        severity, fix = WARNING, None
        advice = f'look at an overlay in the HTML report; if the labels miss their objects, {remedy.words}'
        message = 'the loader rotates the image by its EXIF tag, and not the mask'
        effect = 'none if the mask was drawn on the rotated image; the sizes cannot tell'
    first = mismatches[0]
    yield Finding(
        'exif-rotation',
        severity,
        message,
        advice,
        files=tuple(dict.fromkeys(mismatch.pair.image or '' for mismatch in mismatches)),
        config_keys=remedy.keys,
        found=f'orientation {first.image.orientation} on {first.image.width} x {first.image.height} stored pixels; '
        f'the mask {first.pair.mask} is {first.mask_size[0]} x {first.mask_size[1]}',
        effect=effect,
        examples=tuple(Example(*mismatch.pair) for mismatch in mismatches[:EXAMPLES_DRAWN]),
        fix=fix,
    )
