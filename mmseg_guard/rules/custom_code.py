"""What a finding about labels is worth behind a custom segmentor, head or loss."""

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


def soft_labels_in_the_metric(finding: Finding, files: Sequence[str]) -> Finding:
    """For masks that are right for a custom loss, and that a built-in metric gets too."""
    return Finding(
        finding.code,
        WARNING,
        'the metric counts class ids, and the scored masks are soft or have several channels',
        'give validation and test masks with one class id per pixel, or use a metric that takes these masks',
        tuple(files),
        found=finding.found,
        effect='training is not affected; the scores would be wrong, so the hook halts at the first validation',
    )


def may_need_training_first(finding: Finding, custom_code: Sequence[str], check_command: str) -> Finding:
    """For a failure of unknown cause in validating first."""
    why = f'this is not proven: {listing(custom_code, 3)} may be able to validate only after training has begun'
    advice = f'to try it after a training step, run:\n  {check_command}' if check_command else ''
    return dataclasses.replace(_warning(finding, why), help=f'{finding.help}\n{advice}'.strip())


def _at_the_operation(seen: LossInput, advice: str, files: Sequence[str], origin: str) -> Finding:
    return Finding(
        'label-out-of-range',
        ERROR,
        OUT_OF_RANGE,
        advice,
        files=tuple(files),
        found=f'{listing(map(value_text, seen.illegal), 6)}, where {seen.name} receives the labels',
        origin=origin,
        expected=expected_text(seen.contract),
        effect=CRASH,
    )


def made_in_the_model(seen: LossInput, custom_code: Sequence[str], files: Sequence[str]) -> Finding:
    """For values that were not in the batch, and were at the loss."""
    names = listing(custom_code)
    advice = f'correct {names}, or the masks that it turns into these values: {seen.name} takes only the expected ones'
    return _at_the_operation(seen, advice, files, f'{names}; the batch did not hold this before it')


def misused_channel(seen: LossInput, custom_code: Sequence[str], file: str) -> Finding:
    """For a mask with several channels, which custom code takes apart."""
    origin = f'a pixel of this mask, as {listing(custom_code)} hands it on'
    return _at_the_operation(seen, 'correct that value in the mask', [file], origin)
