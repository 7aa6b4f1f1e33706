"""The demo runs the real commands, as a user would type them."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys

import mmseg_guard
from mmseg_guard.common.files import write_atomically
from mmseg_guard.common.wording import command_line
from mmseg_guard.demo.data import write_datasets
from mmseg_guard.errors import CannotRun
from mmseg_guard.openmmlab.config import require_mmseg
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.render.error_file import DIAGNOSIS_FILE_VARIABLE

_MARKER = '.mmseg_guard_demo'
_DIAGNOSIS = os.path.join('work_dirs', 'halted', 'diagnosis.txt')
# A model that has learnt nothing scores 0 on the cracks.
_LEARNT_IOU = 70
# How much of each stream is shown of a command that fails.
_OUTPUT_LENGTH = 1500
_PACKAGE = os.path.dirname(os.path.abspath(mmseg_guard.__file__))
_CONFIG = """\
_base_ = ['configs/_base_/cracks_mmseg{major}.py']

custom_imports = dict(imports=['mmseg_guard'])
custom_hooks = [dict(type='SegGuardHook')]
"""


def _example_configs() -> str:
    """Inside an installed package, and beside it in a checkout."""
    inside = os.path.join(_PACKAGE, 'configs')
    return inside if os.path.isdir(inside) else os.path.join(os.path.dirname(_PACKAGE), 'configs')


def _copy_configs(source: str, target: str) -> None:
    os.makedirs(target, exist_ok=True)
    for name in os.listdir(source):
        if name.endswith('.py'):
            shutil.copyfile(os.path.join(source, name), os.path.join(target, name))


def prepare(folder: str) -> None:
    """Write the configs and the data. The folder must be new, empty, or from an earlier demo."""
    has_files = os.path.isdir(folder) and bool(os.listdir(folder))
    if has_files and not os.path.exists(os.path.join(folder, _MARKER)):
        raise CannotRun(f'{folder} holds files that the demo did not write; choose another --out')
    write_atomically(os.path.join(folder, _MARKER), '')
    write_atomically(os.path.join(folder, 'cracks.py'), _CONFIG.format(major=installed().major))
    _copy_configs(_example_configs(), os.path.join(folder, 'configs'))
    _copy_configs(os.path.join(_example_configs(), '_base_'), os.path.join(folder, 'configs', '_base_'))
    write_datasets(folder)


def _environment() -> dict[str, str]:
    search_path = os.path.dirname(_PACKAGE)
    if os.environ.get('PYTHONPATH'):
        search_path += os.pathsep + os.environ['PYTHONPATH']
    return {
        **os.environ,
        'PYTHONPATH': search_path,
        # The model is too small to gain from threads, and torch 1.13 from conda-forge can hang with them.
        'OMP_NUM_THREADS': '1',
        DIAGNOSIS_FILE_VARIABLE: _DIAGNOSIS,
    }


def _run(folder: str, *arguments: str, halts: bool = False) -> subprocess.CompletedProcess[str]:
    """Run one of our commands. It must succeed, or with ``halts`` be halted by the guard."""
    print(f'\n$ {command_line("mmseg-guard", *arguments)}', flush=True)
    command = [sys.executable, '-m', 'mmseg_guard', *arguments]
    finished = subprocess.run(
        command, cwd=folder, env=_environment(), capture_output=True, encoding='utf-8', errors='replace'
    )
    if halts:
        as_expected = finished.returncode == 1 and os.path.exists(os.path.join(folder, _DIAGNOSIS))
    else:
        as_expected = finished.returncode == 0
    if not as_expected:
        output = finished.stdout[-_OUTPUT_LENGTH:] + finished.stderr[-_OUTPUT_LENGTH:]
        raise CannotRun(f'that command ended with status {finished.returncode}:\n{output}')
    return finished


def run_demo(folder: str) -> bool:
    """Train, fix and train again. Returns whether the repaired run learnt the foreground."""
    require_mmseg()
    prepare(folder)
    print(f'1. {folder} now holds photos of cracks, with masks of 0 and 255 as a drawing tool saves them.')
    print('   mmseg would train on these without complaint, and learn nothing. With the guard:')
    _run(folder, 'train', 'cracks.py', '--work-dir', 'work_dirs/halted', halts=True)
    with open(os.path.join(folder, _DIAGNOSIS), encoding='utf-8') as stream:
        print(stream.read().rstrip())
    print('\n2. Follow the advice. Your files are left as they are.')
    print(_run(folder, 'fix', 'cracks.py', '--out', 'fixed').stdout.rstrip())
    print('\n3. Train on the fixed config.')
    seed = installed().seed_flags
    trained = _run(folder, 'train', os.path.join('fixed', 'config.py'), '--work-dir', 'work_dirs/fixed', *seed)
    log = trained.stdout + trained.stderr
    scores = [float(score) for score in re.findall(r'\|\s*crack\s*\|\s*([\d.]+|nan)', log)]
    print('IoU of "crack" at each validation: ' + ', '.join(f'{score:.1f}' for score in scores))
    learnt = bool(scores) and scores[-1] >= _LEARNT_IOU
    report = os.path.join(folder, 'work_dirs', 'halted', 'mmseg_guard', 'report.html')
    print(f'\nThe foreground is {"learnt" if learnt else "NOT learnt"}. To see the fault, open {report}')
    return learnt
