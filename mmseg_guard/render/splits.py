"""The classes of each split as text: one table for all, or one for each."""

from __future__ import annotations

import dataclasses
from typing import Sequence

from mmseg_guard.common.wording import count, percent
from mmseg_guard.core.summary import SplitSummary

# More labels that are no class than this get one row together.
_STRAYS_LISTED = 5


def merged_splits(splits: Sequence[SplitSummary]) -> list[SplitSummary]:
    """The test split is often the validation split, and is then told once."""
    merged: list[SplitSummary] = []
    for split in splits:
        last = merged[-1] if merged else None
        if last and dataclasses.replace(last, name=split.name) == split:
            merged[-1] = dataclasses.replace(last, name=f'{last.name} and {split.name}')
        else:
            merged.append(split)
    return merged


def _lumped(split: SplitSummary) -> set[int]:
    strays = {label for label in split.pixels if label != split.ignore_index and not 0 <= label < split.num_classes}
    return strays if len(strays) > _STRAYS_LISTED else set()


def render_split(split: SplitSummary) -> str:
    """A table with one row for each label."""
    lines = [
        f'{split.name}: {count(split.masks, "mask")}',
        f'  {"label":>5} {"share":>7} {"pixels":>15} {"masks":>8}  name',
    ]
    shares, lumped = split.shares(), _lumped(split)
    for label, share in shares.items():
        if label not in lumped:
            numbers = f'{percent(share):>7} {split.pixels.get(label, 0):>15,} {split.masks_with.get(label, 0):>8,}'
            lines.append(f'  {label:>5} {numbers}  {split.name_of(label)}'.rstrip())
    if lumped:
        lines.append(f'  other {percent(sum(shares[label] for label in lumped)):>7}  {len(lumped)} values, no class')
    for note in split.notes:
        lines += ['  ' + line for line in note.split('\n')]
    return '\n'.join(lines)


def render_shares(splits: Sequence[SplitSummary]) -> str:
    """A row for each label, and a column with its share of the pixels for each split."""
    share_their_classes = len({(split.num_classes, split.class_names, split.ignore_index) for split in splits}) == 1
    if len(splits) < 2 or not share_their_classes or any(map(_lumped, splits)):
        return '\n\n'.join(map(render_split, splits))
    titles = [f'{split.name}: {count(split.masks, "mask")}' for split in splits]
    shares = [split.shares() for split in splits]
    lines = [f'label  {"  ".join(titles)}  name']
    for label in sorted(set().union(*shares)):
        cells = [percent(own.get(label, 0)).rjust(len(title)) for own, title in zip(shares, titles)]
        lines.append(f'{label:>5}  {"  ".join(cells)}  {splits[0].name_of(label)}'.rstrip())
    lines += [f'{split.name}: {note}' for split in splits for note in split.notes]
    return '\n'.join(lines)
