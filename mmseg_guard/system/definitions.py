"""Finding the Python file that registers a class, in a folder, without running any file."""

from __future__ import annotations

import ast
import collections
import itertools
import os
import warnings
from typing import Collection, Iterator, Mapping, NamedTuple, Sequence, Tuple

# The folder may hold a dataset, or be a home folder, so the search is bounded.
_MOST_FOLDERS = 5000
_MOST_ENTRIES_PER_FOLDER = 1000
_MOST_FILE_BYTES = 2**21
_NOT_SOURCE = frozenset(('__pycache__', 'build', 'node_modules', 'site-packages', 'work_dirs', 'wandb'))
_ENVIRONMENT_MARKS = frozenset(('pyvenv.cfg', 'conda-meta'))
# A module's name, split at its dots.
ModuleName = Tuple[str, ...]


class Definition(NamedTuple):
    """A file that registers a class."""

    # Relative to the folder.
    path: str
    # The shortest name whose import runs that file.
    module: str
    # For each name that this import registers, the file that does so. Those with `force=True` are left out.
    claims: Mapping[str, str]


class _Registration(NamedTuple):
    name: str
    # It may replace another class of that name.
    is_forced: bool


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return sorted(itertools.islice(listing, _MOST_ENTRIES_PER_FOLDER), key=lambda entry: entry.name)
    except OSError:
        return []


def _may_be_a_package(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False) and '.' not in entry.name and entry.name not in _NOT_SOURCE


def _may_be_a_module(entry: os.DirEntry[str]) -> bool:
    """A name with a second dot cannot be imported."""
    return entry.name.partition('.')[2] == 'py' and os.path.isfile(entry.path)


def _python_files(root: str) -> Iterator[str]:
    """Nearest first."""
    waiting = collections.deque([''])
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        entries = _entries(os.path.join(root, folder))
        is_an_environment = any(entry.name in _ENVIRONMENT_MARKS for entry in entries)
        if folder and is_an_environment:
            continue
        for entry in entries:
            if _may_be_a_package(entry):
                waiting.append(os.path.join(folder, entry.name))
            elif _may_be_a_module(entry):
                yield os.path.join(folder, entry.name)


def _parsed(path: str, words: Collection[str]) -> ast.Module:
    """Empty for a file that has none of these words, or that Python could not read."""
    try:
        with open(path, 'rb') as stream:
            source = stream.read(_MOST_FILE_BYTES)
        if any(word.encode() in source for word in words):
            with warnings.catch_warnings():
                warnings.simplefilter('ignore')
                return ast.parse(source)
    except (OSError, SyntaxError, ValueError, RecursionError):
        pass
    return ast.parse('')


def _is_registration(node: ast.AST) -> bool:
    """Old decorators are written without the call."""
    function = node.func if isinstance(node, ast.Call) else node
    return isinstance(function, ast.Attribute) and function.attr in ('register_module', '_register_module')


def _keywords(call: ast.AST) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in getattr(call, 'keywords', ())}


def _names_given(call: ast.AST) -> list[str]:
    """``register_module('A')`` and ``register_module(name=['A', 'B'])`` choose the names."""
    if not isinstance(call, ast.Call):
        return []
    node = call.args[0] if call.args else _keywords(call).get('name')
    try:
        value = ast.literal_eval(node or 'None')
        return [value] if isinstance(value, str) else list(value or ())
    except (ValueError, TypeError):
        return []


def _registered_by(call: ast.AST, class_name: str) -> Iterator[_Registration]:
    for name in _names_given(call) or [class_name]:
        if name:
            yield _Registration(name, is_forced='force' in _keywords(call))


def _registrations(tree: ast.Module) -> Iterator[_Registration]:
    for node in ast.walk(tree):
        if isinstance(node, (ast.ClassDef, ast.FunctionDef)):
            for decorator in filter(_is_registration, node.decorator_list):
                yield from _registered_by(decorator, node.name)
        elif isinstance(node, ast.Call) and _is_registration(node):
            yield from _registered_by(node, getattr(_keywords(node).get('module'), 'id', ''))


