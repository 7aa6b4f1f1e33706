"""Wording the likely reason for missing files."""

from __future__ import annotations

from typing import Optional, Tuple

from mmseg_guard.common.wording import command_line, listing
from mmseg_guard.core.dataset import Layout
from mmseg_guard.core.edits import Fix, SetValue, WriteSplit
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.pairing import Hints
from mmseg_guard.data.stats import DatasetStats

# What was found, the advice, the config key and the fix.
Reason = Tuple[str, str, str, Optional[Fix]]


def built_in_loader_opens(stats: DatasetStats, role: Role) -> bool:
    """Whether mmseg's own loader is sure to open the listed files. The user's code may open others, or none."""
    dataset = stats.dataset
    if not stats.spec.framework.has_config or (role == Role.LOAD_LABELS and dataset.bypasses_pipeline):
        return True
    roles = [step.role for step in dataset.steps]
    return role in roles and Role.CUSTOM not in roles[: roles.index(role)] and dataset.name not in dataset.custom_code


def likely_reason(stats: DatasetStats) -> Reason | None:
    """None if the disk gives no hint."""
    hints, layout = stats.hints, stats.dataset.layout
    if hints.polygons and not hints.similar_folder:
        kind, file, folder = hints.polygons
        command = command_line('mmseg-guard', 'init', folder, '--out', folder + '_run')
        advice = f'mmseg needs masks. To draw them and write a config, run:\n  {command}'
        return f'the labels are {kind} polygons, such as {file}', advice, '', None
    if hints.absent_folder:
        key = layout.keys.get(hints.absent_field, '')
        found = f'{hints.absent_folder} does not exist'
        if hints.working_folder:
            found += f' (relative to {hints.working_folder})'
        similar = f': did you mean {hints.similar_folder}?' if hints.similar_folder else ''
        return found, f'correct {key or "the path"}, or data_root{similar}', key, None
    return _about_the_split_file(hints, layout) or _about_the_names(hints, layout)


def _about_the_split_file(hints: Hints, layout: Layout) -> Reason | None:
    key = layout.keys.get('split_file', '')
    edits = (WriteSplit(key, hints.split_names),) if key and hints.split_names else ()
    if hints.split_is_empty:
        return f'{layout.split_file} lists no name', 'list one name per line in it, without the suffix', key, None
    if hints.split_bad_line:
        found = (
            f'the encoding of {layout.split_file} is not UTF-8 (line {hints.split_bad_line}), and mmseg reads only that'
        )
        advice = 'open it with its own encoding (on Chinese Windows: GBK), and save it as UTF-8 without a BOM'
        return found, advice, key, None
    if hints.split_faults:
        found = f'{layout.split_file} {listing(hints.split_faults)}, so mmseg reads wrong names'
        advice = 'save it as plain UTF-8 with one name per line, no suffix and no blank line'
        if hints.split_unknown_name:
            found += f'\nit also lists {hints.split_unknown_name!r}, and {layout.image_folder} has no such image'
            advice += '; correct the names that have no image'
        return found, advice, key, Fix('write a plain copy of the split file', True, edits) if edits else None
    if hints.meant_mask:
        suffix = layout.image_suffix
        found = f'mmseg replaces every {suffix!r} in the name of an image, so it does not look for {hints.meant_mask}'
        advice = f"rename the images and their masks, so that {suffix!r} is only at the end of an image's name"
        if key:
            advice += f'\nor list the names, without their last {suffix!r}, in a text file, and set {key} to it'
        return found, advice, key, Fix('list the samples in a split file', True, edits) if edits else None
    return None


def _about_the_names(hints: Hints, layout: Layout) -> Reason | None:
    for field, kind in (('mask_suffix', 'masks'), ('image_suffix', 'images')):
        on_disk, key = getattr(hints, field), layout.keys.get(field, '')
        if on_disk and on_disk != getattr(layout, field):
            found = f'the {kind} on disk end in {on_disk!r}, and the dataset looks for {getattr(layout, field)!r}'
            if field == 'mask_suffix' and on_disk.endswith('labelIds.png'):
                return found, "generate the train ids with mmseg's cityscapes.py converter", key, None
            if key and hints.suffix_finds_all:
                fix = Fix(f'look for {kind} that end in {on_disk!r}', True, (SetValue(key, on_disk),))
                return found, f'set {key}={on_disk!r}', key, fix
            return found, f'rename the {kind} so that all end in {getattr(layout, field)!r}', key, None
    if hints.other_case:
        return f'{hints.other_case} differs only in letter case', 'rename the files so that the case agrees', '', None
    return None
