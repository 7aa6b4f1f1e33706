"""`mmseg-guard doctor` on this machine. The frameworks are imported only in a child process."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import replace
from typing import Any

from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.doctor.distributions import list_distributions
from mmseg_guard.doctor.install_trials import TRIALS, try_statement
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.system import probes
from mmseg_guard.system.environment import EnvFacts, NoCudaFacts
from mmseg_guard.system.install import InstallFacts, Trial

# The first import of torch from a network disk can take minutes.
TRIALS_TIMEOUT_SECONDS = 300
_TRIALS_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), 'install_trials.py')
# The child gets this process's search path, so that it judges the same packages.
_BOOTSTRAP = 'import runpy, sys; sys.path[:] = sys.argv[3:]; runpy.run_path(sys.argv[2], run_name="__main__")'


def diagnose_machine() -> Report:
    """Apply the rules about the install, and those about the environment that need no model."""
    report = Report()
    trials, environment = _run_trials(report)
    environment = environment or _environment_without_torch()
    _note_inventory(report, trials, environment)
    run_checks(InstallFacts(list_distributions(sys.path), trials), report)
    # No run is under way: every Xid since boot counts, and what a run would import is not known.
    run_checks(replace(environment, earlier_xids=None, imported_packages=None), report)
    return report


def install_errors(report: Report) -> list[Finding]:
    """For a process that has imported mmseg: what else would end a train script at its start."""
    # The other statements only import, which this process has done.
    trials = [
        Trial(package, statement, **try_statement(package, statement))
        for package, statement, _ in TRIALS
        if package in sys.modules and ';' in statement
    ]
    found = Report()
    run_checks(InstallFacts((), tuple(trials)), found)
    report.note_checked('that the installed packages work together')
    return found.errors


def _run_trials(report: Report) -> tuple[tuple[Trial, ...], EnvFacts | None]:
    with tempfile.TemporaryDirectory(prefix='mmseg_guard_doctor_') as folder:
        results = os.path.join(folder, 'results')
        succeeded, ending = _run_child(results)
        records = _read_records(results)
    trials: list[Trial] = []
    environment = None
    for kind, value in records:
        if kind == 'start':
            # Stands as the outcome if the child never reports the end.
            trials.append(Trial(**value, error=ending))
        elif kind == 'end':
            trials[-1] = Trial(trials[-1].package, trials[-1].statement, **value)
        else:
            environment = value
    if not succeeded and environment is None:
        report.note_skipped('the remaining imports, and whether CUDA starts', ending)
    return tuple(trials), environment


def _run_child(results: str) -> tuple[bool, str]:
    """Whether the child ended well, and how it ended in words."""
    command = [sys.executable, '-c', _BOOTSTRAP, results, _TRIALS_SCRIPT, *sys.path]
    quiet = subprocess.DEVNULL
    try:
        child = subprocess.run(command, stdin=quiet, stdout=quiet, stderr=quiet, timeout=TRIALS_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return False, f'no answer within {TRIALS_TIMEOUT_SECONDS} seconds'
    if child.returncode < 0:
        return False, f'Python was killed by signal {-child.returncode}'
    return child.returncode == 0, f'Python exited with status {child.returncode}'


def _read_records(path: str) -> list[tuple[str, Any]]:
    records = []
    with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError), open(path, 'rb') as stream:
        while True:
            records.append(pickle.load(stream))
    return records


def _environment_without_torch() -> EnvFacts:
    driver = probes.probe_driver()
    xids = probes.probe_xids()
    if driver:
        return EnvFacts(gpus=driver.gpus, driver_version=driver.version, xids=xids)
    # A card that fell off the bus silences nvidia-smi, and shows only in the kernel log.
    if xids:
        return EnvFacts(xids=xids)
    return NoCudaFacts(reason='there is no working torch, and nvidia-smi finds no GPU')


def _note_inventory(report: Report, trials: tuple[Trial, ...], environment: EnvFacts) -> None:
    report.note_checked(f'Python {sys.version.split()[0]} ({sys.executable})')
    imports = [trial for trial in trials if trial.statement == f'import {trial.package}']
    for trial in imports:
        if trial.location:
            report.note_checked(f'{trial.package} {trial.version} ({os.path.dirname(trial.location)})')
    # mmengine belongs to one line of mmseg only. Where it is needed, importing mmseg says so.
    absent = [trial.package for trial in imports if not trial.installed and trial.package != 'mmengine']
    if absent:
        report.note_skipped(', '.join(absent), f'not installed for {sys.executable}')
    for gpu in environment.gpus or ():
        capability = ', compute capability {}.{}'.format(*gpu.capability) if gpu.capability else ''
        report.note_checked(f'{gpu.name}{capability}, driver {environment.driver_version or "unknown"}')
    if environment.cuda_starts:
        report.note_checked(f'CUDA {environment.torch_cuda} starts')
    elif environment.cuda_start_error:
        report.note_skipped('running on a GPU', f'CUDA does not start ({environment.cuda_start_error})')
