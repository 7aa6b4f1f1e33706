"""A report as one offline HTML page of bounded size."""

from __future__ import annotations

import functools
import itertools
import os
import textwrap
import time
from dataclasses import dataclass, field
from typing import Any, Iterable, Iterator, NamedTuple

import jinja2

from mmseg_guard.common.wording import count, percent, rate_text
from mmseg_guard.core.findings import ERROR, WARNING, Example, urgency
from mmseg_guard.core.history import History, State
from mmseg_guard.core.images import Comparison
from mmseg_guard.core.report import Report
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.render.history import outcome
from mmseg_guard.render.html.colours import MARK, css, label_colour
from mmseg_guard.render.html.history import class_name, class_rows, draw_doubt, loss_chart, matrix
from mmseg_guard.render.html.overlays import draw_comparison, draw_crop, draw_overlay
from mmseg_guard.render.html.pictures import draw_example
from mmseg_guard.render.plan import plan_lines, rate_points
from mmseg_guard.render.text import printable, verdict
from mmseg_guard.rules.shared.learning import score_text
from mmseg_guard.version import __version__

# In bytes. Words are placed first and pictures get what is left. The 300 kB up to 5 MB are for the page's frame.
PAGE_BUDGET = 4_700_000
_FINDINGS_BUDGET = 2_500_000
_SPLITS_BUDGET = 1_000_000
_COVERAGE_BUDGET = 200_000
_HISTORY_BUDGET = 1_200_000
# What the page wraps round each part that it is handed.
_WRAPPING = 500

EXAMPLES_PER_FINDING = 3
# This bounds the time: every figure decodes a mask and an image.
FIGURES_PER_PAGE = 36
# A class has up to this many close-ups. They take their turns among the overlays as if it had them all.
_CROPS_PER_CLASS = 3
# More of these than a reader can look through. They keep one odd report from using up the page.
_CLASSES_CROPPED = 200
_LABELS_LISTED = 1000
_STRAYS_LISTED = 5
_LONGEST_TEXT = 20_000
_LONGEST_NAME = 1000


class _Budget:
    """The bytes that the page may still take."""

    def __init__(self, size: int) -> None:
        self.left = size

    def admits(self, part: str) -> bool:
        """Pay for the part, if it fits."""
        cost = len(part.encode('utf-8')) + _WRAPPING
        if cost > self.left:
            return False
        self.left -= cost
        return True

    def first_of(self, parts: Iterable[str], limit: int) -> list[str]:
        """The leading parts that fit into ``limit`` bytes of this budget."""
        share = _Budget(limit)
        kept = list(itertools.takewhile(share.admits, parts))
        self.left -= limit - share.left
        return kept


@dataclass
class _Card:
    """A finding or a split, with its parts already rendered."""

    subject: Any
    words: str
    figures: list[str] = field(default_factory=list)
    figures_left_out: bool = False
    # For a split: the close-ups of each class.
    crops: dict[int, list[str]] = field(default_factory=dict)
    # An earlier split that has the same pictures.
    same_as: str = ''


class _SheetJob(NamedTuple):
    """One picture of a split to draw: an overlay, or with a label a close-up of that class."""

    # From 0 to 1. The jobs are done in this order.
    turn: float
    card: _Card
    example: Example
    label: int | None = None


class _Share(NamedTuple):
    """One row of a split's chart."""

    label: str
    name: str
    colour: str
    share: float
    pixels: int
    # How many masks hold it, where that is known.
    masks: int | None
    # A class with no pixel, or a label that is no class.
    suspect: bool


