"""What a rule may ask about the mmseg that will load the labels. Rules never ask for its version."""

from __future__ import annotations

from typing import Sequence

from mmseg_guard.core.dataset import DatasetSpec


class Framework:
    """By itself this stands for a bare folder of masks, where no config and no mmseg are known."""

    has_config = False
    # A dataset with no sample can be built, and be a part of a larger one.
    builds_empty_datasets = False
    # The loader raises where its reduce_zero_label differs from the dataset's.
    compares_reduce_flags = False
    # A dataset takes an ignore_index, and nothing reads it.
    drops_dataset_ignore_index = False
    # The normalisation takes a mean for each of any number of bands, and not just one or three.
    normalizes_each_band = True
    # Pad takes its size as (width, height).
    pads_width_first = False
    # On a GPU, FocalLoss is right for a head with one output channel.
    focal_takes_one_channel = False
    # The cross-entropy that takes class weights beside ignored pixels.
    weighted_loss = 'CrossEntropyLoss'
    # Under mmseg's tools/.
    converter_folder = 'dataset_converters'
    how_to_reduce_zero = '--reduce-zero-label'

    def where_to_add(self, step: str, after: str, needing: Sequence[DatasetSpec], others: Sequence[DatasetSpec]) -> str:
        """Advice to add ``step`` for the datasets ``needing`` it. ``others`` must keep their labels as they are."""
        return f'add {step} after {after} in your config, for training and validation'
