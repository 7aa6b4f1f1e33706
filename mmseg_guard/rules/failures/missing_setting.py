"""The config lacks a setting that the run needs.

## What goes wrong

A class has a required argument that the config does not give. Or a whole setting is missing: the model's `test_cfg`,
its `data_preprocessor` (1.x), or one of the three settings that make up validation (1.x). Without `test_cfg` the run
stops only at its first validation.

## How it is detected

From the error, which names the argument, or from the place where it is raised.

## How to fix it

Add the setting. To train without validation in 1.x, set `val_dataloader`, `val_cfg` and `val_evaluator` all to None.
"""

from __future__ import annotations

import re
from typing import Any, Mapping, Match

from mmseg_guard.common.wording import listing
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.batch_sizes import USUAL_DIVISOR, training_size
from mmseg_guard.rules.shared.remedies import config_change, set_value

# What tools/train.py of mmseg 0.x sets, and a notebook or a custom script forgets.
_SET_BY_THE_SCRIPT = {'device': "cfg.device = 'cuda'", 'seed': 'cfg.seed = 0', 'gpu_ids': 'cfg.gpu_ids = [0]'}
_DEFAULTS: Mapping[str, Any] = {
    'val_cfg': {'type': 'ValLoop'},
    'test_cfg': {'type': 'TestLoop'},
    'val_evaluator': {'type': 'IoUMetric'},
    'test_evaluator': {'type': 'IoUMetric'},
}


@explains(
    r'(?:(\w+)(?:\.|: ))?__init__\(\) missing \d+ required (?:positional|keyword-only) arguments?: '
    r"((?:'\w+'(?:, and |, | and )?)+)"
)
def argument_is_missing(run: FailedRun, match: Match[str]) -> Cause:
    names = re.findall(r"'(\w+)'", match[2])
    named = [part for part in run.parts() if part.name == match[1] and names[0] not in part.arguments]
    part = named[0] if named else run.config.part(run.key)
    class_name, keys = match[1] or 'a class', []
    if part:
        class_name, keys = part.name, [f'{part.key}.{name}' for name in names]
    message = f'{class_name} needs the argument {listing(names)}'
    return Cause(message, advice=f'add {listing(keys or names)} to the config', keys=keys)


@explains(r'must contain the key \\?"type\\?", but got (.{0,80})')
def type_is_missing(run: FailedRun, match: Match[str]) -> Cause:
    advice = f"add type='...' to the dict that starts with {match[1].partition(',')[0]}"
    advice += '\nif it only changes a base config: check that the base has this key, and remove any _delete_=True'
    return Cause('a dict of the config has no type', advice=advice)


@explains(r'(\w+), (\w+),? and (\w+) should be either all None or not None')
def loop_is_incomplete(run: FailedRun, match: Match[str]) -> Cause:
    names = match.groups()
    message = f'{listing(names)} must be given together'
    missing = [name for name in names if run.config and run.config.get(name) is None]
    missing = missing or [name for name in names if f'{name}=None' in run.failure.text]
    if not missing:
        return Cause(message, advice=f'give all of {listing(names)}, or set all to None', keys=names)
    return Cause(message, list(map(_add, missing)), f'or set {listing(names)} all to None')


def _add(name: str) -> Remedy:
    if name in _DEFAULTS:
        return set_value(name, _DEFAULTS[name])
    return config_change(name, f'add {name}')


@explains("'NoneType' object has no attribute '(?:get|mode)'", r' inference assert self\.test_cfg')
def no_test_mode(run: FailedRun, match: Match[str]) -> Cause:
    return Cause('the model has no test_cfg', [set_value('model.test_cfg', {'mode': 'whole'})], safe=True)


@explains(
    r"'list' object has no attribute '(?:shape|size|dim)'|invalid combination of arguments - got \(list"
    '|must be Tensor, not list|ByteTensor|unsigned char',
    ' _run_forward ',
)
def no_preprocessor(run: FailedRun, match: Match[str]) -> Cause | None:
    if not run.config or not run.preprocessor or run.config.get(run.preprocessor):
        return None
    preprocessor: dict[str, Any] = {
        'type': 'SegDataPreProcessor',
        'mean': [123.675, 116.28, 103.53],
        'std': [58.395, 57.12, 57.375],
        'bgr_to_rgb': True,
    }
    crop = training_size(run)
    if crop:
        preprocessor['size'] = crop
    else:
        preprocessor['size_divisor'] = USUAL_DIVISOR
    reason = 'it makes one tensor of floats from the images of a batch'
    return Cause('the model has no data_preprocessor', [set_value(run.preprocessor, preprocessor)], reason=reason)


@explains(
    r"'Config(?:Dict)?' object has no attribute '(\w+)'", r'/(?:apis|tools)/(?:train|test)\.py \w+ .*cfg\.', rank=70
)
def script_reads_it(run: FailedRun, match: Match[str]) -> Cause | None:
    name = match[1]
    if not run.passes(rf'cfg\.{name}\b'):
        return None
    if name in _SET_BY_THE_SCRIPT:
        advice = f'before training, write {_SET_BY_THE_SCRIPT[name]}; tools/train.py does so itself'
    else:
        advice = f'add {name} to the config'
    return Cause(f'the config has no {name}', advice=advice, keys=[name])


@explains("has no attribute 'pipeline'", r'val_dataset\.pipeline = cfg\.data\.train\.pipeline')
def validation_loss_on_a_wrapper(run: FailedRun, match: Match[str]) -> Cause:
    reason = "for 'val' in workflow, the script copies data.train.pipeline; validation scores do not need that"
    return Cause('data.train is a wrapper, and has no pipeline', [set_value('workflow', [('train', 1)])], reason=reason)
