"""Weights that make up for uneven classes, and the settings that give them to the loss."""

from __future__ import annotations

import math
import statistics
from typing import Sequence

from mmseg_guard.core.edits import SetValue
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.model import Head, LossKind
from mmseg_guard.core.summary import SplitSummary

_HEAVIEST = 50.0


def class_pixels(summary: SplitSummary) -> dict[int, int]:
    """Of the classes that have any."""
    classes = (label for label in range(summary.num_classes) if label != summary.ignore_index)
    return {label: summary.pixels[label] for label in classes if summary.pixels.get(label)}


def class_weights(summary: SplitSummary) -> tuple[float, ...]:
    """The root of the median class's pixels over each class's. The plain ratio would make training unstable."""
    pixels = class_pixels(summary)
    usual = statistics.median_high(pixels.values())
    weights = (min(_HEAVIEST, math.sqrt(usual / pixels.get(label, usual))) for label in range(summary.num_classes))
    return tuple(float(f'{weight:.2g}') for weight in weights)


def weighing(weights: Sequence[float], head: Head, framework: Framework) -> list[SetValue]:
    """Empty where the head has no cross-entropy loss."""
    edits = []
    for loss in head.losses:
        if loss.kind == LossKind.SOFTMAX and head.out_channels >= len(weights):
            spare = [1.0] * (head.out_channels - len(weights))
            edits.append(SetValue(f'{loss.key}.class_weight', [*weights, *spare]))
            if loss.name != framework.weighted_loss:
                edits.append(SetValue(f'{loss.key}.type', framework.weighted_loss))
        elif loss.kind == LossKind.SIGMOID and head.out_channels == 1:
            # With one channel, the only weight is that of the foreground.
            edits.append(SetValue(f'{loss.key}.class_weight', [float(f'{weights[1] / weights[0]:.2g}')]))
    return edits
