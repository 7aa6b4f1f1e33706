"""Finding the true values under JPEG noise and blended edges."""

from __future__ import annotations

import collections
from typing import Collection, Iterator, Sequence

import numpy as np

from mmseg_guard.common.wording import listing, value_text, values_text
from mmseg_guard.core.answers import Answer, Answers
from mmseg_guard.core.pipeline import OpKind
from mmseg_guard.data.groups import Tally
from mmseg_guard.labels.mapping import LabelMap, Stored
from mmseg_guard.labels.ops import GREY_TOLERANCE, binarize
from mmseg_guard.relabel.guesses import NOISE_REACH, NOISY_WHITE, noise_peaks
from mmseg_guard.relabel.mapping import Grade, SuggestedAnswer, ValueMapping
from mmseg_guard.relabel.mask_sets import MaskKind, MaskSet
from mmseg_guard.relabel.stated import answers_for, label_for, table_for

# How far apart two colours must be to survive the noise.
_LEAST_GAP = 24
# Colours explain masks if this share of the pixels is near one, and no other colour is commoner than the second.
_LEAST_NEAR_SHARE, _MOST_FAR_SHARE = 0.75, 0.01
# JPEG turns the id 1 into 2 or 3 at most, and does so to few of its pixels.
_HIGHEST_NOISY_ONE, _MOST_RAISED_SHARE = 3, 1 / 3
# A bright level up to this is an id, and its neighbours may be ids too.
_HIGHEST_ID = 8
# A level within this share of the range from one end belongs to that end.
_END_SHARE = 1 / 8
# Noise spreads over many levels. A third class piles up on one, beyond this share of the lit pixels.
_MOST_PILED_SHARE = {MaskKind.LOSSY: 0.08, MaskKind.SOFT: 0.25}
# With more peaks than this, their order by brightness is no likely answer.
_MOST_SUGGESTED_PEAKS = 6


def remove_noise(mask_set: MaskSet, mapping: ValueMapping, answers: Answers) -> None:
    """Put the true values in place of the noisy ones. They are then read like any others."""
    anchors = _find_anchors(mask_set, mapping, answers)
    if not anchors:
        mapping.ask('the true values cannot be told from the noise in these masks', _peak_suggestions(mask_set))
        mask_set.tallies = {}
        return
    noisy = _noisy_pixels(mask_set)
    nearest = LabelMap({}, {key.rgb: 0 for key in anchors}).nearest(list(noisy))
    pixels: collections.Counter[tuple[float, ...]] = collections.Counter()
    for color, number in zip(nearest, noisy.values()):
        pixels[color] += number

    exact = {key: tally for key, tally in mask_set.tallies.items() if key not in noisy}
    mask_set.anchors = list(anchors)
    mask_set.tallies = {key: Tally(pixels[key.rgb], mask_set.stored.masks) for key in anchors}
    mask_set.tallies.update(exact)
    mask_set.labels = {key: label for key, label in mask_set.labels.items() if key in exact}
    mask_set.labels.update({key: label for key, label in anchors.items() if label is not None})
    mask_set.stated = set(mask_set.labels)
    mapping.infer('each pixel is the nearest of ' + values_text((key.value for key in anchors), 4), Grade.INFERRED)


def _noisy_pixels(mask_set: MaskSet) -> dict[Stored, int]:
    """Negative numbers, NaN and a declared no-data value are exact."""
    no_data = mask_set.stored.no_data
    return {key: tally.pixels for key, tally in mask_set.tallies.items() if key.rgb[0] >= 0 and key not in no_data}


def _find_anchors(mask_set: MaskSet, mapping: ValueMapping, answers: Answers) -> dict[Stored, int | None]:
    """The true values, each with its label if that is known. Empty if they cannot be told."""
    dataset = mask_set.dataset
    stated = table_for(dataset, answers)
    for answer in reversed(answers_for(dataset, mapping.datasets, answers)):
        if not isinstance(answer.value, str):
            stated[Stored(answer.value).rgb] = label_for(answer.target, dataset, '--map')
    if _explain(stated, mask_set):
        return {Stored(color): label for color, label in stated.items()}
    levels = _two_levels(mask_set) if dataset.num_classes == 2 else None
    if levels:
        labels = _binarized(levels, mask_set)
        return {Stored(level): stated.get(Stored(level).rgb, labels.get(level)) for level in levels}
    if not answers.table and _explain(dataset.palette, mask_set):
        return {Stored(color): label for color, label in dataset.palette.items()}
    return {}