def render_html(report: Report, title: str = '', seconds: float = 60, drawn: dict[object, str] | None = None) -> str:
    """The whole page. It loads nothing, runs nothing, and stays under 5 MB as UTF-8.

    The pictures of the splits that are not drawn within ``seconds`` are left out. ``drawn`` keeps them for the next
    page of the same report.
    """
    templates = _templates()
    parts: Any = templates.get_template('parts.html').module
    budget = _Budget(PAGE_BUDGET)
    findings = sorted(report.findings, key=urgency)
    diagnoses = budget.first_of(map(parts.diagnosis, findings), _FINDINGS_BUDGET)
    charts = budget.first_of((parts.chart(split, _shares(split)) for split in report.splits), _SPLITS_BUDGET)
    checked = budget.first_of(map(parts.item, report.checked), _COVERAGE_BUDGET)
    skipped = budget.first_of(map(parts.item, report.skipped), _COVERAGE_BUDGET)
    finding_cards = [_Card(*pair) for pair in zip(findings, diagnoses)]
    split_cards = [_Card(*pair) for pair in zip(report.splits, charts)]
    _add_examples(finding_cards, report, parts, budget)
    curves, doubts = _history_parts(report.history, budget)
    _add_sheets(split_cards, parts, budget, time.monotonic() + seconds, {} if drawn is None else drawn)
    return templates.get_template('report.html').render(
        report=report,
        title=title,
        verdict=_headline(report),
        outcome=outcome(report.history),
        tone=_tone(report),
        curves=curves,
        doubts=doubts,
        findings=finding_cards,
        splits=split_cards,
        checked=checked,
        skipped=skipped,
        plan=list(plan_lines(report.plan)),
        rate_points=rate_points,
        version=__version__,
    )


def _headline(report: Report) -> str:
    """A run that has crashed is no success, even where we have found no cause."""
    if report.history and report.history.state is State.CRASHED and not report.errors:
        return 'The run crashed'
    return verdict(report).capitalize()


def _history_parts(history: History | None, budget: _Budget) -> tuple[list[str], list[str]]:
    """The curves with the matrix, and the figures of the doubtful pairs."""
    if history is None:
        return [], []
    parts: Any = _templates().get_template('history.html').module
    classes = class_rows(history, 160, 28) if history.scores else []
    confusion = None if history.confusion is None else matrix(history.confusion)
    curves = parts.curves(history, loss_chart(history, 800, 120), classes, confusion)
    with_maps = (doubt for doubt in history.doubts if doubt.labels is not None)
    figures = (parts.doubt(history, doubt, draw_doubt(doubt, history)) for doubt in with_maps)
    kept = budget.first_of([curves] if curves.strip() else [], min(budget.left, _HISTORY_BUDGET))
    return kept, budget.first_of(figures, min(budget.left, _HISTORY_BUDGET))


def _tone(report: Report) -> str:
    """The CSS class of the verdict."""
    if report.errors or (report.history and report.history.state is State.CRASHED):
        return ERROR
    if report.findings or report.crashed or report.read_no_label:
        return WARNING
    return 'clean'


def _examples_in_turn(cards: list[_Card]) -> Iterator[tuple[_Card, Example]]:
    """Every finding's first example comes before any finding's second."""
    for turn in range(EXAMPLES_PER_FINDING):
        for card in cards:
            if turn < len(card.subject.examples):
                yield card, card.subject.examples[turn]


def _add_examples(cards: list[_Card], report: Report, parts: Any, budget: _Budget) -> None:
    # Any split that has class names will do for the legends.
    split = max(report.splits, key=lambda split: bool(split.class_names), default=None)
    allowed = FIGURES_PER_PAGE
    for card, example in _examples_in_turn(cards):
        if allowed:
            draw: Any = draw_comparison if isinstance(example, Comparison) else draw_example
            figure = parts.example(draw(example, split))
            if budget.admits(figure):
                card.figures.append(figure)
                allowed -= 1
                continue
        allowed = 0
        card.figures_left_out = True


def _sheet_jobs(cards: list[_Card]) -> list[_SheetJob]:
    """In such an order that, whenever time or space ends, every kind has had its share."""
    jobs: list[_SheetJob] = []
    cropped: set[int] = set()
    first_with: dict[tuple[str, ...], str] = {}
    for card in cards:
        split: SplitSummary = card.subject
        masks = tuple(sample.mask for sample in split.samples)
        first = first_with.setdefault(masks, split.name)
        # The test split is often the validation split.
        if masks and first != split.name:
            card.same_as = first
            continue
        jobs += [_SheetJob(index / len(masks), card, sample) for index, sample in enumerate(split.samples)]
        classes = [label for label in split.holders if _is_class(label, split) and label not in cropped]
        classes = classes[: _CLASSES_CROPPED - len(cropped)]
        cropped.update(classes)
        for place, label in enumerate(classes):
            for index, example in enumerate(split.holders[label]):
                turn = (index + place / len(classes)) / _CROPS_PER_CLASS
                jobs.append(_SheetJob(turn, card, example, label))
    return sorted(jobs, key=lambda job: job.turn)


