"""The values of images, and their way from the file to the model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, NamedTuple

from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.findings import Example
from mmseg_guard.core.pipeline import Role


class Bands(NamedTuple):
    """The finite values of one image, or of several. Each tuple has an entry per band."""

    dtype: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    # How many values are NaN or infinite.
    non_finite: int = 0
    # The share of the values that lie outside 0..255.
    beyond_bytes: float = 0.0

    @property
    def channels(self) -> int:
        return len(self.mean)


class Normalization(NamedTuple):
    """A Normalize step, or the model's data preprocessor."""

    key: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    # The argument that is set to swap red and blue first, if one is.
    swapped_by: str = ''


class ImageStep(NamedTuple):
    """An image after one step."""

    key: str
    name: str
    role: Role
    # None if the step raised.
    bands: Bands | None
    error: str = ''
    normalization: Normalization | None = None


@dataclass(frozen=True, eq=False)
class ModelInput:
    """What the model expects of an image."""

    # Runs the real pipeline, and then the model's normalisation, on the pair with this index.
    trace: Callable[[DatasetSpec, int], tuple[ImageStep, ...]]
    # All that normalises this dataset's images, in order.
    normalizations: Callable[[DatasetSpec], tuple[Normalization, ...]]
    # The backbone's in_channels, where the config or its class tells.
    channels: int | None = None
    channels_key: str = ''
    # Builds the real backbone, and gives the channels that its first layer takes. None if that does not tell.
    first_layer: Callable[[], int | None] | None = None
    # The custom classes that get the image after the pipeline, and may do anything to it.
    custom_code: tuple[str, ...] = ()
    # The backbone's name, if it is custom code.
    custom_backbone: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison(Example):
    """A pair to draw as an overlay, beside another reading of it if there is one."""

    other_title: str = ''
    other_mask: str = ''
    # Has ``apply(pixels)``.
    other_turn: Any = None
