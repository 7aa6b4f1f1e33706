"""The findings for one sample whose labels are in memory, in a pipeline or in a batch."""

from __future__ import annotations

import dataclasses
from typing import Sequence

import numpy as np

from mmseg_guard.common.wording import count, listing, value_text
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.findings import ERROR, Example, Finding
from mmseg_guard.core.model import Contract, LossInput
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.data.locate import describe_place
from mmseg_guard.errors import describe_error
from mmseg_guard.labels.validity import bad_values, has_channels, invalid_pixels
from mmseg_guard.rules.shared.masks import CRASH, expected_text
from mmseg_guard.rules.strays import OUT_OF_RANGE, advice_without_config


def out_of_range(labels: np.ndarray, contract: Contract, source: str, origin: str = '', advice: str = '') -> Finding:
    """For labels that failed ``labels_pass``: their values, count and place."""
    found = bad_values(labels, contract)
    is_one_map = labels.ndim > 2 and labels.size == np.prod(labels.shape[-2:])
    plane = labels.reshape(labels.shape[-2:]) if is_one_map else labels
    unit = 'pixel' if plane.ndim == 2 else 'element'
    return Finding(
        'label-out-of-range',
        ERROR,
        OUT_OF_RANGE,
        advice or advice_without_config(np.unique(labels[labels == labels]).tolist(), contract),
        files=(source,) if source else (),
        found=listing((f'{value_text(value)} ({count(number, unit)})' for value, number in found.items()), 6),
        place=describe_place(invalid_pixels(plane, contract.num_classes, contract.ignore_index)),
        origin=origin,
        expected=expected_text(contract),
        effect=CRASH,
        examples=(Example(source, offending=tuple(found), labels=plane.copy()),) if plane.ndim == 2 else (),
    )


@dataclasses.dataclass(frozen=True, eq=False)
class BadSample:
    """Labels that are out of range or have channels. Each method words one outcome of the search for their origin."""

    labels: np.ndarray
    contract: Contract
    # Empty where the sample does not name its files.
    file: str

    def finding(self, origin: str = '', advice: str = '') -> Finding:
        if not has_channels(self.labels):
            return out_of_range(self.labels, self.contract, self.file, origin, advice)
        return Finding(
            'color-mask',
            ERROR,
            'the labels have several channels, where one class id per pixel is expected',
            advice or "save masks with one channel of ids, or add dict(type='RemapLabels', colors={(r, g, b): id})",
            (self.file,) if self.file else (),
            found=f'labels of shape {self.labels.shape}',
            origin=origin,
            effect='a shape error in the loss or the metric',
        )

    def untraced(self, error: Exception | None = None) -> Finding:
        if error:
            return self.finding(f'unknown: the search for it failed ({describe_error(error)})')
        return self.finding('' if self.file else 'unknown: the sample does not say which files it came from')

    def in_the_file(self, loader: TransformSpec | None) -> Finding:
        return self.finding(f'the stored file, as {loader or "the dataset"} loads it')

    def in_channel(self, channel: int, channels: int) -> Finding:
        """For one plane of a label map that custom code takes apart."""
        origin = f'channel {channel + 1} of {channels} of the labels in the batch'
        return self.finding(origin, 'correct that value in the mask')

    def legal_for_the_head(self, seen: LossInput, custom_code: Sequence[str]) -> Finding:
        """For labels that the head's own settings allow, such as its ignore value."""
        names = listing(custom_code)
        advice = f'correct {names}: it must leave these pixels out before {seen.name}, or give it more classes'
        return self.finding(f'{names}, which hands the value on to {seen.name}', advice)

    def confirms(self, finding: Finding) -> bool:
        """Whether this sample shows all that ``finding`` says of its file. Custom code may have corrected a part."""
        if has_channels(self.labels):
            return finding.code == 'color-mask'
        claimed = {example.label_of.get(value, value) for example in finding.examples for value in example.offending}
        return bool(claimed) and claimed <= set(bad_values(self.labels, self.contract))

    def not_loaded_again(self, dataset: DatasetSpec) -> Finding:
        """In a run that goes on, where loading it again would call custom code."""
        return self.finding(f'the stored file or {listing(dataset.custom_loading, 3)}; a halt would say which')

    def made_by(self, step: TransformSpec, silenced: Sequence[str]) -> Finding:
        ignore = self.contract.ignore_index
        advice = f'correct {step.name}: it may write only class ids and {ignore}'
        if step.role == Role.CUSTOM:
            advice += ', and must resize or warp labels with nearest-neighbour'
        plain = self.finding(f'{step}; the labels did not hold this before that step', advice)
        finding = plain = dataclasses.replace(plain, config_keys=(step.key,))
        if step.name == 'RandomRotFlip':
            message = 'RandomRotFlip rotates labels bilinearly'
            advice = "replace it with dict(type='RandomRotate', ...) and dict(type='RandomFlip', ...)"
            finding = dataclasses.replace(plain, code='interpolated-mask', message=message, help=advice)
        elif step.fills:
            message = f'{step.name} fills labels with something other than the ignore value'
            advice = f'set {listing(fill.key for fill in step.fills)} to {ignore}'
            finding = dataclasses.replace(plain, code='pad-value-mismatch', message=message, help=advice)
        return plain if finding.code in silenced else finding

    def not_seen_again(self, dataset: DatasetSpec) -> Finding:
        origin = 'not the stored file, and it did not happen again when the sample was loaded again'
        custom_steps = [str(step) for step in dataset.steps if step.role == Role.CUSTOM]
        suspects = listing(custom_steps or dataset.custom_code)
        if not suspects:
            return self.finding(origin)
        advice = f'look at {suspects}: it may write only class ids and {self.contract.ignore_index}'
        return self.finding(f'{origin}; it may be {suspects}', advice)


def stacked_with_zeros(batch_shape: Sequence[int], contract: Contract, files: tuple[str, ...]) -> Finding:
    return Finding(
        'pad-value-mismatch',
        ERROR,
        'stacking samples of unequal size fills labels with class 0',
        f"add dict(type='SafePad', size=crop_size, ignore_index={contract.ignore_index}) before "
        'DefaultFormatBundle, with the size that you crop to',
        files,
        found=f'this sample is smaller than its batch of {batch_shape[-1]} x {batch_shape[-2]}',
        origin="mmcv's collate function, which has no setting for its fill value",
        effect='no crash; the padding is trained as class 0',
    )


def sizes_differ(mask: Sequence[int], image: Sequence[int]) -> Finding:
    return Finding(
        'size-mismatch',
        ERROR,
        'an image and its mask differ in size',
        'export each mask at the size of its image, or resize it with nearest-neighbour',
        found=f'the mask is {mask[1]} x {mask[0]}, and the image is {image[1]} x {image[0]}',
    )
