"""The fault table. A function breaks a project in one way, and may return what the user does to mend it."""

import collections
from typing import Callable, NamedTuple

import pytest


class Fault(NamedTuple):
    name: str
    make: Callable
    code: str
    # A file or a config key that the finding must name.
    names: str
    # safe, unsafe, asks (the help has a command per reading), or '' where `fix` has no remedy.
    fix: str
    severity: str
    # Upstream dies of it before any hook runs.
    before_hooks: bool
    # Only a trial of custom code shows it, and the hook makes none.
    needs_a_trial: bool
    marks: list


FAULTS = []


def stack_marks(make, when):
    """The markers on a case's function. A case that only some versions have is looked for on each."""
    marks = list(getattr(make, 'pytestmark', ()))
    return marks if when is None else [*marks, pytest.mark.each_version]


def cases(faults, quick_per_code=None):
    """Gives a test each of these faults as ``fault``. Past ``quick_per_code``, the faults of a code are slow."""
    seen, params = collections.Counter(), []
    for fault in faults:
        seen[fault.code] += 1
        is_slow = quick_per_code and seen[fault.code] > quick_per_code and not fault.marks
        params.append(pytest.param(fault, id=fault.name, marks=[pytest.mark.slow] if is_slow else fault.marks))
    return pytest.mark.parametrize('fault', params)


def fault(code, names, fix='', when=None, severity='error', before_hooks=False, needs_a_trial=False):
    def add(make):
        if when is None or when:
            marks = stack_marks(make, when)
            FAULTS.append(Fault(make.__name__, make, code, names, fix, severity, before_hooks, needs_a_trial, marks))
        return make

    return add
