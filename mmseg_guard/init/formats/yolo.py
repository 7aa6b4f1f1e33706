"""YOLO's text files: one for each image, with a class id and an outline on each line, in fractions of its size."""

from __future__ import annotations

import collections
import os
from typing import Any, Sequence

import numpy as np
from PIL import Image, ImageDraw

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.questions import Assumptions
from mmseg_guard.data.names import stem_of
from mmseg_guard.data.polygon_files import WORDS_OF_A_BOX, beside_in_yolo, yolo_line_lengths
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.class_files import MOST_CLASSES
from mmseg_guard.init.files import DataFolder, by_folder
from mmseg_guard.init.formats.annotations import Annotation, Reader
from mmseg_guard.init.formats.finder import ImageFinder
from mmseg_guard.init.formats.shapes import NO_PATCH, Drawing, Patch, Shape, checked_points, reading
from mmseg_guard.init.formats.yolo_settings import find_settings, split_of_images

# The diagonals of a turned box share their middle. Files round their numbers, to six digits or more.
_ROUNDING = 1e-4


def _image_stem(label_file: str) -> str:
    folder, name = os.path.split(stem_of(label_file))
    return os.path.join(beside_in_yolo(folder, 'labels', 'images'), name)


def _pictures_by_stem(pictures: Sequence[str]) -> dict[str, list[str]]:
    by_stem = collections.defaultdict(list)
    for picture in pictures:
        by_stem[stem_of(picture)].append(picture)
    return by_stem


def label_files(data: DataFolder, files: Sequence[str]) -> list[str]:
    """Of a folder that has YOLO's labels, also the empty and the damaged files that have an image."""
    stems, found = _pictures_by_stem(data.pictures), []
    for names in by_folder(name for name in files if name.lower().endswith('.txt')).values():
        with_image = {name for name in names if _image_stem(name) in stems or stem_of(name) in stems}
        in_format = {name for name in names if with_image and yolo_line_lengths(data.path(name))}
        is_labels_folder = bool(in_format) or _image_stem(names[0]) != stem_of(names[0])
        if is_labels_folder:
            found += sorted(with_image | in_format)
    return found if any(yolo_line_lengths(data.path(name)) for name in found) else []


def _cover(points: np.ndarray, height: int, width: int) -> Patch:
    """As Ultralytics draws it: the corners are cut to whole pixels, and the outline belongs to the shape."""
    corners = points.astype(np.int64)
    left, top = corners.min(axis=0).clip(0).tolist()
    right, bottom = np.minimum(corners.max(axis=0) + 1, (width, height)).tolist()
    if right <= left or bottom <= top:
        return NO_PATCH
    canvas = Image.new('1', (right - left, bottom - top))
    pen, outline = ImageDraw.Draw(canvas), [(x - left, y - top) for x, y in corners.tolist()]
    pen.polygon(outline, fill=1)
    pen.line([*outline, outline[0]], fill=1)
    return Patch(top, left, np.asarray(canvas))


def in_pixels(drawing: Drawing) -> Drawing:
    """Once the size of its image is known."""
    with reading(drawing.source):
        scale = (drawing.width, drawing.height)
        shapes = [shape._replace(points=checked_points(shape.points * scale)) for shape in drawing.shapes]
    return drawing._replace(shapes=shapes)


def _is_a_box(points: np.ndarray) -> bool:
    return len(points) == 4 and np.abs(points[0] + points[2] - points[1] - points[3]).max() < _ROUNDING


