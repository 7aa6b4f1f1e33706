"""The files of a downloaded dataset, and the samples that are found in them."""

from __future__ import annotations

import fnmatch
import os
from dataclasses import dataclass, field
from typing import Callable, Iterable, NamedTuple, Sequence

import numpy as np

from mmseg_guard.common.wording import command_line, listing, short_path
from mmseg_guard.core.dataset import Split
from mmseg_guard.core.questions import NO_ASSUMPTIONS, Assumptions
from mmseg_guard.data.pairing import has_image_extension, walk_files
from mmseg_guard.data.polygon_files import PolygonFormat
from mmseg_guard.errors import CannotRun

# The record that marks a folder as written by `fix` or `init`.
_OUR_RECORD = 'fix.json'


class Shape(NamedTuple):
    # None for a region whose class is not known.
    label: str | None
    # Gives the pixels that it covers, for a height and a width.
    covers: Callable[[int, int], np.ndarray]


class Drawing(NamedTuple):
    """The polygons of one image, from the bottom to the top."""

    # The JSON file that holds them.
    source: str
    height: int
    width: int
    shapes: Sequence[Shape]


class Sample(NamedTuple):
    """An image with its mask, or with its polygons. Paths start with the dataset's folder."""

    image: str
    mask: str = ''
    split: Split | None = None
    drawing: Drawing | None = None


@dataclass
class Export:
    samples: list[Sample]
    # For polygons: the tool's format, and the labels in the order that they get their ids.
    polygon_format: PolygonFormat | None = None
    labels: Sequence[str] = ()
    # What the user should know: files that were left out, and how polygons are drawn.
    notes: list[str] = field(default_factory=list)


class Choices(NamedTuple):
    """The flags that settle an unclear layout."""

    images: Sequence[str] = ()
    masks: Sequence[str] = ()
    suffix: str = ''
    assumed: Assumptions = NO_ASSUMPTIONS


class DataFolder:
    """Every file below ``root``, by its path from there."""

    def __init__(self, root: str) -> None:
        if not os.path.isdir(root):
            problem = 'is not a folder; unpack it first' if os.path.exists(root) else 'does not exist'
            raise CannotRun(f'{command_line(root)} {problem}')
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

    def leave_out(self, names: Iterable[str], reason: str) -> None:
        """``reason`` goes on from "left out 3 files: ...". The first reason for a file stands."""
        for name in names:
            self.left_out.setdefault(name, reason)

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def ending_with(self, extension: str) -> list[str]:
        return [name for name in self.names if name.lower().endswith(extension)]

    def chosen(self, names: Sequence[str], flag: str, patterns: Sequence[str]) -> list[str]:
        """The ``names`` that a flag selects. It gives a path, or a name that may stand at any depth."""
        selected = set()
        for pattern in patterns:
            inside = short_path(pattern, self.root) if os.path.exists(pattern) else os.pardir
            wanted = os.path.normpath(pattern if inside.startswith(os.pardir) else inside)
            found = {name for name in names if wanted == os.curdir or _lies_under(name, wanted)}
            if not found:
                raise CannotRun(f'{flag} {command_line(pattern)} names nothing that can be used inside {self.root}')
            selected |= found
        return [name for name in names if name in selected]


def _lies_under(name: str, wanted: str) -> bool:
    path, part = os.sep + name + os.sep, os.sep + wanted + os.sep
    return part in path or fnmatch.fnmatchcase(path, f'*{part}*')
