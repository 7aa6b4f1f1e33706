"""What the planner makes: a label for each stored value, or else the question that stands in the way."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Iterable, Mapping, NamedTuple

from mmseg_guard.common.wording import listing, value_text
from mmseg_guard.core.answers import Answers
from mmseg_guard.labels.mapping import LabelMap
from mmseg_guard.relabel.dataset import DatasetMasks
from mmseg_guard.relabel.mask_sets import MaskSet

# More colours than this cannot be classes of an 8-bit mask.
LONGEST_TABLE = 256


class Grade(enum.IntEnum):
    """How far a reading can be trusted. A whole is as weak as its weakest part, which is the highest."""

    # Stated by the user, or the only possible one.
    SURE = 0
    # Lossy, or inferred from evidence that leaves no other reading. It needs --unsafe.
    INFERRED = 1
    # Only the user can tell.
    GUESS = 2

    @classmethod
    def inferred_if(cls, has_evidence: bool) -> Grade:
        return cls.INFERRED if has_evidence else cls.GUESS


class Interpretation(NamedTuple):
    """One way to read the numbers that some masks hold."""

    # What it takes them to mean, and what speaks for that. It follows "if".
    evidence: str
    grade: Grade
    # The label of each level.
    labels: Mapping[float, int] = {}
    # For a reading that changes a setting, and not the values.
    settings: Answers = Answers()

    def as_guess(self) -> Interpretation:
        return self._replace(grade=Grade.GUESS)


class SuggestedAnswer(NamedTuple):
    """An answer that the user could give."""

    # When it is the right one. It follows "if".
    evidence: str
    answers: Answers


@dataclass
class ValueMapping:
    """The label of every stored value of a run, under one set of answers. With an obstacle, it is no result."""

    datasets: list[DatasetMasks]
    mask_sets: list[MaskSet]
    grade: Grade = Grade.SURE
    # What was inferred, in words.
    evidence: list[str] = field(default_factory=list)
    # By dataset key.
    maps: dict[str, LabelMap] = field(default_factory=dict)
    # Settings that were inferred.
    settings: Answers = field(default_factory=Answers)
    # Why there is no result, and the answers that would remove this obstacle.
    obstacle: str = ''
    suggestions: list[SuggestedAnswer] = field(default_factory=list)
    colors_to_ask: list[tuple[float, ...]] = field(default_factory=list)
    # The obstacle is that masks disagree about a value. It stands even where every label is valid.
    masks_disagree: bool = False
    # What to do where the files are wrong in a way that no answer can undo.
    by_hand: str = ''

    def infer(self, evidence: str, grade: Grade) -> None:
        """Note a step that the user did not state."""
        self.grade = max(self.grade, grade)
        if evidence and evidence not in self.evidence:
            self.evidence.append(evidence)

    def ask(self, obstacle: str, suggestions: Iterable[SuggestedAnswer] = ()) -> None:
        """Only the first question is kept: its answer may settle the others."""
        if not self.obstacle:
            self.obstacle, self.suggestions = obstacle, list(suggestions)

    def sets_of(self, dataset: DatasetMasks) -> list[MaskSet]:
        return [mask_set for mask_set in self.mask_sets if mask_set.dataset is dataset]

    @property
    def changed_datasets(self) -> list[DatasetMasks]:
        """Those whose pipeline, as it is, gives other labels than these."""
        planned = [dataset for dataset in self.datasets if dataset.key in self.maps]
        return [dataset for dataset in planned if _changes_labels(dataset, self.maps[dataset.key])]

    @property
    def changes_anything(self) -> bool:
        return bool(self.changed_datasets or self.settings)

    def summary(self) -> str:
        """What it does, as in "read 255 as class 1"."""
        changed = self.changed_datasets
        moves = [move for mask_set in self.mask_sets if mask_set.dataset in changed for move in _moves(mask_set)]
        phrases = []
        if self.settings.reduce_zero is not None:
            phrases.append(f'set reduce_zero_label={self.settings.reduce_zero}')
        if any(mask_set.anchors for mask_set in self.mask_sets):
            phrases.append('remove the noise')
        if moves:
            phrases.append(f'read {listing(dict.fromkeys(moves), 4)}')
        elif changed and not phrases:
            phrases.append('load the stored ids as they are')
        return ', and '.join(phrases) or 'keep the labels as they are'


def _changes_labels(dataset: DatasetMasks, label_map: LabelMap) -> bool:
    for group in dataset.groups:
        if group.storage.lossy or not dataset.is_valid(group):
            return True
        if any(label_map.table.get(key) != group.label_of.get(key.value) for key in group.tallies()):
            return True
    return False


def _moves(mask_set: MaskSet) -> list[str]:
    """Each value that gets another label than the loader gives it, as in "255 as class 1"."""
    dataset = mask_set.dataset
    by_color = mask_set.has_moved_colors
    moves = []
    for key, label in sorted(mask_set.labels.items(), key=lambda item: item[1]):
        if by_color or key.number is None or label != dataset.label(key.number):
            stored = key.rgb if by_color else key.value
            meaning = 'unlabelled' if label == dataset.ignore else f'class {label}'
            moves.append(f'{value_text(stored)} as {meaning}')
    return moves
