"""Reading masks by their colours: palettes, transparency and bands."""

from __future__ import annotations

import collections
import itertools
from typing import Iterable, Iterator, Mapping, Sequence

import numpy as np

from mmseg_guard.common.wording import count, listing, percent, value_text, values_text
from mmseg_guard.core.answers import IGNORE, TRANSPARENT, Answer, Answers
from mmseg_guard.data.groups import MaskGroup, distinct_groups
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.dataset import DatasetMasks
from mmseg_guard.relabel.mapping import LONGEST_TABLE, Grade, SuggestedAnswer, ValueMapping
from mmseg_guard.relabel.mask_sets import MaskKind, MaskSet
from mmseg_guard.relabel.names import starts_with_background

# PASCAL VOC draws its ignored outlines in this colour.
_VOC_OUTLINE = (224, 224, 192)
# Only the commonest palettes are offered as answers.
_MOST_PALETTES = 3
# A command that spells more colours than this cannot be read. A table can.
_MOST_SPELT = 24


def _files_by_values(groups: Iterable[MaskGroup]) -> collections.Counter[tuple[Stored, ...]]:
    """How many palette files hold each set of indexes and colours."""
    files: collections.Counter[tuple[Stored, ...]] = collections.Counter()
    for group in distinct_groups(groups):
        files.update({keys: len(pairs) for keys, pairs in group.palettes.items()})
    return files


def moved_colors(groups: Iterable[MaskGroup]) -> list[tuple[int, ...]]:
    """The colours that have one index in some palette files and another in others, where that index changes colour.

    Files that merely show the same ids in other colours give none.
    """
    indexes_of, colors_of = collections.defaultdict(set), collections.defaultdict(set)
    twice_in_a_file: set[tuple[int, ...]] = set()
    for keys in _files_by_values(groups):
        shown = [key.color for key in keys]
        twice_in_a_file.update(color for color in shown if shown.count(color) > 1)
        for key in keys:
            indexes_of[key.color].add(key.value)
            colors_of[key.value].add(key.color)
    moved = []
    for color, indexes in indexes_of.items():
        changes_color = any(len(colors_of[index]) > 1 for index in indexes)
        if len(indexes) > 1 and changes_color and color not in twice_in_a_file:
            moved.append(color)
    return moved


def palettes_of(groups: Iterable[MaskGroup]) -> list[tuple[dict[tuple[int, ...], object], int]]:
    """Each way to give colours their indexes, with the number of files that fit it, the commonest first."""
    palettes: list[tuple[dict[tuple[int, ...], object], int]] = []
    fullest_first = sorted(_files_by_values(groups).items(), key=lambda item: -len(item[0]))
    for keys, files in fullest_first:
        shown: dict[tuple[int, ...], object] = {key.color: key.value for key in keys}
        for place, (palette, total) in enumerate(palettes):
            joined = {**palette, **shown}
            keeps_every_index = joined.items() >= palette.items()
            if keeps_every_index and len(set(joined.values())) == len(joined):
                palettes[place] = joined, total + files
                break
        else:
            palettes.append((shown, files))
    return sorted(palettes, key=lambda entry: -entry[1])


def read_colors(mask_set: MaskSet, mapping: ValueMapping, palettes_differ: bool) -> None:
    """Label what the order of the bands or the dataset's palette tells."""
    if mask_set.kind == MaskKind.BANDS and mask_set.open_keys:
        _read_bands(mask_set, mapping)
    elif not mask_set.by_table:
        _read_by_palette(mask_set, mapping, palettes_differ)
    if mask_set.labels and (mask_set.by_table or mask_set.kind == MaskKind.CHANNELS):
        outlines = [key for key in mask_set.open_keys if key.rgb == _VOC_OUTLINE]
        mask_set.labels.update(dict.fromkeys(outlines, mask_set.dataset.ignore))


def _read_bands(mask_set: MaskSet, mapping: ValueMapping) -> None:
    """For one band per class. A pixel that is in no band is a class of its own, or else the user must say."""
    dataset, obstacle = mask_set.dataset, 'the bands do not give each pixel one class'
    rows = {key: np.atleast_1d(key.value) for key in mask_set.open_keys}
    band_counts = {len(row) for row in rows.values()}
    first_class = dataset.num_classes - max(band_counts)
    are_one_hot = len(band_counts) == 1 and all(np.count_nonzero(row) <= 1 for row in rows.values())
    if not are_one_hot or first_class not in (0, 1):
        mapping.ask(obstacle)
        return
    mapping.infer('each band is one class, in the order of the classes', Grade.INFERRED)
    for key, row in rows.items():
        if row.any():
            mask_set.labels[key] = first_class + int(row.argmax())
        elif first_class == 1:
            mask_set.labels[key] = 0
        else:
            mapping.ask(obstacle, [_in_no_band(key, label, dataset) for label in (dataset.ignore, 0)])


