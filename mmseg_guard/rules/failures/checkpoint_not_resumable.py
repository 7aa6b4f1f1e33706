"""The run resumes from a checkpoint that it cannot go on from.

## What goes wrong

To resume, mmseg needs the iteration and the optimizer's state, from a run of the same model and optimizer. A published
checkpoint has only weights. A checkpoint of mmseg 0.x lacks things that 1.x needs.

## How it is detected

From a missing key or a different optimizer, while the runner resumes. `check` does not resume, so only the hook
and `doctor` see this.

## How to fix it

Load the weights and start a new run: use `load_from`, without `resume=True`, `resume_from` or `--resume`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import config_change, set_value

_RESUMING = r'runner\.py resume '


def _start_anew(run: FailedRun, message: str) -> Cause:
    resume_from = run.config.get('resume_from')
    if resume_from:
        changes = [set_value('resume_from', None), set_value('load_from', resume_from)]
    elif run.config.get('resume'):
        changes = [set_value('resume', False)]
    else:
        changes = [config_change('load_from', 'give the checkpoint as load_from')]
    advice = 'this takes only the weights; leave out --resume and --resume-from too'
    checkpoint = resume_from or run.config.get('load_from')
    return Cause(message, changes, advice, files=[checkpoint] if isinstance(checkpoint, str) else ())


@explains("^KeyError: '(meta|epoch|iter|message_hub|optimizer|param_schedulers)'", _RESUMING)
def state_is_missing(run: FailedRun, match: Match[str]) -> Cause:
    return _start_anew(run, f'the checkpoint has no {match[1]!r}, so a run cannot resume from it')


@explains('loaded state dict (?:contains a parameter group|has a different number of parameter groups)', _RESUMING)
def optimizer_differs(run: FailedRun, match: Match[str]) -> Cause:
    return _start_anew(run, 'the checkpoint is from another model or optimizer, so a run cannot resume from it')
