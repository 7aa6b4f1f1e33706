"""The config names a class that is not registered.

## What goes wrong

mmseg builds each `type` from a registry. A class enters the registry when its module is imported. So the name is
misspelt, or nothing imports the module, or the class belongs to a package that is not installed. In 1.x, a config
without `default_scope` finds no class of mmseg at all.

## How it is detected

From "is not in the ... registry". In a live run, the name is also compared with the names that the registry has.

## How to fix it

Correct the name, or add the module to `custom_imports`. If you added the class to a copy of mmseg, make sure that
Python imports that copy: `python -c "import mmseg; print(mmseg.__file__)"`.
"""

from __future__ import annotations

import difflib
from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.failures.quoted_variable import NOT_REGISTERED
from mmseg_guard.rules.shared.remedies import set_value

# How alike two names must be for one to be a misspelling of the other. Many classes differ by only a few letters.
_LIKENESS = 0.85


@explains(NOT_REGISTERED, rank=45)
def no_default_scope(run: FailedRun, match: Match[str]) -> Cause | None:
    name, registry = match.groups()
    # Older releases of mmengine do not name the scope. mmcv's registry is 'models'.
    is_mmengines = registry.startswith('mmengine::') or (registry, name) == ('model', 'EncoderDecoder')
    if not is_mmengines or run.config.get('default_scope'):
        return None
    # Without the config, only a class that every mmseg has shows that the scope is at fault.
    if not run.config and name != 'EncoderDecoder':
        return None
    message = "the config has no default_scope, so mmseg's classes are not found"
    return Cause(message, [set_value('default_scope', 'mmseg')], safe=True)


@explains(NOT_REGISTERED, rank=55)
def name_is_unknown(run: FailedRun, match: Match[str]) -> Cause:
    scope, _, name = match[1].rpartition('.')
    keys = [f'{part.key}.type' for part in run.parts() if part.name == name]
    if scope:
        advice = _import_package(scope)
    else:
        advice = (
            f'if {name} is your own class, mark it with register_module(), '
            f"and add its module to custom_imports['imports']\n{_if_misspelt(run, name)}"
        )
    return Cause(f'no class named {match[1]} is registered', advice=advice, keys=keys)


def _import_package(scope: str) -> str:
    return f"install {scope}, and add '{scope}.models' to custom_imports['imports']"


def _if_misspelt(run: FailedRun, name: str) -> str:
    building = run.failure.building
    registered = building.registered if building else ()
    by_lower_case = {other.lower(): other for other in registered}
    meant = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=_LIKENESS)
    if meant:
        return f'if not: did you mean {by_lower_case[meant[0]]!r}?'
    return 'if not, check its spelling'


@explains("'NoneType' object has no attribute 'parent'", r'/registry\.py get ')
def package_is_not_imported(run: FailedRun, match: Match[str]) -> Cause:
    parts = [part for part in run.parts() if '.' in str(part.arguments['type'])]
    scope = str(parts[0].arguments['type']).partition('.')[0] if parts else 'PACKAGE'
    advice = _import_package(scope)
    keys = [f'{part.key}.type' for part in parts]
    return Cause('the config names a class of a package that is not imported', advice=advice, keys=keys)
