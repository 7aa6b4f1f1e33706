"""Finding annotations that are polygons, and drawing them as masks."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any, Iterator, Mapping, Sequence

import numpy as np
from PIL import Image, ImageOps

from mmseg_guard.common.wording import command_line, count, listing
from mmseg_guard.core.dataset import Split
from mmseg_guard.data.names import Content, folder_content, likeness, split_of, stem_of
from mmseg_guard.data.polygon_files import PolygonFormat
from mmseg_guard.errors import CannotRun, describe_error
from mmseg_guard.init.files import Choices, DataFolder, Drawing, Export, Sample
from mmseg_guard.init.formats import coco, labelme

LABELME, COCO = PolygonFormat.LABELME, PolygonFormat.COCO
IGNORED = 255


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise CannotRun(f'{path} cannot be used: an entry has no {error}') from error
    except (OSError, ValueError, TypeError, AttributeError, OverflowError) as error:
        raise CannotRun(f'{path} cannot be used: {describe_error(error)}') from error


def _load(path: str) -> Any:
    """None for a file that is not a JSON of annotations. One that starts like one, and is broken, is an error."""
    with _reading(path):
        if not os.path.isfile(path):
            return None
        with open(path, 'rb') as stream:
            content = stream.read()
        try:
            return json.loads(content)
        except ValueError:
            if b'"shapes"' in content or b'"annotations"' in content or b'"images"' in content:
                raise
            return None


class _Images:
    """Finds the image that a JSON file names, although the folders were moved or come from Windows."""

    def __init__(self, data: DataFolder, choices: Choices) -> None:
        self.names = data.chosen(data.pictures, '--images', choices.images) or [
            name for name in data.pictures if folder_content(os.path.dirname(name)) is not Content.EXTRAS
        ]
        self._data = data
        self._by_stem: dict[str, list[str]] = {}
        for name in self.names:
            self._by_stem.setdefault(stem_of(os.path.basename(name)), []).append(name)

    def beside(self, source: str) -> str | None:
        found = self._by_stem.get(stem_of(os.path.basename(source)), [])
        found = [name for name in found if stem_of(name) == stem_of(source)]
        return found[0] if len(found) == 1 else None

    def named(self, written: str, source: str) -> str | None:
        written = os.path.normpath(written.replace('\\', '/'))
        exact = os.path.normpath(os.path.join(os.path.dirname(source), written))
        ranks = {
            name: (name == exact, (os.sep + name).endswith(os.sep + written), *likeness(os.path.dirname(name), source))
            for name in self._by_stem.get(stem_of(os.path.basename(written)), [])
        }
        best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
        if len(best) > 1:
            raise CannotRun(
                f'{self._data.path(source)} names the image {written}, which may be '
                f'{" or ".join(map(self._data.path, best[:2]))}\n'
                f'Choose one folder, as in: --images {command_line(os.path.dirname(best[0]) or os.curdir)}'
            )
        return best[0] if best else None


class _Collector:
    """Gathers the samples of all JSON files, and what had to be left out."""

    def __init__(self, data: DataFolder, choices: Choices) -> None:
        self._data, self._images = data, _Images(data, choices)
        self._samples: dict[str, Sample] = {}
        self._formats: dict[PolygonFormat, str] = {}
        self._labels: list[str] = []
        self._lost: list[str] = []
        self._too_small: list[str] = []

    def read(self, name: str) -> None:
        path = self._data.path(name)
        content = _load(path)
        with _reading(path):
            if labelme.is_labelme(content):
                self._formats.setdefault(LABELME, name)
                self._read_labelme(name, content)
            elif coco.is_coco(content):
                self._formats.setdefault(COCO, name)
                self._labels += coco.read_labels(content)
                for written, drawing in coco.read_drawings(content, path):
                    self._add(self._images.named(written, name), written, name, drawing, split_of(name))

    def _read_labelme(self, name: str, content: Mapping[str, Any]) -> None:
        written, shapes = str(content['imagePath']), labelme.read_shapes(content)
        image = self._images.beside(name) or self._images.named(written, name)
        height, width = content.get('imageHeight'), content.get('imageWidth')
        if image and not (height and width):
            with Image.open(self._data.path(image)) as opened:
                width, height = ImageOps.exif_transpose(opened).size
        self._too_small += [self._data.path(name) for shape in shapes if shape is None]
        drawing = Drawing(self._data.path(name), int(height or 0), int(width or 0), list(filter(None, shapes)))
        self._add(image, written, name, drawing, split_of(os.path.dirname(name)))

    def _add(self, image: str | None, written: str, name: str, drawing: Drawing, split: Split | None) -> None:
        if image is None:
            self._lost.append(written)
            return
        if image in self._samples:
            earlier = self._samples[image].drawing
            raise CannotRun(
                f'{self._data.path(image)} is labelled twice: in {earlier and earlier.source} and in {drawing.source}\n'
                f'Choose the files to use, as in: --masks {command_line(name)} (you can give --masks several times)'
            )
        self._samples[image] = Sample(self._data.path(image), '', split or split_of(os.path.dirname(image)), drawing)

    def export(self) -> Export | None:
        if not self._formats:
            return None
        if len(self._formats) > 1:
            raise CannotRun(
                f'{self._data.root} holds both labelme and COCO files\n'
                f'Choose one kind, as in: --masks {command_line(self._formats[COCO])}'
            )
        (kind,) = self._formats
        if not self._samples:
            raise CannotRun(
                f'the {kind} files name images that are not in {self._data.root}: {listing(self._lost, 3)}\n'
                'Give a folder that holds both the images and the JSON files.'
            )
        samples = [self._samples[name] for name in sorted(self._samples)]
        drawn = [shape.label for sample in samples if sample.drawing for shape in sample.drawing.shapes]
        if not any(drawn):
            raise CannotRun(
                f'the {kind} files in {self._data.root} hold no polygon{", only boxes" if drawn else ""}\n'
                'Export the dataset for segmentation, not for detection.'
            )
        labels = list(dict.fromkeys(self._labels)) or sorted(set(filter(None, drawn)))
        return Export(samples, kind, labels, self._notes(kind, drawn.count(None)))

    def _notes(self, kind: PolygonFormat, boxes: int) -> list[str]:
        notes = [labelme.NOTE if kind == LABELME else coco.NOTE]
        if boxes:
            notes.append(f'{count(boxes, "object")} with a box and no polygon: the pixels in the box are ignored')
        bare = [self._data.path(name) for name in self._images.names if name not in self._samples]
        for paths, noun, why in (
            (bare, 'image', 'that no JSON file names'),
            (self._lost, 'image', 'named in JSON but not found'),
            (self._too_small, 'shape', 'with too few points'),
        ):
            if paths:
                notes.append(f'left out {count(len(paths), noun)} {why}: {listing(dict.fromkeys(paths), 2)}')
        return notes


def find_polygons(data: DataFolder, files: Sequence[str], choices: Choices) -> Export | None:
    """None if none of the JSON ``files`` is labelme's or COCO's."""
    collector = _Collector(data, choices)
    for name in files:
        collector.read(name)
    return collector.export()


def _cut_out(covered: np.ndarray) -> tuple[tuple[slice, ...], np.ndarray]:
    """The box around a shape, and the shape inside it. An image may have hundreds of small ones."""
    spans = (np.flatnonzero(covered.any(axis=axis)) for axis in (1, 0))
    box = tuple(slice(span[0], span[-1] + 1) if len(span) else slice(0) for span in spans)
    return box, covered[box].copy()


def draw(drawing: Drawing, ids: Mapping[str, int], smaller_on_top: bool) -> np.ndarray:
    """Pixels that no shape covers are 0. Regions of no known class lie under all others."""
    with _reading(drawing.source):
        labels = np.zeros((drawing.height, drawing.width), np.uint8)
        regions = [(shape.label, *_cut_out(shape.covers(*labels.shape))) for shape in drawing.shapes]
    if smaller_on_top:
        regions.sort(key=lambda region: (region[0] is not None, -np.count_nonzero(region[2])))
    for label, box, covered in regions:
        labels[box][covered] = IGNORED if label is None else ids[label]
    return labels
