"""The parts of the HTML report that follow a run: its curves, its confusion matrix, and its doubtful pairs."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from mmseg_guard.core.findings import Example
from mmseg_guard.core.history import Doubt, History
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.labels.confusion import is_scored
from mmseg_guard.render.html.colours import IGNORED, MARK, Colouring
from mmseg_guard.render.html.pictures import JPEG, Figure, attempt, photo_of, picture
from mmseg_guard.render.html.shrink import shrink

# A larger matrix cannot be read. The classes with the most wrong pixels are shown.
_CLASSES_IN_THE_MATRIX = 24
# These bound the size of the page.
_CLASSES_DRAWN, _POINTS_OF_A_CLASS = 200, 50
_DARK = 40


class Chart(NamedTuple):
    """A line for an SVG polyline, and the values at its bottom and top."""

    points: str
    lowest: float
    highest: float


class ClassRow(NamedTuple):
    label: int
    name: str
    points: str
    iou: float | None


class Matrix(NamedTuple):
    labels: list[int]
    # Each row has shares of the pixels with its label.
    rows: list[list[float]]
    left_out: int


def _line(points: Sequence[tuple[int, float]], history: History, low: float, high: float, size: Sequence[int]) -> str:
    width, height = size
    length, span = max(1, history.trained), (high - low) or 1
    places = [((at - history.start) / length, (value - low) / span) for at, value in points]
    return ' '.join(f'{width * across:.1f},{height * (1 - up):.1f}' for across, up in places)


def loss_chart(history: History, *size: int) -> Chart | None:
    points = history.loss.points
    if len(points) < 2:
        return None
    losses = [loss for _, loss in points]
    lowest, highest = min(0, *losses), max(losses)
    return Chart(_line(points, history, lowest, highest, size), lowest, highest)


def class_name(history: History, label: int) -> str:
    return history.class_names[label] if label < len(history.class_names) else ''


def class_rows(history: History, *size: int) -> list[ClassRow]:
    """Each class with its IoU over time, from 0 to 100. Of very many classes, the worst."""
    last = history.scores[-1]
    stride = 1 + len(history.scores) // _POINTS_OF_A_CLASS
    drawn = history.scores[::-stride][::-1]
    scored = [label for label, iou in enumerate(last.iou) if iou is not None]
    worst = sorted(scored, key=lambda label: last.iou[label] or 0)[:_CLASSES_DRAWN]
    rows = []
    for label in sorted(worst):
        points = [(scores.iteration, scores.iou[label] or 0) for scores in drawn]
        line = _line(points, history, 0, 1, size) if len(points) > 1 else ''
        rows.append(ClassRow(label, class_name(history, label), line, last.iou[label]))
    return rows


def matrix(confusion: np.ndarray) -> Matrix:
    labelled, predicted = confusion.sum(axis=1), confusion.sum(axis=0)
    present = np.flatnonzero(labelled + predicted).tolist()
    wrong = labelled + predicted - 2 * confusion.diagonal()
    labels = sorted(sorted(present, key=lambda label: -wrong[label])[:_CLASSES_IN_THE_MATRIX])
    shares = confusion[np.ix_(labels, labels)] / np.maximum(1, labelled[labels, None])
    return Matrix(labels, shares.tolist(), len(present) - len(labels))


def draw_doubt(doubt: Doubt, history: History) -> Figure:
    """The image, its labels, the prediction, and where the two differ."""
    return attempt(_draw_doubt, Example(doubt.mask, doubt.image), doubt, history)


def _draw_doubt(figure: Figure, example: Example, doubt: Doubt, history: History) -> None:
    assert doubt.labels is not None and doubt.predictions is not None and history.confusion is not None
    classes, shape = len(history.confusion), (doubt.labels.shape[0], doubt.labels.shape[1])
    width = shape[1] / max(shape)
    behind = np.full(shape, _DARK, np.uint8)
    photo = photo_of(figure, example, max(shape))
    if photo:
        figure.pictures.append(picture('Image', '', photo.thumbnail, width, JPEG))
        behind = shrink(photo.thumbnail, shape).mean(axis=2).astype(np.uint8) // 32 * 14 + 16
    # The metric counts only the classes, so all other labels are drawn as ignored.
    scored = is_scored(doubt.labels, classes, None)
    labels = np.where(scored, doubt.labels, -1)
    names = SplitSummary('', 0, {}, classes, -1, history.class_names)
    seen = np.unique([labels, doubt.predictions]).tolist()
    colouring = Colouring([labels, doubt.predictions], dict(zip(seen, seen)), names, keep_stored_colours=False)
    difference = np.dstack([behind] * 3)
    difference[labels != doubt.predictions] = MARK
    difference[~scored] = IGNORED
    figure.pictures.append(picture('Label', '', colouring.paint(labels), width))
    figure.pictures.append(picture('Prediction', '', colouring.paint(doubt.predictions), width))
    figure.pictures.append(picture('Difference', 'in red', difference, width))
    legend = colouring.legend()
    entries = [entry._replace(value='') if entry.value == '-1' else entry for entry in legend.entries]
    figure.legend = legend._replace(entries=tuple(entries))
