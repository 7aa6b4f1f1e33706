"""Upstream's distributed training over NCCL, with nothing of ours but the two lines in the config."""

import re

import numpy as np
import pytest
import torch

from tests.gpu.outcomes import assert_all_was_checked, assert_no_crash, make_repeatable, weights
from tests.harness.learning import learnable, logged_ious, paint
from tests.harness.project import MAJOR, SIDE, stripes, with_stray
from tests.harness.runs import TOOLS, Finished, free_port, run_ranks
from tests.harness.support import run

pytestmark = pytest.mark.each_version
SEED = () if MAJOR else ('--seed', 0)


@pytest.fixture
def ranks(project, gpu):
    """How many there are: two, unless this machine has one real GPU."""
    project.set('env_cfg.dist_cfg.backend' if MAJOR else 'dist_params.backend', 'nccl')
    project.heads(norm_cfg=dict(type='SyncBN'))
    if not MAJOR:
        # Each worker would be spawned, and import mmseg anew.
        project.get('data').update(workers_per_gpu=0, persistent_workers=False)
    return 2 if gpu == 'simulated' else min(torch.cuda.device_count(), 2)


def dist_train(project, ranks):
    command = ('bash', TOOLS / 'dist_train.sh', project.write(), ranks, *SEED)
    finished = run(*command, cwd=project.root, PORT=free_port(), **project.environment)
    return Finished(finished.returncode, finished.stdout + finished.stderr)


def train(project, gpu, ranks):
    """The same ranks, forked where that is possible, which is much quicker."""
    if gpu == 'real':
        return dist_train(project, ranks)
    words = (project.write(), '--launcher', 'pytorch', *SEED)
    return run_ranks(ranks, TOOLS / 'train.py', *words, cwd=project.root, **project.environment)


def assert_the_ranks_worked_together(output, gpu):
    assert 'each rank checks alone' not in output
    if gpu == 'simulated':
        assert set(re.findall(r'rank (\d) sent an object for mmseg_guard', output)) == {'0', '1'}


def trained_weights(project, gpu, ranks, work_dir):
    project.config['work_dir'] = work_dir
    finished = train(project, gpu, ranks)
    assert finished.status == 0, finished.output
    return weights(project)


def test_a_clean_run_gives_stocks_weights(project, gpu, ranks):
    make_repeatable(project)
    finished = dist_train(project, ranks)
    assert finished.status == 0, finished.output
    assert_all_was_checked(project)
    assert_the_ranks_worked_together(finished.output, gpu)
    guarded = weights(project)
    project.unguarded()
    stock = trained_weights(project, gpu, ranks, 'stock')
    if gpu == 'real' and guarded != stock and trained_weights(project, gpu, ranks, 'again') != stock:
        pytest.skip('two stock runs differ on this device')
    assert guarded == stock


def assert_halted(project, finished):
    assert finished.status != 0
    assert 'error[label-out-of-range]' in finished.output, finished.output
    assert_no_crash(finished.output)
    errors = [finding for finding in project.saved_report()['findings'] if finding['severity'] == 'error']
    assert [error['files'] for error in errors] == [['data/ann/train/3.png']]
    assert project.saved_skips('crashed') == []


def test_one_bad_label_halts_the_job_at_the_start(project, gpu, ranks):
    project.save('ann/train/3.png', with_stray(stripes(3), 7))
    finished = dist_train(project, ranks)
    assert_halted(project, finished)
    assert 'data/ann/train/3.png' in finished.output.rpartition('Root Cause')[2]
    assert not re.search(r'Iter(\(train\))? \[', finished.output)
    assert_the_ranks_worked_together(finished.output, gpu)


@pytest.mark.every_stack
def test_with_no_scan_the_rank_that_meets_the_label_halts(project, gpu, ranks):
    project.hook(scan=None)
    project.iterations(20)
    project.save('ann/train/3.png', with_stray(stripes(3), 7))
    assert_halted(project, train(project, gpu, ranks))


def test_the_ranks_count_each_validation_pixel_once(project, gpu, ranks):
    """There are three images, so the sampler gives one of them to both ranks."""
    learnable(project, 30)
    paint(project, files={'val': 3})
    make_repeatable(project)
    finished = train(project, gpu, ranks)
    assert finished.status == 0, finished.output
    assert_all_was_checked(project)
    history, guarded = project.saved_report()['history'], weights(project, 30)
    assert np.sum(history['confusion']) == 3 * SIDE * SIDE
    assert [100 * iou for iou in history['scores'][-1]['iou']] == pytest.approx(
        logged_ious(finished.output)[-3:], abs=0.011
    )
    assert finished.output.count('mmseg_guard result: ') == 1
    project.unguarded()
    stock = train(project, gpu, ranks)
    if gpu == 'simulated':
        assert (weights(project, 30), logged_ious(stock.output)) == (guarded, logged_ious(finished.output))
