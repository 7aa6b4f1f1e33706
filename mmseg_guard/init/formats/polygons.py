"""From the annotation files of a dataset to its samples, each with the shapes of its image."""

from __future__ import annotations

import os
from typing import Any, Mapping, Sequence

from mmseg_guard.common.files import text_of
from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.questions import Question, Suggestion
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.image_header import ImageFacts
from mmseg_guard.data.json_files import TooDeep, parse_json
from mmseg_guard.data.measure import measure_file
from mmseg_guard.data.names import split_of, stem_of
from mmseg_guard.data.polygon_files import PolygonFormat
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import Choices, DataFolder, Export, Sample
from mmseg_guard.init.formats.annotations import Annotation, Reader
from mmseg_guard.init.formats.coco import CocoReader
from mmseg_guard.init.formats.finder import ImageFinder
from mmseg_guard.init.formats.labelme import LabelmeReader
from mmseg_guard.init.formats.plausible import plausible_drawings
from mmseg_guard.init.formats.shapes import Drawing, checked_size, reading
from mmseg_guard.init.formats.yolo import YoloReader, in_pixels, label_files

_READERS: Mapping[PolygonFormat, type[Reader]] = {
    PolygonFormat.LABELME: LabelmeReader,
    PolygonFormat.COCO: CocoReader,
    PolygonFormat.YOLO: YoloReader,
}
_ANNOTATION_KEYS = (b'"shapes"', b'"annotations"', b'"images"')
# Drawing takes time and memory for each pixel, so a larger size is first compared with the image's own.
_MOST_PIXELS_ON_TRUST = 4096 * 4096


def _load(path: str, is_beside_image: bool) -> Any:
    """None for a broken file, unless it looks like an annotation."""
    if not os.path.isfile(path):
        return None
    with open(path, 'rb') as stream:
        content = stream.read()
    try:
        return parse_json(text_of(content))
    except ValueError as error:
        if is_beside_image or isinstance(error, TooDeep) or any(key in content for key in _ANNOTATION_KEYS):
            raise
        return None


def _read_files(data: DataFolder, files: Sequence[str], choices: Choices) -> dict[PolygonFormat, Reader]:
    """The readers that found an annotation."""
    readers = {kind: reader(data, choices.assumed) for kind, reader in _READERS.items()}
    picture_stems = set(map(stem_of, data.pictures))
    for name in label_files(data, files):
        with reading(data.path(name)), open(data.path(name), 'rb') as stream:
            readers[PolygonFormat.YOLO].read(name, text_of(stream.read()))
    for name in (name for name in files if name.lower().endswith('.json')):
        with reading(data.path(name)):
            content = _load(data.path(name), stem_of(name) in picture_stems)
            for reader in readers.values():
                if reader.knows(content):
                    reader.read(name, content)
                    break
    return {kind: reader for kind, reader in readers.items() if reader.annotations}


def _has_polygons(reader: Reader) -> bool:
    return any(shape.label for annotation in reader.annotations for shape in annotation.drawing.shapes)


def _one_format(data: DataFolder, readers: dict[PolygonFormat, Reader], choices: Choices) -> PolygonFormat:
    # Boxes for a detector often lie beside the polygons that they were made from.
    with_polygons = [kind for kind, reader in readers.items() if _has_polygons(reader)]
    readers = {kind: readers[kind] for kind in with_polygons or list(readers)[:1]}
    if len(readers) == 1:
        return next(iter(readers))
    examples = {kind: reader.annotations[0].drawing.source for kind, reader in readers.items()}
    conditions = {kind.value: f'the {kind} files are right, such as {path}' for kind, path in examples.items()}
    return PolygonFormat(choices.assumed.choose('format', f'{data.root} holds {listing(readers)} files', conditions))


def _files_beside(chosen: str, images_of: Mapping[str, set[str]]) -> list[str]:
    """The chosen file, those of its kind such as instances_*.json, and all others that label other images."""
    folder, start = os.path.dirname(chosen), os.path.basename(chosen).partition('_')[0]
    in_folder = [name for name in images_of if os.path.dirname(name) == folder]
    of_its_kind = [name for name in in_folder if os.path.basename(name).startswith(start)]
    kept = []
    labelled: set[str] = set()
    for name in [chosen, *of_its_kind]:
        if labelled.isdisjoint(images_of[name]):
            kept.append(name)
            labelled |= images_of[name]
    return kept + [name for name in images_of if labelled.isdisjoint(images_of[name])]


