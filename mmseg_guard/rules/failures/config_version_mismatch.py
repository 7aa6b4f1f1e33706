"""The config, or a part of it, was written for the other major version of mmseg.

## What goes wrong

mmseg 1.x renamed many classes and arguments of 0.x. A config from an old tutorial or paper fails on 1.x, and a new one
fails on 0.x. The error names one class or argument, and not the version.

## How it is detected

The class or argument that failed is one that only the other version has. Or the config describes its data in the other
version's way: 0.x has `data`, and 1.x has `train_dataloader`.

## How to fix it

Start from a config that your mmseg ships, or install the version that the config was written for.
"""

from __future__ import annotations

from typing import Match, Sequence

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.failures.quoted_variable import NOT_REGISTERED
from mmseg_guard.rules.failures.unknown_argument import UNEXPECTED, holders


@explains(
    rf"{NOT_REGISTERED}|{UNEXPECTED}|'Config(?:Dict)?' object has no attribute|should be either all None", rank=10
)
def whole_config(run: FailedRun, match: Match[str]) -> Cause | None:
    names = run.names
    if run.config.get(names.mark) or not run.config.get(names.other.mark):
        return None
    return Cause(
        f'the config is for mmseg {names.other.name}, and this is mmseg {names.name}',
        advice=f'start from a config that mmseg {names.name} ships, or install mmseg {names.other.name}',
        keys=[names.other.mark],
    )


@explains(NOT_REGISTERED, rank=40)
def class_of_the_other_version(run: FailedRun, match: Match[str]) -> Cause | None:
    name = match[1]
    if name not in run.names.foreign_types:
        return None
    keys = [part.key for part in run.parts() if part.name == name]
    return _cause(run, name, run.names.foreign_types[name], keys)


@explains(UNEXPECTED, rank=40)
def argument_of_the_other_version(run: FailedRun, match: Match[str]) -> Cause | None:
    name = match[2]
    if name not in run.names.foreign_arguments:
        return None
    parts = holders(run, match[1], name)
    if any('dataset' in part.arguments or 'datasets' in part.arguments for part in parts):
        return None
    return _cause(run, name, run.names.foreign_arguments[name], [f'{part.key}.{name}' for part in parts])


def _cause(run: FailedRun, name: str, replacement: str, keys: Sequence[str]) -> Cause:
    names = run.names
    advice = f'use {replacement} in place of {name}; the configs that mmseg {names.name} ships show how'
    return Cause(f'{name} is from mmseg {names.other.name}, and this is mmseg {names.name}', advice=advice, keys=keys)
