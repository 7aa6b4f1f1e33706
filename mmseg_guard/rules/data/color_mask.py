"""Several channels reach the loss, where it needs one class id per pixel.

## What goes wrong

mmseg loads a mask as it is stored. RGB, RGBA and grey with alpha stay several channels, even when they look grey, and
the cv2 decoder expands a palette file into colours. The run dies of a shape error far from the cause. Converting
colours to grey does not help: it gives brightnesses such as 38, 75 and 113, not ids.

## How it is detected

From the file's channels and the decoder that the config names. The finding lists the colours. Colours whose channels
are all 0 or 255 look binary to `np.unique`, but are several classes.

## How to fix it

- Colours: name each one's class with `dict(type='RemapLabels', colors={(r, g, b): class_id})` after
  `LoadAnnotations`. `mmseg-guard fix` takes the classes from `--map R,G,B=CLASS`, then from a table that you name
  with `--colors`, then from the dataset's palette. For other colours it writes a table to fill in. It never guesses.
- Transparent pixels: say what they are, with `--map transparent=ignore` or `--map transparent=CLASS`.
- Equal channels, or grey with alpha: `mmseg-guard fix` keeps one channel.
- A palette file: load it with `imdecode_backend='pillow'`, the default.
"""

from __future__ import annotations

from typing import Iterator

import numpy as np

from mmseg_guard.common.wording import count, listing, shares_text
from mmseg_guard.core.edits import RELABEL, Fix, Remedy, SetValue
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.data.groups import MaskGroup, stored_pixels
from mmseg_guard.data.run_stats import MaskPool
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.labels.ops import is_grey
from mmseg_guard.labels.predict import MaskState
from mmseg_guard.relabel.mapping import LONGEST_TABLE
from mmseg_guard.relabel.mask_sets import has_bands
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.masks import about_masks, datasets_of, expected_text, refusals
from mmseg_guard.rules.shared.remedies import help_of


def _kind(group: MaskGroup) -> str:
    """Why the loader gives these masks several channels."""
    storage = group.storage
    if storage.channels == 1:
        cv2_applies_palette = storage.mode == 'P' and group.dataset.path.decoder == 'cv2'
        return 'palette' if cv2_applies_palette else 'pages'
    if has_bands(group):
        return 'bands'
    return 'grey' if is_grey(np.array([list(group.pixels)])) else 'colors'


@check(MaskPool, 'mask channels', rank=15)
def find_masks_with_channels(pool: MaskPool) -> Iterator[Finding]:
    yield from refusals(pool, 'color-mask')
    kinds: dict[str, list[MaskGroup]] = {}
    for group in pool.groups:
        if group.state == MaskState.CHANNELS:
            kinds.setdefault(_kind(group), []).append(group)
    if 'colors' in kinds:
        # A black tile among colour masks is a colour mask too.
        kinds['colors'] += kinds.pop('grey', [])
    for kind, groups in kinds.items():
        message, remedy = _DIAGNOSES[kind](groups)
        layouts = listing(sorted({f'{group.storage.mode} {group.storage.format}' for group in groups}))
        pixels = stored_pixels(groups)
        finding = Finding(
            'color-mask',
            ERROR,
            message,
            remedy.words,
            config_keys=remedy.keys,
            found=f'{layouts} with {count(len(pixels), "distinct value")}: {shares_text(pixels, 8)}',
            expected=f'one channel, holding {expected_text(pool.contract)}',
            effect='a shape error in the loss or the metric',
            fix=remedy.fix,
            cause=kind,
        )
        yield about_masks(finding, pool, groups)


def _palette(groups: list[MaskGroup]) -> tuple[str, Remedy]:
    keys = tuple(dataset.decoder_key for dataset in datasets_of(groups))
    fix = Fix('decode masks with Pillow', True, tuple(SetValue(key, 'pillow') for key in keys))
    return 'the cv2 decoder turns palette masks into colours', Remedy(help_of(fix), keys, fix)


def _pages(groups: list[MaskGroup]) -> tuple[str, Remedy]:
    advice = "save one page per mask, or read only the first with imdecode_backend='pillow' in LoadAnnotations"
    return 'the tifffile decoder loads every page of these masks', Remedy(advice)


def _bands(groups: list[MaskGroup]) -> tuple[str, Remedy]:
    bands = listing(sorted({group.storage.channels for group in groups}))
    advice = 'save one band of class ids per mask; from one band per class, that is the number of the band that is set'
    return f'the masks have {bands} bands, not one band of class ids', Remedy(advice, fix=RELABEL)


def _grey(groups: list[MaskGroup]) -> tuple[str, Remedy]:
    if all(group.storage.mode == 'LA' for group in groups):
        return 'the masks have an alpha channel beside their labels', Remedy('', fix=RELABEL)
    return 'the masks repeat their labels in RGB', Remedy('', fix=RELABEL)


def _true_colors(groups: list[MaskGroup]) -> tuple[str, Remedy]:
    values = stored_pixels(groups)
    colors = {Stored(value).rgb for value in values}
    if len(colors) == 1 and len(values) > 1:
        advice = 'save the alpha channel alone, as a grey PNG of class ids'
        return 'the labels are in the alpha channel of the masks', Remedy(advice, fix=RELABEL)
    advice = ''
    if len(colors) > LONGEST_TABLE:
        advice = 'these look like photos or blended colours: check the mask folder, or export the masks again as ids'
    return 'the masks hold colours, not class ids', Remedy(advice, fix=RELABEL)


# By kind: what gives the message and the remedy.
_DIAGNOSES = {'palette': _palette, 'pages': _pages, 'bands': _bands, 'grey': _grey, 'colors': _true_colors}
