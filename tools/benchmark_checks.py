"""What the per-sample checks cost, against np.unique and against the Cityscapes training pipeline. Needs mmseg 1.x."""

from __future__ import annotations

import logging
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import cv2
import mmseg
import numpy as np
import torch
from mmengine import Config, init_default_scope
from mmengine.dataset import Compose

from mmseg_guard import LabelCheck, SegGuardHook
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.model import Head
from mmseg_guard.core.run import RunSpec
from mmseg_guard.guard.guard import Guard
from mmseg_guard.openmmlab.framework import installed

NUM_CLASSES, SAMPLES, ROUNDS = 19, 16, 5


def street_scene(folder: Path, random: np.random.RandomState, index: int) -> dict[str, Any]:
    """A 2048x1024 pair with regions of every class, some void, and a photo that compresses as real ones do."""
    coarse = random.choice([*range(NUM_CLASSES), 255, 255], (16, 32)).astype(np.uint8)
    mask = cv2.resize(coarse, (2048, 1024), interpolation=cv2.INTER_NEAREST)
    photo = cv2.resize(random.randint(0, 250, (128, 256, 3), np.uint8), (2048, 1024)) + random.randint(
        0, 3, (1024, 2048, 3), np.uint8
    )
    paths = {'img_path': str(folder / f'{index}.png'), 'seg_map_path': str(folder / f'{index}_mask.png')}
    cv2.imwrite(paths['img_path'], photo)
    cv2.imwrite(paths['seg_map_path'], mask)
    return {**paths, 'reduce_zero_label': False}


def milliseconds(action: Callable[[Any], object], items: list[Any], rounds: int = ROUNDS) -> float:
    """CPU time per item: the median round, over items that together do not fit the nearest caches."""
    timings = []
    for _ in range(rounds):
        start = time.process_time()
        for item in items:
            action(item)
        timings.append((time.process_time() - start) * 1000 / len(items))
    return float(np.median(timings))


def main() -> None:
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    np.random.seed(0)
    init_default_scope('mmseg')
    steps = Config.fromfile(Path(mmseg.__file__).parent / '.mim/configs/_base_/datasets/cityscapes.py').train_pipeline
    pipeline, random = Compose(steps), np.random.RandomState(0)
    with tempfile.TemporaryDirectory() as folder:
        starts = [street_scene(Path(folder), random, index) for index in range(SAMPLES)]
        whole = milliseconds(lambda start: pipeline({**start, 'seg_fields': []}), starts, rounds=3)
        packed = [pipeline({**start, 'seg_fields': []})['data_samples'] for start in starts]
    wide = [sample.gt_sem_seg.data.numpy() for sample in packed]
    narrow = [labels[0].astype(np.uint8) for labels in wide]
    check = LabelCheck(NUM_CLASSES)
    guard = Guard(SegGuardHook(scan=None).settings, None, logging.getLogger('benchmark'))
    guard.start(None, lambda _: RunSpec(installed(), (Head('head', 'FCNHead', NUM_CLASSES, NUM_CLASSES, 255),)))
    image = np.zeros((*narrow[0].shape, 3), np.uint8)
    costs = {
        'LabelCheck (uint8)': (
            milliseconds(lambda labels: check({'img': image, 'gt_seg_map': labels, 'seg_fields': []}), narrow),
            milliseconds(np.unique, narrow),
        ),
        'batch check (int64)': (
            milliseconds(lambda sample: guard.check_batch({'data_samples': [sample]}, TRAIN), packed),
            milliseconds(np.unique, wide),
        ),
    }
    print(f'numpy {np.__version__}; labels of {narrow[0].shape}; the pipeline takes {whole:.1f} ms a sample')
    for name, (ours, unique) in costs.items():
        print(f'{name}: {ours:.3f} ms; np.unique {unique:.2f} ms; {unique / ours:.1f} times as fast')
    print(f'together: {sum(ours for ours, _ in costs.values()) / whole:.2%} of the pipeline')


if __name__ == '__main__':
    main()
