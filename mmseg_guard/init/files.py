"""The files of a downloaded dataset, and the samples that are found in them."""

from __future__ import annotations

import fnmatch
import os
from dataclasses import dataclass, field
from typing import Iterable, Iterator, NamedTuple, Sequence

from mmseg_guard.common.wording import command_line, listing, short_path
from mmseg_guard.core.dataset import Split
from mmseg_guard.core.questions import NO_ASSUMPTIONS, Assumptions
from mmseg_guard.data.pairing import has_image_extension, walk_files
from mmseg_guard.data.polygon_files import PolygonFormat
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.formats.shapes import Drawing

# The record that marks a folder as written by `fix` or `init`.
_OUR_RECORD = 'fix.json'


class Sample(NamedTuple):
    """An image with its mask, or with its polygons. Paths start with the dataset's folder."""

    image: str
    mask: str = ''
    split: Split | None = None
    drawing: Drawing | None = None
    # Masks of further objects, which are to be merged with the first.
    more_masks: Sequence[str] = ()


@dataclass
class Export:
    samples: list[Sample]
    # For polygons: the tool's format, and the labels in the order that they get their ids.
    polygon_format: PolygonFormat | None = None
    labels: Sequence[str] = ()
    # What the user should know: files that were left out, and how polygons are drawn.
    notes: list[str] = field(default_factory=list)
    # For YOLO: the file that gives the labels their names. Empty where they are only numbered.
    names_file: str = ''

    def paths(self) -> Iterator[str]:
        """Of the files that its samples come from."""
        for sample in self.samples:
            yield sample.image
            yield sample.drawing.source if sample.drawing else sample.mask
            yield from sample.more_masks


class Choices(NamedTuple):
    """The flags that settle an unclear layout."""

    images: Sequence[str] = ()
    masks: Sequence[str] = ()
    suffix: str = ''
    assumed: Assumptions = NO_ASSUMPTIONS


class DataFolder:
    """Every file below ``root``, by its path from there, which is called its name."""

    def __init__(self, root: str) -> None:
        if not os.path.exists(root):
            raise CannotRun(f'{command_line(root)} does not exist')
        if not os.path.isdir(root):
            raise CannotRun(f'{command_line(root)} is not a folder; unpack it first')
        unlisted: list[str] = []
        names = list(walk_files(root, unlisted))
        if unlisted:
            raise CannotRun(f'cannot list {listing(unlisted, 3)}; check the permissions')
        ours = [name[: -len(_OUR_RECORD)] for name in names if name.endswith(os.sep + _OUR_RECORD)]
        passed_over = ('__MACOSX' + os.sep, 'work_dirs' + os.sep, *ours)
        self.root = root
        self.names = [name for name in names if not name.startswith(passed_over)]
        self.pictures = [name for name in self.names if has_image_extension(name)]
        # By name, why a file is not used.
        self.left_out: dict[str, str] = {}
        # The names of the lists of pairs and splits that were followed.
        self.lists: set[str] = set()

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def ending_with(self, *extensions: str) -> list[str]:
        return [name for name in self.names if name.lower().endswith(extensions)]

    def leave_out(self, names: Iterable[str], reason: str) -> None:
        """``reason`` goes on from "left out 3 files: ...". The first reason for a file stands."""
        for name in names:
            self.left_out.setdefault(name, reason)

    def chosen(self, names: Sequence[str], flag: str, patterns: Sequence[str]) -> dict[str, str]:
        """The ``names`` that a flag selects, in order, each with the folder above it that the flag has named.

        A pattern is a path, or a name that may stand at any depth. A ``*`` stays within one name.
        """
        named_folder: dict[str, str] = {}
        for pattern in patterns:
            wanted, is_path = self._read_pattern(pattern)
            found = {name: _named_folder(name, wanted, is_path) for name in names}
            selected = {name: folder for name, folder in found.items() if folder is not None}
            if not selected:
                raise CannotRun(f'{flag} {command_line(pattern)} names nothing that can be used inside {self.root}')
            named_folder.update(selected)
        return {name: named_folder[name] for name in names if name in named_folder}

    def _read_pattern(self, pattern: str) -> tuple[list[str], bool]:
        """Its parts, and whether they start at the root."""
        exists = os.path.exists(pattern) or os.path.isdir(os.path.dirname(pattern))
        inside = short_path(pattern or os.curdir, self.root)
        if exists and not inside.startswith(os.pardir):
            is_bare_name = inside == pattern and not os.path.dirname(pattern)
            return path_parts(inside), not is_bare_name
        return path_parts(os.path.normpath(pattern)), False


def path_parts(name: str) -> list[str]:
    """The dataset's own folder has none."""
    return [] if name in ('', os.curdir) else name.split(os.sep)


def by_folder(names: Iterable[str]) -> dict[str, list[str]]:
    folders: dict[str, list[str]] = {}
    for name in names:
        folders.setdefault(os.path.dirname(name), []).append(name)
    return folders


def _fits(part: str, pattern: str) -> bool:
    return part == pattern or fnmatch.fnmatchcase(part, pattern)


def _named_folder(name: str, wanted: Sequence[str], is_path: bool) -> str | None:
    """None if the file does not lie under ``wanted``. Where that names the file itself, this is the file's folder."""
    parts = path_parts(name)
    for start in range(len(parts) - len(wanted) + 1):
        end = start + len(wanted)
        if all(map(_fits, parts[start:end], wanted)):
            return os.sep.join(parts[: min(end, len(parts) - 1)])
        if is_path:
            break
    return None
