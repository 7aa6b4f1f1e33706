"""Writing repaired masks as PNG."""

from __future__ import annotations

import io
import os
import re
from typing import Mapping, NamedTuple, Sequence

import numpy as np
from PIL import Image

from mmseg_guard.common.wording import short_path
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.stored import MaskFacts, StoredMask
from mmseg_guard.data.decode import Unreadable, read_mask
from mmseg_guard.errors import CannotRun
from mmseg_guard.fix.output import MASKS
from mmseg_guard.labels.mapping import LabelMap
from mmseg_guard.labels.turns import Turn


class Copying(NamedTuple):
    """How the copy of a mask differs from the original."""

    # The id to store for each stored value. None keeps the values.
    ids: LabelMap | None = None
    turn: Turn | None = None

    def facts_after(self, facts: MaskFacts) -> MaskFacts:
        facts = self.ids.facts_after(facts) if self.ids else facts
        return facts._replace(width=facts.height, height=facts.width) if self.turn and self.turn.swaps_axes else facts

    def pixels(self, mask: StoredMask) -> np.ndarray | None:
        pixels = self.ids.apply(mask) if self.ids else mask.pixels
        if pixels is None:
            return None
        return np.ascontiguousarray(self.turn.apply(pixels) if self.turn else pixels).astype(np.uint8, copy=False)


class Rewrite(NamedTuple):
    """The masks of one dataset, and the paths that their copies get inside the output folder."""

    dataset: DatasetSpec
    how: Copying
    folder: str
    suffix: str
    names: dict[str, str]


def _as_png(name: str) -> str:
    return name if name.endswith('.png') else re.sub(r'(\.[^./]*)?$', '.png', name, count=1)


def plan_rewrites(datasets: Sequence[DatasetSpec], copying: Mapping[str, Copying]) -> list[Rewrite]:
    """Datasets that read one folder in one way share their copies."""
    rewrites: list[Rewrite] = []
    folders: dict[str, str] = {}
    for dataset in datasets:
        layout, how = dataset.layout, copying.get(dataset.key)
        if how is None:
            continue
        bare = not layout.keys
        taken = sum(name.startswith(f'{MASKS}/{dataset.split}') for name in folders.values())
        fresh = MASKS if bare else f'{MASKS}/{dataset.split}{f"_{taken + 1}" if taken else ""}'
        folder = folders.setdefault(repr((os.path.abspath(layout.mask_folder), how)), fresh)
        # Where the class fixes the suffix, the name stays. Every decoder goes by content.
        renames = bare or 'mask_suffix' in layout.keys
        names = {}
        for pair in dataset.pairs or ():
            name = short_path(pair.mask, layout.mask_folder or '.').replace(os.sep, '/')
            if name.startswith('../') or os.path.isabs(name):
                raise CannotRun(
                    f'{pair.mask} lies outside the mask folder of {dataset.key}, so fix cannot point at a copy'
                )
            names[pair.mask] = f'{folder}/{_as_png(name) if renames else name}'
        if len(set(names.values())) < len(names):
            owners = {name: path for path, name in names.items()}
            first = next(path for path, name in names.items() if owners[name] != path)
            raise CannotRun(f'{first} and {owners[names[first]]} would get the same name as PNG; keep one of them')
        rewrites.append(Rewrite(dataset, how, folder, _as_png(layout.mask_suffix) if renames else '', names))
    return rewrites


def stored_mask(path: str, dataset: DatasetSpec) -> StoredMask:
    return read_mask(bytes(dataset.read_mask(path)) if dataset.read_mask else path, dataset.path.decoder)


def repaired_png(path: str, rewrite: Rewrite) -> bytes | None:
    """None for a mask that cannot be read or converted: nothing is made up in its place."""
    try:
        pixels = rewrite.how.pixels(stored_mask(path, rewrite.dataset))
    except (Unreadable, FileNotFoundError):
        return None
    if pixels is None:
        return None
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, 'PNG')
    return content.getvalue()
