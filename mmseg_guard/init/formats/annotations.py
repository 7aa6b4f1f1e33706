"""What the reader of each polygon format gives."""

from __future__ import annotations

import abc
from typing import Any, NamedTuple

from mmseg_guard.core.dataset import Split
from mmseg_guard.core.questions import Assumptions
from mmseg_guard.init.files import DataFolder
from mmseg_guard.init.formats.finder import ImageFinder
from mmseg_guard.init.formats.shapes import Drawing


class Annotation(NamedTuple):
    """What a file says about one image."""

    # From the dataset's folder.
    file: str
    # The image's name, as the file writes it.
    written: str
    # Its height and width are 0 where the file does not give them.
    drawing: Drawing
    split: Split | None


class Reader(abc.ABC):
    """Gathers the annotations of all files of one format."""

    def __init__(self, data: DataFolder, assumed: Assumptions) -> None:
        self.data, self.assumed = data, assumed
        self.annotations: list[Annotation] = []
        # In the order of their ids, where the format has one.
        self.labels: list[str] = []
        # The file of each shape that has too few points to be drawn.
        self.too_few_points: list[str] = []
        self.notes: list[str] = []
        # The file that names the labels, where the annotations hold only ids.
        self.names_file = ''

    @staticmethod
    @abc.abstractmethod
    def knows(content: Any) -> bool:
        """Whether this content of a file has the format."""

    @abc.abstractmethod
    def read(self, name: str, content: Any) -> None:
        """Adds the annotations of one file. What it raises is reported with the file's name."""

    def finish(self) -> None:  # noqa: B027
        """Once all files are read, and this format is the one to use."""

    @abc.abstractmethod
    def images(self, finder: ImageFinder) -> list[str | None]:
        """The picture of each annotation, or None where it is missing."""
