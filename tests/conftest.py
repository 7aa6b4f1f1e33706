import gc
import importlib.util
import os
import sys
import zlib
from pathlib import Path

import pytest

# The tests below these folders need mmseg or torch.
SHARED_OUT = ('tests/openmmlab/', 'tests/pytorch/', 'tests/gpu/')
# torch 1.13 from conda-forge can hang with threads once a loader has forked.
os.environ['OMP_NUM_THREADS'] = '1'
# The stacks are installed uncompiled. Without bytecode, each import of mmseg costs twice as much or more.
os.environ.pop('PYTHONDONTWRITEBYTECODE', None)
sys.dont_write_bytecode = False


def pytest_ignore_collect(collection_path, config):
    name = Path(os.path.relpath(collection_path, config.rootpath)).as_posix()
    if name.startswith(SHARED_OUT) and collection_path.name.startswith('test_'):
        mmseg = importlib.util.find_spec('mmseg')
        # mmseg 0.11 ships no scripts to train with.
        if mmseg is None or not ((Path(mmseg.origin).parent / '.mim').is_dir() or name.endswith('test_fork.py')):
            return True
    return None


def pytest_addoption(parser):
    parser.addoption('--quick', action='store_true', help='Leave out the tests that are marked slow.')
    parser.addoption('--share', metavar='I/N', help='Run only the share of the stack tests that falls to stack I of N.')
    parser.addoption('--second-1x', action='store_true', help='Another stack runs the tests that need mmseg 1.x.')


def _falls_to(item, index, stacks):
    if item.get_closest_marker('every_stack'):
        return True
    # A test with a skipif depends on the version, and might fall to one that skips it.
    if item.get_closest_marker('each_version') or item.get_closest_marker('skipif'):
        return not item.config.getoption('second_1x')
    return not item.nodeid.startswith(SHARED_OUT) or zlib.crc32(item.nodeid.encode()) % stacks == index


def pytest_collection_modifyitems(config, items):
    share = tuple(map(int, (config.getoption('share') or '0/1').split('/')))
    kept, left_out = [], []
    for item in items:
        too_slow = config.getoption('quick') and item.get_closest_marker('slow')
        (kept if _falls_to(item, *share) and not too_slow else left_out).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


@pytest.fixture(autouse=True, scope='session')
def imports_frozen():
    """mmengine collects garbage for each dataset, which would walk all that was imported."""
    if 'mmseg' in sys.modules:
        importlib.import_module('mmseg.apis')
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's scan cache."""
    folder = tmp_path_factory.mktemp('cache')
    monkeypatch.setenv('MMSEG_GUARD_CACHE', str(folder))
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A valid three-class project in the working folder. It needs mmseg."""
    from tests.harness.project import Project

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return Project(tmp_path)
