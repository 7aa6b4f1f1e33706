"""The `init` command that other commands point to."""

from __future__ import annotations

import glob
import os

from mmseg_guard.common.wording import command_line, short_path
from mmseg_guard.data.names import Content, content_of, split_of

# A longer name, such as crack_segmentation_dataset, is that of the whole dataset.
_LONGEST_PART_NAME = 20


def _only_names_a_part(folder: str) -> bool:
    name = os.path.basename(folder)
    return len(name) < _LONGEST_PART_NAME and bool(content_of(name) or split_of(name))


def _has_image_folder(root: str) -> bool:
    """Within two levels."""
    for depth in ('*', '*/*'):
        for folder in glob.iglob(os.path.join(glob.escape(root), depth, '')):
            if content_of(os.path.basename(os.path.dirname(folder))) is Content.IMAGES:
                return True
    return False


def dataset_root(mask_folder: str, image_folder: str | None) -> str | None:
    """The folder to give to `init`. None if no images are known, and no folder nearby is named for them."""
    root = os.path.commonpath([os.path.abspath(path) for path in (mask_folder, image_folder or mask_folder)])
    # As in DATA/ann_dir/train, or DATA/train/masks.
    for _ in range(2):
        is_split = split_of(os.path.basename(root))
        if _only_names_a_part(root) and (is_split or not image_folder):
            root = os.path.dirname(root)
    if image_folder or _has_image_folder(root):
        return root
    return None


def init_command(root: str, *flags: str) -> str:
    """With an --out that is new, and outside the data."""
    out = os.path.abspath('run')
    if os.path.lexists(out) or out.startswith(os.path.join(os.path.abspath(root), '')):
        out = os.path.abspath(root) + '_run'
    root, out = (min(short_path(path), os.path.abspath(path), key=len) for path in (root, out))
    return command_line('mmseg-guard', 'init', root, *flags, '--out', out)