class YoloReader(Reader):
    """Until ``finish``, the label of a shape is its id."""

    def __init__(self, data: DataFolder, assumed: Assumptions) -> None:
        super().__init__(data, assumed)
        self._file_with: dict[int, str] = {}

    @staticmethod
    def knows(content: Any) -> bool:
        """Its files are no JSON, and ``label_files`` finds them."""
        return False

    def read(self, name: str, content: str) -> None:
        shapes = []
        for number, line in enumerate(content.splitlines(), start=1):
            try:
                shapes += [self._shape(name, line.split())] if line.strip() else []
            except ValueError as error:
                raise ValueError(f'line {number}: {error}') from None
        self.annotations.append(Annotation(name, _image_stem(name), Drawing(self.data.path(name), 0, 0, shapes), None))

    def _shape(self, name: str, words: Sequence[str]) -> Shape:
        label = float(words[0])
        if len(words) < WORDS_OF_A_BOX or not label.is_integer() or not 0 <= label < MOST_CLASSES:
            raise ValueError(f'it must be a class id from 0 to {MOST_CLASSES - 1}, and then pairs of x and y')
        self._file_with.setdefault(int(label), name)
        points = checked_points(words[1:])
        if len(words) > WORDS_OF_A_BOX:
            return Shape(str(int(label)), points, _cover)
        centre, size = points
        return Shape(None, centre + size / 2 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), _cover)

    def finish(self) -> None:
        polygons = [shape for annotation in self.annotations for shape in annotation.drawing.shapes if shape.label]
        if polygons and all(_is_a_box(shape.points) for shape in polygons):
            problem = 'every YOLO polygon is a box, as in an export of oriented boxes for detection'
            self.assumed.choose('shapes', problem, {'right': 'the objects really have that shape'})
        settings = find_settings(self.data, self.assumed)
        self.labels = [f'class_{label}' for label in range(max(self._file_with) + 1)]
        splits = {}
        if settings:
            self.data.lists.add(settings.file)
            self.names_file = self.data.path(settings.file)
            self.labels = self._named(settings.names)
            splits = {stem_of(image): split for image, split in split_of_images(self.data, settings).items()}
        self._add_images_without_labels()
        for place, annotation in enumerate(self.annotations):
            shapes = [
                shape._replace(label=shape.label and self.labels[int(shape.label)])
                for shape in annotation.drawing.shapes
            ]
            drawing = annotation.drawing._replace(shapes=shapes)
            self.annotations[place] = annotation._replace(drawing=drawing, split=splits.get(annotation.written))

    def _named(self, names: Sequence[str]) -> list[str]:
        highest = max(self._file_with)
        if highest >= len(names):
            raise CannotRun(
                f'{self.data.path(self._file_with[highest])} has the class id {highest}, and {self.names_file} names '
                f'only {count(len(names), "class")}, from 0 on\nAdd the name there, or correct the id.'
            )
        twice = [name for name, times in collections.Counter(names).items() if times > 1]
        conditions = {'one-class': 'both are one class', 'two-classes': 'they are two classes'}
        if (
            twice
            and self.assumed.choose('same-name', f'{self.names_file} lists {twice[0]!r} twice', conditions)
            != 'one-class'
        ):
            return [f'{name}_{label}' if name in twice else name for label, name in enumerate(names)]
        return list(names)

    def _add_images_without_labels(self) -> None:
        """Ultralytics trains them as background. A folder of images with no label at all was never labelled."""
        labelled = {stem for annotation in self.annotations for stem in (annotation.written, stem_of(annotation.file))}
        folders = {os.path.dirname(annotation.written) for annotation in self.annotations}
        bare = [
            name for name in self.data.pictures if os.path.dirname(name) in folders and stem_of(name) not in labelled
        ]
        if not bare:
            return
        images = f'{count(len(bare), "image")} with no label file, such as {listing(map(self.data.path, bare), 2)}'
        conditions = {'left-out': 'nobody has labelled them', 'background': 'they show no object'}
        is_doubtful = len(bare) > len(self.annotations) or self.assumed.get('unlabelled')
        if is_doubtful and self.assumed.choose('unlabelled', f'there are {images}', conditions) == 'left-out':
            return
        self.notes.append(f'{images}: all background, as in Ultralytics; or add --assume unlabelled=left-out')
        self.annotations += [
            Annotation(name, stem_of(name), Drawing(self.data.path(name), 0, 0, []), None) for name in bare
        ]

    def images(self, finder: ImageFinder) -> list[str | None]:
        by_stem, images = _pictures_by_stem(finder.pictures), []
        for annotation in self.annotations:
            pictures = by_stem.get(annotation.written) or by_stem.get(stem_of(annotation.file), [])
            if len(pictures) > 1:
                both = listing(map(self.data.path, pictures))
                raise CannotRun(f'{annotation.drawing.source} could label {both}\nKeep only one of them.')
            images.append(next(iter(pictures), None))
        return images
