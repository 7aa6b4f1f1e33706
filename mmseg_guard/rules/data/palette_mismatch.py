"""Palette files disagree on which index has which colour.

## What goes wrong

mmseg reads the indexes of a palette PNG, and a viewer shows its colours. A tool that builds each file's palette anew,
such as Pillow's `quantize` or a PNG optimiser, gives red the index 1 in one file and 2 in the next. The masks look
right, every label is in range, and the model is trained on swapped classes.

## How it is detected

One colour has two indexes in different files, and such an index has two colours. Files that show the same ids in other
colours stay quiet, and so does a split whose pipeline puts the indexes right. It is an error where the files share one
small set of colours, and otherwise a warning.

It is also a warning where the files agree with each other, and the dataset's palette lists the same colours in another
order.

## How to fix it

`mmseg-guard fix` writes new masks by colour. It takes each colour's class from `--map R,G,B=CLASS`, from `--colors`, or
from the dataset's palette. With none of them, it prints a command for each palette that it found.
"""

from __future__ import annotations

import collections
from typing import Iterator

from mmseg_guard.common.wording import count, listing, value_text
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import Pair
from mmseg_guard.core.edits import RELABEL
from mmseg_guard.core.findings import ERROR, WARNING, Example, Finding
from mmseg_guard.data.groups import MaskGroup
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.colors import moved_colors, palettes_of
from mmseg_guard.relabel.dataset import datasets_of
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.masks import EXAMPLES_DRAWN

CODE = 'palette-mismatch'
_PALETTES_SHOWN = 3
# Beside one colour per class, a palette may have one for void and one for outlines.
_SPARE_COLORS = 2


def _holders(groups: list[MaskGroup], wanted: set[Stored]) -> list[Pair]:
    """The files that hold any of these indexes with its colour."""
    found = []
    for group in groups:
        for keys, pairs in group.palettes.items():
            if wanted.intersection(keys):
                found += pairs
    return list(dict.fromkeys(found))


def _moved_after_the_pipeline(groups: list[MaskGroup]) -> list[tuple[int, ...]]:
    """The colours that have several indexes, and still several labels after the pipeline."""
    labels = collections.defaultdict(set)
    for group in groups:
        for key in group.tallies():
            labels[key.color].add(group.label_of.get(key.value, key.value))
    return [color for color in moved_colors(groups) if len(labels[color]) > 1]


@check(MeasuredRun, 'that palette files agree', rank=12, needs=Needs.MASKS)
def find_disagreeing_palettes(run: MeasuredRun) -> Iterator[Finding]:
    groups = [group for stats in run.stats for group in stats.groups.values() if group.palettes]
    moved = _moved_after_the_pipeline(groups)
    if moved:
        yield from _against_each_other(run, groups, moved)
    else:
        yield from _against_the_config(run)


def _against_each_other(run: MeasuredRun, groups: list[MaskGroup], moved: list[tuple[int, ...]]) -> Iterator[Finding]:
    # cv2 reads the colours, and not the indexes.
    if all(group.dataset.path.decoder == 'cv2' for group in groups):
        return
    palettes = palettes_of(groups)
    commonest, _ = palettes[0]
    keys = {key for group in groups for held in group.palettes for key in held}
    odd = _holders(groups, {key for key in keys if commonest.get(key.color, key.value) != key.value})
    lines = []
    for palette, files in palettes[:_PALETTES_SHOWN]:
        indexes = [f'{value_text(color)} is {palette[color]}' for color in moved if color in palette]
        lines.append(f'{count(files, "mask")}: {listing(indexes, 4)}')
    # With more colours than classes, each file may have been given colours at random.
    most_colors = run.spec.contract(groups[0].dataset).num_classes + _SPARE_COLORS
    colors_are_classes = len({key.color for key in keys}) <= most_colors
    yield Finding(
        CODE,
        ERROR if colors_are_classes else WARNING,
        'palette masks give the same colour different indexes, and mmseg reads the indexes',
        '',
        files=tuple(pair.mask for pair in odd),
        found='\n'.join(lines),
        expected='one index per colour, in all masks',
        effect='no crash; the masks look right, and classes are swapped in some of them',
        examples=tuple(Example(*pair) for pair in odd[:EXAMPLES_DRAWN]),
        fix=RELABEL,
    )


def _against_the_config(run: MeasuredRun) -> Iterator[Finding]:
    for dataset in datasets_of(run, Answers()):
        groups = [group for group in dataset.groups if group.palettes and dataset.is_valid(group)]
        labels = {key: group.label_of[key.value] for group in groups for key in group.tallies() if key.value != 255}
        palette, colors = dataset.palette, {key.color for key in labels}
        uses_the_palette = len(colors) > 1 and all(color in palette for color in colors)
        if dataset.guard_ops or not uses_the_palette:
            continue
        wrong = [key for key, label in labels.items() if palette[key.color] != label]
        if wrong:
            key = wrong[0]
            yield Finding(
                CODE,
                WARNING,
                "the masks have the colours of the dataset's palette, in another order",
                "if the indexes are right, put the dataset's palette in their order",
                files=tuple(pair.mask for pair in _holders(groups, set(wrong))),
                found=f'{value_text(key.color)} is loaded as {dataset.label_text(labels[key])}, and the palette gives '
                f'that colour to {dataset.label_text(palette[key.color])}',
                effect='none if the palette is only for display; otherwise classes are trained under wrong names',
                fix=RELABEL,
                cause='config',
            )