def _binarized(levels: tuple[float, float], mask_set: MaskSet) -> dict[float, int]:
    """What a BinarizeMask in the config makes of the two levels. Empty if none tells them apart."""
    steps = [op for op in mask_set.dataset.guard_ops if op.operation == OpKind.BINARIZE]
    if not steps:
        return {}
    threshold, invert = steps[0].arguments
    if levels[1] <= threshold:
        return {}
    return dict(zip(levels, binarize(np.array([levels]), threshold, invert)[0].tolist()))


def _two_levels(mask_set: MaskSet) -> tuple[float, float] | None:
    """The dark and the bright level, if these masks are grey and hold just two."""
    if mask_set.transparent:
        return None
    pixels: collections.Counter[float] = collections.Counter()
    for key, number in _noisy_pixels(mask_set).items():
        if max(key.rgb) - min(key.rgb) > GREY_TOLERANCE:
            return None
        pixels[key.rgb[1]] += number
    highest = max(pixels, default=0)
    if highest <= 1:
        return 0, 1
    if highest <= _HIGHEST_NOISY_ONE:
        is_noise = mask_set.kind == MaskKind.LOSSY and pixels[2] + pixels[3] < _MOST_RAISED_SHARE * pixels[1]
        return (0, 1) if is_noise else None

    bright = max((level for level in pixels if level > highest / 2), key=pixels.__getitem__)
    if NOISY_WHITE < highest <= 255 and (bright > NOISY_WHITE or mask_set.kind == MaskKind.SOFT):
        bright = 255
    lit = {level: number for level, number in pixels.items() if level > _END_SHARE * bright}
    tallest_between = max((number for level, number in lit.items() if level < (1 - _END_SHARE) * bright), default=0)
    has_third_class = tallest_between >= _MOST_PILED_SHARE[mask_set.kind] * sum(lit.values())
    if has_third_class or bright <= _HIGHEST_ID or _has_faint_mask(mask_set):
        return None
    return 0, bright


def _has_faint_mask(mask_set: MaskSet) -> bool:
    """A file of 0 and 1 among files of 0 and 255 would lose its foreground."""
    for group in mask_set.groups:
        for keys in group.value_sets():
            if 0 < max((key.rgb[1] for key in keys), default=0) <= _HIGHEST_NOISY_ONE:
                return True
    return False


def _explain(colors: Collection[Sequence[float]], mask_set: MaskSet) -> bool:
    """Whether nearly all pixels lie close to one of these colours, and no other colour is common."""
    if len(colors) < 2:
        return False
    noisy = _noisy_pixels(mask_set)
    anchors = np.array(list(colors), float)
    held = np.array([key.rgb for key in noisy], float)
    shares = np.array(list(noisy.values())) / mask_set.stored.pixels

    distances = np.abs(held[:, None] - anchors[None]).max(axis=2)
    nearest, distance = distances.argmin(axis=1), distances.min(axis=1)
    shown = np.unique(nearest[distance <= _LEAST_GAP / 2])
    if not len(shown):
        return False
    gaps = np.abs(anchors[:, None] - anchors[None]).max(axis=2)
    np.fill_diagonal(gaps, 255)
    gap = gaps[shown].min()
    if gap < _LEAST_GAP:
        return False
    is_far = distance > min(NOISE_REACH, gap / 2)
    return shares[~is_far].sum() >= _LEAST_NEAR_SHARE and not (shares[is_far] > _MOST_FAR_SHARE).any()


def _peak_suggestions(mask_set: MaskSet) -> Iterator[SuggestedAnswer]:
    """The values round which the pixels pile up, as the classes from dark to bright."""
    dataset = mask_set.dataset
    peaks = noise_peaks(_noisy_pixels(mask_set))
    # The answer would erase the foreground of a faint mask.
    if not 2 <= len(peaks) <= _MOST_SUGGESTED_PEAKS or _has_faint_mask(mask_set):
        return
    values = [Stored(peak).plain for peak in peaks]
    answers = tuple(Answer(value, label) for label, value in enumerate(values))
    if len(peaks) == dataset.num_classes:
        meanings = [f'{value_text(value)} is {dataset.label_text(label)}' for label, value in enumerate(values)]
        yield SuggestedAnswer(listing(meanings, len(meanings)), Answers(answers))
    elif not dataset.has_subset:
        evidence = f'{values_text(values, len(values))} are the {len(values)} classes'
        yield SuggestedAnswer(evidence, Answers(answers, num_classes=len(values)))
