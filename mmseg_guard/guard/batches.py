"""The hook's test of each batch. The passing path reads the CPU copy once, and keeps only file names."""

from __future__ import annotations

import dataclasses
from typing import Sequence

import numpy as np

from mmseg_guard.core.dataset import TEST, TRAIN, VAL, Pair, Split
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.model import Contract
from mmseg_guard.core.pipeline import Role
from mmseg_guard.core.run import RunSpec
from mmseg_guard.labels.validity import has_channels, labels_pass
from mmseg_guard.openmmlab.label_maps import BatchLabels
from mmseg_guard.rules.config.class_weight_with_ignore import fragile_losses, ignored_pixel_in_a_batch
from mmseg_guard.rules.config.pad_value_mismatch import wrong_padding
from mmseg_guard.rules.samples import stacked_with_zeros


def _training_contract(spec: RunSpec) -> Contract:
    """Every head gets the labels, and the smallest fails first."""
    heads = [head for head in spec.heads if not head.custom_code] or spec.heads
    return min(heads, key=lambda head: head.num_labels).contract()


def _scoring_contracts(spec: RunSpec, split: Split) -> list[Contract]:
    """The metric has its own class list and ignore value, which may rightly differ from the head's."""
    contracts = [spec.contract(dataset) for dataset in spec.split(split)] or [spec.contract()]
    ignored = [dataset.metric_ignore for dataset in spec.split(split) if dataset.metric_ignore is not None]
    contracts += [dataclasses.replace(contract, ignore_index=value) for contract in contracts for value in ignored]
    return list(dict.fromkeys(contracts))


def _wrong_last_padding(spec: RunSpec) -> Finding | None:
    """The finding for the step that pads training samples to one size, should it ever have to."""
    dataset = next(iter(spec.split(TRAIN)), None)
    pads = [step for step in dataset.label_steps if step.name == 'Pad'] if dataset else []
    last = spec.preprocessor or next(reversed(pads), None)
    return wrong_padding(spec, dataset, last.key) if last else None


def whole_labels(labels: np.ndarray) -> np.ndarray:
    """Fractions are soft labels, which a loss may well take. They count as the nearest class."""
    return np.rint(labels) if labels.dtype.kind == 'f' else labels


class BatchChecker:
    """Judges a batch as built-in code would use it."""

    def __init__(self, spec: RunSpec, ignore: Sequence[str]) -> None:
        self.spec = spec
        self._ignore_index = spec.contract().ignore_index
        self._contracts = {split: _scoring_contracts(spec, split) for split in (VAL, TEST)}
        self._contracts[TRAIN] = [_training_contract(spec)]
        self._checks_range = 'label-out-of-range' not in ignore
        self._checks_channels = 'color-mask' not in ignore
        self._has_fragile_loss = bool(fragile_losses(spec)) and 'class-weight-with-ignore' not in ignore
        steps = [step for dataset in spec.split(TRAIN) for step in dataset.steps]
        self._pipeline_pads = any(step.name in ('Pad', 'SafePad') for step in steps)
        checks_padding = 'pad-value-mismatch' not in ignore
        sizes_known = bool(steps) and not any(step.role == Role.CUSTOM or step.name == 'SegRescale' for step in steps)
        self._checks_stacking = sizes_known and self._ignore_index != 0 and checks_padding
        self._wrong_padding = _wrong_last_padding(spec) if checks_padding else None

    def contracts(self, split: Split) -> Sequence[Contract]:
        """Labels are legal where one of these allows them all."""
        return self._contracts[split]

    def labels_pass(self, sample: BatchLabels, split: Split) -> bool:
        if self._checks_channels and has_channels(sample.labels):
            return False
        labels = whole_labels(sample.labels)
        return not self._checks_range or any(labels_pass(labels, contract) for contract in self.contracts(split))

    def first_badly_filled(self, samples: Sequence[BatchLabels]) -> BatchLabels | None:
        """Of a training batch whose labels are legal."""
        for sample in samples:
            if self._is_stacked_with_zeros(sample) or self._is_padded_wrongly(sample, samples):
                return sample
            if self._has_fragile_loss and self._has_ignored(sample, samples):
                return sample
        return None

    def _is_stacked_with_zeros(self, sample: BatchLabels) -> bool:
        """mmcv 1.x pads the smaller samples of a batch with 0, whatever the config says."""
        if not self._checks_stacking or not sample.image_size:
            return False
        height, width = sample.padded_size if self._pipeline_pads else sample.image_size
        labels = sample.labels
        is_smaller = height < labels.shape[-2] or width < labels.shape[-1]
        return is_smaller and not labels[..., height:, :].any() and not labels[..., width:].any()

    def _is_padded_wrongly(self, sample: BatchLabels, batch: Sequence[BatchLabels]) -> bool:
        if not self._wrong_padding:
            return False
        if self.spec.preprocessor:
            return self.will_be_padded(sample, batch)
        if sample.image_size == sample.padded_size:
            return False
        # The pipeline of 0.x has padded it, and custom code may have corrected the padding since.
        height, width = sample.padded_size
        return bool(sample.labels[..., :height, :width].flat[-1] != self._ignore_index)

    def will_be_padded(self, sample: BatchLabels, batch: Sequence[BatchLabels]) -> bool:
        """By the preprocessor of 1.x, which is still to come."""
        if not self.spec.preprocessor:
            return False
        arguments = self.spec.preprocessor.arguments
        size, divisor = sample.labels.shape[-2:], arguments.get('size_divisor')
        target = arguments.get('size') or size
        if divisor:
            largest = np.max([other.labels.shape[-2:] for other in batch], axis=0)
            target = np.ceil(largest / divisor) * divisor
        return any(side < wanted for side, wanted in zip(size, target))

    def _has_ignored(self, sample: BatchLabels, batch: Sequence[BatchLabels]) -> bool:
        return self.will_be_padded(sample, batch) or bool((sample.labels == self._ignore_index).any())

    def mask_names(self, pairs: Sequence[Pair]) -> tuple[str, ...]:
        """0.x batches name only the images. This search is too slow for the passing path."""
        images = {pair.image for pair in pairs if not pair.mask}
        mask_of = {}
        if images:
            listed = (pair for dataset in self.spec.datasets for pair in dataset.pairs or ())
            mask_of = {pair.image: pair.mask for pair in listed if pair.image in images}
        names = (pair.mask or mask_of.get(pair.image) or pair.image for pair in pairs)
        return tuple(name for name in names if name)

    def diagnose_filling(self, sample: BatchLabels, batch: Sequence[BatchLabels]) -> list[Finding]:
        """For the sample that ``first_badly_filled`` gave."""
        files = self.mask_names([sample.pair])
        if self._is_stacked_with_zeros(sample):
            return [stacked_with_zeros(sample.labels.shape, self.spec.contract(), files)]
        if self._wrong_padding and self._is_padded_wrongly(sample, batch):
            return [dataclasses.replace(self._wrong_padding, files=files)]
        return [ignored_pixel_in_a_batch(self.spec, files)]

    def ignored_share(self, samples: Sequence[BatchLabels]) -> float:
        """Of all their pixels."""
        ignored = sum(int((sample.labels == self._ignore_index).sum()) for sample in samples)
        return ignored / max(1, sum(sample.labels.size for sample in samples))
