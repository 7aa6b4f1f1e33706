"""Random layouts give the truth or a refusal, and the truth once a printed command is pasted.

Here `init` stops once it has the pairs, classes and splits, so no mmseg is needed. tests/init/test_loaded_pairs.py
takes other seeds through the planner and mmseg's loader. To count other seeds: INIT_SEEDS=1000:2000 pytest -s FILE
"""

import collections
import functools
import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.data.scan import scan_files
from mmseg_guard.init import run
from mmseg_guard.init.prepare import Preparer
from tests.harness.true_dataset import Loaded
from tests.init.random_layouts import RandomDataset, answers_needed, seeds

# Rare combinations: a scene called `target`, two folders of photos, and lists beside a second mask or other images.
HARD_SEEDS = (700145, 700376, 700742, 700825, 700875, 800075, 800197, 800251, 800571, 800663, 800961, 800980)


def as_loaded(prepared):
    """Each path is put together as mmseg does it, and each stored value becomes what the class file says."""
    meaning = np.arange(256)
    for answer in prepared.classes.stated.values:
        meaning[answer.value] = 255 if answer.target == 'ignore' else answer.target
    labels = {}
    for split, folders in prepared.folders.items():
        labels[split.value] = {}
        for name in folders.names:
            with Image.open(os.path.join(folders.mask_folder, name + folders.mask_suffix)) as mask:
                labels[split.value][os.path.join(folders.image_folder, name + folders.image_suffix)] = meaning[mask]
    return Loaded(tuple(prepared.classes.names), labels)


def assert_each_picture_is_accounted_for(prepared, root):
    used = {
        prepared.sources.get(path, path) for part in prepared.samples.values() for item in part for path in item[:2]
    }
    pictures = {str(path) for path in root.rglob('*') if path.suffix in ('.png', '.jpg', '.bmp')}
    merged = {path for path in pictures if path.endswith('_1.png') and 'masks=merged' in sys.argv}
    assert pictures - merged <= used | set(prepared.left_out) and not used & set(prepared.left_out)


def test_random_layouts_give_the_truth_or_ask(tmp_path, monkeypatch):
    pytest.importorskip('pycocotools')
    monkeypatch.chdir(tmp_path)
    root, results = tmp_path.joinpath('data').relative_to(tmp_path), []

    def stop_when_prepared(download, *_):
        shutil.rmtree('staging', ignore_errors=True)
        scan = functools.partial(scan_files, jobs=1, use_cache=False)
        prepared = Preparer(os.path.abspath('staging'), scan, lambda items, *_: items).prepare(download)
        assert_each_picture_is_accounted_for(prepared, root)
        results[:] = [as_loaded(prepared)]
        sys.exit(0)

    monkeypatch.setattr(run, 'start', stop_when_prepared)
    counts, faults = collections.Counter(), []
    for seed in seeds([*range(60), *HARD_SEEDS]):
        shutil.rmtree(root, ignore_errors=True)
        try:
            counts[answers_needed(RandomDataset(seed).write(root), lambda: results[0])] += 1
        except AssertionError as fault:
            faults.append(f'seed {seed}: {fault}')
    print(f'seeds by the commands pasted: {sorted(counts.items())}; faults: {len(faults)}')
    assert not faults, '\n\n'.join(faults)
    assert counts[0] > sum(counts.values()) / 3 and counts[1]
