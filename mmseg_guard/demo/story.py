"""The demo runs the real commands, as a user would type them."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys

import mmseg_guard
from mmseg_guard.common.wording import command_line
from mmseg_guard.demo.data import write_datasets
from mmseg_guard.errors import CannotRun
from mmseg_guard.guard.error_file import DIAGNOSIS_FILE_VARIABLE
from mmseg_guard.openmmlab.config import require_mmseg
from mmseg_guard.openmmlab.framework import installed

_MARKER = '.mmseg_guard_demo'
_DIAGNOSIS = os.path.join('work_dirs', 'halted', 'diagnosis.txt')
_LEARNT_IOU = 70
_PACKAGE = os.path.dirname(os.path.abspath(mmseg_guard.__file__))
_CONFIG = """\
_base_ = ['configs/_base_/cracks_mmseg{major}.py']

custom_imports = dict(imports=['mmseg_guard'])
custom_hooks = [dict(type='SegGuardHook')]
"""


def _example_configs() -> str:
    """Inside an installed package, and beside it in a checkout."""
    installed = os.path.join(_PACKAGE, 'configs')
    return installed if os.path.isdir(installed) else os.path.join(os.path.dirname(_PACKAGE), 'configs')


def prepare(folder: str) -> None:
    if os.path.isdir(folder) and os.listdir(folder) and not os.path.exists(os.path.join(folder, _MARKER)):
        raise CannotRun(f'{folder} holds files that the demo did not write; choose another --out')
    os.makedirs(folder, exist_ok=True)
    for name, text in ((_MARKER, ''), ('cracks.py', _CONFIG.format(major=installed().major))):
        with open(os.path.join(folder, name), 'w', encoding='utf-8') as stream:
            stream.write(text)
    for inner in ('', '_base_'):
        os.makedirs(os.path.join(folder, 'configs', inner), exist_ok=True)
        for name in os.listdir(os.path.join(_example_configs(), inner)):
            if name.endswith('.py'):
                shutil.copyfile(
                    os.path.join(_example_configs(), inner, name), os.path.join(folder, 'configs', inner, name)
                )
    write_datasets(folder)


def _run(folder: str, expected_status: int, *arguments: str) -> subprocess.CompletedProcess[str]:
    print(f'\n$ {command_line("mmseg-guard", *arguments)}', flush=True)
    paths = [os.path.dirname(_PACKAGE), *filter(None, [os.environ.get('PYTHONPATH')])]
    finished = subprocess.run(
        [sys.executable, '-m', 'mmseg_guard', *arguments],
        cwd=folder,
        # The model is too small to gain from threads, and torch 1.13 from conda-forge can hang with them.
        env={
            **os.environ,
            'PYTHONPATH': os.pathsep.join(paths),
            'OMP_NUM_THREADS': '1',
            DIAGNOSIS_FILE_VARIABLE: _DIAGNOSIS,
        },
        capture_output=True,
        encoding='utf-8',
        errors='replace',
    )
    halted = os.path.exists(os.path.join(folder, _DIAGNOSIS))
    if finished.returncode != expected_status or (expected_status and not halted):
        output = finished.stdout[-1500:] + finished.stderr[-1500:]
        raise CannotRun(f'that command ended with status {finished.returncode}:\n{output}')
    return finished


def tell_story(folder: str) -> bool:
    """Whether the repaired run learnt the foreground."""
    require_mmseg()
    prepare(folder)
    print(f'1. {folder} now holds photos of cracks, with masks of 0 and 255 as a drawing tool saves them.')
    print('   mmseg would train on these without complaint, and learn nothing. With the guard:')
    _run(folder, 1, 'train', 'cracks.py', '--work-dir', 'work_dirs/halted')
    with open(os.path.join(folder, _DIAGNOSIS), encoding='utf-8') as stream:
        print(stream.read().rstrip())
    print('\n2. Follow the advice. Your files are left as they are.')
    print(_run(folder, 0, 'fix', 'cracks.py', '--out', 'fixed').stdout.rstrip())
    print('\n3. Train on the fixed config.')
    seed = installed().seed_flags
    trained = _run(folder, 0, 'train', os.path.join('fixed', 'config.py'), '--work-dir', 'work_dirs/fixed', *seed)
    log = trained.stdout + trained.stderr
    scores = [float(score) for score in re.findall(r'\|\s*crack\s*\|\s*([\d.]+|nan)', log)]
    print('IoU of "crack" at each validation: ' + ', '.join(f'{score:.1f}' for score in scores))
    learnt = bool(scores) and scores[-1] >= _LEARNT_IOU
    report = os.path.join(folder, 'work_dirs', 'halted', 'mmseg_guard', 'report.html')
    print(f'\nThe foreground is {"learnt" if learnt else "NOT learnt"}. To see the fault, open {report}')
    return learnt
