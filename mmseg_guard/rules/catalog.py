"""The catalogue of rules.

A rule is one module in data/, config/, plan/, learning/, failures/ or system/. Its name gives the code, and its
docstring is the rule's page. Its functions marked with ``@check`` are run on the kind of facts that they name, and
those marked with ``@explains`` are its entries in the table of failures. failures/ holds no check, so a run in which
nothing raises never loads it.
"""

from __future__ import annotations

import enum
import functools
import importlib
import pkgutil
from dataclasses import dataclass, replace
from typing import Any, Callable, Iterable, TypeVar

from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.errors import Unknown

_FOLDERS_WITH_CHECKS = ('data', 'config', 'plan', 'learning', 'system')
_FOLDERS = (*_FOLDERS_WITH_CHECKS, 'failures')
ANY_ERROR = '*'

Finder = TypeVar('Finder', bound=Callable[[Any], Iterable[Finding]])


class Needs(enum.Enum):
    """What a check of a whole run cannot do without."""

    CONFIG = enum.auto()
    MASKS = enum.auto()


@dataclass(frozen=True)
class Check:
    """A function marked with ``@check``, and the arguments of that mark."""

    code: str
    subject: type
    covers: str
    rank: int
    find: Callable[[Any], Iterable[Finding]]
    needs: Needs | None
    symptom_of: tuple[str, ...]


@dataclass(frozen=True)
class Rule:
    """The page of one code."""

    code: str
    summary: str
    body: str


_checks: list[Check] = []


def code_of(module: str) -> str:
    """The code of the rule in the module of this name."""
    return module.rpartition('.')[2].replace('_', '-')


def check(
    subject: type, covers: str, rank: int = 50, needs: Needs | None = None, symptom_of: Iterable[str] = ()
) -> Callable[[Finder], Finder]:
    """Run the decorated function on facts of type ``subject``. Lower ranks are root causes, and run first.

    ``covers`` is how the report's lists of checked and skipped things name it. ``symptom_of`` lists the codes
    whose errors would explain what this check finds, or holds ``ANY_ERROR``.
    """

    def add(find: Finder) -> Finder:
        _checks.append(Check(code_of(find.__module__), subject, covers, rank, find, needs, tuple(symptom_of)))
        return find

    return add


def _modules(folders: Iterable[str]) -> dict[str, str]:
    """By code, in their order: the names of the rules' modules. None is imported."""
    names = []
    for folder in folders:
        package = importlib.import_module(f'mmseg_guard.rules.{folder}')
        names += [f'{package.__name__}.{entry.name}' for entry in pkgutil.iter_modules(package.__path__)]
    return dict(sorted((code_of(name), name) for name in names))


@functools.lru_cache(maxsize=None)
def rules() -> dict[str, Rule]:
    """Every rule, by code. This imports them all."""
    found = {}
    for code, module in _modules(_FOLDERS).items():
        page = importlib.import_module(module).__doc__ or ''
        summary, _, body = page.strip().partition('\n')
        found[code] = Rule(code, summary, body.strip())
    return found


def validate_codes(codes: str | Iterable[str]) -> tuple[str, ...]:
    """The codes as a tuple. An unknown one is a ValueError that suggests the nearest."""
    import difflib

    listed = (codes,) if isinstance(codes, str) else tuple(codes)
    known = _modules(_FOLDERS)
    for code in listed:
        if code not in known:
            nearest = difflib.get_close_matches(str(code), known, n=1)
            hint = f'did you mean {nearest[0]!r}?' if nearest else 'the codes are ' + ', '.join(known)
            raise ValueError(f'unknown code {code!r}; {hint}')
    return listed


@functools.lru_cache(maxsize=None)
def _import_checks() -> None:
    for module in _modules(_FOLDERS_WITH_CHECKS).values():
        importlib.import_module(module)


def checks_for(subject: type) -> list[Check]:
    """The checks that take this type of facts, in the order in which they run."""
    _import_checks()
    return sorted((entry for entry in _checks if entry.subject is subject), key=lambda entry: (entry.rank, entry.code))


def run_check(entry: Check, facts: object, report: Report) -> list[Finding]:
    """Run one check and note it as checked or skipped. A bug in it never escapes."""
    found: list[Finding] = []
    try:
        for finding in entry.find(facts):
            cause = finding.cause or entry.find.__name__
            found.append(replace(finding, cause=cause, symptom_of=entry.symptom_of))
    except Unknown as reason:
        report.note_skipped(entry.covers, str(reason))
    except Exception as error:
        report.note_crash(entry.covers, error)
    else:
        report.note_checked(entry.covers)
    return found


def run_checks(facts: object, report: Report, needs: Needs | None = None) -> None:
    """Add to ``report`` what every check for this kind of facts finds."""
    for entry in checks_for(type(facts)):
        if entry.needs is needs:
            report.findings.extend(run_check(entry, facts, report))
