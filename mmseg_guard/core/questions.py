"""Questions that only the user can answer, and the answers that `--assume` gives."""

from __future__ import annotations

from typing import Iterable, Mapping, NamedTuple, Sequence

from mmseg_guard.common.wording import command_line, listing
from mmseg_guard.errors import CannotRun

# What `--assume TOPIC=ANSWER` may speak about. None where the answers are words of the user's own file.
TOPICS: Mapping[str, tuple[str, ...] | None] = {
    'masks': ('merged',),
    'mask-number': ('next', 'previous'),
    'pairs': ('listed', 'names'),
    'lists': None,
    'groups': ('cut', 'whole', 'none'),
    'mask-size': ('scaled',),
    'id': None,
    'name': None,
    'color': None,
    'channels': ('rgb', 'bgr'),
    'first-line': ('title', 'class'),
    'last-line': ('remark', 'class'),
    'numbers': ('ids', 'names'),
    'lines': ('names',),
    'class-files': ('per-folder', 'unused'),
    'zero': ('background', 'first-class'),
    'stored': ('colors', 'ids'),
    'void': ('ignored', 'class'),
    'same-name': ('one-class', 'two-classes'),
    'format': ('labelme', 'COCO', 'YOLO'),
    'yaml': None,
    'unlabelled': ('background', 'left-out'),
    'image': ('own-name', 'image-path'),
    'coordinates': ('fractions', 'percent', 'pixels'),
    'shapes': ('right',),
}


class Suggestion(NamedTuple):
    # Completes "if ...".
    condition: str
    # The words to add to the command.
    flags: Sequence[str]


class Question(CannotRun):
    """The files can be read in several ways. The command line prints a whole command for each."""

    def __init__(self, problem: str, suggestions: Iterable[Suggestion]) -> None:
        self.problem, self.suggestions = problem, list(suggestions)
        super().__init__(self.text('add'))

    def text(self, command: str) -> str:
        lines = [self.problem]
        for condition, flags in self.suggestions:
            lines += [f'if {condition}:', f'  {command} {command_line(*flags)}']
        return '\n'.join(lines)


class Assumptions:
    """What the user has said with `--assume`. Of two answers on one topic, the later wins."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._answers: dict[str, str] = {}
        for text in texts:
            topic, _, answer = text.partition('=')
            if topic not in TOPICS or not answer:
                raise CannotRun(f'--assume {text}: write TOPIC=ANSWER. The topics are {listing(TOPICS, len(TOPICS))}')
            known = TOPICS[topic]
            if known and answer not in known:
                raise CannotRun(f'--assume {text}: the answer must be {" or ".join(known)}')
            self._answers[topic] = answer

    def get(self, topic: str) -> str | None:
        return self._answers.get(topic)

    def choose(self, topic: str, problem: str, conditions: Mapping[str, str]) -> str:
        """The user's answer, or else a ``Question``. ``conditions`` says when each answer is right, likeliest first."""
        if self._answers.get(topic) in conditions:
            return self._answers[topic]
        raise Question(
            problem, (Suggestion(when, ['--assume', f'{topic}={answer}']) for answer, when in conditions.items())
        )


NO_ASSUMPTIONS = Assumptions()
