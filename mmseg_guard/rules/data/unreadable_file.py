"""A mask or an image cannot be read: it is cut off, empty, a Git LFS pointer, too large, or not an image.

## What goes wrong

The loader crashes when it comes to the file, perhaps hours later, with an error that names no file: "cannot identify
image file", or "'NoneType' object has no attribute 'squeeze'". A few files load with no error and give wrong pixels.

## How it is detected

Every mask is decoded in full. Of every image the header and the end are read, which finds a PNG, JPEG or TIFF file that
is cut off. A file that looks wrong is then given to the decoder that the run uses (Pillow, cv2 or tifffile), and it is
an error only if that decoder fails too. If the decoder loads a cut-off file, the finding is a warning.

Masks in TIFF files, and masks for cv2, are also compared with what that decoder makes of them. This finds a valid file
that it cannot open, such as a float64 TIFF under Pillow, and one that it reads wrongly: Pillow gives zeros for a
compressed, big-endian TIFF of 32 bits.

A mask of more than 2^30 pixels (32,768 x 32,768) is not decoded. A mask past Pillow's own, lower limit is a warning.
So is any file that your own code loads.

## How to fix it

Copy or export the file again; after a clone without Git LFS, run `git lfs pull`. `mmseg-guard fix` never invents a
file. Where only the decoder is at fault, it chooses another decoder or writes PNG masks.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

import numpy as np

from mmseg_guard.common.wording import listing, values_text
from mmseg_guard.core.edits import RELABEL, Fix, Remedy, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.decode import ProblemKind
from mmseg_guard.data.groups import MaskGroup
from mmseg_guard.data.measure import Problem
from mmseg_guard.data.run_stats import MaskPool
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.labels.decoded import MaskState, cast_to_bytes
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.layout import built_in_loader_opens
from mmseg_guard.rules.shared.masks import about_masks, datasets_of

CODE = 'unreadable-file'
_EFFECT = 'the loader fails when it comes to this file, and does not name it'
_AGAIN = 'copy or export the file again, or take its sample out of the dataset'
_SAVE_AS_PNG = 'save the masks as 8-bit PNG'
_DEEP_MODES = {'I': 'integer', 'F': 'float32', 'I;16': '16-bit', 'I;16B': '16-bit'}
# The message and the advice for each kind of problem.
_KINDS = {
    ProblemKind.EMPTY: ('a file is empty', _AGAIN),
    ProblemKind.TRUNCATED: ('a file is cut off or damaged', _AGAIN),
    ProblemKind.FOREIGN: ('a file is not an image', _AGAIN),
    ProblemKind.REFUSED: ('the decoder cannot read a file', 'save it again as PNG, or set another imdecode_backend'),
    ProblemKind.LFS: (
        'a file is a Git LFS pointer, not an image',
        'in the clone that holds the data, run:\n  git lfs install && git lfs pull',
    ),
    ProblemKind.OVERSIZED: ('a file is past the size limit', 'cut the image and its mask into tiles'),
    ProblemKind.DENIED: ('a file cannot be opened', 'check its permissions, and that it is a file'),
    ProblemKind.UNSUPPORTED: (
        'a file could not be decoded here',
        'remove the cause named above, or save the file as 8-bit PNG',
    ),
}


class _BadFile(NamedTuple):
    path: str
    problem: Problem
    # The step that would open it.
    role: Role


def _is_proven(stats: DatasetStats, role: Role, kind: ProblemKind) -> bool:
    """Whether the run's loader is sure to fail where we did."""
    dataset = stats.dataset
    if kind == ProblemKind.UNSUPPORTED or not built_in_loader_opens(stats, role):
        return False
    if kind == ProblemKind.OVERSIZED and stats.spec.framework.has_config:
        # cv2 has the same limit as we do. tifffile has none.
        return dataset.path.decoder == 'cv2' or (dataset.path.decoder == 'pillow' and bool(dataset.pillow_limit))
    return True


@check(DatasetStats, 'that files can be read', rank=5)
def find_unreadable_files(stats: DatasetStats) -> Iterator[Finding]:
    bad_files = [_BadFile(pair.mask, problem, Role.LOAD_LABELS) for pair, problem in stats.bad_masks]
    bad_files += [_BadFile(pair.image, problem, Role.LOAD_IMAGE) for pair, problem in stats.bad_images if pair.image]
    for kind, (message, advice) in _KINDS.items():
        files = [file for file in bad_files if file.problem.kind == kind]
        if not files:
            continue
        if kind == ProblemKind.FOREIGN and all(file.path.lower().endswith('.json') for file in files):
            advice = 'these are likely polygons, and mmseg needs masks. To draw them and write a config, run:\n'
            advice += '  mmseg-guard init DATA --out run'
        roles = {file.role for file in files}
        is_proven = any(_is_proven(stats, role, kind) for role in roles)
        yield Finding(
            CODE,
            ERROR if is_proven else WARNING,
            message,
            advice,
            tuple(file.path for file in files),
            found=files[0].problem.detail,
            effect=_EFFECT if is_proven else 'the file was not checked, and the loader may crash on it',
            cause=kind,
        )


