import gc
import importlib.util
import os
import sys
from pathlib import Path

import pytest

from tests.harness.stacks import needs_mmseg, stacks_of

# torch 1.13 from conda-forge can hang with threads once a loader has forked.
os.environ['OMP_NUM_THREADS'] = '1'
# The stacks are installed uncompiled. Without bytecode, each import of mmseg costs twice as much or more.
os.environ.pop('PYTHONDONTWRITEBYTECODE', None)
sys.dont_write_bytecode = False


def pytest_ignore_collect(collection_path):
    if not (collection_path.match('test_*.py') and needs_mmseg(collection_path)):
        return None
    mmseg = importlib.util.find_spec('mmseg')
    if mmseg is None:
        return True
    # mmseg 0.11 ships no scripts to train with.
    has_scripts = (Path(mmseg.origin).parent / '.mim').is_dir()
    return None if has_scripts or collection_path.name == 'test_fork.py' else True


def pytest_addoption(parser):
    parser.addoption('--quick', action='store_true', help='Leave out the tests that are marked slow.')
    parser.addoption('--stack', action='append', help='Run only the tests that are for this stack. May be repeated.')
    parser.addoption('--all-mmseg', action='store_true', help='With --stack: also run every test that needs mmseg.')
    parser.addoption('--part', default='1/1', metavar='I/N', help='Run every Nth test, from the Ith on.')


def _is_wanted(item, option):
    if option.quick and item.get_closest_marker('slow'):
        return False
    stacks = stacks_of(item)
    if option.all_mmseg and (needs_mmseg(item.path) or 'mmseg1' in stacks):
        return True
    return not option.stack or not stacks.isdisjoint(option.stack)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    part, parts = map(int, config.option.part.split('/'))
    # Sorted, so that the parts agree even where cases come from a set.
    wanted = sorted(item.nodeid for item in items if _is_wanted(item, config.option))
    kept = set(wanted[part - 1 :: parts])
    config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in kept])
    items[:] = [item for item in items if item.nodeid in kept]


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
