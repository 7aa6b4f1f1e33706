"""Classes for masks that come with a class file. The masks show whether the file can be read in only one way."""

from __future__ import annotations

import collections
import re
from typing import Sequence

from mmseg_guard.common.wording import listing, percent, value_text, values_text
from mmseg_guard.core.answers import IGNORE, Answer, Answers, folded
from mmseg_guard.core.questions import Assumptions, Question, Suggestion
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.class_files import IGNORED, LABELME_IGNORE, WITHOUT_NAMES, ClassFile, ListedClass, ordered
from mmseg_guard.init.classes import Classes, ignored_text, is_really_ignored, may_be_a_class, palette_of
from mmseg_guard.init.contents import Contents
from mmseg_guard.labels.mapping import Stored
from mmseg_guard.relabel.guesses import are_ids
from mmseg_guard.relabel.names import BACKGROUND, is_background

_BLACK = (0, 0, 0)
_VOC_OUTLINE = (224, 224, 192)
# With this share of the pixels, 0 looks like a background even where another value has more.
_BACKGROUND_SHARE = 1 / 3
# First names that stand for "none of the others".
_REST = re.compile(
    r'(no|non|not)[-_ ].*|.*background.*|none|nothing|others?|rest|clutter|unknown|normal|empty|class_?0|0'
)


