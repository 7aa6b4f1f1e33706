"""An image and its mask differ in size, as the loaders decode them.

## What goes wrong

In training, a crop takes different parts of the two, or the batch cannot be stacked. In validation the metric stops
with an IndexError that names no file.

## How it is detected

The image's header is compared with the mask, after any EXIF rotation. The finding is a warning where the run may still
be right: a resize makes the two agree, a step of your own may do so, or a training pipeline neither crops nor pads
them, so that the head scales its output to the mask.

## How to fix it

Export the mask at the size of its image, or resize it with nearest-neighbour.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.findings import ERROR, WARNING, Example, Finding
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.data.image_header import swaps_sides
from mmseg_guard.data.stats import DatasetStats, SizeMismatch
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.masks import EXAMPLES_DRAWN

# A mask that lacks a row or two still lies on its objects.
_NEARLY_EQUAL_PIXELS = 2


def _differs(mismatch: SizeMismatch) -> bool:
    # A mask that fits the stored pixels is a matter for exif-rotation.
    return mismatch.mask_size not in ((mismatch.image.width, mismatch.image.height), mismatch.image.loaded_size)


def _makes_equal(resize: TransformSpec, mismatch: SizeMismatch) -> bool:
    arguments = {**resize.arguments.get('resize_cfg', {}), **resize.arguments}
    if not arguments.get('keep_ratio'):
        return True
    width, height = mismatch.image.loaded_size
    mask_width, mask_height = mismatch.mask_size
    # The two have the same aspect ratio, to within half a pixel.
    return abs(width * mask_height - height * mask_width) <= max(width, height, mask_width, mask_height) / 2


def _crops_or_pads(step: TransformSpec, mismatch: SizeMismatch) -> bool:
    if step.name != 'RandomCrop':
        return step.role == Role.CROP or step.name in ('Pad', 'SafePad', 'RandomMosaic')
    crop_size = step.arguments['crop_size'][::-1]
    sizes = mismatch.image.loaded_size, mismatch.mask_size
    return any(side > kept for size in sizes for side, kept in zip(size, crop_size))


def _spoils_the_batch(preprocessor: TransformSpec, mismatch: SizeMismatch, stats: DatasetStats) -> bool:
    """The preprocessor pads a mask by as much as its image, and the head then stacks the masks."""
    wanted = preprocessor.arguments.get('size') or (0, 0)
    divisor = preprocessor.arguments.get('size_divisor') or 1
    pads = any(side < least or side % divisor for side, least in zip(mismatch.image.loaded_size, wanted[::-1]))
    return pads or (stats.spec.batch_size != 1 and len(stats.sizes) > 1)


def _is_proven(mismatch: SizeMismatch, stats: DatasetStats) -> bool:
    """Whether this pair is sure to crash the run, or to put labels in the wrong place."""
    dataset, preprocessor = stats.dataset, stats.spec.preprocessor
    if stats.behind_custom_code:
        return False
    gap = max(abs(one - other) for one, other in zip(mismatch.image.loaded_size, mismatch.mask_size))
    is_resized = False
    for step in dataset.steps:
        if step.role == Role.CUSTOM:
            return False
        is_resized |= step.role == Role.RESIZE
        if step not in dataset.label_steps:
            continue
        if step.role == Role.RESIZE and _makes_equal(step, mismatch):
            return False
        if (is_resized and step.role == Role.CROP) or _crops_or_pads(step, mismatch):
            return gap > _NEARLY_EQUAL_PIXELS or preprocessor is not None
    if dataset.split != TRAIN:
        return True
    return preprocessor is not None and _spoils_the_batch(preprocessor, mismatch, stats)


def _advice(mismatch: SizeMismatch) -> str:
    image = mismatch.image
    is_on_its_side = mismatch.mask_size == image.loaded_size[::-1]
    if is_on_its_side and swaps_sides(mismatch.mask_orientation):
        return 'the decoder rotates the mask by its orientation tag: remove the tag from the mask'
    if is_on_its_side and swaps_sides(image.orientation) and image.format != 'TIFF':
        return "the mask was drawn on the rotated photo: load images with color_type='color'"
    return 'export each mask at the size of its image, or resize it with nearest-neighbour'


def _finding(stats: DatasetStats, mismatches: list[SizeMismatch]) -> Finding:
    first = mismatches[0]
    width, height = first.image.loaded_size
    if _is_proven(first, stats):
        severity, effect = ERROR, 'labels that miss their objects in training, or a shape error'
    else:
        severity, effect = WARNING, 'a later step can make them agree; check that they show the same area'
    return Finding(
        'size-mismatch',
        severity,
        'an image and its mask differ in size',
        _advice(first),
        files=tuple(mismatch.pair.mask for mismatch in mismatches),
        files_checked=stats.total,
        found=f'the mask is {first.mask_size[0]} x {first.mask_size[1]}, and {first.pair.image} is {width} x {height}',
        effect=effect,
        examples=tuple(Example(*mismatch.pair) for mismatch in mismatches[:EXAMPLES_DRAWN]),
    )


@check(DatasetStats, 'image sizes against mask sizes (image headers only)')
def find_size_mismatches(stats: DatasetStats) -> Iterator[Finding]:
    proven_first = sorted(filter(_differs, stats.mismatches), key=lambda mismatch: not _is_proven(mismatch, stats))
    if proven_first:
        yield _finding(stats, proven_first)
    if stats.total and not stats.images_read:
        if stats.spec.framework.has_config:
            raise Unknown(f'{stats.dataset.key} has its own image loader')
        raise Unknown('no images were given (--images)')
