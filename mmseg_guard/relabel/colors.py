"""Reading masks by their colours: palettes, transparency and bands."""

from __future__ import annotations

import collections
import itertools
from typing import Iterable, Iterator, Mapping, Sequence

import numpy as np

from mmseg_guard.common.wording import count, listing, percent, value_text
from mmseg_guard.core.answers import IGNORE, TRANSPARENT, Answer, Answers
from mmseg_guard.data.groups import MaskGroup, distinct_groups
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.dataset import DatasetMasks, Grade, SuggestedAnswer
from mmseg_guard.relabel.mask_sets import MaskSet

VOC_OUTLINE = (224, 224, 192)
_MOST_PALETTES = 3
_MOST_SPELT = 24


def _held_sets(groups: Iterable[MaskGroup]) -> collections.Counter[tuple[Stored, ...]]:
    held: collections.Counter[tuple[Stored, ...]] = collections.Counter()
    for group in distinct_groups(groups):
        held.update({keys: len(pairs) for keys, pairs in group.palettes.items()})
    return held


def moved_colors(groups: Iterable[MaskGroup]) -> list[tuple[int, ...]]:
    """The colours that have one index in some palette files and another in others, where that index changes colour.

    Files that merely show the same ids in other colours give none.
    """
    indexes, colors = collections.defaultdict(set), collections.defaultdict(set)
    shared: set[tuple[int, ...]] = set()
    for keys in _held_sets(groups):
        shown = [key.color for key in keys]
        shared.update(color for color in shown if shown.count(color) > 1)
        for key in keys:
            indexes[key.color].add(key.value)
            colors[key.value].add(key.color)
    return [
        color
        for color, held in indexes.items()
        if len(held) > 1 and color not in shared and any(len(colors[index]) > 1 for index in held)
    ]


def palettes_of(groups: Iterable[MaskGroup]) -> list[tuple[dict[tuple[int, ...], object], int]]:
    """Each way to give colours their indexes, with the number of files that fit it, the commonest first."""
    palettes: list[tuple[dict[tuple[int, ...], object], int]] = []
    for keys, files in sorted(_held_sets(groups).items(), key=lambda item: -len(item[0])):
        own: dict[tuple[int, ...], object] = {key.color: key.value for key in keys}
        for place, (palette, total) in enumerate(palettes):
            joined = {**palette, **own}
            if joined.items() >= palette.items() and len(set(joined.values())) == len(joined):
                palettes[place] = joined, total + files
                break
        else:
            palettes.append((own, files))
    return sorted(palettes, key=lambda entry: -entry[1])


def _fork(evidence: str, labels: Mapping[tuple[float, ...], int], view: DatasetMasks) -> SuggestedAnswer:
    answers = (Answer(color, IGNORE if label == view.ignore else label) for color, label in labels.items())
    return SuggestedAnswer(evidence, Answers(tuple(answers)))


def _assigned(labels: Mapping[tuple[float, ...], int], view: DatasetMasks) -> str:
    return listing((f'{value_text(color)} is {view.label_text(label)}' for color, label in labels.items()), 4)


def palette_forks(parts: Sequence[MaskSet], colors: Sequence[tuple[float, ...]]) -> Iterator[SuggestedAnswer]:
    """For palette files that disagree."""
    view, groups = parts[0].view, [group for part in parts for group in part.groups]
    for palette, files in palettes_of(groups)[:_MOST_PALETTES]:
        found = {color: view.label(index) for color, index in palette.items() if isinstance(index, int)}
        labels: dict[tuple[float, ...], int] = {
            color: label for color, label in found.items() if label is not None and color in colors
        }
        if len(labels) == len(colors) <= _MOST_SPELT:
            yield _fork(f'{_assigned(labels, view)}, as in {count(files, "mask")}', labels, view)
    keys = [key for part in parts for key in part.tallies]
    if any(key.number is None for key in keys):
        return
    indexes = {key.number or 0: view.label(key.number or 0) for key in keys}
    answers = [
        Answer(index, IGNORE if label == view.ignore else label)
        for index, label in indexes.items()
        if label is not None
    ]
    if len(answers) == len(indexes):
        yield SuggestedAnswer('the indexes are right, and the colours mean nothing', Answers(tuple(sorted(answers))))


def color_forks(parts: Sequence[MaskSet], colors: Sequence[tuple[float, ...]]) -> Iterator[SuggestedAnswer]:
    """For colours that nothing lists, where there are few enough readings to print."""
    view = parts[0].view
    taken = {label for part in parts for label in part.labels.values()}
    free = [label for label in range(view.num_classes) if label not in taken]
    reversed_palette = {color[::-1]: label for color, label in view.palette.items()}
    if len(colors) <= _MOST_SPELT and set(colors) <= set(reversed_palette):
        yield _fork("the dataset's palette is in BGR order", {color: reversed_palette[color] for color in colors}, view)
    if len(colors) == len(free) <= 2:
        # Black is most often the background.
        ordered = sorted(colors, key=any)
        for order in itertools.permutations(free):
            labels = dict(zip(ordered, order))
            yield _fork(_assigned(labels, view), labels, view)
    if len(colors) == 1 and len(taken - {view.ignore}) > 1:
        yield _fork(f'{value_text(colors[0])} means "unlabelled"', {colors[0]: view.ignore}, view)


def transparency_forks(part: MaskSet) -> list[SuggestedAnswer]:
    keys, view = [key for key in part.transparent if key not in part.labels], part.view
    share = percent(sum(part.tallies[key].pixels for key in keys) / part.stored.pixels)
    shown = [label for key, label in part.labels.items() if key.rgb == keys[0].rgb]
    label = shown[0] if shown else view.palette.get(keys[0].rgb, 0)
    pixels = f'the transparent pixels ({share})'
    void = SuggestedAnswer(f'{pixels} are unlabelled', Answers((Answer(TRANSPARENT, IGNORE),)))
    named = SuggestedAnswer(f'{pixels} are {view.label_text(label)}', Answers((Answer(TRANSPARENT, label),)))
    # If that class is drawn too, transparency is likely something else.
    is_drawn = any(key.rgb == keys[0].rgb and key not in part.transparent for key in part.tallies)
    return [void, named] if is_drawn else [named, void]


def band_labels(part: MaskSet) -> tuple[dict[Stored, int], list[SuggestedAnswer], Grade]:
    """For one band per class. A pixel that is in no band is a class of its own, or else the user must say."""
    view, rows = part.view, {key: np.atleast_1d(key.value) for key in part.open_keys}
    first = view.num_classes - len(next(iter(rows.values())))
    one_hot = all(np.count_nonzero(row) <= 1 and len(row) == view.num_classes - first for row in rows.values())
    if not one_hot or first not in (0, 1):
        return {}, [], Grade.GUESS
    labels = {key: int(row.argmax()) + first if row.any() else 0 for key, row in rows.items() if row.any() or first}
    forks = [
        SuggestedAnswer(
            f'a pixel that is in no band is {view.label_text(label)}', Answers((Answer(key.value, target),))
        )
        for key in rows
        if key not in labels
        for label, target in ((view.ignore, IGNORE), (0, 0))
    ]
    return labels, forks, Grade.INFERRED
