"""What the hook says of healthy and of spoilt runs on one real dataset (mmseg 1.x). See small_runs.py for the data.

Three seeds are trained. The first model is then validated on masks with its two best classes swapped, and on masks
whose classes are all shifted by one. A last run has a rate of 1e-9. Exits 1 if any run gets other codes than it should.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any, Sequence

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import small_runs
from mmengine import Config
from mmengine.runner import Runner
from PIL import Image

import mmseg_guard  # noqa: F401

ABOUT_LEARNING = {'class-never-predicted', 'classes-swapped', 'not-learning', 'non-finite-loss'}
STALLED_ITERATIONS = 24


def run(settings: dict[str, Any], expected: Sequence[str]) -> tuple[bool, list[float]]:
    """Whether it gets the expected codes, and its last IoUs."""
    runner = Runner.from_cfg(Config({**settings, 'log_level': 'WARNING'}))
    runner.val() if settings.get('load_from') else runner.train()
    report = json.loads(Path(settings['work_dir'], 'mmseg_guard', 'report.json').read_text())
    codes = [finding['code'] for finding in report['findings']]
    scores = report['history']['scores'][-1]
    print(f'== {os.path.basename(settings["work_dir"])}: mIoU {100 * scores["mean_iou"]:.1f}, {codes}', flush=True)
    return [code for code in codes if code in ABOUT_LEARNING] == list(expected), scores['iou']


def renumbered(options: argparse.Namespace, name: str, new_labels: Sequence[int]) -> dict[str, Any]:
    folder = Path(options.work_dir, f'{name}_masks')
    folder.mkdir(exist_ok=True)
    table = np.array([*new_labels, *range(len(new_labels), 256)], np.uint8)
    for mask in Path(options.data, 'ann', 'val').iterdir():
        Image.fromarray(table[np.asarray(Image.open(mask))]).save(folder / mask.name)
    trained = os.path.join(options.work_dir, 'seed0', f'iter_{options.iterations}.pth')
    loader = small_runs.loader(options, 'val', str(folder))
    return {**small_runs.settings(options, name), 'val_dataloader': loader, 'load_from': trained}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    small_runs.add_arguments(parser)
    options = parser.parse_args()
    results = [run(small_runs.settings(options, f'seed{seed}', seed), []) for seed in range(3)]
    labels = list(range(options.classes))
    first, second = np.argsort(results[0][1])[-2:]
    swapped = [{first: second, second: first}.get(label, label) for label in labels]
    results.append(run(renumbered(options, 'swapped', swapped), ['classes-swapped']))
    results.append(run(renumbered(options, 'shifted', [*labels[1:], 0]), ['classes-swapped']))
    options.iterations = STALLED_ITERATIONS
    stalled = small_runs.settings(options, 'stalled')
    stalled.update(optim_wrapper=dict(optimizer=dict(type='AdamW', lr=1e-9)), param_scheduler=None)
    results.append(run(stalled, ['not-learning']))
    return int(not all(is_right for is_right, _ in results))


if __name__ == '__main__':
    sys.exit(main())
