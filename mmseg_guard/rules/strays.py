"""What to say about labels that are out of range, where no masks can be read: in plain PyTorch."""

from __future__ import annotations

import math
from typing import Sequence

from mmseg_guard.common.wording import values_text
from mmseg_guard.core.model import Contract
from mmseg_guard.relabel.guesses import brightness_ids, divided_ids, ranked_ids, voc_palette

OUT_OF_RANGE = 'a label is neither a class nor the ignore value'
# More wrong values than this in one sample are noise, and no classes.
_MANY_VALUES = 12


def _display_ids(levels: Sequence[int], has_white: bool, num_classes: int) -> dict[float, int]:
    """The class of each sorted level, if they look spread out to be seen (0/127, 0/40/80). Otherwise empty."""
    if not levels or 1 in levels or levels[0] < 0:
        return {}
    ids = ranked_ids(levels, num_classes)
    if not ids and has_white:
        ids = ranked_ids([*levels, 255], num_classes)
    # Any two levels that include 0 have a common factor.
    if not ids and len(levels) > 2:
        ids = divided_ids(levels, num_classes)
    return ids


def _likely_mapping(labels: Sequence[float], contract: Contract) -> dict[float, int]:
    """The labels that would change, if they are the brightness of colours or display values."""
    levels = sorted(int(label) for label in labels if label != contract.ignore_index)
    has_ignored_white = contract.ignore_index == 255 and 255 in labels
    ids = brightness_ids(levels, voc_palette(contract.num_classes))
    ids = ids or _display_ids(levels, has_ignored_white, contract.num_classes)
    return {level: index for level, index in ids.items() if level != index}


def advice_without_config(labels: Sequence[float], contract: Contract) -> str:
    """Advice from the distinct labels of one sample."""
    strays = [label for label in labels if not contract.allows(label)]
    if not strays or any(label % 1 or math.isinf(label) for label in labels):
        return 'labels must be whole class ids: resize them with nearest-neighbour, and do not scale or normalise them'
    if len(strays) > _MANY_VALUES:
        return (
            'so many values suggest a JPEG mask or a bilinear resize: keep masks as PNG, and resize with '
            'nearest-neighbour\nfor two classes, use labels = (labels > 127), which gives 0 and 1 (never 0 and 255)'
        )
    lines = []
    mapping = _likely_mapping(labels, contract)
    if mapping:
        lines.append(f'if these are display values or the brightness of colours, map them to ids: {mapping}')
    remedy = 'make it the ignore_index of your loss'
    if contract.ignore_index is not None:
        remedy = f'set those pixels to {contract.ignore_index}, or {remedy}'
    lines.append(f'if {values_text(strays)} means "unlabelled", {remedy}')
    if strays == [contract.num_classes]:
        lines.append(
            f'if it is a class, use {contract.num_classes + 1} classes (background counts); '
            'if ids start at 1, subtract 1'
        )
    return '\n'.join(lines)
