"""Ranks on a cluster. The answers of torch.distributed and of the scheduler are faked."""

import os

import pytest
import torch

from mmseg_guard.core.dataset import Pair
from mmseg_guard.data.scan import ScanRequest
from mmseg_guard.guard import ranks
from tests.harness.folders import save_all, stripes


@pytest.mark.parametrize(
    'variables, expected',
    [
        (dict(LOCAL_WORLD_SIZE='8'), 8),
        (dict(OMPI_COMM_WORLD_LOCAL_SIZE='4'), 16),
        (dict(SLURM_NTASKS='32', SLURM_NNODES='4'), 8),
        (dict(SLURM_NTASKS='32', SLURM_NNODES='8', SLURM_STEP_NUM_NODES='4'), 8),
        (dict(SLURM_NTASKS='32', SLURM_NNODES='4', SLURM_CPUS_PER_TASK='5'), 5),
        # One task per machine, which starts its own ranks.
        (dict(SLURM_NTASKS='4', SLURM_NNODES='4', SLURM_CPUS_PER_TASK='64'), 8),
        (dict(LOCAL_WORLD_SIZE=''), 2),
    ],
)
def test_a_rank_shares_the_cores_with_the_ranks_of_its_own_machine(monkeypatch, variables, expected):
    monkeypatch.setattr(os, 'environ', variables)
    monkeypatch.setattr(ranks, 'usable_cores', lambda: 64)
    assert ranks.cores_for_one_rank(32) == expected


@pytest.fixture
def calls(monkeypatch):
    """Rank 8 of 16 under NCCL, where sending an object fails."""
    seen = []

    def gather(messages, message):
        seen.append(message)
        raise RuntimeError('CUDA error: invalid device ordinal')

    answers = dict(is_available=True, is_initialized=True, get_rank=8, get_world_size=16, get_backend='nccl')
    for name, answer in answers.items():
        monkeypatch.setattr(ranks.dist, name, lambda answer=answer: answer)
    monkeypatch.setattr(ranks.dist, 'all_gather_object', gather, raising=False)
    return seen


def scan_and_agree(folder):
    pairs = [Pair(str(path)) for path in sorted(save_all(folder, [stripes(0, 1), stripes(0, 7)]).iterdir())]
    group = ranks.Ranks()
    assert [result.mask.values for result in group.scan(ScanRequest(pairs))] == [(0, 1), (0, 7)]
    assert group.agree(['an error']) == ['an error']


def test_torch_1_7_sends_no_object_under_nccl(calls, monkeypatch, tmp_path):
    monkeypatch.setattr(torch, '__version__', '1.7.1+cu110')
    scan_and_agree(tmp_path)
    assert calls == []


def test_when_an_exchange_fails_the_rank_checks_alone(calls, tmp_path):
    with pytest.warns(UserWarning, match='each rank checks alone'):
        scan_and_agree(tmp_path)
        assert ranks.Ranks().agree([]) == []
    assert len(calls) == 2
