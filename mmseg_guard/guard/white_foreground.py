"""Seeing whether a foreground that is stored as 255 reaches the loss unchanged, behind custom code.

Such labels are legal, so no operation fails on them. The proof is 255 at the loss where no padding can have put it,
in a run that has shown no foreground at all.
"""

from __future__ import annotations

from typing import Sequence

import numpy as np

from mmseg_guard.checks.options import Options
from mmseg_guard.checks.run import errors_without_custom_code
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.model import LossInput
from mmseg_guard.core.run import RunSpec
from mmseg_guard.labels.validity import distinct_values
from mmseg_guard.openmmlab.label_maps import BatchLabels, as_plane

_CODE = 'binary-mask-255'
_WHITE = 255
_BLACK_AND_WHITE = {0, _WHITE}
# A custom step may correct the masks and also mark pixels as ignored. A few samples would then show foreground too.
_SAMPLES_BEHIND_A_CUSTOM_STEP = 4
# These write the ignore value inside an image, and not only round its edge.
_STEPS_THAT_FILL_INSIDE = ('RandomCutOut', 'RandomMosaic', 'Albu')


def _encloses_white(labels: np.ndarray) -> bool:
    """Whether some row or column has white between other labels. Padding and turning only fill round an image."""
    other = as_plane(labels) != _WHITE
    for lines in (other, other.swapaxes(0, 1)):
        has_other_before = np.logical_or.accumulate(lines, axis=1)
        has_other_after = np.logical_or.accumulate(lines[:, ::-1], axis=1)[:, ::-1]
        if (~lines & has_other_before & has_other_after).any():
            return True
    return False


class WhiteForeground:
    """It stops looking at the first label that is neither 0 nor 255."""

    def __init__(self, spec: RunSpec, options: Options) -> None:
        self._spec, self._options = spec, options
        contract, training = spec.contract(), spec.split(TRAIN)
        in_datasets = any(dataset.custom_code for dataset in training)
        fills_inside = any(
            step.fills and step.name in _STEPS_THAT_FILL_INSIDE for dataset in training for step in dataset.steps
        )
        is_binary = (contract.num_classes, contract.ignore_index) == (2, _WHITE)
        self._is_possible = is_binary and (in_datasets or bool(spec.custom_code)) and not fills_inside
        self._samples_needed = _SAMPLES_BEHIND_A_CUSTOM_STEP if in_datasets else 1
        self._samples_in_step = 0

    def see_batch(self, samples: Sequence[BatchLabels]) -> bool:
        """Whether its step must be watched."""
        self._is_possible = self._is_possible and all(
            distinct_values(sample.labels) <= _BLACK_AND_WHITE for sample in samples
        )
        self._samples_in_step = 0
        if self._is_possible:
            self._samples_in_step = sum(_encloses_white(sample.labels) for sample in samples)
        return self._samples_in_step > 0

    def see_step(self, seen: Sequence[LossInput]) -> list[Finding]:
        """``seen`` is what the losses got, if the step was watched."""
        samples, self._samples_in_step = self._samples_in_step, 0
        if not samples:
            return []
        if self._spec.custom_code or self._spec.custom_preprocessor:
            is_ignored = any(_WHITE in entry.labels and entry.contract.ignore_index == _WHITE for entry in seen)
            self._is_possible = is_ignored and all(entry.labels <= _BLACK_AND_WHITE for entry in seen)
        self._samples_needed -= samples
        if not self._is_possible or self._samples_needed > 0:
            return []
        self._is_possible = False
        errors = errors_without_custom_code(self._spec, self._options)
        return [finding for finding in errors if finding.code == _CODE]
