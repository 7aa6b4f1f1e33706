"""100,000 bad batches under on_error='warn'."""

import dataclasses
import logging
import tracemalloc

import numpy as np
import torch

from mmseg_guard.core.dataset import Pair
from mmseg_guard.guard.guard import Guard
from mmseg_guard.guard.loss_watch import Trainee
from mmseg_guard.hook import GuardHook
from mmseg_guard.openmmlab.config import load_config
from mmseg_guard.openmmlab.label_maps import BatchLabels
from mmseg_guard.openmmlab.read.run import read_config


def test_the_log_stays_short_and_memory_stays_flat(project, caplog):
    config = load_config(project.write())
    guard = Guard(GuardHook(scan=None, on_error='warn').settings, 'work', logging.getLogger('long run'))
    guard.start(None, lambda report: dataclasses.replace(read_config(config, report), batches_checked=True))
    guard.begin_training(lambda: Trainee(torch.nn.Linear(1, 1), False, ()), 0, 100_000)
    labels = np.full((1, 8, 8), 7)

    def iterate(start, stop):
        for index in range(start, stop):
            guard.check_samples([BatchLabels(labels, Pair(f'{index}.png'))], 'train')
            guard.check_loss({'loss_ce': 0.5, 'loss_extra': float('nan')}, index + 1)

    iterate(0, 80_000)
    tracemalloc.start()
    iterate(80_000, 100_000)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 50_000
    assert 'mmseg_guard: 100,000 batches with bad labels so far' in caplog.messages
    assert len(caplog.messages) < 20
    assert len(project.saved_report()['findings']) == 6
