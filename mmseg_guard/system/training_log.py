"""What mmseg prints while it trains and scores: rates, losses, score tables, and the keys that a load has missed."""

from __future__ import annotations

import collections
import re
from dataclasses import dataclass
from typing import Iterator, Match, NamedTuple, Sequence

from mmseg_guard.common.sampling import even_sample, first_places
from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.system.log_config import CONFIG_MARK, find_config

# Of a longer run, evenly spaced lines are read, and all of its last ones.
_MOST_STEPS, _LAST_STEPS, _MOST_TABLES, _MOST_LOADS = 2000, 50, 200, 20
_LINE_BYTES, _TABLE_BYTES, _KEYS_BYTES = 3000, 200_000, 200_000
# "Iter [50/800]" and "Epoch [2][10/163]" in 0.x. 1.x adds "(train)".
_STEP = re.compile(rb'\[ ?(\d{1,9})/(\d{1,9})\] (?=(?:base_)?lr: )')
_EPOCH = re.compile(rb'Epoch(?:\(train\))? \[ ?(\d{1,6})\]$')
_VALUE = re.compile(r'([\w.]{1,80}): (-?(?:\d{1,30}\.?\d{0,30}(?:e[-+]\d{1,3})?|nan|inf))(?=[ ,]|$)')
# The next line of the log starts with its time.
_NEXT_LINE = re.compile(r'\d\d[-/]\d\d \d\d:\d\d:\d\d|Iter[ (]|Epoch[ (]')
_TABLE = re.compile(rb'\| Class \|((?: \w{1,12} \|){2,12}) \+[-+]{1,2000} ')
_ACCURACY = re.compile(r'aAcc: ([\d.]{1,10})|\| aAcc \|[^+]{0,200}\+[-+]{1,500} \| ([\d.]{1,10}) ')
_MISFIT = b'The model and loaded state dict do not match exactly'
_KEY = r'[\w.-]{1,300}'
_KEY_LIST = rf'in source state_dict: ({_KEY}(?:, {_KEY})*)'
_OTHER_SHAPE = re.compile(
    rf'size mismatch for ({_KEY}): copying a param with shape '
    rf'torch.Size\(\[(\d*)[^)]{{0,99}}\)[^[]{{0,99}}\[(\d*)'
)
_SOURCE = re.compile(r'(?:from path:|checkpoint from \w+ path:|oad model from:) (\S{1,500})')
_RESUMED = re.compile(rb'resumed (?:from )?epoch:? \d{1,9}, iter:? (\d{1,9})')


class LoggedStep(NamedTuple):
    iteration: int
    # The iterations of an epoch or, where the log counts no epochs, of the run.
    length: int
    # By their names in the log.
    values: dict[str, float]


class LoggedTable(NamedTuple):
    """The scores of a validation or a test, out of 100."""

    iteration: int
    class_names: tuple[str, ...]
    columns: dict[str, tuple[float, ...]]
    accuracy: float | None


class LoggedLoad(NamedTuple):
    """A file of weights that did not fit in every key, as most do not."""

    source: str
    missing: list[str]
    unexpected: list[str]
    # The first size of each such tensor, in the file and in the model.
    other_shapes: dict[str, tuple[str, str]]


@dataclass(frozen=True, eq=False)
class LoggedRun:
    """The last run of a log."""

    config: ConfigTree
    steps: Sequence[LoggedStep]
    tables: Sequence[LoggedTable]
    loads: Sequence[LoggedLoad]
    # The iteration that it resumed from, or 0.
    start: int

    @property
    def is_a_test(self) -> bool:
        return bool(self.tables) and not self.steps


def _words(text: bytes, start: int, length: int) -> str:
    return text[max(0, start) : start + length].decode('utf-8', 'replace')


def _step(text: bytes, match: Match[bytes]) -> LoggedStep:
    iteration, length = int(match[1]), int(match[2])
    epoch = _EPOCH.search(text[max(0, match.start() - 30) : match.start()])
    if epoch:
        iteration += (int(epoch[1]) - 1) * length
    line = _NEXT_LINE.split(_words(text, match.end(), _LINE_BYTES), maxsplit=1)[0]
    return LoggedStep(iteration, length, {name: float(value) for name, value in _VALUE.findall(line)})


def _table(text: bytes, match: Match[bytes], iteration: int) -> LoggedTable | None:
    """None for one that is cut off or damaged."""
    titles = match[1].decode().replace('|', ' ').split()
    body, closed, rest = _words(text, match.end(), _TABLE_BYTES).partition(' +-')
    rows = [row.split(' | ') for row in body.strip('| ').split(' | | ')]
    if not closed or any(len(row) != len(titles) + 1 for row in rows):
        return None
    names, *cells = zip(*rows)
    try:
        columns = {title: tuple(map(float, column)) for title, column in zip(titles, cells)}
        accuracy = _ACCURACY.search(rest[:_LINE_BYTES])
        return LoggedTable(iteration, names, columns, float(accuracy[1] or accuracy[2]) if accuracy else None)
    except ValueError:
        return None


def _tables(text: bytes, step_matches: list[Match[bytes]]) -> Iterator[LoggedTable]:
    """Each has the iteration of the last step that is logged before it."""
    waiting, last_step = collections.deque(step_matches), None
    for match in _some(list(_TABLE.finditer(text)), _MOST_TABLES):
        while waiting and waiting[0].start() < match.start():
            last_step = waiting.popleft()
        table = _table(text, match, _step(text, last_step).iteration if last_step else 0)
        if table:
            yield table


def _some(matches: list[Match[bytes]], most: int) -> list[Match[bytes]]:
    return even_sample(matches[:-_LAST_STEPS], most) + matches[-_LAST_STEPS:]


def _keys(report: str, kind: str) -> list[str]:
    listed = re.search(f'{kind} {_KEY_LIST}', report)
    return listed[1].split(', ') if listed else []


def _loads(text: bytes) -> Iterator[LoggedLoad]:
    for position in first_places(_MISFIT, text, _MOST_LOADS):
        report = _NEXT_LINE.split(_words(text, position, _KEYS_BYTES), maxsplit=1)[0]
        sources = _SOURCE.findall(_words(text, max(0, position - _LINE_BYTES), min(position, _LINE_BYTES)))
        shapes = {name: (in_file, in_model) for name, in_file, in_model in _OTHER_SHAPE.findall(report)}
        source = sources[-1] if sources else 'the file'
        yield LoggedLoad(source, _keys(report, 'missing keys'), _keys(report, 'unexpected key'), shapes)


def read_run(text: bytes) -> LoggedRun:
    """From folded text. A job that was started again has several runs in one log."""
    text = text[max(0, text.rfind(CONFIG_MARK)) :]
    matches = list(_STEP.finditer(text))
    steps = [_step(text, match) for match in _some(matches, _MOST_STEPS)]
    # Old releases print their scores in a line of the same form.
    steps = [step for step in steps if any('loss' in name for name in step.values)]
    resumed = _RESUMED.search(text)
    config = ConfigTree(find_config(text))
    return LoggedRun(config, steps, list(_tables(text, matches)), list(_loads(text)), int(resumed[1]) if resumed else 0)
