"""One attempt to give every stored value of a run its label, under one set of answers and settings.

The order is that of trust: the user's answers, a colour table, the dataset's palette, and last the values.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping, Sequence

import numpy as np

from mmseg_guard.common.wording import percent, values_text
from mmseg_guard.core.answers import IGNORE, Answer, Answers
from mmseg_guard.core.pipeline import OpKind
from mmseg_guard.data.groups import Tally
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.labels import ops
from mmseg_guard.labels.mapping import LabelMap, Stored
from mmseg_guard.relabel import colors, noise
from mmseg_guard.relabel.dataset import DatasetMasks, Grade, SuggestedAnswer, datasets_of
from mmseg_guard.relabel.encodings import families_of, forks_of
from mmseg_guard.relabel.mask_sets import MaskKind, MaskSet, answers_for, label_for, parts_of, state_answers, table_for

LONGEST_TABLE = 256


@dataclass
class ValueMapping:
    views: list[DatasetMasks]
    parts: list[MaskSet]
    grade: Grade = Grade.SURE
    # What was inferred, in words.
    evidence: list[str] = field(default_factory=list)
    # The first open question, as the answers that it can have.
    forks: list[SuggestedAnswer] = field(default_factory=list)
    colors_to_ask: list[tuple[float, ...]] = field(default_factory=list)
    # Why there is no result.
    obstacle: str = ''
    # By dataset key.
    maps: dict[str, LabelMap] = field(default_factory=dict)
    # Settings that were inferred.
    settings: Answers = field(default_factory=Answers)

    def infer(self, evidence: str, grade: Grade) -> None:
        self.grade = max(self.grade, grade)
        if evidence and evidence not in self.evidence:
            self.evidence.append(evidence)

    def ask(self, obstacle: str, forks: Sequence[SuggestedAnswer] = ()) -> None:
        if not self.obstacle:
            self.obstacle, self.forks = obstacle, list(forks)


def _anchors_stated(part: MaskSet, attempt: ValueMapping, answers: Answers) -> dict[Stored, int]:
    stated = {Stored(color): label for color, label in table_for(part.view, answers).items()}
    for answer in reversed(answers_for(part.view, attempt.views, answers)):
        if not isinstance(answer.value, str):
            stated[Stored(Stored(answer.value).rgb)] = label_for(answer.target, part.view, '--map')
    return stated


def _remove_noise(part: MaskSet, attempt: ValueMapping, answers: Answers) -> None:
    """Put the true values in place of the noisy ones. They are then read like any others."""
    view, stated = part.view, _anchors_stated(part, attempt, answers)
    levels = noise.two_levels(part) if view.num_classes == 2 else None
    palette = {Stored(color): label for color, label in view.palette.items()}
    binarizing = [op.arguments for op in view.guard_ops if op.operation == OpKind.BINARIZE]
    labels: dict[Stored, int] = {}
    if noise.explains([key.rgb for key in stated], part):
        anchors, labels = list(stated), stated
    elif levels:
        anchors = [Stored(level) for level in levels]
        if binarizing and levels[1] > binarizing[0][0]:
            labels = dict(zip(anchors, ops.binarize(np.array([levels]), *binarizing[0])[0].tolist()))
        labels.update({key: stated[Stored(key.rgb)] for key in anchors if Stored(key.rgb) in stated})
    elif not answers.table and noise.explains(view.palette, part):
        anchors, labels = list(palette), palette
    else:
        attempt.ask('the true values cannot be told from the noise in these masks')
        part.tallies = {}
        return
    outside = {key: tally for key, tally in part.tallies.items() if not key.rgb[0] >= 0 or key in part.stored.no_data}
    inside = [key for key in part.tallies if key not in outside]
    nearest = LabelMap({}, {key.rgb: 0 for key in anchors}).nearest(inside)
    pixels = {
        key: sum(part.tallies[held].pixels for held, near in zip(inside, nearest) if near == key.rgb) for key in anchors
    }
    part.anchors = anchors
    part.tallies = {**{key: Tally(number, part.stored.masks) for key, number in pixels.items()}, **outside}
    part.labels = {**{key: label for key, label in part.labels.items() if key in outside}, **labels}
    part.stated = set(part.labels)
    attempt.infer('each pixel is the nearest of ' + values_text((key.value for key in anchors), 4), Grade.INFERRED)


def _white_forks(listed: Mapping[Stored, int], view: DatasetMasks) -> list[SuggestedAnswer]:
    def answers(white: int | str, shift: int) -> tuple[Answer, ...]:
        return (*(Answer(key.number or 0, label + shift) for key, label in listed.items()), Answer(255, white))

    forks = [SuggestedAnswer('255 means "unlabelled", and the palette gives the rest', Answers(answers(IGNORE, 0)))]
    if view.names and not (view.has_background or view.has_subset):
        evidence = '255 is the background, which the class list leaves out'
        forks.append(SuggestedAnswer(evidence, Answers(answers(0, 1), num_classes=view.num_classes + 1)))
    return forks


def _read_by_palette(part: MaskSet, attempt: ValueMapping, moved: bool) -> None:
    """The dataset's palette says which colour is which class. But it may also be only for display."""
    view, palette = part.view, part.view.palette
    keys = [key for key in part.open_keys if key not in part.transparent]
    by_color = moved or any(key.number is None for key in part.tallies if key not in part.transparent)
    listed = {key: palette[key.rgb] for key in keys if key.rgb in palette}
    if by_color:
        part.labels.update(listed)
        return
    plain = {key: view.label(key.number or 0) for key in keys}
    disputed = [key for key in listed if listed[key] != plain[key]]
    unlisted = [key for key in keys if key not in listed and not (key.number == 255 and len(listed) > 1)]
    if not disputed or part.stated:
        return
    is_valid = None not in plain.values() and not (view.slots == 2 and 255 in (key.number for key in keys))
    if not unlisted and len(listed) < len(keys) and not is_valid:
        # Among display values, white may be a class that the list leaves out.
        attempt.ask("the dataset's palette lists every value of the masks but 255", _white_forks(listed, view))
    elif not unlisted and (part.kind == MaskKind.CHANNELS or (len(listed) > 1 and not is_valid)):
        part.labels.update(listed)
    elif not unlisted and len(listed) > 1:
        part.labels.update(listed)
        attempt.infer("the colours of the dataset's palette outrank the ids in the files", Grade.INFERRED)
    elif part.kind == MaskKind.CHANNELS and view.slots == len(keys) == 2:
        attempt.colors_to_ask += [key.rgb for key in keys]


