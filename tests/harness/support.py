"""What tests of every kind share."""

import os
import subprocess
import sys
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
SNAPSHOTS = REPO / 'tests' / 'snapshots'
# Give these variables to a child process, and it has a simulated GPU: run(..., **SIMULATED_GPU).
SIMULATED_GPU = {
    'PYTHONPATH': os.pathsep.join([str(REPO / 'tests' / 'simulated_cuda'), str(REPO)]),
    # One for each of two ranks.
    'CUDA_VISIBLE_DEVICES': '0,1',
}
# The simulated GPU prints this when a kernel gets an index out of bounds, even if the exception is caught.
KERNEL_ASSERT = 'Assertion `index out of bounds` failed'


def child_environment(**extra):
    """The environment for a child process: this interpreter first on PATH, and the checkout importable."""
    return {
        **os.environ,
        'PATH': os.pathsep.join([os.path.dirname(sys.executable), os.environ.get('PATH', '')]),
        'PYTHONPATH': str(REPO),
        'OMP_NUM_THREADS': '1',
        'GLOO_SOCKET_IFNAME': 'lo',
        **extra,
    }


def run(*command, cwd=None, stdin=None, timeout=300, **environment):
    return subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        input=stdin,
        env=child_environment(**environment),
        capture_output=True,
        encoding='utf-8',
        errors='replace',
        timeout=timeout,
    )


def run_python(source, *arguments, **options):
    return run(sys.executable, '-c', source, *arguments, **options)


def guard(*arguments, **options):
    """Run the command line in a new process."""
    return run(sys.executable, '-m', 'mmseg_guard', *arguments, **options)


def codes(report, severity=None):
    return [finding.code for finding in report.findings if severity in (None, finding.severity)]


def assert_snapshot(name, text):
    """Compare with tests/snapshots/NAME.txt. UPDATE_SNAPSHOTS=1 rewrites it."""
    path = SNAPSHOTS / f'{name}.txt'
    if os.environ.get('UPDATE_SNAPSHOTS'):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + '\n', encoding='utf-8')
    assert text + '\n' == path.read_text(encoding='utf-8'), f'{path} is now:\n{text}'
