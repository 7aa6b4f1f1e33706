"""What the releases wrote for their users, and how to put it back on disk. Only the public surface is used here.

``python -m tests.released.cases CHECKOUT`` stores what the mmseg_guard in CHECKOUT writes for each case that this
Python can run. It never replaces a stored case: a later release gets cases of its own.
"""

import hashlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

HERE = Path(__file__).resolve().parent
STORED = HERE / 'stored'
# `fix` and `init` write absolute paths. In the stored files this stands for the project's folder.
ROOT = '<project>'
MASKS = 4


class Case(NamedTuple):
    # The first digit of mmseg's version, or None for a bare folder.
    line: object
    config: str
    masks: str
    # What wrote the folder `fixed`, where a plain `fix` did not.
    command: str = ''


ANSWERED = 'fix mine.py --map 1000=ignore --no-rehearse'
INIT = 'init data --iterations 2 --no-rehearse'
CASES = {
    # The first release.
    'folder': Case(None, '', 'white'),
    'mmseg0-white': Case(0, 'mmseg0.py', 'white'),
    'mmseg0-colors': Case(0, 'mmseg0.py', 'colors'),
    'mmseg0-rewritten': Case(0, 'mmseg0.py', 'deep'),
    'mmseg1-white': Case(1, 'mmseg1.py', 'white'),
    'mmseg1-colors': Case(1, 'mmseg1.py', 'colors'),
    'mmseg1-rewritten': Case(1, 'mmseg1.py', 'deep'),
    'mmseg1-pure': Case(1, 'pure.py', 'white'),
    # The second release, commit 714f752.
    'second/folder': Case(None, '', 'white'),
    'second/mmseg0-white': Case(0, 'mmseg0.py', 'white'),
    'second/mmseg0-answered': Case(0, 'mmseg0.py', 'deep', ANSWERED),
    'second/mmseg0-init': Case(0, 'mmseg0.py', 'white', INIT),
    'second/mmseg1-white': Case(1, 'mmseg1.py', 'white'),
    'second/mmseg1-answered': Case(1, 'mmseg1.py', 'deep', ANSWERED),
    'second/mmseg1-init': Case(1, 'mmseg1.py', 'white', INIT),
    'second/mmseg1-pure': Case(1, 'pure.py', 'white'),
}


def installed_line():
    return min(int(__import__('mmseg').__version__[0]), 1) if importlib.util.find_spec('mmseg') else None


def true_labels(index, kind):
    labels = np.zeros((16, 16), np.uint8)
    labels[2 + index : 9, 3:12] = 1
    if kind == 'deep':
        labels[-1] = 255
    return labels


def _stored_mask(labels, kind):
    if kind == 'colors':
        return np.dstack([labels * 255, labels * 0, labels * 0])
    if kind == 'deep':
        return np.where(labels == 255, 1000, labels.astype(np.uint16))
    return labels * 255 if kind == 'white' else labels


def write_project(root, config, masks):
    for folder in ('images', 'masks'):
        (root / 'data' / folder).mkdir(parents=True)
    for index in range(MASKS):
        labels = true_labels(index, masks)
        Image.fromarray(np.dstack([labels * 200] * 3)).save(root / f'data/images/{index}.jpg')
        Image.fromarray(_stored_mask(labels, masks)).save(root / f'data/masks/{index}.png')
    if config:
        shutil.copy(HERE / 'configs' / config, root / 'mine.py')


def check_words(case):
    return ['check', 'mine.py'] if case.config else ['scan', 'data/masks', '--num-classes', '2']


def fix_words(case):
    if case.command:
        return [*case.command.split(), '--out', 'fixed']
    target = ['mine.py'] if case.config else ['--masks', 'data/masks', '--num-classes', '2']
    return ['fix', *target, '--out', 'fixed', *(['--unsafe'] if case.masks == 'deep' else [])]


def _digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _replace_in_texts(folder, old, new):
    """Returns the files that changed."""
    texts = [path for path in folder.rglob('*') if path.suffix in ('.py', '.json', '.html')]
    changed = [path for path in texts if old.encode() in path.read_bytes()]
    for path in changed:
        path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    return changed


def restore(name, root):
    """The project as its user had it after the released `fix` or `init`."""
    write_project(root, CASES[name].config, CASES[name].masks)
    fixed = root / 'fixed'
    shutil.copytree(STORED / name / 'fixed', fixed, ignore=shutil.ignore_patterns('__pycache__'))
    record = fixed / 'fix.json'
    digests = json.loads(record.read_text())['files']
    for path in _replace_in_texts(fixed, ROOT, root.as_posix()):
        if path != record:
            record.write_text(record.read_text().replace(digests[path.name], _digest(path)))


def _store(name, checkout, root):
    case = CASES[name]
    write_project(root, case.config, case.masks)

    def run(*words):
        command = [sys.executable, '-m', 'mmseg_guard', *words]
        environment = {**os.environ, 'PYTHONPATH': checkout, 'MMSEG_GUARD_CACHE': str(root / 'cache')}
        return subprocess.run(command, cwd=root, env=environment, stdout=subprocess.PIPE)

    report = run(*check_words(case), '--format', 'json').stdout
    run(*fix_words(case)).check_returncode()
    shutil.copytree(root / 'fixed', STORED / name / 'fixed', ignore=shutil.ignore_patterns('__pycache__'))
    (STORED / name / 'report.json').write_bytes(report)
    if case.config == 'pure.py':
        # mmengine saves a pure-Python config with each class as a dotted name, and puts it in checkpoints too.
        run('train', 'mine.py', '--work-dir', 'run', '--cfg-options', 'custom_hooks.0.on_error=warn').check_returncode()
        shutil.copy(root / 'run/mine.py', STORED / name / 'dumped.py')
    _replace_in_texts(STORED / name, root.as_posix(), ROOT)


if __name__ == '__main__':
    for case_name in CASES:
        if CASES[case_name].line == installed_line() and not (STORED / case_name).exists():
            with tempfile.TemporaryDirectory() as scratch:
                _store(case_name, os.path.abspath(sys.argv[1]), Path(scratch).resolve())
