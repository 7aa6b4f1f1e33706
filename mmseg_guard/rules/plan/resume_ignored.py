"""The config asks to resume, and the run starts from zero.

## What goes wrong

| Setting | Why it does nothing |
|---|---|
| `resume=True` (1.x), `auto_resume=True` (0.x) | `tools/train.py` replaces it with the value of its own flag |
| `resume_from` or `auto_resume` in 1.x, `resume` in 0.x | It is a setting of the other version |

## How it is detected

The hook compares what the config's files say with what the runner does. `check` does not know your command, so it warns
of the setting itself.

## How to fix it

Take the setting out of the config, and give the flag: `--resume` in 1.x, `--resume-from FILE` or `--auto-resume` in
0.x. In 1.x, `load_from` names the checkpoint; without it, the latest one of the `work_dir` is taken.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import command_line
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.schedule import ResumeWish
from mmseg_guard.rules.catalog import check


def _advice(wish: ResumeWish) -> str:
    flags = wish.flag
    if wish.checkpoint and wish.flag == '--resume':
        flags = command_line(wish.flag, '--cfg-options', f'load_from={wish.checkpoint}')
    elif wish.checkpoint:
        flags = command_line(wish.flag, wish.checkpoint)
    return f'take {wish.key} out of the config, and add this to the command that trains:\n  {flags}'


@check(ResumeWish, 'that resuming resumes')
def find_ignored_wish(wish: ResumeWish) -> Iterator[Finding]:
    origin = f'tools/train.py replaces it, unless it is given {wish.flag}'
    if wish.is_unknown:
        origin = 'this version of mmseg does not read that setting'
    yield Finding(
        'resume-ignored',
        WARNING,
        'the run starts from zero' if wish.is_proven else f'the setting {wish.key} does not resume a run',
        _advice(wish),
        config_keys=(wish.key,),
        found=f'the config sets {wish.key}',
        origin=origin,
        effect='the schedule and the optimizer start anew, and old checkpoints of the same names are overwritten',
        cause=wish.key,
    )
