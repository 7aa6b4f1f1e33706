"""The installed packages do not work together, so training cannot start.

## What goes wrong

| Message | Cause |
|---|---|
| `MMCV==2.2.0 is used but incompatible` | mmcv is out of range; mmseg 1.2.2 needs `<2.2.0`, and does not say so |
| `No module named 'mmcv._ext'` | mmcv has no compiled ops: `mmcv-lite`, or `mmcv` 1.x in place of `mmcv-full` |
| `undefined symbol` in `mmcv/_ext` | mmcv was compiled for another torch |
| `No module named 'mmcv.runner'`, `cannot import name 'revert_sync_batchnorm'` | code for mmseg 0.x met mmcv 2 |
| `No module named 'ftfy'` | mmseg 1.2 imports `ftfy` and `regex` without requiring them |
| `FormatCode() got an unexpected keyword argument 'verify'` | yapf is too new for this mmcv or mmengine |
| `No module named 'pkg_resources'` | setuptools is too new |
| `Numpy is not available` | torch or OpenCV was built for numpy 1, and numpy 2 is installed |
| `libGL.so.1: cannot open shared object file` | `opencv-python` on a server with no display libraries |

Two OpenCV wheels, or two mmcv wheels, write into one folder and overwrite each other. The PyPI project `mmseg` is not
MMSegmentation.

## How it is detected

`mmseg-guard doctor` imports torch, OpenCV, mmcv and mmseg in a fresh process, and lists the installed distributions. A
failed import is an error. Two wheels in one folder are a warning, as they often work until one of them changes. An mmcv
without ops is not reported if mmseg imports over it. `mmseg-guard doctor LOG` looks for the same messages.
`mmseg-guard check` tries the same in its own process, before it reads any data.

## How to fix it

Run the command in the finding's `help:`, then `mmseg-guard doctor` again: one fault can hide the next.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterator, Sequence

from mmseg_guard.common.wording import command_line, listing
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.cuda import (
    KNOWN_MESSAGES,
    known,
    logged_mmcv_mismatch,
    logged_mmcv_version,
    mmcv_distribution,
    reinstall_mmcv,
    replace_mmcv,
    unloadable_mmcv_ops,
)
from mmseg_guard.system.install import Distribution, InstallFacts, Trial
from mmseg_guard.system.log import LogFacts, parse_log

CODE = 'broken-install'
_OPENCV_WHEELS = ('opencv-python', 'opencv-python-headless', 'opencv-contrib-python', 'opencv-contrib-python-headless')
# Of several, the first in this order is the one to keep.
_MMCV_WHEELS = ('onedl-mmcv', 'mmcv-full', 'mmcv', 'mmcv-lite')
_ERROR_LENGTH = 400
_OPS_TRIAL = 'import mmcv._ext'
_VERSION = r'(\d{1,2}\.\d{1,2}\.\d{1,2}(?:rc\d)?)'
# mmseg 0.x prints its bounds as it parsed them: (1, 8, 0, 0, 0, 0).
_BOUND = r'(\d{1,2}\.\d{1,2}\.\d{1,2}(?:rc\d)?|[(\[]\d[\d, -]{4,30}[)\]])'
# The messages, what they mean, and the fix.
_TRAPS = (
    (
        ("No module named 'ftfy'", "No module named 'regex'"),
        'mmseg imports ftfy and regex, but does not install them',
        '  pip install ftfy regex',
    ),
    (
        ("FormatCode() got an unexpected keyword argument 'verify'",),
        'yapf is too new for this mmcv or mmengine, so no config can be printed',
        '  pip install yapf==0.40.1',
    ),
    (
        ("No module named 'pkg_resources'", "cannot import name 'packaging' from 'pkg_resources'"),
        'setuptools is missing, or too new to have the pkg_resources that is needed',
        '  pip install "setuptools<70"',
    ),
    (
        (
            'Numpy is not available',
            'compiled using NumPy 1.x cannot be run in',
            'numpy.core.multiarray failed to import',
        ),
        'likely a package built for numpy 1 met numpy 2',
        '  pip install "numpy<2"',
    ),
    (
        ('libGL.so.1: cannot open shared object file', 'libgthread-2.0.so.0: cannot open shared object file'),
        'this OpenCV needs display libraries that the machine lacks',
        '  pip uninstall -y opencv-python opencv-python-headless\n'
        '  pip install --no-deps "opencv-python-headless<4.12"',
    ),
    (("No module named 'mmengine'",), 'mmengine is not installed', '  pip install mmengine'),
    (
        ("No module named 'mmcv'",),
        'mmcv is not installed',
        '  pip install -U openmim && mim install "mmcv<2.2"\nor, for mmseg 0.x:\n  mim install mmcv-full',
    ),
    (
        (
            "No module named 'mmcv.runner'",
            "No module named 'mmcv.parallel'",
            "cannot import name 'Config' from 'mmcv'",
            # The first import of mmseg 0.x's train.py that fails.
            "cannot import name 'revert_sync_batchnorm'",
        ),
        'code written for mmcv 1.x met mmcv 2',
        replace_mmcv('mmcv-full'),
    ),
)


def _dotted(bound: str) -> str:
    return '.'.join(re.findall(r'\d+', bound)[:3]) if ',' in bound else bound


def _out_of_range(log: LogFacts) -> Iterator[Finding]:
    bounds = rf' is used but incompatible\. ?Please install mm\w{{2,6}}>={_BOUND}(?:, ?(<=?){_BOUND})?'
    for label, package in (('MMCV', 'mmcv'), ('MMEngine', 'mmengine')):
        quote = log.find(f'{label}==', _VERSION + bounds)
        if not quote:
            continue
        installed, lowest, below, highest = map(_dotted, quote.groups)
        wanted = f'>={lowest}'
        if highest:
            wanted += f',{below}{highest}'
        elif package == 'mmcv':
            # mmseg 1.2 leaves the upper end out of its message, and that is the end that people run into.
            wanted += ',<2.2.0'
        if package == 'mmcv':
            command = replace_mmcv(mmcv_distribution(lowest) + wanted)
        else:
            command = f'  pip install "{package}{wanted}"'
        message = f'{package} {installed} is outside the range that is needed, {wanted}'
        yield Finding(CODE, ERROR, message, f'run:\n{command}', found=str(quote))


def _bad_ops(log: LogFacts, mmcv_version: str | None) -> Iterator[Finding]:
    not_for_this_device = log.find('implementation for device cuda:', r'\d{1,2} not found')
    without_cuda = not_for_this_device or log.find('is not compiled with GPU support')
    symptoms = (
        (log.find("No module named 'mmcv._ext'"), 'mmcv is installed without its compiled ops'),
        (unloadable_mmcv_ops(log), "mmcv's ops do not load, likely because they were compiled for another torch"),
        (without_cuda, "likely mmcv's ops were compiled without CUDA"),
    )
    advice = f'run:\n{reinstall_mmcv(mmcv_version)}'
    if not mmcv_version:
        advice += '\nfor mmseg 0.x, install mmcv-full instead'
    for quote, message in symptoms:
        if quote:
            yield Finding(CODE, ERROR, message, advice, found=str(quote))


def _recognise(log: LogFacts, mmcv_version: str | None) -> Iterator[Finding]:
    yield from _out_of_range(log)
    # With a known difference in CUDA, mmcv-cuda-mismatch is the more exact name for ops that do not load.
    if not (unloadable_mmcv_ops(log) and logged_mmcv_mismatch(log)):
        yield from _bad_ops(log, mmcv_version)
    for texts, message, command in _TRAPS:
        quote = log.find_any(*texts)
        if quote:
            yield Finding(CODE, ERROR, message, f'run:\n{command}', found=str(quote))


@check(LogFacts, KNOWN_MESSAGES, rank=13)
def import_error_in_the_log(log: LogFacts) -> Iterator[Finding]:
    # A run that got as far as a CUDA error had imported everything; such text is then a warning, or of an earlier run.
    if not any(crash.frames for crash in log.crashes):
        yield from _recognise(log, logged_mmcv_version(log))


def _explain(trial: Trial, trials: Sequence[Trial]) -> Finding:
    command = 'see the whole traceback with:\n  ' + command_line('python', '-X', 'faulthandler', '-c', trial.statement)
    unexplained = Finding(CODE, ERROR, f'{trial.package} is installed, but does not work', command)
    mmcv_version = next((other.version for other in trials if other.package == 'mmcv' and other.version), None)
    # The other statements that fail in the same way show which package the error comes from.
    evidence = ' '.join([*(other.statement for other in trials if other.error == trial.error), trial.error])
    finding = next(_recognise(parse_log(evidence), mmcv_version), unexplained)
    return replace(finding, found=f'{trial.statement}\n{trial.error[:_ERROR_LENGTH]}')


@check(InstallFacts, 'the installed packages import and work together', rank=10)
def trials_fail(facts: InstallFacts) -> Iterator[Finding]:
    trials = known(facts.trials or None, 'they could not be tried')
    if not any(trial.installed for trial in trials):
        raise Unknown('there is none to try')
    # Everything that imports a broken package fails with its error, so only the first of each error is told.
    told = set()
    ops_last = sorted(trials, key=lambda trial: trial.statement == _OPS_TRIAL)
    for trial in ops_last:
        if not trial.error or trial.error in told:
            continue
        told.add(trial.error)
        finding = _explain(trial, trials)
        if trial.statement != _OPS_TRIAL:
            yield finding
        elif 'No module named' not in trial.error:
            yield replace(finding, severity=WARNING, effect='a model that uses an op of mmcv will fail')


def _shared_folder(distributions: Sequence[Distribution], names: Sequence[str]) -> list[Distribution]:
    """Those with these names that were installed into one folder."""
    rivals = [entry for entry in distributions if entry.name in names]
    for folder in dict.fromkeys(entry.folder for entry in rivals):
        together = [entry for entry in rivals if entry.folder == folder]
        # One conda package registers itself under several of these names.
        if len({entry.name for entry in together}) > 1 and not all(entry.from_conda for entry in together):
            return together
    return []


def _install_one_opencv(rivals: Sequence[Distribution]) -> str:
    kept = max(rivals, key=lambda entry: ('contrib' in entry.name, 'headless' in entry.name))
    return f'pip install --no-deps "{kept.name}=={kept.version}.*"'


def _install_one_mmcv(rivals: Sequence[Distribution]) -> str:
    kept = min(rivals, key=lambda entry: _MMCV_WHEELS.index(entry.name))
    installer = 'pip' if kept.name == 'onedl-mmcv' else 'mim'
    return f'{installer} install "{kept.name}=={kept.version}"'


def _clash(module: str, rivals: Sequence[Distribution], install: str) -> Finding:
    names = ' '.join(entry.name for entry in rivals)
    versions = listing(f'{entry.name} {entry.version}' for entry in rivals)
    return Finding(
        CODE,
        WARNING,
        f'{versions} overwrite each other',
        f'remove them all, then install the one that you need, such as:\n  pip uninstall -y {names} && {install}',
        effect=f'{module} is a mix of their files, and upgrading or removing one can break it',
    )


@check(InstallFacts, 'no two distributions overwrite each other', rank=20)
def distributions_clash(facts: InstallFacts) -> Iterator[Finding]:
    distributions = known(facts.distributions, 'they could not be listed')
    opencvs = _shared_folder(distributions, _OPENCV_WHEELS)
    if opencvs:
        yield _clash('cv2', opencvs, _install_one_opencv(opencvs))
    mmcvs = _shared_folder(distributions, _MMCV_WHEELS)
    if mmcvs:
        yield _clash('mmcv', mmcvs, _install_one_mmcv(mmcvs))
    if any(entry.name == 'mmseg' for entry in distributions):
        message = 'the distribution "mmseg" is an unrelated project that takes the import name of MMSegmentation'
        command = '  pip uninstall -y mmseg mmsegmentation && pip install mmsegmentation'
        yield Finding(CODE, WARNING, message, f'run:\n{command}')
