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


@explains(NOT_REGISTERED, rank=45)
def no_default_scope(run: FailedRun, match: Match[str]) -> Cause | None:
    if (
        not match[2].startswith('mmengine::')
        or run.config.get('default_scope')
        or not (run.config or match[1] == 'EncoderDecoder')
    ):
        return None
    message = "the config has no default_scope, so mmseg's classes are not found"
    return Cause(message, [set_value('default_scope', 'mmseg')], safe=True)


@explains(NOT_REGISTERED, rank=55)
def name_is_unknown(run: FailedRun, match: Match[str]) -> Cause:
    scope, _, name = match[1].rpartition('.')
    keys = [f'{part.key}.type' for part in run.parts() if part.name == name]
    building = run.failure.building
    known = {other.lower(): other for other in (building.registered if building else ())}
    meant = difflib.get_close_matches(name.lower(), known, 1, 0.85)
    if scope:
        advice = f"install {scope}, and add '{scope}.models' to custom_imports['imports']"
    else:
        advice = (
            f'if {name} is your own class, mark it with register_module(), '
            f"and add its module to custom_imports['imports']\n"
            + (f'if not: did you mean {known[meant[0]]!r}?' if meant else 'if not, check its spelling')
        )
    return Cause(f'no class named {match[1]} is registered', advice=advice, keys=keys)


@explains("'NoneType' object has no attribute 'parent'", r'/registry\.py get ')
def package_is_not_imported(run: FailedRun, match: Match[str]) -> Cause:
    parts = [part for part in run.parts() if '.' in str(part.arguments['type'])]
    scope = str(parts[0].arguments['type']).partition('.')[0] if parts else 'PACKAGE'
    advice = f"install {scope}, and add '{scope}.models' to custom_imports['imports']"
    keys = [f'{part.key}.type' for part in parts]
    return Cause('the config names a class of a package that is not imported', advice=advice, keys=keys)
