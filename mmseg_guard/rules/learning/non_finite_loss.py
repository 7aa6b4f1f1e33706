"""The loss became nan or infinite.

## What goes wrong

| What the weights show | It is |
|---|---|
| They are no longer finite. They never recover, and the rest of the run is wasted | An error |
| They are finite, and BatchNorm's running statistics are not. Every later prediction is lost | A warning |
| They have not changed for 20 steps, because mixed precision skips each of them | A warning |
| They are finite, and still learn | One warning that it is harmless |

Some losses are nan on a batch whose pixels are all ignored. A single step that mixed precision skips is normal, and
nothing is said.

## How it is detected

The hook reads the terms of the loss that the runner has already copied to the CPU for its log. Only when one is not
finite does it look at the batch's images, for `non-finite-image`, and then at the weights. It looks at them once more
when the run ends. A halt names the newest checkpoint of this run whose weights are all finite.

A log does not show the weights. `doctor` warns where its last lines have a loss that is not finite.

## How to fix it

Follow the help. After a halt, start from the checkpoint that it names, with a lower rate.
"""

from __future__ import annotations

import enum
import numbers
from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.common.wording import count, listing, percent
from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.findings import ERROR, WARNING, Finding, Severity
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.likely_cause import high_rate, lower_rate

# A head that works at a lower resolution may miss the few pixels that are left.
_NEARLY_ALL_IGNORED = 0.99
_NAMES_SHOWN = 3
_HUGE_LOSS = 100


class Harm(enum.Enum):
    """What a loss that is not finite has done to the model."""

    WEIGHTS = enum.auto()
    STATISTICS = enum.auto()
    SKIPPED_STEPS = enum.auto()
    NONE = enum.auto()
    # The weights cannot be seen.
    UNKNOWN = enum.auto()


@dataclass(frozen=True)
class NonFiniteLoss:
    """A training step whose loss is NaN or infinite, and what has come of it."""

    harm: Harm
    iteration: int
    # The terms that are not finite. Empty where only the weights show it.
    terms: Mapping[str, float]
    has_finite_terms: bool = False
    # The tensors that are not finite.
    tensors: Sequence[str] = ()
    # The masks of its batch.
    files: tuple[str, ...] = ()
    ignored_share: float = 0
    # The newest of this run whose weights are finite. None where none was looked for.
    checkpoint: str | None = None
    config: ConfigTree = field(default_factory=ConfigTree)


def loss_terms(logged: Mapping[str, Any]) -> dict[str, float]:
    """Of what a step logs, the terms that the runner sums. The sum stands for them where it is logged alone."""
    terms = {name: float(value) for name, value in logged.items() if 'loss' in name and isinstance(value, numbers.Real)}
    return {name: value for name, value in terms.items() if name != 'loss'} or terms


def has_usual_terms(terms: Mapping[str, float]) -> bool:
    """When a run diverges, the terms that are still finite are huge."""
    return any(abs(value) < _HUGE_LOSS for value in terms.values())


def _found(step: NonFiniteLoss) -> str:
    lines = []
    if step.terms:
        terms = listing((f'{name} is {value}' for name, value in step.terms.items()), _NAMES_SHOWN)
        lines.append(f'{terms} at iteration {step.iteration:,}')
    if step.tensors:
        lines.append(f'nan or infinity in {count(len(step.tensors), "tensor")}, such as {step.tensors[0]}')
    if step.ignored_share > _NEARLY_ALL_IGNORED:
        lines.append(f'{percent(step.ignored_share)} of the batch is ignored')
    return '\n'.join(lines)


def _cause(step: NonFiniteLoss) -> tuple[str, Remedy]:
    if step.ignored_share > _NEARLY_ALL_IGNORED:
        advice = 'take such masks out, or use a larger crop or batch'
        return 'some losses are nan when every pixel is ignored', Remedy(advice)
    too_high = high_rate(step.config)
    if too_high and step.harm is not Harm.NONE:
        return too_high
    if step.has_finite_terms or step.harm is Harm.NONE:
        advice = f'look in {listing(step.terms, _NAMES_SHOWN)} for a division by 0, or a logarithm or root of 0'
        return 'the other terms are finite' if step.has_finite_terms else '', Remedy(advice)
    if step.harm in (Harm.SKIPPED_STEPS, Harm.STATISTICS):
        return 'likely the model overflows in 16 bits', Remedy('train without mixed precision')
    return 'likely the training diverged', lower_rate(step.config)


def _restart(checkpoint: str | None) -> str:
    if checkpoint is None:
        return ''
    if not checkpoint:
        return '\nand start again; this run has saved no checkpoint with finite weights'
    # Resuming would bring the old rate back.
    return f'\nand start from the last good checkpoint, without resuming: load_from = {checkpoint!r}'


def _words(step: NonFiniteLoss) -> tuple[Severity, str, str]:
    """The severity, the message and the effect."""
    if step.harm is Harm.WEIGHTS:
        return ERROR, 'the weights are no longer finite', 'they never recover, so the rest of the run would be wasted'
    if step.harm is Harm.STATISTICS:
        effect = 'the weights are finite, but validation and testing use these statistics, and they never recover'
        return WARNING, "BatchNorm's running statistics are no longer finite", effect
    if step.harm is Harm.SKIPPED_STEPS:
        return WARNING, 'mixed precision skips every step', 'the weights are finite, and no longer change'
    if step.harm is Harm.NONE:
        effect = 'the weights are finite, and training goes on; the hook halts the run if that changes'
        return WARNING, 'the loss is not finite, and so far that is harmless', effect
    if step.has_finite_terms:
        effect = 'the other terms stay finite, so this is likely harmless; it hides the total loss'
        return WARNING, 'a term of the loss is not finite', effect
    return WARNING, 'the loss is not finite', 'if the weights are nan too, the run learns nothing from here on'


@check(NonFiniteLoss, 'that the loss is finite')
def describe_step(step: NonFiniteLoss) -> Iterator[Finding]:
    severity, message, effect = _words(step)
    origin, remedy = _cause(step)
    is_about_the_batch = step.ignored_share > _NEARLY_ALL_IGNORED or step.has_finite_terms
    yield Finding(
        'non-finite-loss',
        severity,
        message,
        remedy.words + _restart(step.checkpoint),
        step.files if is_about_the_batch else (),
        remedy.keys,
        found=_found(step),
        origin=origin,
        effect=effect,
        cause=step.harm.name,
    )
