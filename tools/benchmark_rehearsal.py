"""What the rehearsal and validating first cost, on upstream's PSPNet-R50 Cityscapes config at full size (mmseg 1.x).

Times are processor seconds on one thread, children included, so a busy machine gives the same ratios.
"""

from __future__ import annotations

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import mmseg
import torch
from generated_data import generate_data
from mmengine import Config
from mmengine.runner import Runner
from mmseg.utils import register_all_modules

import mmseg_guard  # noqa: F401

ROOT = Path(__file__).resolve().parent.parent
CONFIG = Path(mmseg.__file__).parent / '.mim/configs/pspnet/pspnet_r50-d8_4xb2-40k_cityscapes-512x1024.py'


def seconds_of(work: Callable[[], Any]) -> float:
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def run_check() -> None:
    command = [sys.executable, '-m', 'mmseg_guard', 'check', str(CONFIG), '--format', 'json', '--no-cache']
    environment = {**os.environ, 'PYTHONPATH': str(ROOT), 'OMP_NUM_THREADS': '1'}
    report = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    for stage in ('training on', 'validation on'):
        if not any(line.startswith(stage) for line in report['checked']):
            sys.exit(f'the rehearsal did not finish: {report["skipped"]}')


def build_runner() -> Runner:
    config = Config.fromfile(CONFIG)
    config.update(work_dir='work', log_level='ERROR', custom_hooks=[dict(type='SegGuardHook')])
    config.model.pretrained = None
    for loader in (config.train_dataloader, config.val_dataloader):
        loader.update(num_workers=0, persistent_workers=False)
    runner = Runner.from_cfg(config)
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    return runner


def main() -> None:
    torch.set_num_threads(1)
    register_all_modules()
    generate_data(Config.fromfile(CONFIG))
    check = seconds_of(run_check)
    largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    print(f'check, with its imports: {check:.1f} s; its largest process held {largest:.2f} GB', flush=True)

    runner = build_runner()
    model, train_loop, val_loop = runner.model, runner.train_loop, runner.val_loop
    runner.call_hook('before_run')
    first = seconds_of(lambda: runner.call_hook('before_train'))

    def validate_one() -> None:
        batch = next(iter(val_loop.dataloader))
        with torch.no_grad():
            val_loop.evaluator.process(model.eval().val_step(batch), batch)

    validation = seconds_of(validate_one)
    iteration = seconds_of(lambda: model.train().train_step(next(train_loop.dataloader_iterator), runner.optim_wrapper))
    print(f'stock, without its start: {iteration:.1f} s for one iteration, {validation:.1f} s for one validation image')
    print(f'check is {(iteration + validation) / check:.1f} times as fast')
    print(f'validating first: {first:.1f} s, or {first / validation:.1f} validation batches')


if __name__ == '__main__':
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
        os.chdir(ROOT)
