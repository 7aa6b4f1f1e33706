"""The config sets a variable, such as `train_pipeline`, `data_root` or `optimizer`, that nothing follows.

## What goes wrong

A base config copies its variables into its loaders when it is read. A child config that sets the variable again changes
nothing: the loaders keep the base's value. So the edit seems to have no effect, and the same error comes back.

## How it is detected

The value of `train_pipeline`, `val_pipeline`, `test_pipeline`, `data_root` or `metainfo` is not in any dataset.
A variable that only a base sets is not reported where a later file gives the loaders values of its own.
Published configs have such leftovers too, so this warning is shown only beside an error, or where the unused pipeline
has a step of mmseg_guard.

In 1.x, `optimizer` is reported where a child config sets it, and `optim_wrapper` still has the base's values.

## How to fix it

Set the key that the loader reads, as the help shows. In mmseg 1.x, for example:
`train_dataloader = dict(dataset=dict(pipeline=train_pipeline))`.
"""

from __future__ import annotations

import ast
import itertools
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.config_files import ConfigFile, config_files
from mmseg_guard.core.config_tree import ConfigTree, type_name, walk_config
from mmseg_guard.core.dataset import TEST, TRAIN, VAL
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.report import Report
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.relabel.dataset import OUR_STEPS
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.remedies import all_of, set_value

CODE = 'unused-variable'
# By variable: the dataset's argument that it is meant for, and the splits.
_VARIABLES = {
    'train_pipeline': ('pipeline', (TRAIN,)),
    'val_pipeline': ('pipeline', (VAL,)),
    'test_pipeline': ('pipeline', (VAL, TEST)),
    'data_root': ('data_root', (TRAIN, VAL, TEST)),
    'metainfo': ('metainfo', (TRAIN, VAL, TEST)),
}
_WITH_OUR_STEP = 'our-step'
_OPTIMIZER, _OPTIMIZER_IN_USE = 'optimizer', 'optim_wrapper.optimizer'


def _is_used(value: Any, settings: Any) -> bool:
    """Whether the value stands anywhere in the settings. A folder counts as used by a path inside it."""
    for _, item in walk_config(settings):
        if item == value:
            return True
        if isinstance(value, str) and isinstance(item, str) and item.startswith(value.rstrip('/') + '/'):
            return True
    return False


def _is_replaced(variable: str, argument: str, keys: Sequence[str], config: Any) -> bool:
    """Whether a file that comes after the last one with this variable spells the loaders' argument itself."""
    loaders = {key.partition('.')[0] for key in keys}
    files = config_files(config)
    later = list(itertools.takewhile(lambda file: variable not in dict(file.assignments()), reversed(files)))
    if len(later) == len(files):
        return False
    return any(argument in file.text and not loaders.isdisjoint(dict(file.assignments())) for file in later)


def _serves_inference(pipeline: Any, in_use: Sequence[Any]) -> bool:
    """Whether it is a loader's pipeline without our steps, as inference needs it where we are not installed."""
    return any(list(pipeline) == [step for step in steps or () if type_name(step) not in OUR_STEPS] for steps in in_use)


def _assignments(paths: Sequence[Sequence[str]], variable: str) -> dict[str, str]:
    """For each first name of these key paths: the nested dicts, as text, that put ``variable`` at their ends."""
    values = {}
    for name in dict.fromkeys(path[0] for path in paths):
        rests = [path[1:] for path in paths if path[0] == name]
        if rests[0]:
            arguments = (f'{inner}={value}' for inner, value in _assignments(rests, variable).items())
            values[name] = f'dict({", ".join(arguments)})'
        else:
            values[name] = variable
    return values


def _advice(keys: Sequence[str], variable: str) -> str:
    paths = [key.split('.') for key in keys]
    if any(name.isdigit() for path in paths for name in path):
        return f'set {listing(keys)} to {variable}; a child config must spell that whole list again'
    lines = [f'  {name} = {value}' for name, value in _assignments(paths, variable).items()]
    return '\n'.join([f'pass it on to {listing(keys)}, below the variable:', *lines])


@check(MeasuredRun, 'variables that the loaders do not follow', needs=Needs.CONFIG)
def find_unused_variables(run: MeasuredRun) -> Iterator[Finding]:
    config = ConfigTree.of(run.spec.config)
    others = {name: value for name, value in config.settings.items() if name not in _VARIABLES}
    for variable, (argument, splits) in _VARIABLES.items():
        value = config.settings.get(variable)
        keys = list(dict.fromkeys(f'{one.key}.{argument}' for one in run.spec.datasets if one.split in splits))
        if not value or not keys or _is_used(value, others) or _is_replaced(variable, argument, keys, run.spec.config):
            continue
        if variable == 'test_pipeline' and _serves_inference(value, [config.get(key) for key in keys]):
            continue
        is_ours = argument == 'pipeline' and any(part.name in OUR_STEPS for part in config.parts(variable))
        in_use = f', which is {config.get(keys[0])!r}' if argument == 'data_root' else ''
        yield Finding(
            CODE,
            WARNING,
            f'the variable {variable} has no effect',
            _advice(keys, variable),
            config_keys=(variable, *keys),
            found=f'no loader uses it; mmseg reads {keys[0]}{in_use}',
            effect='a change to the variable does not change the run',
            cause=f'{_WITH_OUR_STEP}:{variable}' if is_ours else variable,
        )


def _gives_the_wrapper_an_optimizer(file: ConfigFile) -> bool:
    return any(name == 'optim_wrapper' and 'optimizer' in ast.dump(value) for name, value in file.assignments())


@check(MeasuredRun, 'an optimizer that nothing reads', needs=Needs.CONFIG)
def find_unread_optimizer(run: MeasuredRun) -> Iterator[Finding]:
    """A base's own `optimizer` is left behind whenever a child replaces the wrapper. Only a later one is meant."""
    config = ConfigTree.of(run.spec.config)
    written, used = config.get(_OPTIMIZER), config.get(_OPTIMIZER_IN_USE)
    if (
        not (isinstance(written, Mapping) and isinstance(used, Mapping))
        or _OPTIMIZER in run.spec.framework.spelling.roots
    ):
        return
    files = config_files(run.spec.config)
    later = list(itertools.takewhile(lambda file: not _gives_the_wrapper_an_optimizer(file), reversed(files)))
    is_meant = len(later) < len(files) and any(name == _OPTIMIZER for file in later for name, _ in file.assignments())
    unread = {name: value for name, value in written.items() if used.get(name) != value}
    if not (is_meant and unread):
        return
    changes = [set_value(f'{_OPTIMIZER_IN_USE}.{name}', value) for name, value in unread.items()]
    if 'type' in unread:
        changes = [set_value(_OPTIMIZER_IN_USE, dict(written))]
    remedy = all_of(changes, 'use that optimizer', safe=False)
    name = next(iter(unread))
    yield Finding(
        CODE,
        WARNING,
        f'the variable {_OPTIMIZER} has no effect',
        remedy.words,
        config_keys=(_OPTIMIZER, _OPTIMIZER_IN_USE),
        found=f'its {name} is {unread[name]!r}; mmseg reads {_OPTIMIZER_IN_USE}, where it is {used.get(name)!r}',
        effect="the run trains with the base's optimizer",
        fix=remedy.fix,
        cause=_OPTIMIZER,
    )


def is_worth_saying(finding: Finding, report: Report) -> bool:
    """Good configs have unused variables too. One is told only beside an error, or if it was surely meant."""
    return finding.code != CODE or bool(report.errors) or finding.cause.startswith((_WITH_OUR_STEP, _OPTIMIZER))
