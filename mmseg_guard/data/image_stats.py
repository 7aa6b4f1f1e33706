"""Facts about the decoded images of a run. These are what the rules on images read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from mmseg_guard.core.dataset import DatasetSpec, Pair
from mmseg_guard.core.images import Bands, ImageStep, ModelInput
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.pixels import Pixels
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.labels.bands import pooled


class Decoded(NamedTuple):
    """One pair whose image was chosen to be decoded."""

    index: int  # type: ignore[assignment]
    pair: Pair
    # The masks of the files before and after it. Empty at the ends.
    neighbours: tuple[str, str]
    # None where custom code loads images, and we cannot read them.
    pixels: Pixels | None


class Trace(NamedTuple):
    """One image's way through the real pipeline."""

    dataset: DatasetSpec
    path: str
    pixels: Pixels | None
    stages: tuple[ImageStep, ...]

    @property
    def received(self) -> Bands | None:
        """What reaches the model. None if a step raised."""
        return self.stages[-1].bands

    @property
    def normalizers(self) -> list[int]:
        """The positions of the stages that normalise."""
        return [position for position, stage in enumerate(self.stages) if position and stage.normalization]

    @property
    def before_normalizing(self) -> tuple[ImageStep, ...]:
        """The stages before the first normalisation. All of them if there is none."""
        if self.normalizers:
            return self.stages[: self.normalizers[0]]
        return self.stages

    @property
    def unnormalized(self) -> Bands | None:
        """What the first normalisation gets, or would get. None if a step raised."""
        return self.before_normalizing[-1].bands


@dataclass(eq=False)
class ImageSample:
    """The images of one dataset that were decoded."""

    stats: DatasetStats
    decoded: list[Decoded] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)

    @property
    def dataset(self) -> DatasetSpec:
        return self.stats.dataset

    @property
    def measured(self) -> list[tuple[Decoded, Pixels]]:
        """The images that we could read, each with its measurements."""
        return [(entry, entry.pixels) for entry in self.decoded if entry.pixels]

    def loaded(self) -> Bands | None:
        """The values that the run's decoder gives, over all these images."""
        return pooled([pixels.loaded for _, pixels in self.measured]) if self.measured else None

    def whole(self, decoder: Decoder) -> Bands | None:
        """The values that the files hold, of those that this decoder gives whole."""
        kept = [pixels.whole for _, pixels in self.measured if pixels.whole and pixels.whole_decoder == decoder]
        return pooled(kept) if kept else None


@dataclass(frozen=True, eq=False)
class ReceivedImages:
    """A run's images as its model gets them."""

    spec: RunSpec
    model: ModelInput
    samples: tuple[ImageSample, ...]
    # The channels that the real backbone's first layer takes. It is only built where the images have another number.
    first_layer: int | None = None

    @property
    def traces(self) -> list[Trace]:
        return [trace for sample in self.samples for trace in sample.traces]


@dataclass(frozen=True, eq=False)
class DecodedPairs:
    """The samples in which masks could be compared with images."""

    samples: tuple[ImageSample, ...]
