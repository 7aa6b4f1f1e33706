"""What a finding about labels is worth behind the user's own segmentor, head or loss."""

from __future__ import annotations

import dataclasses
from typing import Sequence

from mmseg_guard.common.wording import listing, value_text
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.model import LossInput
from mmseg_guard.rules.shared.masks import CRASH, expected_text
from mmseg_guard.rules.strays import OUT_OF_RANGE

# These say that the loss gets wrong labels. Code in between may put them right.
ABOUT_THE_LOSS = frozenset(
    (
        *('label-out-of-range', 'binary-mask-255', 'one-based-labels', 'cityscapes-label-ids'),
        *('lossy-mask', 'interpolated-mask', 'color-mask', 'pad-value-mismatch'),
    )
)


def _warning(finding: Finding, why: str) -> Finding:
    return dataclasses.replace(finding, severity=WARNING, effect=f'{finding.effect}\n{why}'.strip(), fix=None)


def not_proven(finding: Finding, custom_code: Sequence[str], reason: str) -> Finding:
    return _warning(finding, f'this is not proven: {listing(custom_code)} may correct the labels, and {reason}')


def right_in_training(finding: Finding, custom_code: Sequence[str]) -> Finding:
    why = f'the loss gets right labels from {listing(custom_code)}; the metric may still get them as they are stored'
    return _warning(dataclasses.replace(finding, effect=''), why)


def made_in_the_model(seen: LossInput, custom_code: Sequence[str], files: Sequence[str]) -> Finding:
    """For labels that were right in the batch, and wrong at the loss."""
    return Finding(
        'label-out-of-range',
        ERROR,
        OUT_OF_RANGE,
        f'correct {listing(custom_code)}: it may give {seen.name} only class ids and the ignore value',
        files=tuple(files),
        found=f'{listing(map(value_text, seen.illegal), 6)}, where {seen.name} receives the labels',
        origin=f'{listing(custom_code)}; the batch did not hold this before it',
        expected=expected_text(seen.contract),
        effect=CRASH,
    )