@check(DatasetStats, 'that files can be read', rank=6)
def find_damaged_files(stats: DatasetStats) -> Iterator[Finding]:
    damaged = stats.odd_files.damaged
    if damaged:
        yield Finding(
            CODE,
            WARNING,
            'a file is cut off',
            _AGAIN,
            tuple(damaged),
            found=next(iter(damaged.values())),
            effect='a decoder that loads it fills the missing part with grey or black; other decoders crash',
        )


@check(DatasetStats, 'that files can be read', rank=6)
def find_masks_past_pillows_limit(stats: DatasetStats) -> Iterator[Finding]:
    dataset = stats.dataset
    if not dataset.pillow_limit or dataset.path.decoder != 'pillow' or dataset.custom_code:
        return
    width, height = max(stats.sizes, key=lambda size: size[0] * size[1], default=(0, 0))
    if width * height > dataset.pillow_limit:
        yield Finding(
            CODE,
            WARNING,
            "a mask is past Pillow's own size limit",
            f"cut the data into tiles, or set {dataset.decoder_key} to 'cv2'",
            config_keys=(dataset.decoder_key,),
            found=f'{width:,} x {height:,} pixels, and Pillow opens {dataset.pillow_limit:,}',
            effect='a DecompressionBombError, unless your script raises PIL.Image.MAX_IMAGE_PIXELS',
        )


def _kinds_of(groups: list[MaskGroup]) -> str:
    storages = {group.storage for group in groups}
    return listing(sorted({f'{_DEEP_MODES.get(item.mode, item.mode)} {item.format}' for item in storages}))


def _other_decoder(pool: MaskPool, groups: list[MaskGroup]) -> Remedy:
    """Switch to a decoder that reads every mask, if there is one. Otherwise the masks must be written again."""
    keys = tuple(dataset.decoder_key for dataset in datasets_of(groups) if dataset.decoder_key)
    other = 'pillow' if all(group.storage.pillow_opens for group in groups) else 'tifffile'
    reads_all = other == 'pillow' or all(group.storage.format == 'TIFF' for group in pool.groups)
    if not reads_all or other == pool.path.decoder:
        return Remedy(_SAVE_AS_PNG, keys, RELABEL)
    if not keys:
        return Remedy(f'set imdecode_backend of LoadAnnotations to {other!r}\nor {_SAVE_AS_PNG}', fix=RELABEL)
    fix = Fix(f'decode masks with {other}', True, tuple(SetValue(key, other) for key in keys))
    return Remedy(f'set {listing(keys)} to {other!r}\nor {_SAVE_AS_PNG}', keys, fix)


@check(MaskPool, 'that the decoder reads the masks', rank=5)
def find_undecodable_masks(pool: MaskPool) -> Iterator[Finding]:
    groups = [group for group in pool.groups if group.state == MaskState.UNDECODABLE]
    if not groups:
        return
    remedy = _other_decoder(pool, groups)
    reasons = [why for stats in pool.stats for why in stats.odd_files.errors.values()]
    finding = Finding(
        CODE,
        ERROR,
        f'the {pool.path.decoder} decoder cannot open these masks',
        remedy.words,
        config_keys=remedy.keys,
        found='\n'.join([_kinds_of(groups), *reasons[:1]]),
        effect=_EFFECT,
        fix=remedy.fix,
        cause=pool.path.decoder,
    )
    yield about_masks(finding, pool, groups)


@check(MaskPool, 'that the decoder reads the masks', rank=5)
def find_misread_masks(pool: MaskPool) -> Iterator[Finding]:
    groups = [group for group in pool.groups if group.state == MaskState.MISREAD]
    if not groups:
        return
    found, storage = _kinds_of(groups), groups[0].storage
    examples = (stats.odd_files.changed[storage] for stats in pool.stats if storage in stats.odd_files.changed)
    example = next(examples, None)
    if example and example.loaded and example.loaded.values:
        loaded = dict.fromkeys(cast_to_bytes(np.array(example.loaded.values)).tolist())
        found += f'; a file stores {values_text(example.values, 6)}, and loads as {listing(loaded, 6)}'
    finding = Finding(
        CODE,
        ERROR,
        f'the {pool.path.decoder} decoder reads wrong values from these masks',
        _SAVE_AS_PNG,
        found=found,
        effect='no crash: the run trains and scores on wrong labels',
        fix=RELABEL,
    )
    yield about_masks(finding, pool, groups)
