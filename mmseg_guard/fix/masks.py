"""Writing repaired masks as PNG."""

from __future__ import annotations

import io
import os
import re
from typing import Iterable, Mapping, NamedTuple, Sequence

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
        """Those of the copy, from those of the original."""
        if self.ids:
            facts = self.ids.facts_after(facts)
        if self.turn and self.turn.swaps_axes:
            facts = facts._replace(width=facts.height, height=facts.width)
        return facts

    def pixels(self, mask: StoredMask) -> np.ndarray | None:
        """Those of the copy. None if a value has no id."""
        pixels = self.ids.apply(mask) if self.ids else mask.pixels
        if pixels is None:
            return None
        if self.turn:
            pixels = self.turn.apply(pixels)
        return np.ascontiguousarray(pixels).astype(np.uint8, copy=False)


class Rewrite(NamedTuple):
    """The masks of one dataset, and the paths that their copies get inside the output folder."""

    dataset: DatasetSpec
    how: Copying
    folder: str
    suffix: str
    names: dict[str, str]


def _as_png(name: str) -> str:
    return name if name.endswith('.png') else re.sub(r'(\.[^./]*)?$', '.png', name, count=1)


def _new_folder(dataset: DatasetSpec, taken: Iterable[str]) -> str:
    """masks/train, then masks/train_2. A bare folder of masks has no config keys, and no splits."""
    if not dataset.layout.keys:
        return MASKS
    folder = f'{MASKS}/{dataset.split}'
    earlier = sum(name.startswith(folder) for name in taken)
    return f'{folder}_{earlier + 1}' if earlier else folder


def _names_of_copies(dataset: DatasetSpec, folder: str, renames: bool) -> dict[str, str]:
    """By the path of the original."""
    originals: dict[str, str] = {}
    for pair in dataset.pairs or ():
        name = short_path(pair.mask, dataset.layout.mask_folder or '.').replace(os.sep, '/')
        if name.startswith('../') or os.path.isabs(name):
            raise CannotRun(f'{pair.mask} lies outside the mask folder of {dataset.key}, so fix cannot point at a copy')
        if renames:
            name = _as_png(name)
        if originals.setdefault(name, pair.mask) != pair.mask:
            raise CannotRun(f'{originals[name]} and {pair.mask} would get the same name as PNG; keep one of them')
    return {path: f'{folder}/{name}' for name, path in originals.items()}


def plan_rewrites(datasets: Sequence[DatasetSpec], copying: Mapping[str, Copying]) -> list[Rewrite]:
    """Datasets that read one folder in one way share their copies."""
    rewrites: list[Rewrite] = []
    for dataset in datasets:
        layout, how = dataset.layout, copying.get(dataset.key)
        if how is None:
            continue
        folder = _new_folder(dataset, {rewrite.folder for rewrite in rewrites})
        for earlier in rewrites:
            same_source = os.path.abspath(earlier.dataset.layout.mask_folder) == os.path.abspath(layout.mask_folder)
            if same_source and earlier.how == how:
                folder = earlier.folder
        # Where the class fixes the suffix, the name stays. Every decoder goes by content.
        renames = not layout.keys or 'mask_suffix' in layout.keys
        suffix = _as_png(layout.mask_suffix) if renames else ''
        rewrites.append(Rewrite(dataset, how, folder, suffix, _names_of_copies(dataset, folder, renames)))
    return rewrites


def stored_mask(path: str, dataset: DatasetSpec) -> StoredMask:
    """Read through the dataset's own file client, if it has one."""
    source = bytes(dataset.read_mask(path)) if dataset.read_mask else path
    return read_mask(source, dataset.path.decoder)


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
