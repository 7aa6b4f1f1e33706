"""The config gives a class an argument that it does not take.

## What goes wrong

A child config is merged into its base, key by key. If the child changes `type`, the old class's arguments stay: `times`
and `dataset` of a `RepeatDataset`, `momentum` of `SGD`, or `max_iters` beside `max_epochs`. The argument may also be
misspelt, or the class may set it itself.

## How it is detected

From "got an unexpected keyword argument" or "got multiple values", when a class of the config is built.

## How to fix it

If the argument comes from a base config, add `_delete_=True` to your dict, and write all its arguments there. The
base's arguments are then dropped. Otherwise, remove or correct the argument.
"""

from __future__ import annotations

import difflib
from typing import Match, Sequence

from mmseg_guard.core.config_tree import ConfigPart
from mmseg_guard.core.edits import Remedy, SetValue
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import config_change, remove_arguments, set_value

UNEXPECTED = r"(?:(\w+)(?:\.|: ))?__init__\(\) got an unexpected keyword argument '(\w+)'"
# How alike two names must be for one to be a misspelling of the other.
_LIKENESS = 0.8
_REPEAT_ARGUMENTS = ('times', 'dataset')
_WRAPPERS = ('RepeatDataset', 'ConcatDataset', 'MultiImageMixDataset', 'ClassBalancedDataset')
_WRAPPERS_TAKE = ('type', 'dataset', 'datasets', 'times', 'lazy_init', 'ignore_keys', 'oversample_thr')


def holders(run: FailedRun, class_name: str | None, argument: str) -> list[ConfigPart]:
    """The parts that were given this argument, and are of the class that refused it."""
    given = [part for part in run.parts() if argument in part.arguments]
    building = run.failure.building
    being_built = building.class_name if building else None
    for name in (being_built, class_name):
        named = [part for part in given if part.name == name]
        if named:
            return named
    # A log may name only the base class, or none.
    suspects = [part for part in given if _is_out_of_place(part, argument)] or given
    near = [part for part in suspects if part.key.startswith(run.key)] or suspects
    return [part for part in near if part.name == near[0].name]


def _is_out_of_place(part: ConfigPart, argument: str) -> bool:
    """A wrapper's argument in another class, or another argument in a wrapper."""
    if part.name in _WRAPPERS:
        return argument not in _REPEAT_ARGUMENTS
    return argument in _REPEAT_ARGUMENTS


@explains(UNEXPECTED, r' build_from_cfg |\.build\(', needs_frames=False, rank=55)
def argument_is_refused(run: FailedRun, match: Match[str]) -> Cause:
    class_name, argument = match.groups()
    parts = holders(run, class_name, argument)
    if parts:
        class_name = parts[0].name
    message = f'{class_name or "a class"} does not take the argument {argument}'
    meant = _meant(run, argument)
    if meant and parts and meant not in parts[0].arguments:
        return Cause(message, [_renamed(part, argument, meant) for part in parts])
    if argument == '_delete_':
        changes = [remove_arguments(part, [argument]) for part in parts]
        reason = '_delete_ is only understood where a base config has the same key'
        return Cause(message, changes, _by_hand(parts, argument), reason=reason, safe=True)
    changes = [remove_arguments(part, _refused(run, part, argument)) for part in parts]
    advice = '\n'.join(filter(None, (_by_hand(parts, argument), _if_inherited(parts))))
    if argument in _REPEAT_ARGUMENTS:
        reason = 'it belongs to RepeatDataset, which a base config likely uses here'
        return Cause(message, changes, advice, reason=reason, safe=True)
    return Cause(message, changes, advice)


def _meant(run: FailedRun, argument: str) -> str | None:
    """The argument of the class that this one may be a misspelling of."""
    building = run.failure.building
    if building is None:
        return None
    nearest = difflib.get_close_matches(argument, building.parameters, n=1, cutoff=_LIKENESS)
    return nearest[0] if nearest else None


def _by_hand(parts: Sequence[ConfigPart], argument: str) -> str:
    return '' if parts else f'remove {argument} from the config, or correct its spelling'


def _if_inherited(parts: Sequence[ConfigPart]) -> str:
    place = parts[0].key if parts else 'that dict'
    if any(name.isdigit() for name in place.split('.')):
        # A list is never merged with the list of a base config.
        return ''
    return f'if a base config sets it, add _delete_=True to {place} in your config, and write all its arguments there'


def _refused(run: FailedRun, part: ConfigPart, argument: str) -> list[str]:
    """Python names only the first argument that it refuses."""
    building = run.failure.building
    if building and building.parameters and argument not in building.parameters:
        others = [name for name in part.arguments if name not in (*building.parameters, 'type', '_scope_')]
    elif part.name in _WRAPPERS and part.name != 'MultiImageMixDataset':
        others = [name for name in part.arguments if name not in _WRAPPERS_TAKE]
    elif argument in _REPEAT_ARGUMENTS:
        others = [name for name in _REPEAT_ARGUMENTS if name in part.arguments]
    else:
        others = []
    return list(dict.fromkeys([argument, *others]))


def _renamed(part: ConfigPart, old: str, new: str) -> Remedy:
    arguments = {new if name == old else name: value for name, value in part.arguments.items()}
    return config_change(f'{part.key}.{old}', f'rename {old} to {new} in {part.key}', SetValue(part.key, arguments))


@explains(r"__init__\(\) got multiple values for keyword argument '(\w+)'")
def class_sets_it_itself(run: FailedRun, match: Match[str]) -> Cause:
    argument = match[1]
    parts = holders(run, None, argument)
    name = parts[0].name if parts else 'the class'
    advice = _by_hand(parts, argument) or f'or, to use your own value, make {argument} an argument of {name}.__init__'
    changes = [remove_arguments(part, [argument]) for part in parts]
    return Cause(f'{name} sets {argument} itself, so the config cannot', changes, advice)


@explains('Only one of `max_epochs` or `max_iters` can be set')
def epochs_and_iterations(run: FailedRun, match: Match[str]) -> Cause:
    runner = run.config.part('runner')
    other = 'max_epochs' if runner and runner.name.startswith('Iter') else 'max_iters'
    return Cause('the runner has both max_epochs and max_iters', [set_value(f'runner.{other}', None)], safe=True)