def _imported_from(statement: ast.Import | ast.ImportFrom, package: ModuleName) -> ModuleName:
    """What stands between ``from`` and ``import``, as an absolute name."""
    if isinstance(statement, ast.Import):
        return ()
    named = tuple(statement.module.split('.')) if statement.module else ()
    if not statement.level:
        return named
    levels_up = statement.level - 1
    return package[: len(package) - levels_up] + named


def _with_its_packages(name: ModuleName) -> list[ModuleName]:
    """Outermost first."""
    return [name[:length] for length in range(1, len(name) + 1)]


def _imported_names(tree: ast.Module, package: ModuleName) -> Iterator[ModuleName]:
    """What a file of ``package`` always imports, with the packages on the way. Some of them are classes."""
    for node in tree.body:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                yield from _with_its_packages((*_imported_from(node, package), *alias.name.split('.')))


class _Imports:
    """Which of the files below a folder an import runs, as far as their text tells."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._files_run_by: dict[ModuleName, set[str]] = {}
        self._claims_of: dict[ModuleName, dict[str, str]] = {}

    def shortest_name(self, path: str) -> ModuleName:
        """Of those whose import runs this file."""
        name = tuple(part for part in os.path.splitext(path)[0].split(os.sep) if part != '__init__')
        for outer in _with_its_packages(name):
            if path in self._files(outer):
                return outer
        return name

    def claims(self, name: ModuleName) -> dict[str, str]:
        """As in ``Definition``."""
        if name not in self._claims_of:
            claims = self._claims_of[name] = {}
            for path in sorted(self._files(name)):
                registrations = _registrations(_parsed(os.path.join(self._root, path), ['register_module']))
                claims.update((item.name, path) for item in registrations if not item.is_forced)
        return self._claims_of[name]

    def _files(self, name: ModuleName) -> set[str]:
        if name not in self._files_run_by:
            self._files_run_by[name] = set(self._follow_imports(name))
        return self._files_run_by[name]

    def _follow_imports(self, first: ModuleName) -> Iterator[str]:
        waiting = _with_its_packages(first)
        reached = set(waiting)
        while waiting:
            name = waiting.pop()
            stem = os.path.join(*name)
            for path, package in ((os.path.join(stem, '__init__.py'), name), (f'{stem}.py', name[:-1])):
                file = os.path.join(self._root, path)
                if os.path.isfile(file):
                    yield path
                    new = set(_imported_names(_parsed(file, ['import']), package)) - reached
                    reached |= new
                    waiting += new


def modules_that_run(paths: Collection[str], root: str) -> list[str]:
    """The shortest names whose import runs these files. The paths are relative to ``root``."""
    imports = _Imports(root)
    return list(dict.fromkeys('.'.join(imports.shortest_name(path)) for path in paths))


def find_definitions(names: Collection[str], root: str) -> dict[str, list[Definition]]:
    """For each of these registry names that is found, every file below ``root`` that registers it."""
    found: dict[str, list[Definition]] = {}
    if not names:
        return found
    imports = _Imports(root)
    for path in _python_files(root):
        # No import names the folder itself.
        if path == '__init__.py':
            continue
        registered = {item.name for item in _registrations(_parsed(os.path.join(root, path), names))}
        for name in sorted(registered.intersection(names)):
            module = imports.shortest_name(path)
            found.setdefault(name, []).append(Definition(path, '.'.join(module), imports.claims(module)))
    return found


def choose_modules(found: Mapping[str, Sequence[Definition]], taken: Collection[str] = ()) -> list[str]:
    """Modules that register all of ``found`` between them. ``taken`` are the names that are registered already.

    A registry refuses a second class of one name. So of the files that register a name, one is chosen that clashes
    with nothing else, if there is one, and then the one that gives most of the other names.
    """
    claimed: dict[str, str] = {}
    modules: list[str] = []

    def drawbacks(definition: Definition) -> tuple[bool, bool, int]:
        clashes = any(claimed.get(name, path) != path for name, path in definition.claims.items())
        not_given = len(found.keys() - definition.claims.keys())
        may_clash = any(name in taken for name in definition.claims)
        return clashes, may_clash, not_given

    # The names that leave no choice come first.
    for definitions in sorted(found.values(), key=len):
        if not any(definition.module in modules for definition in definitions):
            chosen = min(definitions, key=drawbacks)
            modules.append(chosen.module)
            claimed.update(chosen.claims)
    return modules
