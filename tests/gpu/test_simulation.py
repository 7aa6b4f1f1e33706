"""The simulated GPU keeps CUDA's rules. The other tests of this folder prove nothing unless it does."""

import pytest

from tests.harness.support import KERNEL_ASSERT

pytestmark = pytest.mark.every_stack

PRELUDE = """
import os
import torch
import torch.nn.functional as F
scores, labels = torch.ones(2, 3).cuda(), torch.tensor([0, {label}]).cuda()
"""
INDEXING = [
    'F.cross_entropy(scores, labels)',
    'scores.gather(1, labels[:, None])',
    'scores.scatter_(1, labels[:, None], 1)',
    'F.one_hot(labels, 3)',
    'scores[0][labels]',
    'scores[0][labels] = 1',
]


def on_the_device(project, source, label=2):
    project.simulate_gpu()
    (project.root / 'script.py').write_text(PRELUDE.format(label=label) + source)
    return project.run('script.py')


@pytest.mark.parametrize('statement', INDEXING)
def test_a_bad_index_breaks_the_device_for_good(project, statement):
    assert on_the_device(project, statement).status == 0
    finished = on_the_device(project, f'try:\n    {statement}\nexcept RuntimeError:\n    pass\nscores + 1', label=3)
    assert KERNEL_ASSERT in finished.output
    assert finished.output.endswith('CUDA error: device-side assert triggered\n')


@pytest.mark.parametrize(
    'statement, error',
    [
        ('scores[5]', 'IndexError'),
        ('scores + torch.ones(3)', 'on the same device'),
        ('scores.numpy()', 'to numpy'),
        ('os.wait() if os.fork() else scores + 1', 'CUDA error: initialization error'),
    ],
)
def test_other_misuse_raises_as_on_a_gpu(project, statement, error):
    output = on_the_device(project, statement).output
    assert error in output
    assert KERNEL_ASSERT not in output


def test_a_watched_step_leaves_indexed_tensors_on_the_device(project):
    project.simulate_gpu()
    (project.root / 'indexing.py').write_text(
        'import torch\nfrom mmseg_guard.guard.index_watch import watching_indexes\n'
        'with watching_indexes(torch.nn.Identity(), print):\n'
        '    assert torch.arange(3).cuda()[torch.tensor([1, 2])].is_cuda\n'
    )
    finished = project.run('indexing.py')
    assert finished.status == 0, finished.output


def test_mmseg_trains_on_it(project):
    project.simulate_gpu()
    finished = project.train()
    assert finished.status == 0, finished.output
    assert 'torch has code for the GPU' in project.saved_report()['checked']
