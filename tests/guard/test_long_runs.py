"""100,000 bad batches under on_error='warn'."""

import dataclasses
import logging
import tracemalloc

import numpy as np

from mmseg_guard.core.dataset import Pair
from mmseg_guard.guard.guard import Guard
from mmseg_guard.hook import GuardHook
from mmseg_guard.openmmlab.config import load_config
from mmseg_guard.openmmlab.label_maps import BatchLabels
from mmseg_guard.openmmlab.read.run import read_config


def test_the_log_stays_short_and_memory_stays_flat(project, caplog):
    config = load_config(project.write())
    guard = Guard(GuardHook(scan=None, on_error='warn').settings, 'work', logging.getLogger('long run'))
    guard.start(None, lambda report: dataclasses.replace(read_config(config, report), batches_checked=True))
    labels = np.full((1, 8, 8), 7)

    def iterate(start, stop):
        for index in range(start, stop):
            guard.check_samples([BatchLabels(labels, Pair(f'{index}.png'))], 'train')
            guard.check_loss(float('nan'), index)

    iterate(0, 80_000)
    tracemalloc.start()
    iterate(80_000, 100_000)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 50_000
    assert 'mmseg_guard: 100,000 batches with bad labels so far' in caplog.messages
    assert len(caplog.messages) < 20
    assert len(project.saved_report()['findings']) == 6
