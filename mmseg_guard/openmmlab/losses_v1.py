"""A weighted cross-entropy for mmseg 1.x that survives ignored pixels."""

from __future__ import annotations

from typing import Any

import torch
from mmseg.models.losses import CrossEntropyLoss, cross_entropy
from mmseg.registry import MODELS

from mmseg_guard.openmmlab.registries import add_to


def _ignore_aware(
    pred: torch.Tensor,
    label: torch.Tensor,
    weight: torch.Tensor | None = None,
    class_weight: torch.Tensor | None = None,
    reduction: str = 'mean',
    avg_factor: Any = None,
    ignore_index: int = -100,
    **others: Any,
) -> torch.Tensor:
    if class_weight is not None and avg_factor is None and reduction == 'mean':
        counted = label != ignore_index
        avg_factor = (class_weight[label * counted] * counted).sum()
    return cross_entropy(pred, label, weight, class_weight, reduction, avg_factor, ignore_index, **others)


class IgnoreAwareCrossEntropyLoss(CrossEntropyLoss):
    """``CrossEntropyLoss``, whose weighted mean is taken over the pixels that are not ignored."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if not (self.use_sigmoid or self.use_mask):
            self.cls_criterion = _ignore_aware


add_to(MODELS, IgnoreAwareCrossEntropyLoss)
