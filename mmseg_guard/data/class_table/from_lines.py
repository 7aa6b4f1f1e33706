"""Class files with no header: each line is a name, or a name with numbers before or after it."""

from __future__ import annotations

import re
from typing import NamedTuple, Sequence

from mmseg_guard.core.questions import Assumptions
from mmseg_guard.data.class_table.cells import HEX_COLOR, color_in, is_comment, plain_title, split_cells, whole_number
from mmseg_guard.data.class_table.columns import ID_TITLES, NAME_TITLES, ClassTable, Columns

_CVAT_LINE = re.compile(r'(?P<name>.*?):\s*(?P<color>\d+ *, *\d+ *, *\d+)\s*(:.*)?')
_NUMBER = rf'{HEX_COLOR}|0x[0-9a-fA-F]+|-?\d+(?:\.0+)?'
# What may stand between a name and a number. The groups keep it, so that a name can be put together again.
_GAP = re.compile(r'((?:[\s,;:=|()\[\]"]|(?<=\s)->?(?=\s)|(?<=\d)\.(?=\s))+)')
_DELIMITER = re.compile(r'[,;:=|\t]')
_UNDERLINE = re.compile(r'[-=_*~]{3,}|[,;|\s]+')
# A bullet, or the first word of "Class 1: cat".
_LINE_START = re.compile(r'^([-*•]\s+|(class|label|id|value)\s*(?=\d+\s*[:=]\s*[^\d\s]))', re.IGNORECASE)
_COMMENT_AFTER = re.compile(r'(?<=\S)\s+(?=# \D)')
_TITLE_WORD = re.compile(
    r'(?<![a-z])(ids?|names?|title|legend|labels?|classes|class|category|categories|colou?rs?)(?![a-z])', re.IGNORECASE
)
# Nobody calls a class so. "label" and "title" are classes of bottles and of pages.
_SURE_TITLES = ('class', 'classes', 'classname', 'classnames', 'classlist', 'name', 'names', 'labelnames')
# An id and a colour.
_MOST_NUMBERS = 4
_LONGEST_LINE = 10_000


class _Line(NamedTuple):
    before: list[str]
    name: str
    after: list[str]
    # Whether only spaces part the name from the number next to it, so that the number may belong to the name.
    is_loose: bool
    # The name with the first number after it, as they are written.
    long_name: str


def _words(line: str) -> list[str]:
    return [word for word in _GAP.split(line)[::2] if word]


def _numbers_at_start(words: Sequence[str]) -> int:
    return next((count for count, word in enumerate(words) if not re.fullmatch(_NUMBER, word)), len(words))


def _closed(name: str) -> str:
    """The last bracket of "car (red)" was taken for a part of the gap."""
    return name + ')' * (name.count('(') - name.count(')'))


def _cut(line: str, before: int, after: int) -> _Line | None:
    """None unless the line has a name, with this many numbers on each side."""
    pieces = _GAP.split(line)
    places = [place for place in range(0, len(pieces), 2) if pieces[place]]
    words = [pieces[place] for place in places]
    if len(words) <= before + after or _numbers_at_start(words) < before or _numbers_at_start(words[::-1]) < after:
        return None
    first, last = places[before], places[-after - 1]
    name, long_name = _closed(''.join(pieces[first : last + 1])), _closed(''.join(pieces[first : last + 3]))
    gap = pieces[last + 1] if after else pieces[first - 1]
    return _Line(words[:before], name, words[len(words) - after :], not _DELIMITER.search(gap), long_name)


def _cut_alike(lines: Sequence[str]) -> list[_Line | None]:
    """Each line, cut in the way that fits the most lines, and takes the most numbers."""
    shapes = set()
    for words in map(_words, lines):
        before, after = _numbers_at_start(words), _numbers_at_start(words[::-1])
        if 0 < before + after < len(words):
            shapes.add((before, after))
    best: list[_Line | None] = [None] * len(lines)
    for before, after in sorted(shapes, key=lambda shape: (sum(shape), shape), reverse=True):
        cut = [_cut(line, before, after) for line in lines]
        if cut.count(None) < best.count(None):
            best = cut
    return best


def _are_just_names(cut: Sequence[_Line | None]) -> bool:
    """A few names may hold a number ("3 wheeler"), and names may differ only by one ("grade 1", "grade 2")."""
    numbered = [line for line in cut if line]
    if not all(line.is_loose and len(line.before + line.after) == 1 for line in numbered):
        return False
    if len(cut) == 1 and numbered and numbered[0].before:
        return False
    return 2 * len(numbered) < len(cut) or len({line.name for line in numbered}) == 1


