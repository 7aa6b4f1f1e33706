"""From a downloaded folder to what mmseg's datasets need: classes, splits, and masks where there are only polygons."""

from __future__ import annotations

import collections
import os
import shutil
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple, Sequence

from PIL import Image

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import TEST, TRAIN, VAL, Pair, Split
from mmseg_guard.core.questions import Assumptions
from mmseg_guard.data.overlap import alike_images
from mmseg_guard.data.polygon_files import PolygonFormat
from mmseg_guard.data.scan import PairRequest, ScanRequest
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.class_files import ClassFile, choose_class_files
from mmseg_guard.init.class_sources import join_sources
from mmseg_guard.init.classes import Classes, polygon_classes, yolo_classes
from mmseg_guard.init.contents import Contents
from mmseg_guard.init.files import Choices, DataFolder, Export, Sample
from mmseg_guard.init.folders import Folders, as_folders, mask_names
from mmseg_guard.init.formats.shapes import Painter
from mmseg_guard.init.layout import find_export
from mmseg_guard.init.merging import merge_masks
from mmseg_guard.init.naming import named_classes
from mmseg_guard.init.numbering import numbered_classes
from mmseg_guard.init.overlaps import drawing_order, overlap_note
from mmseg_guard.init.sizes import masks_to_scale, picture_sizes, scale_mask
from mmseg_guard.init.split import choose_validation, identical_files

# Decoding more images than this, only to find those that look the same, would take minutes.
_MOST_DECODED = 2000
# A value on fewer of the pixels is a stray, and no reason to choose another split.
_LEAST_CLASS_SHARE = 1e-5


class Download(NamedTuple):
    """What the command line says about the data."""

    root: str
    choices: Choices = Choices()
    classes: str | None = None
    colors: str | None = None
    answers: Answers = Answers()
    seed: int = 0
    # The class names of --order, as they were typed.
    order: str | None = None


@dataclass
class Prepared:
    classes: Classes
    stored: Contents
    notes: list[str]
    # With no test split, TEST is absent.
    samples: dict[Split, list[Sample]] = field(default_factory=dict)
    folders: dict[Split, Folders] = field(default_factory=dict)
    # For each mask that we drew or copied: the user's file that it comes from.
    sources: dict[str, str] = field(default_factory=dict)
    # By path, why a file of the dataset is not used.
    left_out: dict[str, str] = field(default_factory=dict)
    # Whether the masks come from polygons.
    is_drawn: bool = False


