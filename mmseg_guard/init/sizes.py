"""The sizes of a dataset's pictures, from their headers: those past the limit, and masks that were saved smaller."""

from __future__ import annotations

from typing import Any, Mapping

from PIL import Image

from mmseg_guard.common.wording import count
from mmseg_guard.core.questions import Assumptions
from mmseg_guard.data.decode import MAX_PIXELS, Unreadable, open_image_file, open_with_pillow
from mmseg_guard.data.pairing import has_image_extension
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import Export

# A scaled side is rounded, so it may be off by this many of the smaller picture's pixels.
_ROUNDING = 1.5
# Pillow 9.1 moved its constants into enums.
_RESAMPLING: Any = getattr(Image, 'Resampling', Image)


def picture_sizes(export: Export) -> dict[str, tuple[int, int]]:
    """By path, the width and the height. One that is past the limit is refused before anything is decoded."""
    sizes = {}
    for path in filter(has_image_extension, export.paths()):
        try:
            with open_image_file(path) as (stream, head):
                width, height = sizes[path] = open_with_pillow(stream, head).size
        except Unreadable:
            continue  # The check of the config names it.
        if width * height > MAX_PIXELS:
            raise CannotRun(
                f'{path} says that it has {width:,} x {height:,} pixels, and the limit is {MAX_PIXELS:,}\n'
                'Cut it into tiles, or take it out of the dataset.'
            )
    return sizes


def _have_one_shape(one: tuple[int, int], other: tuple[int, int]) -> bool:
    small, large = sorted((one, other))
    scale = max(small) / max(large)
    return all(abs(side - scale * large_side) <= _ROUNDING for side, large_side in zip(small, large))


def masks_to_scale(
    export: Export, sizes: Mapping[str, tuple[int, int]], assumed: Assumptions
) -> dict[int, tuple[int, int]]:
    """By the index of a sample, the size that its mask needs. Raises ``Question`` until the user has agreed.

    If any mask has another shape than its image, the pairs may be wrong. That is left to the check.
    """
    differing = {}
    for index, sample in enumerate(export.samples):
        if sample.image in sizes and sample.mask in sizes and sizes[sample.image] != sizes[sample.mask]:
            is_lossless = not sample.mask.lower().endswith(('.jpg', '.jpeg'))
            if not (is_lossless and _have_one_shape(sizes[sample.image], sizes[sample.mask])):
                return {}
            differing[index] = sizes[sample.image]
    if differing:
        first = export.samples[min(differing)]
        mask_size, image_size = ('{} x {}'.format(*sizes[path]) for path in (first.mask, first.image))
        problem = (
            f'in {count(len(differing), "pair")}, the mask has the shape of its image but another size\n'
            f'{first.mask} is {mask_size}, and {first.image} is {image_size}'
        )
        assumed.choose('mask-size', problem, {'scaled': 'each mask shows its whole image, and is to be scaled to it'})
    return differing


def scale_mask(source: str, size: tuple[int, int], path: str) -> None:
    """With the nearest neighbour, so that no new value appears."""
    try:
        with open_image_file(source) as (stream, head):
            open_with_pillow(stream, head).resize(size, _RESAMPLING.NEAREST).save(path)
    except Unreadable as problem:
        raise CannotRun(f'{source} cannot be scaled: {problem}') from problem
