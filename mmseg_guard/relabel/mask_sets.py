"""The masks of one dataset that are stored in one way, and what the user has said about their values."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Iterable, Iterator, Mapping, Sequence

from mmseg_guard.common.wording import count, listing, value_text, values_text
from mmseg_guard.core.answers import IGNORE, TRANSPARENT, Answer, Answers, position_of
from mmseg_guard.core.pipeline import OpKind
from mmseg_guard.data.groups import MaskGroup, StoredValues, Tally
from mmseg_guard.errors import CannotRun
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.labels.predict import MaskState
from mmseg_guard.relabel.dataset import DatasetMasks


class MaskKind(enum.Enum):
    NUMBERS = enum.auto()
    # 2- and 4-bit grey, whose white is not 255.
    FEW_BITS = enum.auto()
    PALETTE = enum.auto()
    CHANNELS = enum.auto()
    BANDS = enum.auto()
    LOSSY = enum.auto()
    # Two classes, with blended edges or probabilities.
    SOFT = enum.auto()


@dataclass(eq=False)
class MaskSet:
    view: DatasetMasks
    kind: MaskKind
    groups: list[MaskGroup]
    # The labels that are settled so far.
    labels: dict[Stored, int] = field(default_factory=dict)
    # The values whose labels the user gave.
    stated: set[Stored] = field(default_factory=set)
    # The user's colour table speaks of these masks.
    by_table: bool = False
    # For noisy masks: the values that they held before the noise.
    anchors: list[Stored] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.stored = StoredValues.of(self.groups)
        self.tallies = {**{Stored(value): Tally(n) for value, n in self.stored.lossy.items()}, **self.stored.values}
        self.is_noisy = self.kind in (MaskKind.LOSSY, MaskKind.SOFT)

    @property
    def open_keys(self) -> list[Stored]:
        """The values that have no label yet, the commonest first."""
        return sorted(
            (key for key in self.tallies if key not in self.labels), key=lambda key: -self.tallies[key].pixels
        )

    @property
    def transparent(self) -> list[Stored]:
        """Where all pixels have one alpha, it says nothing."""
        alphas = {key.alpha for key in self.tallies if key.alpha is not None}
        return (
            [key for key in self.tallies if key.alpha == 0] if self.kind != MaskKind.BANDS and len(alphas) > 1 else []
        )

    def state(self, labels: Mapping[Stored, int]) -> None:
        for key, label in labels.items():
            self.labels.setdefault(key, label)
        self.stated.update(labels)


def has_bands(group: MaskGroup) -> bool:
    """Whether the channels of these files are not those of a picture."""
    storage = group.storage
    opaque = storage.mode == 'RGBA' and any(Stored(value).alpha == 255 for value in group.pixels)
    return storage.channels > 1 and storage.format == 'TIFF' and not (storage.mode in ('RGB', 'LA') or opaque)


def share_between(groups: Iterable[MaskGroup], values: Iterable[object]) -> float:
    """How much of these stored values lies in thin lines between a lower and a higher one."""
    wanted = set(values)
    held = [(group, value) for group in groups for value in group.pixels if value in wanted]
    return sum(group.between[value] for group, value in held) / max(
        1, sum(group.pixels[value] for group, value in held)
    )


def _is_soft(group: MaskGroup, view: DatasetMasks) -> bool:
    numbers = [Stored(value).number for value in group.pixels]
    if view.num_classes != 2 or None in numbers or group.palettes:
        return False
    odd = [number for number in numbers if number is not None and number >= 0 and view.label(number) is None]
    if odd and max(odd) < 1:
        return True
    return len(odd) > 16 or (len(odd) >= 3 and share_between([group], odd) > 0.3)


def _kind(group: MaskGroup, view: DatasetMasks) -> MaskKind:
    storage = group.storage
    if storage.lossy:
        return MaskKind.LOSSY
    if has_bands(group):
        return MaskKind.BANDS
    if _is_soft(group, view):
        return MaskKind.SOFT
    if group.palettes:
        return MaskKind.PALETTE
    return (
        MaskKind.CHANNELS if storage.channels > 1 else MaskKind.FEW_BITS if storage.bits in (2, 4) else MaskKind.NUMBERS
    )


def parts_of(view: DatasetMasks) -> list[MaskSet]:
    kinds: dict[MaskKind, list[MaskGroup]] = {}
    for group in view.groups:
        kinds.setdefault(_kind(group, view), []).append(group)
    return [MaskSet(view, kind, groups) for kind, groups in kinds.items()]


def label_for(target: int | str, view: DatasetMasks, source: str) -> int:
    """Raises ``CannotRun``. ``source`` says where the user wrote ``target``."""
    label = position_of(target, view.names) if isinstance(target, str) else target
    if label is None and target == IGNORE:
        return view.ignore
    if label is not None and (0 <= label < view.num_classes or label == view.ignore):
        return label
    if label == 255:
        return view.ignore
    names = f': {listing((f"{index} {name}" for index, name in enumerate(view.names)), 20)}' if view.names else ''
    raise CannotRun(
        f'{source}: {target!r} is not a class. There are {count(view.num_classes, "class")}{names}\n'
        f'Give an id below {view.num_classes}, a class name or {IGNORE}. For more classes, add --num-classes N.'
    )


def _applies(answer: Answer, view: DatasetMasks, views: Sequence[DatasetMasks]) -> bool:
    named = [other for other in views if answer.scope in (other.dataset.split, other.dataset.key)]
    return not answer.scope or any(other.files == view.files for other in named)


def answers_for(view: DatasetMasks, views: Sequence[DatasetMasks], answers: Answers) -> list[Answer]:
    """Those that outrank the others come first: for one split, for one exact value, and given later."""
    own = [answer for answer in reversed(answers.values) if _applies(answer, view, views)]
    return sorted(own, key=lambda answer: (not answer.scope, answer.value != TRANSPARENT))


def _named_keys(answer: Answer, part: MaskSet) -> list[Stored]:
    transparent, value = part.transparent, answer.value
    if value == TRANSPARENT:
        return transparent
    # A grey level is a colour too, but the ids of one split are not the greys of another.
    by_color = part.kind in (MaskKind.CHANNELS, MaskKind.PALETTE) or part.is_noisy
    keys = [
        key
        for key in part.tallies
        if value in (key.value, key.number)
        or (by_color and value == key.rgb)
        or (isinstance(value, float) and isinstance(key.value, float) and abs(key.value - value) <= 1e-6 * abs(value))
    ]
    # A colour speaks of the pixels that show it, if there are any.
    return [key for key in keys if key not in transparent or key.value == value] or keys


def _state_values(parts: Sequence[MaskSet], answers: Answers) -> None:
    views, used = list(dict.fromkeys(part.view for part in parts)), set()
    for part in parts:
        for answer in answers_for(part.view, views, answers):
            keys = _named_keys(answer, part)
            if keys or part.is_noisy:
                used.add(answer)
                part.state(dict.fromkeys(keys, label_for(answer.target, part.view, '--map')))
    for answer in answers.values:
        if answer.scope and not any(_applies(answer, view, views) for view in views):
            splits = listing(dict.fromkeys(view.dataset.split for view in views))
            raise CannotRun(f'--map: there are no masks for {answer.scope!r}; the splits are {splits}')
        if answer not in used and not answer.optional:
            held = dict.fromkeys(key.value for part in parts for key in part.open_keys + list(part.labels))
            name = answer.value if isinstance(answer.value, str) else value_text(answer.value)
            raise CannotRun(f'--map: no mask holds {name}. They hold {values_text(held, 12)}')


def table_for(view: DatasetMasks, answers: Answers) -> dict[tuple[float, ...], int]:
    return {color: label_for(target, view, 'the colour table') for color, target in answers.table}


def _state_table(part: MaskSet, table: Mapping[tuple[float, ...], int]) -> bool:
    """Whether the table speaks of these masks. Masks of ids may show a listed colour by chance, most often black."""
    keys = [key for key in part.tallies if key not in part.transparent]
    listed = {key: table[key.rgb] for key in keys if key.rgb in table}
    unlisted = [key for key in keys if key not in listed and key not in part.labels]
    if part.kind in (MaskKind.NUMBERS, MaskKind.FEW_BITS):
        fits = len(listed) > 1 and all(key.value == 255 or key in part.stored.no_data for key in unlisted)
    else:
        fits = any(any(key.rgb) for key in listed) or bool(listed and not unlisted)
    if fits:
        part.state(listed)
    part.by_table = fits
    return fits


def _by_own_steps(part: MaskSet) -> Iterator[tuple[Stored, int]]:
    """What the config's own BinarizeMask or RemapLabels says."""
    view = part.view
    colors = {color: label for op in view.guard_ops if op.operation == OpKind.RECOLOR for color, label in op.arguments}
    for group in part.groups:
        for key in group.tallies():
            label = group.label_of.get(key.value) if group.state == MaskState.LABELS else colors.get(key.rgb)
            valid = label is not None and (0 <= label < view.num_classes or label == view.ignore)
            if label is not None and valid and (key.number is None or label != view.label(key.number)):
                yield key, label


def state_answers(parts: Sequence[MaskSet], answers: Answers) -> None:
    """Give the values the labels that the user chose. Raises ``CannotRun`` for an answer that cannot be used."""
    _state_values(parts, answers)
    used = [part.is_noisy or _state_table(part, table_for(part.view, answers)) for part in parts if answers.table]
    if answers.table and not any(used):
        held = dict.fromkeys(key.rgb if key.color else key.value for part in parts for key in part.open_keys)
        raise CannotRun(
            f'the colour table cannot be used: it lists {values_text((color for color, _ in answers.table), 4)}, '
            f'and the masks hold {values_text(held, 6)}\nFor masks of ids, use --map VALUE=CLASS.'
        )
    for part in parts:
        if part.view.guard_ops and not part.is_noisy:
            part.state(dict(_by_own_steps(part)))