class _Naming:
    """One class file, beside the masks that it describes."""

    def __init__(self, file: ClassFile, stored: Contents, answers: Answers, assumed: Assumptions) -> None:
        self.file, self.stored, self.answers, self.assumed = file, stored, answers, assumed
        self.open_pixels = stored.unanswered(answers)
        self.zeros = sum(pixels for key, pixels in self.open_pixels.items() if key.rgb == _BLACK and key.alpha != 0)
        self.by_color = self._masks_hold_the_colors()

    def _masks_hold_the_colors(self) -> bool:
        """If not, they hold ids, and the colours are only for display."""
        listed = {entry.color for entry in self.file.entries if entry.color}
        if not listed:
            return False
        if any(key.number is None for key in [*self.stored.exact, *self.stored.lossy]):
            return True
        if listed.isdisjoint(key.rgb for key in self.stored.exact if key.rgb != _BLACK):
            return False
        return self._colors_outrank_ids()

    def _colors_outrank_ids(self) -> bool:
        """A palette file has both an index and a colour for each pixel, and so may a row of the class file."""
        numbered = [entry for entry in self.file.entries if entry.value is not None]
        by_id: dict[float | None, str] = {entry.value: entry.name for entry in numbered}
        by_color: dict[object, str] = {entry.color: entry.name for entry in self.file.entries}
        for key in self.stored.exact:
            as_id, as_color = by_id.get(key.number), by_color.get(key.rgb)
            if as_id and as_color and as_id != as_color and not self.file.is_color_table:
                problem = f'the ids and the colours of {self.file.path} give the masks different classes'
                conditions = {
                    'ids': f'the ids are right, and {key.number} is {as_id!r}',
                    'colors': f'the colours are right, and {value_text(key.rgb)} is {as_color!r}',
                }
                return self.assumed.choose('stored', problem, conditions) == 'colors'
        return True

    def _is_value_of(self, entry: ListedClass, key: Stored) -> bool:
        return entry.color == key.rgb if self.by_color else entry.value == key.number

    def _is_zero(self, entry: ListedClass) -> bool:
        return self._is_value_of(entry, Stored(0))

    def _zero_looks_like_a_background(self) -> bool:
        pixels = collections.Counter(self.open_pixels) + self.stored.lossy
        zeros = sum(number for key, number in pixels.items() if key.number == 0)
        return zeros > 0 and (zeros >= max(pixels.values()) or zeros >= _BACKGROUND_SHARE * self.stored.pixels)

    def _zero_is_the_first(self, entries: Sequence[ListedClass]) -> bool:
        """For a list with no ids, on masks of ids."""
        first, count = entries[0], len(entries)
        has_background = any(is_background(entry.name) for entry in entries)
        if is_background(first.name):
            return True
        if self.answers.reduce_zero:
            return has_background
        if self.assumed.get('zero'):
            return self.assumed.get('zero') == 'first-class'
        if count == 1:
            return False
        if self.answers.num_classes and not has_background:
            return self.answers.num_classes != count + 1
        ignores_next = any(answer.value == count and answer.target == IGNORE for answer in self.answers.values)
        is_the_rest = _REST.fullmatch(folded(first.name)) or (first.is_ignored and self.assumed.get('void') != 'class')
        if ignores_next or is_the_rest or not self._zero_looks_like_a_background():
            return True
        return self._ask_about_zero(entries)

    def _ask_about_zero(self, entries: Sequence[ListedClass]) -> bool:
        first, count = entries[0].name, len(entries)
        zeros = self.zeros + self.stored.lossy[Stored(0)]
        share = percent(zeros / self.stored.pixels)
        problem = f'{self.file.path} does not start with a background, and 0 looks like one ({share} of the pixels)'
        as_background = Suggestion(f'0 is the background, and 1 is {first!r}', ['--assume', 'zero=background'])
        as_first = Suggestion(f'0 is {first!r}', ['--assume', 'zero=first-class'])
        if any(key.number == count for key in self.open_pixels):
            as_first = Suggestion(f'0 is {first!r}, and {count} is unlabelled', ['--map', f'{count}={IGNORE}'])
        raise Question(problem, [as_background, as_first])

    def _with_values(self) -> list[ListedClass]:
        """On masks of ids, the order of a file with no ids gives them."""
        if self.by_color or any(entry.value is not None for entry in self.file.entries):
            return list(self.file.entries)
        entries = [entry for entry in self.file.entries if entry.name != LABELME_IGNORE]
        first_id = 0
        if entries and not self._zero_is_the_first(entries):
            entries.sort(key=lambda entry: not is_background(entry.name))
            first_id = 0 if is_background(entries[0].name) else 1
        return [entry._replace(value=value) for value, entry in enumerate(entries, start=first_id)]

    def _is_usual_void(self, entry: ListedClass, others: Sequence[ListedClass]) -> bool:
        """255 beside ids, VOC's outline, or CamVid's black where there is no background."""
        if len(others) < 2:
            return False
        if entry.value in (IGNORED, -1):
            return self.by_color or are_ids([other.value or 0 for other in others])
        has_background = any(is_background(other.name) for other in others)
        return self.by_color and (entry.color == _VOC_OUTLINE or (entry.color == _BLACK and not has_background))

    def _settle_void(self, entries: Sequence[ListedClass]) -> list[ListedClass]:
        """No pixel is dropped for a name alone."""
        others = [entry for entry in entries if not entry.is_ignored]
        settled = []
        for entry in entries:
            is_held = bool(self.stored.lossy) or any(self._is_value_of(entry, key) for key in self.open_pixels)
            is_doubtful = is_held and not self._is_usual_void(entry, others)
            is_open = is_doubtful or self.assumed.get('void') == 'class'
            if entry.is_ignored and is_open and may_be_a_class(entry.name) and entry.name != f'class_{IGNORED}':
                entry = entry._replace(is_ignored=is_really_ignored(entry.name, self.file.path, self.assumed))
            settled.append(entry)
        return settled

    def _settle_same_names(self, entries: Sequence[ListedClass]) -> list[ListedClass]:
        """In the user's own colour table, several colours for one name are the way to merge them."""
        values = collections.defaultdict(set)
        for entry in entries:
            if not entry.is_ignored:
                values[entry.name].add(entry.color if self.by_color else entry.value)
        twice = [name for name in values if len(values[name]) > 1]
        if not twice or self.file.is_color_table:
            return list(entries)
        problem = f'{self.file.path} lists {twice[0]!r} twice'
        conditions = {'one-class': 'both are one class', 'two-classes': 'they are two classes'}
        if self.assumed.choose('same-name', problem, conditions) == 'one-class':
            return list(entries)
        renamed = []
        for position, entry in enumerate(entries):
            number = position if entry.value is None else entry.value
            renamed.append(entry._replace(name=f'{entry.name}_{number}') if entry.name in twice else entry)
        return renamed

    def _refuse_other_colors(self) -> None:
        """A file may list colours that are only for display, or in the order of OpenCV."""
        held = {key.rgb for key in self.open_pixels} - {_BLACK}
        listed = {entry.color for entry in self.file.entries if entry.color}
        if not held or self.answers.values or not self.file.was_found or held <= listed:
            return
        problem = f'the masks hold the colours {values_text(sorted(held - listed), 4)}, which {self.file.path} lacks'
        if held <= {color[::-1] for color in listed}:
            raise Question(problem, [Suggestion('it lists them as blue, green, red', ['--assume', 'channels=bgr'])])
        if all(len(set(color)) == 1 for color in held & listed):
            advice = 'To name the classes, give --colors and a file with a row name,r,g,b for each colour.'
            raise Question(f'{problem}\n{advice}', [WITHOUT_NAMES])

    def _refuse_unlisted_ids(self, entries: Sequence[ListedClass], class_count: int) -> None:
        """The planner would take an unlisted small number for the class that now has this id."""
        shift = int(bool(self.answers.reduce_zero))
        listed = {entry.value for entry in entries}
        held = {key.number for key in self.open_pixels if key.number is not None}
        unlisted = sorted(int(number) for number in held - listed if number in range(shift, class_count + shift))
        if not unlisted:
            return
        suggestions = []
        if held - {IGNORED} <= set(range(len(self.file.entries) + 1)):
            suggestions.append(Suggestion('the order of its rows gives the ids', ['--assume', 'id=order']))
        flags = [word for number in unlisted for word in ('--map', f'{number}={IGNORE}')]
        suggestions.append(Suggestion('those pixels are unlabelled', flags))
        raise Question(f'the masks hold {listing(unlisted)}, and {self.file.path} gives no class that id', suggestions)

    def _stated(self, entries: Sequence[ListedClass], names: Sequence[str]) -> Answers:
        targets: dict[ListedClass, int | str] = {}
        for entry in entries:
            is_dropped = entry.is_ignored or (self.answers.reduce_zero and self._is_zero(entry))
            targets[entry] = IGNORE if is_dropped else names.index(entry.name)
        if self.by_color:
            return Answers(table=tuple((entry.color, target) for entry, target in targets.items() if entry.color))
        shift = int(bool(self.answers.reduce_zero))
        moved = {}
        for entry, target in targets.items():
            if entry.value is not None and target != entry.value - shift:
                moved[entry.value] = target
        return Answers(tuple(Answer(value, target, optional=True) for value, target in moved.items()))

    def classes(self) -> Classes:
        if self.by_color:
            self._refuse_other_colors()
        entries = self._settle_same_names(self._settle_void(self._with_values()))
        trained = [entry for entry in entries if not entry.is_ignored]
        if self.answers.reduce_zero:
            trained = [entry for entry in trained if not self._is_zero(entry)]
        trained = ordered(trained)
        origin = f'from {self.file.path}'
        lists_zero = any(self._is_zero(entry) or is_background(entry.name) for entry in entries)
        needs_zero = self.zeros or len(trained) == 1 or self.assumed.get('zero') == 'background'
        if needs_zero and not lists_zero and not self.answers.reduce_zero:
            background = ListedClass(BACKGROUND, 0, _BLACK if self.by_color else None)
            # The ids of the user's colour table must stay those of their classes.
            is_id_taken = self.file.is_color_table and any(entry.name == 'class_0' for entry in trained)
            trained.insert(len(trained) if is_id_taken else 0, background)
            entries.append(background)
            share = percent(self.zeros / max(1, self.stored.pixels))
            origin += f', and a background for the value 0 ({share} of the pixels)'
        names = list(dict.fromkeys(entry.name for entry in trained))
        if len(names) < 2:
            raise CannotRun(f'{self.file.path} lists only {listing(names) or "ignored values"}; two classes are needed')
        if not self.by_color and any(entry.value is not None for entry in self.file.entries):
            self._refuse_unlisted_ids(entries, len(names))
        origin += ignored_text([entry.name for entry in entries if entry.is_ignored])
        return Classes(names, palette_of(names, trained), origin, self._stated(entries, names))


def named_classes(file: ClassFile, stored: Contents, answers: Answers, assumed: Assumptions) -> Classes:
    """Raises ``Question`` where the file and the masks allow two readings."""
    return _Naming(file, stored, answers, assumed).classes()
