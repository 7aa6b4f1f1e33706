"""Measures a cached start: on a slow disk, and in the hook on 100,000 pairs.

    python tools/benchmark_start.py           # 1,000 pairs, with 5 ms added to every stat
    python tools/benchmark_start.py --hook    # needs mmseg 1.x, and 1 GB in the temporary folder

Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from benchmark_scan import CLASSES, REPO, scene
from PIL import Image

from mmseg_guard.checks.folder import MaskFolder, check_folder
from mmseg_guard.checks.options import Options
from mmseg_guard.data import stamps

SLOW_PAIRS, STAT_SECONDS, OVERLAP_TARGET = 1000, 0.005, 8.0
HOOK_PAIRS, VALIDATION_PAIRS, HOOK_TARGET = 100_000, 100, 1.0
SIDE, DISTINCT, ROUNDS = 64, 2000, 3


def write_pairs(root: Path, total: int, first_seed: int = 0) -> None:
    random, files = np.random.RandomState(first_seed), []
    colours = random.randint(0, 256, (256, 3)).astype(np.uint8)
    for seed in range(first_seed, first_seed + min(total, DISTINCT)):
        mask, photo = scene(seed, (SIDE, SIDE), 8), io.BytesIO()
        Image.fromarray(colours[np.asarray(Image.open(io.BytesIO(mask)))]).save(photo, 'JPEG')
        files.append((photo.getvalue(), mask))
    for side, (folder, suffix) in enumerate((('img', 'jpg'), ('ann', 'png'))):
        (root / folder).mkdir(parents=True)
        for index in range(total):
            (root / folder / f'{index:06}.{suffix}').write_bytes(files[index % len(files)][side])


def measure_slow_disk(root: Path) -> bool:
    write_pairs(root, SLOW_PAIRS)
    real_stat = os.stat

    def slow_stat(path: Any, **options: Any) -> os.stat_result:
        time.sleep(STAT_SECONDS if str(path).startswith(str(root)) else 0)
        return real_stat(path, **options)

    def seconds() -> float:
        start = time.perf_counter()
        report = check_folder(MaskFolder(str(root / 'ann'), CLASSES, str(root / 'img')), Options())
        if report.errors or report.crashed or report.splits[0].masks != SLOW_PAIRS:
            sys.exit(f'the scan went wrong: {report.to_dict()}')
        return time.perf_counter() - start

    seconds()
    with mock.patch('os.stat', slow_stat):
        overlapped = statistics.median(seconds() for _ in range(ROUNDS))
        with mock.patch.object(stamps, '_SLOW_SECONDS', float('inf')):
            serial = seconds()
    print(f'a cached scan of {SLOW_PAIRS:,} pairs at {STAT_SECONDS * 1000:.0f} ms a stat, by the clock')
    print(f'serial {serial:.2f} s, overlapped {overlapped:.2f} s: {serial / overlapped:.1f} times as fast')
    return serial / overlapped >= OVERLAP_TARGET


class _Started(BaseException):
    """Ends a run. It is no Exception, so the hook does not spend time on explaining it."""


def start_training(root: Path, guarded: bool) -> float:
    """Processor seconds, children included, from a loaded config to the end of the first iteration."""
    from mmengine import Config
    from mmengine.hooks import Hook
    from mmengine.runner import Runner

    class StopAfterOneIteration(Hook):
        def after_train_iter(self, *arguments: Any, **keywords: Any) -> None:
            raise _Started

    config = Config.fromfile(REPO / 'configs/_base_/cracks_mmseg1.py')
    config.merge_from_dict({'work_dir': str(root / 'work'), 'log_level': 'ERROR', 'train_cfg.max_iters': 100})
    config.update(test_cfg=None, test_dataloader=None, test_evaluator=None)
    config.default_hooks.checkpoint = None
    for head in filter(None, (config.model.decode_head, config.model.get('auxiliary_head'))):
        head.num_classes = CLASSES
    for split in ('train', 'val'):
        config[f'{split}_dataloader'].update(num_workers=0, persistent_workers=False)
        config[f'{split}_dataloader'].dataset.update(
            data_root=str(root / split),
            data_prefix=dict(img_path='img', seg_map_path='ann'),
            img_suffix='.jpg',
            metainfo=dict(classes=[f'class {label}' for label in range(CLASSES)]),
        )
    config.custom_hooks = [dict(type='SegGuardHook')] if guarded else []
    before = sum(os.times()[:4])
    runner = Runner.from_cfg(config)
    runner.register_hook(StopAfterOneIteration(), priority='LOWEST')
    with contextlib.suppress(_Started):
        runner.train()
    return sum(os.times()[:4]) - before


def measure_hook(root: Path) -> bool:
    import mmseg.models  # noqa: F401
    import torch._dynamo  # noqa: F401

    if not (root / 'train').exists():
        write_pairs(root / 'train', HOOK_PAIRS)
        write_pairs(root / 'val', VALIDATION_PAIRS, DISTINCT)

    def seconds(guarded: bool) -> float:
        # In a fork, so that no round finds what an earlier one has loaded.
        with ProcessPoolExecutor(1, multiprocessing.get_context('fork')) as child:
            return child.submit(start_training, root, guarded).result()

    cold = seconds(True)
    stock, cached = map(statistics.median, zip(*((seconds(False), seconds(True)) for _ in range(ROUNDS))))
    print(f'the start of training on {HOOK_PAIRS:,} pairs, in processor seconds, without the imports')
    print(f'stock {stock:.2f}, with the hook {cached:.2f} cached and {cold:.1f} cold')
    print(f"cached, the hook adds {(cached - stock) / stock:.2f} times stock's start")
    return cached - stock <= HOOK_TARGET * stock


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('--hook', action='store_true', help="measure the hook's start against stock's")
    measure = measure_hook if parser.parse_args().hook else measure_slow_disk
    with tempfile.TemporaryDirectory() as scratch:
        os.environ['MMSEG_GUARD_CACHE'] = os.path.join(scratch, 'cache')
        met = measure(Path(scratch) / 'data')
    print('the target was met' if met else 'the target was missed')
    return int(not met)


if __name__ == '__main__':
    sys.exit(main())
