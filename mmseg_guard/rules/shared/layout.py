"""The likely reason for missing files, in words, with its remedy."""

from __future__ import annotations

from mmseg_guard.common.wording import command_line, listing
from mmseg_guard.core.dataset import Layout
from mmseg_guard.core.edits import Fix, Remedy, SetValue, WriteSplit
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.pairing import Hints
from mmseg_guard.data.polygon_files import ONLY_BOXES
from mmseg_guard.data.stats import DatasetStats


def built_in_loader_opens(stats: DatasetStats, role: Role) -> bool:
    """Whether mmseg's built-in loader is sure to open the listed files. Custom code may open others, or none."""
    dataset = stats.dataset
    if not stats.spec.framework.has_config:
        return True
    if role == Role.LOAD_LABELS and dataset.bypasses_pipeline:
        return True
    roles = [step.role for step in dataset.steps]
    if role not in roles or dataset.name in dataset.custom_code:
        return False
    return Role.CUSTOM not in roles[: roles.index(role)]


def likely_reason(stats: DatasetStats) -> tuple[str, Remedy] | None:
    """What was found on the disk, and what to do about it. None if the disk gives no hint."""
    hints, layout = stats.hints, stats.dataset.layout
    if hints.polygons and not hints.similar_folder:
        folder = hints.polygons.folder
        command = command_line('mmseg-guard', 'init', folder, '--out', folder + '_run')
        advice = f'mmseg needs masks. To draw them and write a config, run:\n  {command}'
        return str(hints.polygons), Remedy(ONLY_BOXES if hints.polygons.only_boxes else advice)
    if hints.absent_folder:
        return _about_the_folder(hints, layout)
    return _about_the_split_file(hints, layout) or _about_the_names(hints, layout)


def _keys(layout: Layout, field: str) -> tuple[str, ...]:
    """The config key of this field of the layout, if it has one."""
    key = layout.keys.get(field)
    return (key,) if key else ()


def _about_the_folder(hints: Hints, layout: Layout) -> tuple[str, Remedy]:
    found = f'{hints.absent_folder} does not exist'
    if hints.working_folder:
        found += f' (relative to {hints.working_folder})'
    advice = f'correct {layout.keys.get(hints.absent_field) or "the path"}, or data_root'
    if hints.similar_folder:
        advice += f': did you mean {hints.similar_folder}?'
    return found, Remedy(advice, _keys(layout, hints.absent_field))


def _new_split_file(summary: str, hints: Hints, layout: Layout) -> Fix | None:
    key = layout.keys.get('split_file')
    if key and hints.split_names:
        return Fix(summary, True, (WriteSplit(key, hints.split_names),))
    return None


def _about_the_split_file(hints: Hints, layout: Layout) -> tuple[str, Remedy] | None:
    keys = _keys(layout, 'split_file')
    if hints.split_is_empty:
        return f'{layout.split_file} lists no name', Remedy('list one name per line in it, without the suffix', keys)
    if hints.split_bad_line:
        found = (
            f'the encoding of {layout.split_file} is not UTF-8 (line {hints.split_bad_line}), and mmseg reads only that'
        )
        advice = 'open it with its own encoding (on Chinese Windows: GBK), and save it as UTF-8 without a BOM'
        return found, Remedy(advice, keys)
    if hints.split_faults:
        found = f'{layout.split_file} {listing(hints.split_faults)}, so mmseg reads wrong names'
        advice = 'save it as plain UTF-8 with one name per line, no suffix and no blank line'
        if hints.split_unknown_name:
            found += f'\nit also lists {hints.split_unknown_name!r}, and {layout.image_folder} has no such image'
            advice += '; correct the names that have no image'
        return found, Remedy(advice, keys, _new_split_file('write a plain copy of the split file', hints, layout))
    if hints.meant_mask:
        suffix = layout.image_suffix
        found = f'mmseg replaces every {suffix!r} in the name of an image, so it does not look for {hints.meant_mask}'
        advice = f"rename the images and their masks, so that {suffix!r} is only at the end of an image's name"
        if keys:
            advice += f'\nor list the names, without their last {suffix!r}, in a text file, and set {keys[0]} to it'
        return found, Remedy(advice, keys, _new_split_file('list the samples in a split file', hints, layout))
    return None


def _about_the_names(hints: Hints, layout: Layout) -> tuple[str, Remedy] | None:
    for field, kind in (('mask_suffix', 'masks'), ('image_suffix', 'images')):
        on_disk, in_config = getattr(hints, field), getattr(layout, field)
        if not on_disk or on_disk == in_config:
            continue
        keys = _keys(layout, field)
        found = f'the {kind} on disk end in {on_disk!r}, and the dataset looks for {in_config!r}'
        if field == 'mask_suffix' and on_disk.endswith('labelIds.png'):
            return found, Remedy("generate the train ids with mmseg's cityscapes.py converter", keys)
        if keys and hints.suffix_finds_all:
            fix = Fix(f'look for {kind} that end in {on_disk!r}', True, (SetValue(keys[0], on_disk),))
            return found, Remedy(f'set {keys[0]}={on_disk!r}', keys, fix)
        return found, Remedy(f'rename the {kind} so that all end in {in_config!r}', keys)
    if hints.other_case:
        found = f'{hints.other_case} differs only in letter case'
        return found, Remedy('rename the files so that the case agrees')
    return None
