"""Predicting labels: replay the decoder, the 8-bit cast and every known operation on a mask's distinct values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mmseg_guard.common.values import Value
from mmseg_guard.core.pipeline import LabelOp, LabelPath, OpKind
from mmseg_guard.core.stored import MaskFacts
from mmseg_guard.labels import ops
from mmseg_guard.labels.decoded import MaskState, cast_to_bytes, decoded_values


class PredictedLabels(NamedTuple):
    """What becomes of one mask."""

    state: MaskState
    # One per stored value, when the state is "labels".
    labels: tuple[int, ...] = ()
    # The stored values that the cast to 8 bits changes, and what it makes of them.
    wrapped: tuple[tuple[Value, int], ...] = ()
    refusal: ops.MaskProblem | None = None


def apply_op(labels: np.ndarray, op: LabelOp) -> np.ndarray:
    """Labels with several channels are in RGB order here."""
    if op.operation == OpKind.REDUCE:
        return ops.reduce_zero(labels)
    if op.operation == OpKind.REMAP:
        return ops.remap(labels, dict(op.arguments))
    if op.operation == OpKind.BINARIZE:
        return ops.binarize(labels, *op.arguments)
    if op.operation == OpKind.RECOLOR:
        return ops.colors_to_ids(labels, dict(op.arguments)) if labels.ndim == 3 else labels
    return ops.ignore_invalid(labels, *op.arguments)


def predict(facts: MaskFacts, path: LabelPath) -> PredictedLabels:
    """What this loader and its steps make of one mask."""
    decoded = decoded_values(facts, path.decoder)
    if isinstance(decoded, MaskState):
        return PredictedLabels(decoded)
    labels = cast_to_bytes(decoded) if path.decoder != 'none' else decoded
    wrapped: tuple[tuple[Value, int], ...] = ()
    if decoded.ndim == 2:
        pairs = zip(facts.values, decoded[0].tolist(), labels[0].tolist())
        wrapped = tuple((value, cast) for value, exact, cast in pairs if exact != cast)
    try:
        for op in path.ops:
            if labels.ndim == 3 and op.operation == OpKind.IGNORE_INVALID:
                break  # LabelCheck stops at colours.
            labels = apply_op(labels, op)
    except ops.UnfitMask as refused:
        return PredictedLabels(MaskState.REFUSED, wrapped=wrapped, refusal=refused.refusal)
    if labels.ndim == 3:
        return PredictedLabels(MaskState.CHANNELS)
    return PredictedLabels(MaskState.LABELS, tuple(labels[0].tolist()), wrapped)
