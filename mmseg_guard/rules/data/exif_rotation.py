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

from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Example, Finding
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.data.stats import SizeMismatch
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import Needs, check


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
            elif not fits_loaded:
                (doubtful if stats.dataset.custom_code else proven).append(mismatch)
            elif mismatch.mask_orientation != image.orientation:
                doubtful.append(mismatch)
    return proven, doubtful, upright


@check(MeasuredRun, 'EXIF orientation of images', needs=Needs.MASKS)
def find_rotated_images(run: MeasuredRun) -> Iterator[Finding]:
    if not any(stats.images_read for stats in run.stats):
        raise Unknown('no image was read')
    proven, doubtful, upright = _sort_pairs(run)
    # Masks drawn upright elsewhere show that the labelling tool follows the tag.
    mismatches = proven + [item for item in doubtful if not upright or item.mask_size != item.image.loaded_size]
    if not mismatches:
        return
    loaders = filter(None, (dataset.step(Role.LOAD_IMAGE) for dataset in run.spec.datasets))
    edits = tuple(
        SetValue(f'{loader.key}.color_type', f'{loader.arguments["color_type"]}_ignore_orientation')
        for loader in loaders
        if loader.arguments.get('color_type') in ('color', 'grayscale')
    )
    advice = "set color_type='color_ignore_orientation' on LoadImageFromFile, in every pipeline"
    if upright:
        advice = 'other masks were drawn upright, so remove the orientation tag from these images alone'
    elif any(mismatch.image.format == 'TIFF' for mismatch in mismatches):
        advice, edits = 'remove the orientation tag from these images; color_type does not turn it off for TIFF', ()
    first = mismatches[0]
    yield Finding(
        'exif-rotation',
        ERROR if proven else WARNING,
        'the loader rotates the image by its EXIF tag, and '
        + ('the mask fits the unrotated one' if proven else 'not the mask'),
        advice if proven else f'look at an overlay in the HTML report; if the labels miss their objects, {advice}',
        files=tuple(dict.fromkeys(mismatch.pair.image or '' for mismatch in mismatches)),
        config_keys=tuple(edit.key for edit in edits),
        found=f'orientation {first.image.orientation} on {first.image.width} x {first.image.height} stored pixels; '
        f'the mask {first.pair.mask} is {first.mask_size[0]} x {first.mask_size[1]}',
        effect='labels that miss their objects in training, and a shape error in the metric'
        if proven
        else 'none if the mask was drawn on the rotated image; the sizes cannot tell',
        examples=tuple(Example(*mismatch.pair) for mismatch in mismatches[:3]),
        fix=Fix('load images as they are stored', True, edits) if proven and edits and not upright else None,
    )
