"""Each test here runs on the simulated GPU, and again on a real one if there is one. `make test-gpu` runs that half."""

import importlib.util
import os

import pytest

_HAS_MMSEG = importlib.util.find_spec('mmseg') is not None


def _has_gpu():
    import torch

    return torch.cuda.is_available()


def pytest_configure():
    # Or `make test-gpu` would pass with every test skipped.
    if os.environ.get('MMSEG_GUARD_REQUIRE_GPU') and not (_HAS_MMSEG and _has_gpu()):
        raise pytest.UsageError('the CUDA tests need mmseg and a GPU that torch can use; try: mmseg-guard doctor')


@pytest.fixture(params=['simulated', pytest.param('real', marks=pytest.mark.cuda)])
def gpu(request, project):
    """Gives the runs of ``project`` a GPU, and says which kind."""
    if request.param == 'simulated':
        project.simulate_gpu()
    elif _has_gpu():
        # A process that was forked after mmseg looked for a GPU cannot use one.
        project.start_new_processes()
    else:
        pytest.skip('there is no CUDA device')
    return request.param