def _in_no_band(key: Stored, label: int, dataset: DatasetMasks) -> SuggestedAnswer:
    answers = Answers((Answer(key.value, dataset.target(label)),))
    return SuggestedAnswer(f'a pixel that is in no band is {dataset.label_text(label)}', answers)


def _has_only_colors(mask_set: MaskSet, palettes_differ: bool) -> bool:
    """Whether the numbers of these masks, if they have any, say nothing."""
    return mask_set.is_in_color or (palettes_differ and mask_set.kind == MaskKind.PALETTE)


def _read_by_palette(mask_set: MaskSet, mapping: ValueMapping, palettes_differ: bool) -> None:
    """The dataset's palette says which colour is which class. But it may also be only for display."""
    dataset, palette = mask_set.dataset, mask_set.dataset.palette
    keys = mask_set.opaque(mask_set.open_keys)
    listed = {key: palette[key.rgb] for key in keys if key.rgb in palette}
    if _has_only_colors(mask_set, palettes_differ):
        mask_set.labels.update(listed)
        return

    as_ids = {key: dataset.label(key.number or 0) for key in keys}
    if mask_set.stated or all(label == as_ids[key] for key, label in listed.items()):
        return
    has_white_foreground = dataset.num_ids == 2 and any(key.number == 255 for key in keys)
    are_valid_ids = None not in as_ids.values() and not has_white_foreground
    is_rgb, lists_several = mask_set.kind == MaskKind.CHANNELS, len(listed) > 1
    unlisted = [key for key in keys if key not in listed]
    lacks_only_white = lists_several and all(key.number == 255 for key in unlisted)

    if unlisted and not lacks_only_white:
        if is_rgb and dataset.num_ids == len(keys) == 2:
            mapping.colors_to_ask += [key.rgb for key in keys]
    elif unlisted and not are_valid_ids:
        # Among display values, white may be a class that the list leaves out.
        mapping.ask("the dataset's palette lists every value of the masks but 255", _white_suggestions(listed, dataset))
    elif is_rgb or (lists_several and not are_valid_ids):
        mask_set.labels.update(listed)
    elif lists_several:
        mask_set.labels.update(listed)
        mapping.infer("the colours of the dataset's palette outrank the ids in the files", Grade.INFERRED)


def _white_suggestions(listed: Mapping[Stored, int], dataset: DatasetMasks) -> Iterator[SuggestedAnswer]:
    by_palette = [Answer(key.number or 0, label) for key, label in listed.items()]
    evidence = '255 means "unlabelled", and the palette gives the rest'
    yield SuggestedAnswer(evidence, Answers((*by_palette, Answer(255, IGNORE))))
    if dataset.names and not (dataset.has_background or dataset.has_subset):
        one_later = [Answer(key.number or 0, label + 1) for key, label in listed.items()]
        answers = Answers((*one_later, Answer(255, 0)), num_classes=dataset.num_classes + 1)
        yield SuggestedAnswer('255 is the background, which the class list leaves out', answers)


def ask_about_transparency(mapping: ValueMapping) -> None:
    for mask_set in mapping.mask_sets:
        transparent, dataset = mask_set.transparent, mask_set.dataset
        keys = [key for key in mask_set.tallies if key in transparent and key not in mask_set.labels]
        if not keys:
            continue
        hidden_color = keys[0].rgb
        labels = [label for key, label in mask_set.labels.items() if key.rgb == hidden_color]
        label = labels[0] if labels else dataset.palette.get(hidden_color, 0)
        pixels = f'the transparent pixels ({percent(mask_set.share(keys))})'
        suggestions = [
            SuggestedAnswer(f'{pixels} are {dataset.label_text(label)}', Answers((Answer(TRANSPARENT, label),))),
            SuggestedAnswer(f'{pixels} are unlabelled', Answers((Answer(TRANSPARENT, IGNORE),))),
        ]
        # If that class is drawn too, transparency is likely something else.
        if any(key.rgb == hidden_color for key in mask_set.opaque(mask_set.tallies)):
            suggestions.reverse()
        mapping.ask(f'nothing says what {pixels} are', suggestions)