def _add_sheets(cards: list[_Card], parts: Any, budget: _Budget, deadline: float, drawn: dict[object, str]) -> None:
    has_room = True
    for job in _sheet_jobs(cards):
        key = job.card.subject.name, job.example.mask, job.label
        if has_room and key not in drawn and time.monotonic() < deadline:
            drawn[key] = _draw_for_sheet(job, parts)
        has_room = has_room and key in drawn and budget.admits(drawn[key])
        if not has_room:
            job.card.figures_left_out = True
        elif job.label is None:
            job.card.figures.append(drawn[key])
        else:
            job.card.crops.setdefault(job.label, []).append(drawn[key])


def _caption(example: Example, split: SplitSummary) -> str:
    """The mask's name, with the folders that tell it from the others."""
    shared = os.path.dirname(os.path.commonprefix([sample.mask for sample in split.samples]))
    return example.mask[len(shared) :].lstrip('/\\')


def _draw_for_sheet(job: _SheetJob, parts: Any) -> str:
    if job.label is None:
        return parts.overlay(draw_overlay(job.example, job.card.subject), _caption(job.example, job.card.subject))
    return parts.crop(draw_crop(job.example, job.card.subject, job.label))


def _is_class(label: int, split: SplitSummary) -> bool:
    return 0 <= label < split.num_classes and label != split.ignore_index


def _shares(split: SplitSummary) -> list[_Share]:
    """One row a label. Ignored pixels and strays are listed even where the classes are too many."""
    shares = split.shares()
    classes = [label for label in shares if _is_class(label, split)]
    strays = [label for label in shares if not _is_class(label, split) and label != split.ignore_index]

    def row(label: int, suspect: bool) -> _Share:
        numbers = shares[label], split.pixels.get(label, 0), split.masks_with.get(label)
        return _Share(str(label), split.name_of(label), css(label_colour(label, split)), *numbers, suspect)

    def lump(labels: list[int], name: str, colour: str, suspect: bool) -> _Share:
        pixels = sum(split.pixels.get(label, 0) for label in labels)
        return _Share('', name, colour, sum(shares[label] for label in labels), pixels, None, suspect)

    rows = [row(label, not shares[label]) for label in classes[:_LABELS_LISTED]]
    unlisted = classes[_LABELS_LISTED:]
    if unlisted:
        rows.append(lump(unlisted, count(len(unlisted), 'more class'), 'gray', False))
    if split.ignore_index in shares:
        rows.append(row(split.ignore_index, False))
    if len(strays) > _STRAYS_LISTED:
        return [*rows, lump(strays, f'{len(strays):,} values, no class', css(MARK), True)]
    return rows + [row(label, True) for label in strays]


def _clipped(text: str, limit: int = _LONGEST_TEXT) -> str:
    """Cut from the middle: a path ends in its file name, and advice in its command."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f'{text[:half]} [...] {text[-half:]}'


def _name(text: object, limit: int = _LONGEST_NAME) -> str:
    return _clipped(str(text), limit).replace('\n', '\\n')


def _passages(text: str) -> list[tuple[bool, str]]:
    """The text as runs of prose and runs of lines to paste, which start with two spaces. A flag says which."""
    runs = itertools.groupby(_clipped(text).split('\n'), key=lambda line: line.startswith('  '))
    return [(is_command, textwrap.dedent('\n'.join(lines))) for is_command, lines in runs]


def _shown(value: Any) -> Any:
    """Applied to all that a template prints, before it is escaped. Parts that are already HTML pass."""
    return value if hasattr(value, '__html__') else printable(_clipped(str(value)))


@functools.lru_cache(maxsize=None)
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(os.path.join(os.path.dirname(__file__), 'templates')),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(name=_name, passages=_passages)
    environment.filters.update(counted=count, percent=percent, rate=rate_text, score=score_text)
    environment.globals['class_name'] = class_name
    environment.globals['colour_of'] = lambda label, split: css(label_colour(label, split))
    return environment
