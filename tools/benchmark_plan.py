"""What the checks of the plan add to the start of PSPNet-R50, with loaded weights and 160,000 iterations (mmseg 1.x).

Times are processor seconds on one thread, from the loaded config to just before the first iteration. The data is
generated. Validating first is left out, which makes the start shorter and the share larger. Exits 1 above the target.
"""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import mmseg
import torch
from generated_data import generate_data
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import MODELS
from mmseg.utils import register_all_modules

from mmseg_guard.checks import run as checks_run
from mmseg_guard.guard import file_watch
from mmseg_guard.guard.guard import Guard

CONFIG = Path(mmseg.__file__).parent / '.mim/configs/pspnet/pspnet_r50-d8_4xb4-160k_ade20k-512x512.py'
TARGET = 0.1
# All that the plan costs passes through these.
OURS = {
    'the files read': (file_watch, 'describe_file'),
    'the splits': (checks_run, 'judge_splits'),
    'the weights and the schedule': (Guard, '_judge_plan'),
}


class _Started(BaseException):
    """Ends the run."""


class _StopAtTheFirstBatch(Hook):
    def before_train_iter(self, *arguments: Any, **keywords: Any) -> None:
        raise _Started


def timed(owner: Any, name: str, spent: list[float]) -> Any:
    original = getattr(owner, name)

    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        before = time.process_time()
        result = original(*arguments, **keywords)
        spent.append(time.process_time() - before)
        return result

    return mock.patch.object(owner, name, wrapper)


def main() -> int:
    torch.set_num_threads(1)
    register_all_modules()
    config = Config.fromfile(CONFIG)
    generate_data(config)
    torch.save(MODELS.build(config.model.backbone).state_dict(), 'backbone.pth')
    config.model.pretrained = 'backbone.pth'
    config.update(work_dir='work', log_level='ERROR', custom_hooks=[dict(type='SegGuardHook', validate_first=False)])
    for loader in (config.train_dataloader, config.val_dataloader):
        loader.update(num_workers=0, persistent_workers=False)
    spent: dict[str, list[float]] = {what: [] for what in OURS}
    before = sum(os.times()[:4])
    with contextlib.ExitStack() as stack:
        for what, (owner, name) in OURS.items():
            stack.enter_context(timed(owner, name, spent[what]))
        stack.enter_context(contextlib.suppress(_Started))
        runner = Runner.from_cfg(config)
        runner.register_hook(_StopAtTheFirstBatch())
        runner.train()
    whole, plan = sum(os.times()[:4]) - before, sum(map(sum, spent.values()))
    if not all(spent.values()):
        sys.exit(f'a check did not run: {spent}')
    for what, seconds in spent.items():
        print(f'{what}: {sum(seconds):.2f} s')
    print(f'the plan adds {plan:.2f} s to a start of {whole - plan:.1f} s: {plan / (whole - plan):.1%}')
    return int(plan > TARGET * (whole - plan))


if __name__ == '__main__':
    with tempfile.TemporaryDirectory() as folder:
        os.environ['MMSEG_GUARD_CACHE'] = os.path.join(folder, 'cache')
        os.chdir(folder)
        status = main()
        os.chdir(os.path.dirname(folder))
    sys.exit(status)