def ask_about_colors(mapping: ValueMapping, palettes_differ: bool) -> None:
    """Which colour is which class is never guessed."""
    asking, colors = [], []
    for mask_set in mapping.mask_sets:
        open_colors = [key.rgb for key in mask_set.opaque(mask_set.open_keys)]
        lacking_in_table = mask_set.by_table and mask_set.kind in (MaskKind.PALETTE, MaskKind.CHANNELS)
        is_in_doubt = any(color in mapping.colors_to_ask for color in open_colors)
        goes_by_color = _has_only_colors(mask_set, palettes_differ) or lacking_in_table or is_in_doubt
        if open_colors and goes_by_color and mask_set.kind != MaskKind.BANDS:
            asking.append(mask_set)
            colors += open_colors
    colors = list(dict.fromkeys(colors))
    if len(colors) > LONGEST_TABLE:
        mapping.colors_to_ask = []
        mapping.ask(f'the masks hold {len(colors):,} colours or more, too many to be classes')
        return
    mapping.colors_to_ask = colors
    if not colors:
        return
    if palettes_differ and not any(mask_set.by_table for mask_set in asking):
        suggestions = _palette_suggestions(asking, colors)
    else:
        suggestions = _color_suggestions(mapping.mask_sets, colors)
    mapping.ask(f'nothing says which class has the colour {values_text(colors, 6)}', suggestions)


def _suggest(evidence: str, labels: Mapping[tuple[float, ...], int], dataset: DatasetMasks) -> SuggestedAnswer:
    answers = tuple(Answer(color, dataset.target(label)) for color, label in labels.items())
    return SuggestedAnswer(evidence, Answers(answers))


def _in_words(labels: Mapping[tuple[float, ...], int], dataset: DatasetMasks) -> str:
    return listing((f'{value_text(color)} is {dataset.label_text(label)}' for color, label in labels.items()), 4)


def _palette_suggestions(
    mask_sets: Sequence[MaskSet], colors: Sequence[tuple[float, ...]]
) -> Iterator[SuggestedAnswer]:
    """For palette files that disagree: one of their palettes is right, or the indexes are."""
    dataset = mask_sets[0].dataset
    groups = [group for mask_set in mask_sets for group in mask_set.groups]
    for palette, files in palettes_of(groups)[:_MOST_PALETTES]:
        labels: dict[tuple[float, ...], int] = {}
        for color, index in palette.items():
            label = dataset.label(index) if isinstance(index, int) else None
            if label is not None and color in colors:
                labels[color] = label
        if len(labels) == len(colors) <= _MOST_SPELT:
            yield _suggest(f'{_in_words(labels, dataset)}, as in {count(files, "mask")}', labels, dataset)

    answers = set()
    for mask_set in mask_sets:
        for key in mask_set.tallies:
            if key.number is None or dataset.label(key.number) is None:
                return
            answers.add(Answer(key.number, dataset.target(dataset.label_or_ignore(key.number))))
    yield SuggestedAnswer('the indexes are right, and the colours mean nothing', Answers(tuple(sorted(answers))))


def _color_suggestions(mask_sets: Sequence[MaskSet], colors: Sequence[tuple[float, ...]]) -> Iterator[SuggestedAnswer]:
    """For colours that nothing lists, where there are few enough readings to print."""
    dataset = mask_sets[0].dataset
    taken = {label for mask_set in mask_sets for label in mask_set.labels.values()}
    free = [label for label in range(dataset.num_classes) if label not in taken]
    bgr_palette = {color[::-1]: label for color, label in dataset.palette.items()}
    if len(colors) <= _MOST_SPELT and set(colors) <= set(bgr_palette):
        labels = {color: bgr_palette[color] for color in colors}
        yield _suggest("the dataset's palette is in BGR order", labels, dataset)
    if len(colors) == len(free) <= 2:
        # Black is most often the background.
        black_first = sorted(colors, key=any)
        for order in itertools.permutations(free):
            labels = dict(zip(black_first, order))
            yield _suggest(_in_words(labels, dataset), labels, dataset)
    if len(colors) == 1 and len(taken - {dataset.ignore}) > 1:
        yield _suggest(f'{value_text(colors[0])} means "unlabelled"', {colors[0]: dataset.ignore}, dataset)
        if not any(colors[0]) and starts_with_background(dataset.names) and free != [0]:
            yield _suggest(_in_words({colors[0]: 0}, dataset), {colors[0]: 0}, dataset)
