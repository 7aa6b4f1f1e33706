"""Telling a folder of polygons from a folder of masks, at a glance."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from typing import Iterable, NamedTuple

from mmseg_guard.common.files import encoding_of
from mmseg_guard.common.sampling import even_sample
from mmseg_guard.common.values import TextEnum
from mmseg_guard.data.names import word_split

# The keys that tell the formats apart stand this close to an end of the file.
_GLANCE_BYTES = 2**16
# A few other JSON files may come before the annotations.
_MOST_FILES = 5
# An image with no object has an empty file, so more of YOLO's are tried.
_MOST_TEXT_FILES = 50
# A class id, and then four numbers for a box, or more for a polygon.
_YOLO_LINE = re.compile(r'\s*\d+(?:\.0*)?(?:[ \t]+[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?){4,}\s*')
WORDS_OF_A_BOX = 5
# Its numbers are fractions of the image's size, and may overshoot. Other tables of numbers are not.
_LARGEST_FRACTION = 2
ONLY_BOXES = (
    'A box does not say which of its pixels are the object. Export the dataset for segmentation, with polygons.'
)


class PolygonFormat(TextEnum):
    LABELME = 'labelme'
    COCO = 'COCO'
    YOLO = 'YOLO'


class Polygons(NamedTuple):
    format: PolygonFormat
    file: str
    # The folder to give to `init`: it holds the annotations and the images, of every split.
    folder: str
    # True for an export that was made for detection.
    only_boxes: bool = False

    def __str__(self) -> str:
        return f'the labels are {self.format} {"boxes" if self.only_boxes else "polygons"}, such as {self.file}'


def yolo_line_lengths(path: str) -> list[int]:
    """The words in each of the first lines. Empty unless the file starts as YOLO's labels do."""
    text = ''
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, 'rb') as stream:
            start = stream.read(_GLANCE_BYTES)
            text = start.decode(encoding_of(start), 'replace')
    lines = [line for line in text.splitlines() if line.strip()]
    if not (lines and _YOLO_LINE.fullmatch(lines[0])):
        return []
    numbers = [float(word) for word in lines[0].split()[1:]]
    are_fractions = max(map(abs, numbers)) < _LARGEST_FRACTION and any(number % 1 for number in numbers)
    return [len(line.split()) for line in lines] if are_fractions else []


def _json_format(path: str) -> PolygonFormat | None:
    """By the keys at both ends of the file, since COCO's may be half a gigabyte."""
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


def polygon_format(path: str) -> PolygonFormat | None:
    """None for a file that holds no polygons."""
    if not path.lower().endswith('.txt'):
        return _json_format(path)
    return PolygonFormat.YOLO if any(words > WORDS_OF_A_BOX for words in yolo_line_lengths(path)) else None


def _dataset_folder(path: str, image_folder: str) -> str:
    """The folder above those that are named for a split, and for YOLO's labels."""
    folder = os.path.commonpath([os.path.abspath(os.path.dirname(path)), os.path.abspath(image_folder)])
    while word_split(os.path.basename(folder).lower()) or os.path.basename(folder).lower() == 'labels':
        folder = os.path.dirname(folder)
    # YOLO's class names may lie beside that folder.
    above = os.path.dirname(folder)
    names_are_above = path.lower().endswith('.txt') and _has_yolo_settings(above) and not _has_yolo_settings(folder)
    return above if names_are_above else folder


def _has_yolo_settings(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in ('data.yaml', 'dataset.yaml'))


def first_polygons(paths: Iterable[str], image_folder: str) -> Polygons | None:
    """Judged by a few of the JSON and text files among ``paths``."""
    paths = list(paths)
    json_files = [path for path in paths if path.lower().endswith('.json')][:_MOST_FILES]
    text_files = even_sample([path for path in paths if path.lower().endswith('.txt')], _MOST_TEXT_FILES)
    for path in [*json_files, *text_files]:
        found = polygon_format(path)
        if found:
            return Polygons(found, path, _dataset_folder(path, image_folder))
    boxes = next(filter(yolo_line_lengths, text_files), None)
    return Polygons(PolygonFormat.YOLO, boxes, _dataset_folder(boxes, image_folder), True) if boxes else None


def beside_in_yolo(folder: str, own: str, other: str) -> str:
    """YOLO's labels lie where the last folder `images` of an image's path is `labels`. Failing that, beside it."""
    parts = folder.split(os.sep)
    places = [place for place, part in enumerate(parts) if part.lower() == own]
    for place in places[-1:]:
        parts[place] = other.title() if parts[place].istitle() else other
    return os.sep.join(parts)


def polygons_near(mask_folder: str, image_folder: str) -> Polygons | None:
    """For a dataset whose masks are missing: polygons in its folders, or where COCO and YOLO keep them."""
    image_folder = image_folder or mask_folder
    if not image_folder:
        return None
    above = os.path.dirname(os.path.normpath(image_folder))
    labels = beside_in_yolo(os.path.normpath(image_folder), 'images', 'labels')
    places = [(mask_folder, '*.json'), (image_folder, '*.json'), (mask_folder, '*/*.json')]
    places += [(above, 'annotations/*.json'), (above, '*.json')]
    places += [(mask_folder, '*.txt'), (labels, '*.txt'), (labels, '*/*.txt')]
    for folder, pattern in places:
        found = first_polygons(sorted(glob.glob(os.path.join(glob.escape(folder), pattern))), image_folder)
        if found:
            return found
    return None
