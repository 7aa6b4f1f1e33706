"""From a downloaded folder to what mmseg's datasets need: classes, splits, and masks where there are only polygons."""

from __future__ import annotations

import collections
import os
import shutil
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence

from PIL import Image

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import TEST, TRAIN, VAL, Pair, Split
from mmseg_guard.data.overlap import alike_images
from mmseg_guard.data.scan import PairRequest, ScanRequest
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.class_files import ClassFile, choose_class_file
from mmseg_guard.init.classes import Classes, named_classes, polygon_classes
from mmseg_guard.init.contents import Contents
from mmseg_guard.init.files import Choices, DataFolder, Export, Sample
from mmseg_guard.init.folders import Folders, as_folders, mask_names
from mmseg_guard.init.formats.polygons import COCO, draw
from mmseg_guard.init.layout import find_export
from mmseg_guard.init.numbering import numbered_classes
from mmseg_guard.init.split import choose_validation, identical_files

_MOST_DECODED = 2000


class Download(NamedTuple):
    """What the command line says about the data."""

    root: str
    choices: Choices = Choices()
    classes: str | None = None
    colors: str | None = None
    answers: Answers = Answers()
    seed: int = 0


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
        file = choose_class_file(data, download.classes, download.colors, export.notes)
        classes = self._draw(export, file, download.answers) if export.polygon_format else None
        pairs = [Pair(sample.mask) for sample in export.samples]
        measured = self._progress(self._scan(ScanRequest(pairs, False)), len(pairs), 'masks')
        stored = Contents(item.mask for item in measured)
        if classes is None:
            answers = download.answers
            classes = named_classes(file, stored, answers) if file else numbered_classes(stored, answers)
        prepared = Prepared(classes, stored, export.notes, sources=self._sources)
        self._split(prepared, export.samples, download.seed)
        for split, samples in prepared.samples.items():
            prepared.folders[split] = as_folders(samples) or self._copy(prepared, split)
        return prepared

    def _new_mask(self, name: str, source: str) -> str:
        path = os.path.join(self._staging, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self._sources[path] = source
        return path

    def _draw(self, export: Export, file: ClassFile | None, answers: Answers) -> Classes:
        if answers.reduce_zero:
            raise CannotRun('--reduce-zero-label is for masks; to ignore what no polygon covers, add --map 0=ignore')
        classes, ids = polygon_classes(export.labels, file, str(export.polygon_format))
        names = mask_names([sample.image for sample in export.samples], '.png')
        for index, name in self._progress(enumerate(names), len(names), 'drawing masks'):
            sample = export.samples[index]
            assert sample.drawing
            path = self._new_mask(name, sample.drawing.source)
            Image.fromarray(draw(sample.drawing, ids, export.polygon_format == COCO)).save(path, compress_level=3)
            export.samples[index] = sample._replace(mask=path, drawing=None)
        export.notes.insert(0, f'the masks are drawn from the {export.polygon_format} polygons')
        return classes

    def _copy(self, prepared: Prepared, split: Split) -> Folders:
        """mmseg finds a mask by its image's name, so masks that no pair of suffixes describes are copied."""
        samples = prepared.samples[split]
        extensions = collections.Counter(os.path.splitext(sample.mask)[1] for sample in samples)
        names = mask_names([sample.image for sample in samples], extensions.most_common(1)[0][0])
        copies = []
        for sample, name in zip(samples, names):
            path = self._new_mask(os.path.join(split.value, name), sample.mask)
            copies.append(sample._replace(mask=shutil.copyfile(sample.mask, path)))
        note = "the masks are copied under their images' names, because no one suffix finds them all"
        prepared.notes += [] if note in prepared.notes else [note]
        folders = as_folders(copies)
        assert folders
        return folders

    def _copies(self, images: Sequence[str]) -> list[Sequence[str]]:
        """Groups of identical files and, in a dataset small enough to decode, of files that look the same."""
        asked = [(image, '') for image in images] if len(images) <= _MOST_DECODED else []
        decoded = self._progress(self._scan(PairRequest(asked)), len(asked), 'images') if asked else ()
        return [*identical_files(images), *alike_images(zip(images, decoded))]

    def _split(self, prepared: Prepared, samples: Sequence[Sample], seed: int) -> None:
        splits = [sample.split or TRAIN for sample in samples]
        unnamed = [sample.image for sample in samples if not sample.split]
        if unnamed and any(sample.split == TRAIN for sample in samples):
            prepared.notes.append(
                f'{count(len(unnamed), "image")} in no split will be trained on: {listing(unnamed, 2)}'
            )
        if TRAIN not in splits:
            prepared.notes.append('no folder is named for training, so all images are split anew')
            splits = [TRAIN] * len(samples)
        if VAL not in splits:
            pool = [index for index, split in enumerate(splits) if split == TRAIN]
            images = [samples[index].image for index in pool]
            # Rarer values are blended edges, or the like.
            main = {key for key, _ in prepared.stored.exact.most_common(len(prepared.classes.names) + 1)}
            held = [prepared.stored.held[index] & main for index in pool]
            chosen = choose_validation(images, held, self._copies(images), seed)
            if not chosen:
                raise CannotRun(
                    f'there is only one image, or copies of it: {listing(images, 3)}\n'
                    'At least two are needed: one to train on, and one to validate on.'
                )
            for position in chosen:
                splits[pool[position]] = VAL
            share = f'{len(chosen):,} of {len(pool):,} images'
            prepared.notes.append(f'there was no validation split, so {share} are set aside for it (--seed {seed})')
        for split in (TRAIN, VAL, TEST):
            if split in splits:
                prepared.samples[split] = [sample for sample, own in zip(samples, splits) if own == split]
