"""A class of mmseg refuses a value that the config gives it.

## What goes wrong

The run stops while it is built. The error is often a bare `AssertionError` that names no setting. Common reasons are a
list where a tuple is needed, one number where two are needed, and a number in quotes.

## How it is detected

The error comes from the constructor of a class of mmseg, mmcv or mmengine, or of one of torch's optimizers, while a
registry builds it. Errors in your own classes are left to `run-fails`.

## How to fix it

Correct the value. The finding quotes the line that refused it.
"""

from __future__ import annotations

import re
from typing import Match

from mmseg_guard.common.wording import listing
from mmseg_guard.core.config_tree import ConfigPart
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains

# The names of the classes stand at the start of an error's text, within this length.
_CLASS_NAMES_LENGTH = 120
_BUILT_IN_CHECK = (
    r'/(?:mmseg/(?:models|datasets/(?:transforms|pipelines)|evaluation)|mmcv/(?:transforms|cnn)'
    r'|mmengine/optim|torch/optim)/\S+ (?:__init__|build_norm_layer) '
)


@explains('^(?:Assertion|Value|Type)Error', ' build_from_cfg | build_scheduler_from_cfg ', rank=90)
def constructor_refuses(run: FailedRun, match: Match[str]) -> Cause | None:
    last = [frame for frame in run.failure.frames if not frame.matches(r'/torch/nn/')][-1]
    if not last.matches(_BUILT_IN_CHECK):
        return None
    words = set(re.findall(r'\w+', f'{last.code} {run.failure.text}')) - {'type'}
    part = _refusing(run, words)
    keys = []
    if part:
        keys = [f'{part.key}.{name}' for name in part.arguments if name in words] or [part.key]
    advice = f'correct {listing(keys) or "the value in the config"}; "found" and "origin" show what is needed'
    message = f'{part.name if part else "a class"} refuses a value in the config'
    return Cause(message, advice=advice, keys=keys, reason=str(last))


def _refusing(run: FailedRun, words: set[str]) -> ConfigPart | None:
    """The part whose class raised. ``words`` are those of the error and of its line of code."""
    if run.failure.building:
        return run.config.part(run.key)
    # In a log, mmcv 1.x names the classes, outermost first. mmengine leaves only the names of arguments to go by.
    class_names = re.findall(r'(\w+):', run.failure.text[:_CLASS_NAMES_LENGTH])
    for name in reversed(class_names):
        for part in run.parts():
            if part.name == name:
                return part
    mentioned = [part for part in run.parts() if words & set(part.arguments)]
    return mentioned[0] if len(mentioned) == 1 else run.config.part(run.key)