def _number_columns(numbers: list[list[str]], side: str, assumed: Assumptions) -> Columns:
    """For the numbers on one side of the names. ``numbers`` has a list for each line."""
    columns = [list(column) for column in zip(*numbers)]
    if len(columns) > _MOST_NUMBERS:
        raise ValueError('a CSV file must name the columns in its first line, such as id,name or r,g,b,id')
    if len(columns) < 3:
        return {f'{side}-id-{place}': column for place, column in enumerate(columns, start=1)}
    if len(columns) == 3:
        return {f'{side}-color': numbers}
    conditions = {'first': 'they are id, r, g, b', 'last': 'they are r, g, b, id', 'order': 'they are r, g, b, alpha'}
    place = assumed.choose('id', f'each line has four numbers, such as {" ".join(numbers[-1])}', conditions)
    if place == 'first':
        return {'first': columns[0], f'{side}-color': [line[1:] for line in numbers]}
    return {'last': columns[-1], f'{side}-color': [line[:3] for line in numbers]}


def _numbers_are_in_names(lines: Sequence[_Line], assumed: Assumptions) -> bool:
    """Whether the first number after each name belongs to it. Before the name, a number is an id."""
    line = lines[-1]
    could_be = len(line.after) in (1, _MOST_NUMBERS) and not line.after[0].startswith('#')
    if not could_be or not all(line.is_loose for line in lines):
        return False
    whole = line.long_name
    conditions = {'ids': f'the class is called {line.name!r}', 'names': f'the class is called {whole!r}'}
    return assumed.choose('numbers', f'the number in {whole!r} may be an id or part of the name', conditions) == 'names'


def _numbered_columns(lines: Sequence[_Line], assumed: Assumptions) -> Columns:
    if _numbers_are_in_names(lines, assumed):
        lines = [line._replace(name=line.long_name, after=line.after[1:]) for line in lines]
    return {
        'name': [line.name for line in lines],
        **_number_columns([line.before for line in lines], 'left', assumed),
        **_number_columns([line.after for line in lines], 'right', assumed),
    }


def _first_is_title(first: str, assumed: Assumptions) -> bool:
    conditions = {'title': f'{first!r} is a title', 'class': f'{first!r} is a class'}
    return assumed.choose('first-line', f'the first line, {first!r}, may be a title or a class', conditions) == 'title'


def _starts_with_title(names: Sequence[str], is_set_apart: bool, path: str, assumed: Assumptions) -> bool:
    """For a list of names. ``is_set_apart`` says that only the first has an empty line or an underline below it."""
    first, title = names[0], plain_title(names[0])
    if assumed.get('first-line'):
        return assumed.get('first-line') == 'title'
    if title in ID_TITLES and all(whole_number(name) is not None for name in names[1:]):
        raise ValueError(f'it has only the column {first!r}, and no names')
    if title in _SURE_TITLES or (title in NAME_TITLES and path.lower().endswith('.csv')):
        return True
    if first == '__ignore__' or 'background' in title:
        return False
    # Where other names have such a word too, they are "class a" and "class b".
    has_title_word = [bool(_TITLE_WORD.search(name)) for name in names]
    is_worded_so = has_title_word[0] and not any(has_title_word[1:])
    is_above_background = plain_title(names[1]) == 'background'
    may_be_a_count = whole_number(first) == len(names) - 1 and whole_number(names[1]) is None
    if is_worded_so or is_above_background or may_be_a_count or is_set_apart or first.endswith(':'):
        return _first_is_title(first, assumed)
    return False


def _ends_with_remark(all_lines: Sequence[str], assumed: Assumptions) -> bool:
    """Asks about a last line that stands apart from a block of names."""
    blocks = re.split(r'\n{2,}', '\n'.join(line for line in all_lines if not is_comment(line)).strip())
    last = blocks[-1]
    is_one_word = len(last.split()) == 1
    if len(blocks) < 2 or is_one_word or '\n' in last or '\n' not in blocks[-2]:
        return False
    conditions = {'remark': f'{last!r} is a remark', 'class': f'{last!r} is a class'}
    return assumed.choose('last-line', f'the last line, {last!r}, stands apart from the names', conditions) == 'remark'