class Preparer:
    """New files are made in ``staging``. They go to the output only once the whole plan stands."""

    def __init__(
        self,
        staging: str,
        scan: Callable[[Any], Iterator[Any]],
        progress: Callable[[Iterator[Any], int, str], Iterable[Any]],
    ) -> None:
        self._staging, self._scan, self._progress = staging, scan, progress
        self._sources: dict[str, str] = {}

    def prepare(self, download: Download) -> Prepared:
        data = DataFolder(download.root)
        export = find_export(data, download.choices)
        sizes = picture_sizes(export)
        answers, assumed = download.answers, download.choices.assumed
        files = choose_class_files(data, download.classes, download.colors, assumed, bool(export.polygon_format))
        left_out = _left_out(data, export, files)
        to_scale = masks_to_scale(export, sizes, assumed)
        self._merge(export)
        self._scale(export, to_scale)
        file = self._one_class_file(export, files, assumed)
        if download.order is not None and not export.polygon_format:
            raise CannotRun(f'--order is for polygons that overlap, and the labels in {download.root} are masks')
        classes = self._draw(export, file, download) if export.polygon_format else None
        pairs = [Pair(sample.mask) for sample in export.samples]
        measured = self._progress(self._scan(ScanRequest(pairs, False)), len(pairs), 'masks')
        stored = Contents(item.mask for item in measured)
        if classes is None:
            classes = named_classes(file, stored, answers, assumed) if file else numbered_classes(stored, answers)
        prepared = Prepared(classes, stored, export.notes, sources=self._sources, left_out=left_out)
        prepared.is_drawn = bool(export.polygon_format)
        self._split(prepared, export.samples, download)
        for split, samples in prepared.samples.items():
            prepared.folders[split] = as_folders(samples) or self._copy(prepared, split)
        return prepared

    def _new_mask(self, name: str, source: str) -> str:
        path = os.path.join(self._staging, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self._sources[path] = self._sources.get(source, source)
        return path

    def _one_class_file(self, export: Export, files: Sequence[ClassFile], assumed: Assumptions) -> ClassFile | None:
        """Where each folder has a class file of its own, this replaces the masks with some that share their ids."""
        if len(files) < 2:
            return files[0] if files else None
        samples = export.samples
        names = mask_names([sample.image for sample in samples], '.png')
        export.notes.append('the masks are written anew, so that each class has one id in all folders')
        return join_sources(files, samples, assumed, lambda index: self._new_mask(names[index], samples[index].mask))

    def _draw(self, export: Export, file: ClassFile | None, download: Download) -> Classes:
        if download.answers.reduce_zero:
            raise CannotRun('--reduce-zero-label is for masks; to ignore what no polygon covers, add --map 0=ignore')
        kind, assumed = export.polygon_format, download.choices.assumed
        if kind == PolygonFormat.YOLO:
            classes, ids = yolo_classes(export.labels, export.names_file, file, assumed)
        else:
            classes, ids = polygon_classes(export.labels, file, str(kind), assumed)
        painter = Painter(ids, kind != PolygonFormat.LABELME, drawing_order(download.order, classes.names))
        names = mask_names([sample.image for sample in export.samples], '.png')
        for index, name in self._progress(enumerate(names), len(names), 'drawing masks'):
            sample = export.samples[index]
            assert sample.drawing
            path = self._new_mask(name, sample.drawing.source)
            Image.fromarray(painter.draw(sample.drawing)).save(path, compress_level=3)
            export.samples[index] = sample._replace(mask=path, drawing=None)
        export.notes[:0] = [f'the masks are drawn from the {kind} polygons', overlap_note(painter, classes.names)]
        return classes

    def _merge(self, export: Export) -> None:
        several = [index for index, sample in enumerate(export.samples) if sample.more_masks]
        for index in several:
            sample = export.samples[index]
            path = self._new_mask(os.path.join('merged', f'{index}.png'), sample.mask)
            merge_masks([sample.mask, *sample.more_masks]).save(path)
            export.samples[index] = sample._replace(mask=path, more_masks=())
        if several:
            export.notes.append(f'as you asked, the masks of {count(len(several), "image")} are merged')

    def _scale(self, export: Export, sizes: Mapping[int, tuple[int, int]]) -> None:
        """``sizes`` are by the index of the sample."""
        for index, size in sizes.items():
            sample = export.samples[index]
            path = self._new_mask(os.path.join('scaled', str(index), os.path.basename(sample.mask)), sample.mask)
            scale_mask(sample.mask, size, path)
            export.samples[index] = sample._replace(mask=path)
        if sizes:
            export.notes.append(f'as you asked, {count(len(sizes), "mask")} took the size of the image')

    def _copy(self, prepared: Prepared, split: Split) -> Folders:
        """mmseg finds a mask by its image's name, so masks that no pair of suffixes describes are copied."""
        samples = prepared.samples[split]
        extensions = collections.Counter(os.path.splitext(sample.mask)[1] for sample in samples)
        names = mask_names([sample.image for sample in samples], extensions.most_common(1)[0][0])
        for index, name in enumerate(names):
            sample = samples[index]
            path = self._new_mask(os.path.join(split.value, name), sample.mask)
            samples[index] = sample._replace(mask=shutil.copyfile(sample.mask, path))
        note = "the masks are copied under their images' names, because no one suffix finds them all"
        if note not in prepared.notes:
            prepared.notes.append(note)
        folders = as_folders(samples)
        assert folders
        return folders

    def _copies(self, images: Sequence[str]) -> list[Sequence[str]]:
        """Groups of identical files and, in a dataset small enough to decode, of files that look the same."""
        copies: list[Sequence[str]] = list(identical_files(images))
        if len(images) <= _MOST_DECODED:
            measured = self._scan(PairRequest([(image, '') for image in images]))
            copies += alike_images(zip(images, self._progress(measured, len(images), 'images')))
        return copies

    def _split(self, prepared: Prepared, samples: Sequence[Sample], download: Download) -> None:
        splits = [sample.split or TRAIN for sample in samples]
        unnamed = [sample.image for sample in samples if not sample.split]
        if unnamed and any(sample.split == TRAIN for sample in samples):
            images = count(len(unnamed), 'image')
            prepared.notes.append(f'{images} in no split will be trained on: {listing(unnamed, 2)}')
        if TRAIN not in splits:
            prepared.notes.append('no folder is named for training, so all images are split anew')
            splits = [TRAIN] * len(samples)
        if VAL not in splits:
            pool = [index for index, split in enumerate(splits) if split == TRAIN]
            for index in self._set_aside(prepared, samples, pool, download):
                splits[index] = VAL
        for split in (TRAIN, VAL, TEST):
            if split in splits:
                prepared.samples[split] = [sample for sample, own in zip(samples, splits) if own == split]

    def _set_aside(
        self, prepared: Prepared, samples: Sequence[Sample], pool: Sequence[int], download: Download
    ) -> list[int]:
        """Of the samples at the indexes in ``pool``, those to validate on."""
        images = [samples[index].image for index in pool]
        # Rarer values are blended edges, or the like.
        commonest = prepared.stored.exact.most_common(len(prepared.classes.names) + 1)
        main_values = {key for key, pixels in commonest if pixels >= _LEAST_CLASS_SHARE * prepared.stored.pixels}
        held = [prepared.stored.held[index] & main_values for index in pool]
        validation = choose_validation(images, held, self._copies(images), download.seed, download.choices.assumed)
        if not validation.chosen:
            raise CannotRun(
                f'there is only one image, or copies of it: {listing(images, 3)}\n'
                'At least two are needed: one to train on, and one to validate on.'
            )
        share = f'{len(validation.chosen):,} of {len(pool):,} images'
        prepared.notes.append(
            f'there was no validation split, so {share} are set aside for it (--seed {download.seed})'
        )
        prepared.notes.append(validation.summary)
        return [pool[position] for position in validation.chosen]


def _left_out(data: DataFolder, export: Export, class_files: Sequence[ClassFile]) -> dict[str, str]:
    """By path, the reason for each file that is not used."""
    used = {*export.paths(), *map(data.path, data.lists)}
    # Roboflow has a copy of the class file in each split.
    class_file_names = {os.path.basename(file.path) for file in class_files}
    reasons = {}
    for name in data.names:
        if data.path(name) not in used and os.path.basename(name) not in class_file_names:
            reasons[data.path(name)] = data.left_out.get(name, 'no picture, and no annotation or list that is used')
    return reasons
