"""On several GPUs, some of the model's parameters take no part in the loss.

## What goes wrong

Distributed training waits for a gradient for every parameter. A layer that is built and never used, such as a
backbone's classifier, never gets one. The second iteration stops with "Expected to have finished reduction".

## How it is detected

From that error. It needs a distributed run, so only the hook and `doctor` see it.

## How to fix it

Set `find_unused_parameters=True`, which costs a little time. Or remove or freeze the unused layers:
`TORCH_DISTRIBUTED_DEBUG=DETAIL` makes torch name them.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import set_value


@explains('Expected to have finished reduction in the prior iteration')
def reduction_never_finished(run: FailedRun, match: Match[str]) -> Cause:
    holder = 'model_wrapper_cfg.' if run.config.get('model_wrapper_cfg') else ''
    advice = 'or remove the unused layers; to see their names, run with TORCH_DISTRIBUTED_DEBUG=DETAIL'
    change = set_value(f'{holder}find_unused_parameters', True)
    return Cause("some of the model's parameters take no part in the loss", [change], advice, safe=True)