def _ask_for_colors(parts: Sequence[MaskSet], attempt: ValueMapping, moved: bool) -> None:
    def needs_colors(part: MaskSet) -> bool:
        keys = [key for key in part.open_keys if key not in part.transparent]
        in_color = any(key.number is None for key in part.tallies if key not in part.transparent)
        by_table = part.by_table and part.kind in (MaskKind.PALETTE, MaskKind.CHANNELS)
        by_color = in_color or by_table or (moved and part.kind == MaskKind.PALETTE)
        return bool(keys) and (by_color or any(key.rgb in attempt.colors_to_ask for key in keys))

    asking = [part for part in parts if part.kind != MaskKind.BANDS and needs_colors(part)]
    keys = [key for part in asking for key in part.open_keys if key not in part.transparent]
    unknown = attempt.colors_to_ask = list(dict.fromkeys(key.rgb for key in keys))
    if len(unknown) > LONGEST_TABLE:
        attempt.colors_to_ask = []
        attempt.ask(f'the masks hold {len(unknown):,} colours or more, too many to be classes')
    elif unknown:
        forks = colors.palette_forks(asking, unknown) if moved else colors.color_forks(parts, unknown)
        attempt.ask(f'nothing says which class has the colour {values_text(unknown, 6)}', list(forks))


