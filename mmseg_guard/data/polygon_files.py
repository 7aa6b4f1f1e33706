"""Telling a folder of polygons from a folder of masks, at a glance."""

from __future__ import annotations

import contextlib
import glob
import os
from typing import Iterable, NamedTuple

from mmseg_guard.common.values import TextEnum
from mmseg_guard.data.names import word_split

# The keys that tell the formats apart stand this close to an end of the file.
_GLANCE_BYTES = 2**16
# A few other JSON files may come before the annotations.
_MOST_FILES = 5


class PolygonFormat(TextEnum):
    LABELME = 'labelme'
    COCO = 'COCO'


class Polygons(NamedTuple):
    format: PolygonFormat
    file: str
    # The folder to give to `init`: it holds the JSON files and the images, of every split.
    folder: str


def polygon_format(path: str) -> PolygonFormat | None:
    """By the keys at both ends of a JSON file, since COCO's may be half a gigabyte."""
    ends = b''
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, 'rb') as stream:
            ends = stream.read(_GLANCE_BYTES)
            stream.seek(max(len(ends), os.path.getsize(path) - _GLANCE_BYTES))
            ends += stream.read()
    if b'"shapes"' in ends and (b'"imagePath"' in ends or b'"points"' in ends):
        return PolygonFormat.LABELME
    if (b'"images"' in ends or b'"annotations"' in ends) and (b'"categories"' in ends or b'"segmentation"' in ends):
        return PolygonFormat.COCO
    return None


def first_polygons(paths: Iterable[str], image_folder: str) -> Polygons | None:
    """Judged by the first few JSON files among ``paths``."""
    json_files = [path for path in paths if path.lower().endswith('.json')]
    for path in json_files[:_MOST_FILES]:
        found = polygon_format(path)
        if found:
            folder = os.path.commonpath([os.path.abspath(os.path.dirname(path)), os.path.abspath(image_folder)])
            is_split = word_split(os.path.basename(folder).lower())
            return Polygons(found, path, os.path.dirname(folder) if is_split else folder)
    return None


def polygons_near(mask_folder: str, image_folder: str) -> Polygons | None:
    """For a dataset whose masks are missing: polygons in its folders, or beside them where COCO keeps them."""
    image_folder = image_folder or mask_folder
    if not image_folder:
        return None
    above = os.path.dirname(os.path.normpath(image_folder))
    places = [(mask_folder, ''), (image_folder, ''), (mask_folder, '*'), (above, 'annotations'), (above, '')]
    for folder, below in places:
        paths = sorted(glob.glob(os.path.join(glob.escape(folder), below, '*.json')))
        found = first_polygons(paths, image_folder)
        if found:
            return found
    return None
