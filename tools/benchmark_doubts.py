"""How many spoilt masks we rank in the top tenth, beside cleanlab on the same predictions (mmseg 1.x).

It needs `pip install cleanlab`, and in --work-dir the model of benchmark_learning.py or benchmark_watching.py. In each
trial, a tenth of the masks are spoilt in turn: a class is dropped, two are swapped, or all outlines are shifted by 4%
of the shorter side. cleanlab knows no ignored pixels, so for it they are given the predicted class. Exits 1 if cleanlab
finds more.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
import tracemalloc
from pathlib import Path
from typing import Callable

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import small_runs
import torch
from cleanlab.segmentation.rank import get_label_quality_scores
from mmengine import Config
from mmengine.runner import Runner

import mmseg_guard  # noqa: F401
from mmseg_guard.core.dataset import Pair
from mmseg_guard.guard.tally import Predicted, Tally, chances_on_the_grid

TRIALS, IGNORED = 10, 255
KINDS = ('dropped', 'swapped', 'shifted')
# A class that covers less of a mask is not spoilt.
LEAST_SHARE, SHIFT = 0.01, 0.04


def predict(options: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    """The labels and the probabilities of the whole split."""
    settings = small_runs.settings(options, 'doubts')
    trained = os.path.join(options.work_dir, 'seed0', f'iter_{options.iterations}.pth')
    settings.update(val_dataloader=small_runs.loader(options, options.split), custom_hooks=[], log_level='ERROR')
    runner = Runner.from_cfg(Config(settings))
    runner.load_checkpoint(trained)
    with torch.no_grad():
        outputs = [runner.model.eval().val_step(batch)[0] for batch in runner.val_dataloader]
    labels = np.stack([output.gt_sem_seg.data[0].numpy().astype(np.int16) for output in outputs])
    return labels, np.stack([output.seg_logits.data.softmax(0).numpy() for output in outputs])


def spoilt(labels: np.ndarray, kind: str, dice: np.random.RandomState) -> np.ndarray:
    pixels = np.bincount(labels[labels != IGNORED])
    commonest, present = pixels.argmax(), np.flatnonzero(pixels >= LEAST_SHARE * labels.size)
    if kind == 'shifted' or len(present) < 2:
        axis = dice.randint(2)
        shift = dice.choice([-1, 1]) * round(SHIFT * min(labels.shape))
        return labels.take(np.arange(labels.shape[axis]) + shift, axis, mode='clip')
    if kind == 'dropped':
        return np.where(labels == dice.choice(present[present != commonest]), commonest, labels)
    first, second = dice.choice(present, 2, replace=False)
    return np.select([labels == first, labels == second], [second, first], labels)


def ours(labels: np.ndarray, predictions: np.ndarray, chances: np.ndarray) -> list[int]:
    """As the hook does it, the confusion matrix included."""
    tally = Tally()
    for index, (mask, prediction, chance) in enumerate(zip(labels, predictions, chances)):
        grid = chances_on_the_grid(torch.from_numpy(chance), are_logits=False)
        tally.add(Predicted(mask, prediction, len(chance), IGNORED, Pair(str(index)), grid))
    return [int(doubt.mask) for doubt in tally.doubts]


def cleanlab(labels: np.ndarray, predictions: np.ndarray, chances: np.ndarray) -> list[int]:
    scores, _ = get_label_quality_scores(np.where(labels == IGNORED, predictions, labels), chances, verbose=False)
    return np.argsort(scores).tolist()


def peak_megabytes(rank: Callable[..., list[int]], *arrays: np.ndarray) -> float:
    tracemalloc.start()
    rank(*arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    small_runs.add_arguments(parser)
    parser.add_argument('--split', default='val')
    options = parser.parse_args()
    true, chances = predict(options)
    predictions, tenth = chances.argmax(axis=1).astype(np.int16), len(true) // 10
    found = {rank: dict.fromkeys(KINDS, 0) for rank in (ours, cleanlab)}
    seconds = dict.fromkeys(found, 0.0)
    for trial in range(TRIALS):
        dice, labels = np.random.RandomState(trial), true.copy()
        chosen = dice.choice(len(true), tenth, replace=False).tolist()
        kind_of = {index: KINDS[(trial + place) % len(KINDS)] for place, index in enumerate(chosen)}
        for index, kind in kind_of.items():
            labels[index] = spoilt(true[index], kind, dice)
        for rank in found:
            before = time.process_time()
            worst = rank(labels, predictions, chances)[:tenth]
            seconds[rank] += (time.process_time() - before) / TRIALS
            for index in set(worst) & set(kind_of):
                found[rank][kind_of[index]] += 1
    print(f'{len(true)} masks; cleanlab also needs all probabilities at once: {chances.nbytes / 1e6:.0f} MB')
    for rank, kinds in found.items():
        memory = peak_megabytes(rank, true, predictions, chances)
        hits = f'{sum(kinds.values())} of {tenth * TRIALS} {kinds}'
        print(f'{rank.__name__}: {hits}, {seconds[rank]:.2f} s, {memory:.1f} MB')
    return int(sum(found[ours].values()) < sum(found[cleanlab].values()))


if __name__ == '__main__':
    sys.exit(main())