def _names(lines: Sequence[str], all_lines: Sequence[str], path: str, assumed: Assumptions) -> list[str]:
    if len(lines) == 1:
        if '[' in lines[0]:
            raise ValueError('it looks like YAML or Python; write one name on each line')
        delimiter = max(',;\t', key=lines[0].count)
        return [name for name in split_cells(lines[0], delimiter) if name]
    if all(re.search(r'[,;\t|]\s*\S', line) for line in lines) and assumed.get('lines') != 'names':
        problem = 'each line has several cells; a CSV file must name the columns in its first line, such as id,name'
        assumed.choose('lines', problem, {'names': 'each whole line is the name of a class'})
    for line in all_lines:
        if is_comment(line) and re.match(r'#\w', line):
            raise ValueError(f'the line {line!r} may be a class or a comment; remove it, or remove its #')
    first, second, last = all_lines.index(lines[0]), all_lines.index(lines[1]), all_lines.index(lines[-1])
    is_set_apart = second > first + 1 and '' not in all_lines[second:last] and len(lines) > 2
    names = [re.sub(r'^"(.*)"$', r'\1', line.rstrip(',;')) for line in lines]
    if _ends_with_remark(all_lines, assumed):
        names.pop()
    return names[1:] if _starts_with_title(names, is_set_apart, path, assumed) else names


def _cvat_columns(lines: Sequence[str]) -> Columns:
    columns: Columns = {'name': [], 'color': []}
    for line in lines:
        match = _CVAT_LINE.fullmatch(line)
        if match:
            columns['name'].append(match['name'])
            columns['color'].append(match['color'])
        elif not is_comment(line):
            raise ValueError(f'the line {line!r} is not of the form name:r,g,b::')
    return columns


def _is_cvat(lines: Sequence[str], comments: Sequence[str]) -> bool:
    if any('label:color_rgb' in line for line in comments):
        return True
    return any(_CVAT_LINE.fullmatch(line) and line.count(':') > 1 and line.endswith(':') for line in lines)


def _titles_above(lines: Sequence[str], cut: Sequence[_Line | None], assumed: Assumptions) -> int:
    """How many lines above the numbered ones are titles."""
    count = next(place for place, line in enumerate(cut) if line)
    for line in lines[:count]:
        if 'background' in line.lower() or assumed.get('first-line') == 'class':
            return 0
        if not _TITLE_WORD.search(line):
            problem = f'the line {line!r} has no number, as the others have. If it is a class, give it its number'
            assumed.choose('first-line', problem, {'title': 'it is a title'})
    return count


def _plain_lines(text_lines: Sequence[str]) -> list[str]:
    """Without bullets. An underline becomes an empty line, and a comment after a row gets a line of its own."""
    plain = []
    for line in map(str.strip, text_lines):
        if _UNDERLINE.fullmatch(line):
            plain.append('')
        elif is_comment(line):
            plain.append(line)
        else:
            plain += _COMMENT_AFTER.split(_LINE_START.sub('', line), maxsplit=1)
    return plain


def lines_table(text_lines: Sequence[str], path: str, assumed: Assumptions) -> ClassTable:
    """Raises ValueError or ``Question``."""
    if any(len(line) > _LONGEST_LINE for line in text_lines):
        raise ValueError(f'it has a line past the limit of {_LONGEST_LINE:,} characters')
    all_lines = _plain_lines(text_lines)
    comments = [line for line in all_lines if is_comment(line)]
    lines = [line for line in all_lines if line and not is_comment(line)]
    if not lines:
        return ClassTable({})
    if _is_cvat(lines, comments):
        return ClassTable(_cvat_columns([line for line in all_lines if line and not line.startswith('# ')]), comments)
    are_only_numbers = all(_numbers_at_start(words) == len(words) > 1 for words in map(_words, lines))
    if are_only_numbers or all(map(color_in, lines)):
        raise ValueError('a CSV file must name the columns in its first line, such as id,name or r,g,b,id')
    cut = _cut_alike(lines)
    is_one_row_of_names = len(lines) == 1 and cut[0] and ',' in cut[0].name
    if assumed.get('lines') == 'names' or is_one_row_of_names or _are_just_names(cut):
        return ClassTable({'name': _names(lines, all_lines, path, assumed)})
    start = _titles_above(lines, cut, assumed)
    numbered = [line for line in cut if line]
    for line, parts in zip(lines[start:], cut[start:]):
        if parts is None:
            problem = f'the line {line!r} lacks the numbers that other lines have. Give each line the same form'
            assumed.choose('lines', problem, {'names': 'each whole line is the name of a class'})
    for comment in comments:
        if re.match(r'#\w', comment) and _cut(comment, len(numbered[0].before), len(numbered[0].after)):
            raise ValueError(f'the line {comment!r} may be a class or a comment; remove it, or remove its #')
    return ClassTable(_numbered_columns(numbered, assumed), [*comments, *lines[:start]])
