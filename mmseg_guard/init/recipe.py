"""What a new config must say about a dataset, in terms that mmseg 0.x and 1.x share."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Any, Mapping, NamedTuple, Sequence

from mmseg_guard.core.dataset import Split
from mmseg_guard.init.folders import Folders

# Photos are scaled down to this short side. Maps and slides are not, since their small objects would vanish.
_LONGEST_SHORT_SIDE = 1024
# The shapes that cameras give, and how far a resized photo may be from its own.
_CAMERA_SHAPES, _SHAPE_TOLERANCE = (4 / 3, 3 / 2, 16 / 9), 0.01
# At a stride of 32, a smaller crop would leave a single pixel to normalise.
_SMALLEST_CROP = 64
# With this much room on the long side, it is the short side that sets each image's scale.
_LONG_SIDE_ROOM = 4
# Above this many pixels an image is predicted window by window, and is too large to be scaled at random.
_MOST_PIXELS_AT_ONCE = 2048 * 1536


class Sizes(NamedTuple):
    # Height and width.
    crop: tuple[int, int]
    # The long and the short side that images are fitted into, or None where they stay as they are.
    scale: tuple[int, int] | None
    # The long and the short side of a usual image, as the model gets it.
    usual: tuple[int, int]
    # Each side of the model's input must be a multiple of this.
    stride: int
    # Whether training scales each image by a random factor, around ``scale`` or ``usual``.
    scales_at_random: bool
    # Whether an image is predicted window by window.
    needs_windows: bool
    # The least and the most that an image is scaled by, apart from the random factor.
    factors: tuple[float, float] = (1, 1)


@dataclass(frozen=True)
class Recipe:
    root: str
    folders: Mapping[Split, Folders]
    classes: Sequence[str]
    palette: Sequence[Sequence[int]]
    reduce_zero_label: bool
    sizes: Sizes
    # The arguments of LoadImageFromFile. Empty for ordinary photos.
    loader: Mapping[str, Any]
    mean: Sequence[float]
    std: Sequence[float]
    bgr_to_rgb: bool

    @property
    def train_images(self) -> int:
        return len(self.folders[Split.TRAIN].names)


def _fitted_crop(sides: Sequence[int], largest_crop: tuple[int, int], stride: int) -> tuple[int, int]:
    """The usual image, rounded down to the stride."""
    height, width = (min(side, largest) // stride * stride for side, largest in zip(sides, largest_crop))
    smallest = max(_SMALLEST_CROP, stride)
    return max(height, smallest), max(width, smallest)


def _have_camera_shapes(shapes: Sequence[tuple[int, int]]) -> bool:
    """Tiles of maps and slides are square, or cut to any shape."""
    ratios = [max(shape) / min(shape) for shape in shapes]
    fitting = [ratio for ratio in ratios if any(abs(ratio / own - 1) < _SHAPE_TOLERANCE for own in _CAMERA_SHAPES)]
    return 2 * len(fitting) > len(ratios)


def choose_sizes(
    shapes: Sequence[tuple[int, int]], largest_crop: tuple[int, int], stride: int, fixed_crop: bool, are_jpeg: bool
) -> Sizes:
    """``shapes`` are the images' heights and widths. Only photos are scaled, and images too small for a fixed crop."""
    height, width = (statistics.median_low(sides) for sides in zip(*shapes))
    short_side = wanted_side = min(height, width)
    are_photos = are_jpeg and _have_camera_shapes(shapes)
    is_fitted_to_the_crop = fixed_crop and (are_photos or min(map(min, shapes)) < max(largest_crop))
    if is_fitted_to_the_crop:
        wanted_side = max(largest_crop)
    elif are_photos:
        wanted_side = min(short_side, _LONGEST_SHORT_SIDE)
    sides = [round(side * wanted_side / short_side) for side in (height, width)]
    crop = largest_crop if fixed_crop else _fitted_crop(sides, largest_crop, stride)
    usual = (max(sides), min(sides))
    same_size = len({tuple(sorted(shape)) for shape in shapes}) == 1
    is_scaled = is_fitted_to_the_crop or wanted_side != short_side or (are_photos and not same_size)
    if not is_scaled:
        is_huge = max(height * width for height, width in shapes) > _MOST_PIXELS_AT_ONCE
        return Sizes(crop, None, usual, stride, same_size and not is_huge, is_huge or fixed_crop)
    scale = usual if same_size else (_LONG_SIDE_ROOM * usual[0], usual[1])
    factors = [min(scale[0] / max(shape), scale[1] / min(shape)) for shape in shapes]
    is_huge = usual[0] * usual[1] > _MOST_PIXELS_AT_ONCE
    return Sizes(crop, scale, usual, stride, True, is_huge, (min(factors), max(factors)))
