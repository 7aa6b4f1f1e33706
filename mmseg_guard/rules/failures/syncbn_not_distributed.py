"""The model uses `SyncBN`, and the run is not distributed.

## What goes wrong

`SyncBN` shares its statistics between processes. mmseg's own `tools/train.py` turns it into `BN` for one process.
Notebooks, own scripts and older versions do not.

## How it is detected

From an error about the process group, or about the CPU, inside BatchNorm. With no traceback, the error alone is enough.

## How to fix it

Use `BN` in every `norm_cfg`. Changing the top-level variable `norm_cfg` in a child config is not enough. Or start the
run with `tools/dist_train.sh CONFIG 1`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import set_value


@explains('Default process group (?:is not|has not been) initialized', r'/batchnorm\.py ', needs_frames=False)
@explains('SyncBatchNorm expected input tensor to be on GPU|SyncBatchNorm is only supported within')
def no_process_group(run: FailedRun, match: Match[str]) -> Cause:
    changes = [set_value(f'{part.key}.type', 'BN') for part in run.config.parts('model') if part.name == 'SyncBN']
    advice = f'or start the run with tools/dist_train.sh {run.config_word} 1'
    if not changes:
        advice = f"use type='BN' in every norm_cfg inside model\n{advice}"
    return Cause('the model uses SyncBN, and the run is not distributed', changes, advice, safe=True)