def _labelled_twice(data: DataFolder, image: str, pairs: Sequence[tuple[Annotation, str]], by_folder: bool) -> Question:
    """``by_folder`` is for a format with too many files to name each."""
    first, second = [annotation for annotation, own in pairs if own == image][:2]
    images_of: dict[str, set[str]] = {}
    for annotation, own in pairs:
        images_of.setdefault(annotation.file, set()).add(own)
    suggestions = []
    for chosen, other in ((first, second), (second, first)):
        patterns = _files_beside(chosen.file, images_of)
        if by_folder:
            folders = dict.fromkeys(os.path.dirname(name) or os.curdir for name in patterns)
            patterns = [folder for folder in folders if folder != os.path.dirname(other.file)]
        if patterns and other.file not in data.chosen(list(images_of), '--masks', patterns):
            flags = [word for pattern in patterns for word in ('--masks', pattern)]
            suggestions.append(Suggestion(f'{chosen.drawing.source} is right', flags))
    problem = f'{data.path(image)} is labelled twice: in {first.drawing.source} and in {second.drawing.source}'
    return Question(f'{problem}\nKeep only one of the two.', suggestions)


def _pairs(data: DataFolder, reader: Reader, kind: PolygonFormat, choices: Choices) -> list[tuple[Annotation, str]]:
    """Each annotation with its image, in the order of the images. What has no partner is noted."""
    finder = ImageFinder(data, choices)
    found = list(zip(reader.annotations, reader.images(finder)))
    pairs = sorted(((annotation, image) for annotation, image in found if image), key=lambda pair: pair[1])
    lost = [f'{annotation.written} (in {annotation.drawing.source})' for annotation, image in found if not image]
    if not pairs:
        raise CannotRun(
            f'the {kind} files name images that are not in {data.root}: {listing(lost, 3)}\n'
            'Give a folder that holds both the images and their annotations.'
        )
    for (_, image), (_, next_image) in zip(pairs, pairs[1:]):
        if image == next_image:
            raise _labelled_twice(data, image, pairs, by_folder=kind != PolygonFormat.COCO)
    if lost:
        reader.notes.append(
            f'left out {count(len(lost), "image")} named in {kind} files but not found: {listing(lost, 2)}'
        )
    used = {image for _, image in pairs}
    data.leave_out((name for name in finder.pictures if name not in used), f'no {kind} file names it')
    return pairs


def _with_size(drawing: Drawing, image: str) -> Drawing:
    """The image's own size, where the annotation gives none. The check of the written config compares all sizes."""
    if 0 < drawing.height * drawing.width <= _MOST_PIXELS_ON_TRUST:
        return drawing
    facts = measure_file('image', image, Decoder('cv2', 'color'))
    if not isinstance(facts, ImageFacts):
        raise CannotRun(f'{image}, the image of {drawing.source}, cannot be read: {facts.detail}')
    width, height = facts.loaded_size
    with reading(drawing.source):
        if not drawing.height:
            return Drawing(drawing.source, *checked_size(height, width), drawing.shapes)
        if sorted((drawing.height, drawing.width)) != sorted((height, width)):
            raise ValueError(
                f'it says that {image} is {drawing.width} x {drawing.height}, and it is {width} x {height}'
            )
    return drawing


def find_polygons(data: DataFolder, files: Sequence[str], choices: Choices) -> Export | None:
    """None if none of these JSON and text ``files`` is labelme's, COCO's or YOLO's."""
    readers = _read_files(data, files, choices)
    if not readers:
        return None
    kind = _one_format(data, readers, choices)
    reader = readers[kind]
    reader.finish()
    pairs = _pairs(data, reader, kind, choices)
    drawn = [shape.label for annotation, _ in pairs for shape in annotation.drawing.shapes]
    if not any(drawn):
        raise CannotRun(
            f'the {kind} files in {data.root} hold no polygon{", only boxes" if drawn else ""}\n'
            'Export the dataset for segmentation, not for detection.'
        )
    drawings = [_with_size(annotation.drawing, data.path(image)) for annotation, image in pairs]
    is_yolo = kind == PolygonFormat.YOLO
    if is_yolo:
        drawings = list(map(in_pixels, drawings))
    samples = []
    for (annotation, image), drawing in zip(pairs, plausible_drawings(drawings, choices.assumed, are_pixels=is_yolo)):
        samples.append(Sample(data.path(image), '', annotation.split or split_of(os.path.dirname(image)), drawing))
    if None in drawn:
        boxes = count(drawn.count(None), 'object')
        reader.notes.append(f'{boxes} with a box and no polygon: the pixels in the box are ignored')
    if reader.too_few_points:
        sources = listing(dict.fromkeys(reader.too_few_points), 2)
        reader.notes.append(f'left out {count(len(reader.too_few_points), "shape")} with too few points: {sources}')
    labels = list(dict.fromkeys(reader.labels)) or sorted({label for label in drawn if label})
    return Export(samples, kind, labels, reader.notes, reader.names_file)
