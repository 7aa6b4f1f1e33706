"""A `type` is the name of a variable, in quotes.

## What goes wrong

`type='dataset_type'` asks for a class that is called dataset_type. What was meant is `type=dataset_type`, the value of
the variable.

## How it is detected

No class has that name, and the config has a variable of that name.

## How to fix it

Remove the quotes, or write the name of the class.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import set_value

NOT_REGISTERED = r'([\w.]+) is not in the ([\w:]+(?: \w+)?) registry'


@explains(NOT_REGISTERED, rank=40)
def type_is_a_variable(run: FailedRun, match: Match[str]) -> Cause | None:
    name = match[1]
    value = run.config.settings.get(name)
    message = f"type='{name}' is the name of a variable, not of a class"
    advice = f'write type={name}, with no quotes'
    keys = [f'{part.key}.type' for part in run.parts() if part.name == name]
    if isinstance(value, str) and keys:
        return Cause(message, [set_value(key, value) for key in keys], f'or {advice}', keys, safe=True)
    if isinstance(value, str) or name.endswith('_type'):
        return Cause(message, advice=advice, keys=keys)
    return None
