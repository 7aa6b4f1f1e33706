"""Installing us must leave this environment's packages as they are."""

import shutil
import sys

import pytest

from tests.harness.support import REPO, run


@pytest.mark.stacks('bare37', 'bare313', 'mmseg1', 'mmseg0', 'onedl')
def test_pip_would_install_nothing_but_us(tmp_path):
    for name in ('mmseg_guard', 'configs'):
        shutil.copytree(REPO / name, tmp_path / name)
    for name in ('setup.py', 'pyproject.toml', 'README.md'):
        shutil.copy(REPO / name, tmp_path)
    finished = run(sys.executable, '-m', 'pip', 'install', '--dry-run', tmp_path, PYTHONPATH='')
    assert finished.returncode == 0, finished.stderr
    (plan,) = (line.split()[2:] for line in finished.stdout.splitlines() if line.startswith('Would install'))
    assert [name.replace('-guard', '_guard').split('-')[0] for name in plan] == ['mmseg_guard']
