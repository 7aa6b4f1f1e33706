"""The hook's per-batch check. The passing path reads the CPU copy once, and keeps only file names."""

from __future__ import annotations

import dataclasses
from typing import Sequence

import numpy as np

from mmseg_guard.core.dataset import TEST, TRAIN, VAL, DatasetSpec, Pair, Split
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.model import Contract
from mmseg_guard.core.pipeline import Role
from mmseg_guard.core.run import RunSpec
from mmseg_guard.guard.origin import diagnose_sample
from mmseg_guard.labels.validity import has_channels, labels_pass
from mmseg_guard.openmmlab.samples import BatchLabels
from mmseg_guard.rules.config.class_weight_with_ignore import (
    fragile_losses,
    ignored_pixel_in_a_batch,
)
from mmseg_guard.rules.config.pad_value_mismatch import wrong_padding
from mmseg_guard.rules.samples import BadSample, stacked_with_zeros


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


class BatchChecker:
    def __init__(self, spec: RunSpec, ignore: Sequence[str]) -> None:
        self.spec, self._ignore = spec, ignore
        self._contract = spec.contract()
        # Every head gets the labels, and the smallest fails first.
        smallest = min(spec.heads, key=lambda head: head.num_labels)
        stock = [head for head in spec.heads if not head.custom_code]
        self._in_training = dataclasses.replace(
            spec, heads=(min(stock, key=lambda head: head.num_labels) if stock else smallest,), head_of={}
        ).contract()
        self._scored = {split: _scoring_contracts(spec, split) for split in (VAL, TEST)}
        self._checks_range = 'label-out-of-range' not in ignore
        self._checks_channels = 'color-mask' not in ignore
        self._fragile = bool(fragile_losses(spec)) and 'class-weight-with-ignore' not in ignore
        steps = [step for dataset in spec.split(TRAIN) for step in dataset.steps]
        self._pipeline_pads = any(step.name in ('Pad', 'SafePad') for step in steps)
        checks_padding = 'pad-value-mismatch' not in ignore and not spec.custom_code
        sizes_known = bool(steps) and not any(step.role == Role.CUSTOM or step.name == 'SegRescale' for step in steps)
        self._checks_stacking = sizes_known and self._contract.ignore_index != 0 and checks_padding
        self._wrong_padding = _wrong_last_padding(spec) if checks_padding else None

    def contracts(self, split: Split) -> Sequence[Contract]:
        """Labels are legal where one of these allows them all."""
        return self._scored.get(split) or [self._in_training]

    def labels_pass(self, sample: BatchLabels, split: Split) -> bool:
        if self._checks_channels and has_channels(sample.labels):
            return False
        return not self._checks_range or any(labels_pass(sample.labels, contract) for contract in self.contracts(split))

    def first_badly_filled(self, samples: Sequence[BatchLabels]) -> BatchLabels | None:
        """Of a training batch whose labels are legal."""
        for sample in samples:
            if (
                self._stacked_with_zeros(sample)
                or (self._wrong_padding and self._is_padded(sample, samples))
                or (self._fragile and self._has_ignored(sample, samples))
            ):
                return sample
        return None

    def _stacked_with_zeros(self, sample: BatchLabels) -> bool:
        """mmcv 1.x pads the smaller samples of a batch with 0, whatever the config says."""
        if not self._checks_stacking or len(sample.own_size) != 4:
            return False
        height, width = sample.own_size[2:] if self._pipeline_pads else sample.own_size[:2]
        labels = sample.labels
        smaller = height < labels.shape[-2] or width < labels.shape[-1]
        return smaller and not labels[..., height:, :].any() and not labels[..., width:].any()

    def _is_padded(self, sample: BatchLabels, batch: Sequence[BatchLabels]) -> bool:
        """By the pipeline of 0.x, or by the preprocessor of 1.x, which is still to come."""
        if not self.spec.preprocessor:
            return sample.own_size[:2] != sample.own_size[2:]
        arguments = self.spec.preprocessor.arguments
        size, divisor = sample.labels.shape[-2:], arguments.get('size_divisor')
        target = arguments.get('size') or size
        if divisor:
            largest = np.max([other.labels.shape[-2:] for other in batch], axis=0)
            target = -(-largest // divisor) * divisor
        return any(side < wanted for side, wanted in zip(size, target))

    def _has_ignored(self, sample: BatchLabels, batch: Sequence[BatchLabels]) -> bool:
        will_be_padded = self.spec.preprocessor is not None and self._is_padded(sample, batch)
        return will_be_padded or bool((sample.labels == self._contract.ignore_index).any())

    def _locate(self, sample: BatchLabels, split: Split) -> tuple[DatasetSpec, int] | None:
        pair = sample.pair
        maps = [member for dataset in self.spec.datasets for member in (dataset, *dataset.more_maps)]
        for dataset in sorted(maps, key=lambda dataset: dataset.split != split):
            for index, listed in enumerate(dataset.pairs or ()) if dataset.map_name == sample.map_name else ():
                if listed.mask == pair.mask if pair.mask else pair.image and listed.image == pair.image:
                    return dataset, index
        return None

    def mask_names(self, pairs: Sequence[Pair]) -> tuple[str, ...]:
        """0.x batches name only the images. This search is too slow for the passing path."""
        wanted = {pair.image for pair in pairs if not pair.mask}
        listed = (pair for dataset in self.spec.datasets for pair in dataset.pairs or ()) if wanted else ()
        masks = {pair.image: pair.mask for pair in listed if pair.image in wanted}
        return tuple(filter(None, (pair.mask or masks.get(pair.image) or pair.image for pair in pairs)))

    def diagnose_labels(self, sample: BatchLabels, split: Split, contract: Contract | None = None) -> list[Finding]:
        """``contract`` is that of the loss which was seen to get these labels, if one was."""
        files = self.mask_names([sample.pair])
        bad = BadSample(sample.labels, contract or self.contracts(split)[0], files[0] if files else '')
        # The labels are proven wrong by now, whatever code stands before the loss.
        heads = tuple(dataclasses.replace(head, custom_code=()) for head in self.spec.heads)
        spec = dataclasses.replace(self.spec, heads=heads)
        return diagnose_sample(bad, spec, self._locate(sample, split), self._ignore)

    def diagnose_filling(self, sample: BatchLabels, batch: Sequence[BatchLabels]) -> list[Finding]:
        files = self.mask_names([sample.pair])
        if self._stacked_with_zeros(sample):
            return [stacked_with_zeros(sample.labels.shape, self._contract, files)]
        if self._wrong_padding and self._is_padded(sample, batch):
            return [dataclasses.replace(self._wrong_padding, files=files)]
        return [ignored_pixel_in_a_batch(self.spec, files)]

    def ignored_share(self, samples: Sequence[BatchLabels]) -> float:
        ignored = sum(int((sample.labels == self._contract.ignore_index).sum()) for sample in samples)
        return ignored / max(1, sum(sample.labels.size for sample in samples))