def _read_numbers(parts: Sequence[MaskSet], attempt: ValueMapping, answers: Answers) -> None:
    for part in parts:
        declared = [key for key in part.open_keys if key in part.stored.no_data]
        part.labels.update({key: part.view.ignore for key in declared if part.view.label(key.number or 0) is None})
    told: set[tuple[float, int]] = set()
    for family in families_of(parts, attempt.parts, answers):
        chosen = family.chosen
        if not chosen:
            doubtful = family.strays or [level for level in family.levels.tallies if level]
            attempt.ask(
                f'the values alone do not give the meaning of {values_text(doubtful, 6)}',
                forks_of(family, attempt.parts),
            )
            continue
        if any(part.open_keys for part in family.parts):
            # Splits that are read alike differ only in their figures, so the first speaks for all.
            moves = {item for item in chosen.labels.items() if item[1] != family.view.label(item[0])}
            attempt.infer('' if moves <= told else chosen.evidence, chosen.grade)
            told |= moves
        for part in family.parts:
            for key in part.open_keys:
                if key.number is not None and key.number in chosen.labels:
                    part.labels[key] = chosen.labels[key.number]


def _join(view: DatasetMasks, attempt: ValueMapping) -> None:
    table: dict[Stored, int] = {}
    anchors: dict[tuple[float, ...], int] = {}
    for part in (part for part in attempt.parts if part.view is view):
        own = {key.rgb: part.labels[key] for key in part.anchors}
        exact = {key: label for key, label in part.labels.items() if key not in part.anchors}
        if (own and anchors and own != anchors) or any(table.get(key, label) != label for key, label in exact.items()):
            attempt.ask(f'one value has two meanings in the masks of {view.dataset.key}')
        table.update(exact)
        anchors = own or anchors
    attempt.maps[view.dataset.key] = LabelMap(table, anchors)


def _transparency(parts: Sequence[MaskSet], attempt: ValueMapping) -> None:
    for part in parts:
        keys = [key for key in part.transparent if key not in part.labels]
        if keys:
            share = percent(sum(part.tallies[key].pixels for key in keys) / part.stored.pixels)
            attempt.ask(f'nothing says what the transparent pixels ({share}) are', colors.transparency_forks(part))


def attempt_reading(run: MeasuredRun, answers: Answers) -> ValueMapping:
    """Raises ``CannotRun`` for an answer that cannot be used."""
    views = datasets_of(run, answers)
    attempt = ValueMapping(views, [part for view in views for part in parts_of(view)])
    state_answers(attempt.parts, answers)
    # Masks that the config's own steps make valid are as the user wants them.
    spoken = answers.values or answers.table
    settled = [view for view in views if view.is_corrected and not spoken and all(map(view.is_valid, view.groups))]
    parts = attempt.parts = [part for part in attempt.parts if part.view not in settled]
    moved = bool(colors.moved_colors(group for view in views for group in view.groups))
    for part in parts:
        if part.is_noisy:
            _remove_noise(part, attempt, answers)
        if part.kind == MaskKind.BANDS and part.open_keys:
            labels, forks, grade = colors.band_labels(part)
            part.labels.update(labels)
            attempt.infer('each band is one class, in the order of the classes', grade)
            if part.open_keys:
                attempt.ask('the bands do not give each pixel one class', forks)
        elif not part.by_table:
            _read_by_palette(part, attempt, moved and part.kind == MaskKind.PALETTE)
        if part.labels and (part.by_table or part.kind == MaskKind.CHANNELS):
            part.labels.update({key: part.view.ignore for key in part.open_keys if key.rgb == colors.VOC_OUTLINE})
    _transparency(parts, attempt)
    _ask_for_colors(parts, attempt, moved)
    if not attempt.obstacle:
        _read_numbers([part for part in parts if part.kind != MaskKind.BANDS], attempt, answers)
    for view in views:
        if not attempt.obstacle and view not in settled:
            _join(view, attempt)
    return attempt
