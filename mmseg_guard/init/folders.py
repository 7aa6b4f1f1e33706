"""Saying a list of samples as mmseg's datasets want it: two folders, two suffixes, and maybe a list of names."""

from __future__ import annotations

import os
import re
from typing import NamedTuple, Sequence

from mmseg_guard.data.names import stem_of
from mmseg_guard.data.pairing import walk_files
from mmseg_guard.init.files import Sample

_SEPARATOR = re.compile(r'[_.\- ]')


class Folders(NamedTuple):
    """The image of a name is ``image_folder/name + image_suffix``, and its mask likewise. Paths are absolute."""

    image_folder: str
    image_suffix: str
    mask_folder: str
    mask_suffix: str
    names: Sequence[str]

    def needs_list(self) -> bool:
        """Without a list, mmseg takes every file that has the suffix, and 0.x replaces it anywhere in the name."""
        if any(self.image_suffix in name for name in self.names):
            return True
        found = [name for name in walk_files(self.image_folder) if name.endswith(self.image_suffix)]
        return sorted(found) != sorted(name + self.image_suffix for name in self.names)


def below_one_folder(paths: Sequence[str]) -> tuple[str, list[str]]:
    """The deepest folder that holds them all, and their paths from there."""
    whole = [os.path.abspath(path) for path in paths]
    folder = os.path.commonpath([os.path.dirname(path) for path in whole])
    return folder, [path[len(os.path.join(folder, '')) :] for path in whole]


def _suffixes(image: str, mask: str) -> tuple[str, str]:
    """What is left of both after the part that they share, which ends before a separator."""
    shared = len(os.path.commonprefix([image, mask]))
    for cut in range(shared, 0, -1):
        if _SEPARATOR.match(image, cut) and _SEPARATOR.match(mask, cut):
            return image[cut:], mask[cut:]
    return image, mask


def as_folders(samples: Sequence[Sample]) -> Folders | None:
    """None if no two suffixes fit all of them: some images end in .JPG, or the masks lie in several places."""
    image_folder, images = below_one_folder([sample.image for sample in samples])
    mask_folder, masks = below_one_folder([sample.mask for sample in samples])
    # A mask may also keep its image's whole name, as a.JPG.png does.
    after_whole_name = ('', os.path.splitext(masks[0])[1])
    for image_suffix, mask_suffix in (_suffixes(images[0], masks[0]), after_whole_name):
        names = [image[: len(image) - len(image_suffix)] for image in images]
        spelt = [(name + image_suffix, name + mask_suffix) for name in names]
        if all(names) and spelt == list(zip(images, masks)):
            return Folders(image_folder, image_suffix, mask_folder, mask_suffix, names)
    return None


def mask_names(images: Sequence[str], extension: str) -> list[str]:
    """Names for new masks, with which ``as_folders`` succeeds. Images of mixed types keep theirs: ``a.JPG.png``."""
    names = below_one_folder(images)[1]
    if len({os.path.splitext(name)[1] for name in names}) == 1:
        names = list(map(stem_of, names))
    return [name + extension for name in names]
