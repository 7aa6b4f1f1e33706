"""Starting a rehearsal, and putting what it found into a report."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any, Iterable

import torch

from mmseg_guard.checks.failures import explain_failure
from mmseg_guard.core.dataset import TEST, TRAIN, VAL
from mmseg_guard.core.failure import Stage
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.report import Report
from mmseg_guard.data.hard_batches import split_facts
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import Unknown
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.user_modules import custom_imports, imported_modules, registering_modules
from mmseg_guard.rehearsal import sandbox
from mmseg_guard.rehearsal.budget import Budget
from mmseg_guard.rehearsal.new_python import in_new_python
from mmseg_guard.rehearsal.outcome import Event, Failed, NotChecked, Passed, Proof
from mmseg_guard.rehearsal.runs import RehearsedRun
from mmseg_guard.rehearsal.stages import REHEARSAL, RehearsalJob
from mmseg_guard.rules.failures.run_fails import RUN_FAILS


def rehearse(config: Any, run: MeasuredRun, budget: Budget, report: Report) -> list[Finding]:
    """One finding per cause. What passed and what was left out is noted in ``report``."""
    splits = {Stage.TRAIN: TRAIN, Stage.VAL: VAL}
    if _has_test_files(run):
        splits[Stage.TEST] = TEST
    facts = {stage: split_facts(run, split) for stage, split in splits.items()}
    try:
        events = _run_job(RehearsalJob(_run_class(), config, facts, budget))
    except Unknown as reason:
        events = [NotChecked(REHEARSAL, str(reason))]
    return _findings_of(events, config, report)


def _has_test_files(run: MeasuredRun) -> bool:
    """People often copy a config and never touch its test split. The scan has said so already."""
    measured = {stats.dataset for stats in run.stats if stats.total}
    datasets = run.spec.split(TEST)
    return bool(datasets) and all(dataset.pairs is None or dataset in measured for dataset in datasets)


def _run_class() -> type[RehearsedRun]:
    """Each of these modules imports its own framework."""
    if installed().major == 0:
        from mmseg_guard.rehearsal.v0 import RehearsedRunV0

        return RehearsedRunV0
    from mmseg_guard.rehearsal.v1 import RehearsedRunV1

    return RehearsedRunV1


def _run_job(job: RehearsalJob) -> list[Event]:
    """A fork needs no second import of mmseg, and knows the classes that a notebook registered."""
    seconds = job.budget.seconds_on_the_clock
    network = any(facts.is_remote for facts in job.facts.values())
    if _can_train_in_a_fork():
        return sandbox.in_sandbox(job, seconds, network)
    return in_new_python(job, _modules_to_import(job.config), seconds, network)


def _can_train_in_a_fork() -> bool:
    """The commands always can, on Linux. A program that has itself trained, or used a GPU, may not."""
    if not sandbox.CAN_FORK:
        return False
    try:
        sandbox.in_sandbox(_backward_pass)
    except (RuntimeError, Unknown):
        return False
    return True


def _backward_pass() -> None:
    with torch.enable_grad():
        torch.zeros((), requires_grad=True).clone().backward()


def _modules_to_import(config: Any) -> list[str]:
    """What a new Python needs, to know every name that this one knows."""
    registering = registering_modules(config)
    if '__main__' in registering:
        raise Unknown('the config uses a class that only this script or notebook defines')
    listed = [name for name in custom_imports(config) if name in sys.modules]
    return ['mmseg_guard', *imported_modules(), *listed, *registering]


def _findings_of(events: Iterable[Event], config: Any, report: Report) -> list[Finding]:
    findings: dict[object, Finding] = {}
    for event in events:
        if isinstance(event, Passed):
            report.note_checked(event.what)
        elif isinstance(event, NotChecked):
            report.note_skipped(event.what, event.reason)
        elif isinstance(event, Failed):
            finding = _explained(event, config, report)
            findings.setdefault((finding.code, finding.config_keys), finding)
        else:
            findings.setdefault(event.identity, event)
    return list(findings.values())


def _explained(event: Failed, config: Any, report: Report) -> Finding:
    finding = explain_failure(event.failure, config, report)
    cause_is_known = finding.code != RUN_FAILS
    if event.proof is Proof.FULL or (event.proof is Proof.IF_CAUSE_IS_KNOWN and cause_is_known):
        return finding
    return dataclasses.replace(finding, severity=WARNING)
