"""A wheel and a git URL each install outside the checkout, and do the main job."""

import shlex
import shutil
import sys

import pytest

from tests.harness.support import REPO, run
from tests.init import layouts

pytestmark = pytest.mark.stacks('onedl')
PIP = (sys.executable, '-m', 'pip', '--disable-pip-version-check')


def succeed(*command, **options):
    finished = run(*command, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope='module')
def source(tmp_path_factory):
    """A repository of the files as they are now, so that building leaves the checkout alone."""
    folder = tmp_path_factory.mktemp('source')
    for name in ('mmseg_guard', 'configs'):
        shutil.copytree(REPO / name, folder / name, ignore=shutil.ignore_patterns('__pycache__'))
    for name in ('setup.py', 'pyproject.toml', 'README.md', 'LICENSE'):
        shutil.copy(REPO / name, folder)
    for words in (['init', '-q'], ['add', '.'], ['commit', '-qm', 'copy']):
        succeed('git', '-c', 'user.name=test', '-c', 'user.email=test@example.invalid', *words, cwd=folder)
    return folder


@pytest.fixture(scope='module')
def from_wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp('wheel')
    succeed(*PIP, 'wheel', '--no-deps', '-w', folder, source)
    succeed(*PIP, 'install', '--no-deps', '--target', folder / 'site', *folder.glob('*.whl'))
    return folder / 'site'


@pytest.fixture
def from_git(source, tmp_path):
    succeed(*PIP, 'install', '--no-deps', '--target', tmp_path / 'site', f'git+{source.as_uri()}')
    return tmp_path / 'site'


def test_a_wheel_goes_from_a_folder_to_a_trained_model(from_wheel, tmp_path):
    def guard(*words):
        return succeed(from_wheel / 'bin/mmseg-guard', *words, cwd=tmp_path, PYTHONPATH=str(from_wheel))

    layouts.labelme(tmp_path / 'data')
    train = shlex.split(guard('init', 'data', '--out', 'run', '--iterations', 2).splitlines()[-1])
    assert 'data:image' in (tmp_path / 'run/report.html').read_text('utf-8')
    assert 'no error found' in guard('check', 'run/config.py', '--no-rehearse')
    guard(*train[1:])
    assert list(tmp_path.rglob('iter_2.pth'))


@pytest.mark.parametrize('route', ['from_wheel', pytest.param('from_git', marks=pytest.mark.slow)])
def test_an_installed_copy_runs_the_demo(request, tmp_path, route):
    site = request.getfixturevalue(route)
    assert (site / 'mmseg_guard/py.typed').exists()
    assert list(site.glob('*.dist-info/**/LICENSE'))
    assert {path.name.split('-')[0] for path in site.iterdir()} == {'bin', 'mmseg_guard'}
    output = succeed(site / 'bin/mmseg-guard', 'demo', cwd=tmp_path, PYTHONPATH=str(site))
    assert 'The foreground is learnt' in output
    assert (tmp_path / 'mmseg_guard_demo/configs/_base_/guard.py').exists()
    assert 'data:image' in (tmp_path / 'mmseg_guard_demo/work_dirs/halted/mmseg_guard/report.html').read_text('utf-8')


def test_our_dependencies_do_not_upgrade_numpy_1(source):
    built = run('bash', REPO / 'tools/stack.sh', 'numpy1', timeout=900)
    if built.returncode == 3:
        pytest.skip(built.stderr.strip())
    assert built.returncode == 0, built.stderr
    plan = succeed(built.stdout.strip(), '-m', 'pip', 'install', '--dry-run', source, PYTHONPATH='').rpartition(
        'Would install'
    )[2]
    assert 'tifffile' in plan
    assert 'numpy' not in plan
