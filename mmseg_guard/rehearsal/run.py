"""Starting a rehearsal, and putting what it found into a report."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any, Iterable, Iterator, Mapping, Sequence

import torch

from mmseg_guard.checks.causes import finish, without_symptoms
from mmseg_guard.checks.failures import explain_failure
from mmseg_guard.common import isolation
from mmseg_guard.core.dataset import TEST, TRAIN, VAL
from mmseg_guard.core.failure import Stage
from mmseg_guard.core.findings import WARNING, Finding, urgency
from mmseg_guard.core.report import Report
from mmseg_guard.data.hard_batches import split_facts
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import Unknown
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.user_modules import import_flags
from mmseg_guard.rehearsal.budget import Budget
from mmseg_guard.rehearsal.child import CannotHandOver, in_fork, in_new_python
from mmseg_guard.rehearsal.outcome import CannotFork, Failed, NotChecked, Passed, Proof
from mmseg_guard.rehearsal.script import RehearsalJob
from mmseg_guard.rules.failures.run_fails import RUN_FAILS

REHEARSAL = 'the rehearsal'
_SPLITS = {Stage.TRAIN: TRAIN, Stage.VAL: VAL, Stage.TEST: TEST}
_REGISTRIES = ('MODELS', 'DATASETS', 'TRANSFORMS', 'METRICS')


def _type_names(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from (value[key] for key in ('type', 'constructor') if isinstance(value.get(key), str))
        value = list(value.values())
    for item in value if isinstance(value, (list, tuple)) else ():
        yield from _type_names(item)


def _registering_modules(config: Any) -> list[str]:
    """What a new Python must import to know every name that this one knows."""
    framework, names = installed(), set(_type_names(dict(config.items())))
    with framework.scope(config):
        found = [(name, framework.find_class(registry, name)) for registry in _REGISTRIES for name in names]
    modules = {kind.__module__ for _, kind in found if kind is not None}
    names -= {name for name, kind in found if kind is not None}
    # Hooks, optimizers and the rest: whatever module holds a class of a name that the config uses.
    modules.update(
        name
        for name, module in list(sys.modules.items())
        if any(getattr(getattr(module, '__dict__', {}).get(kind), '__module__', None) == name for kind in names)
    )
    if '__main__' in modules:
        raise CannotHandOver('the config uses a class that only this script or notebook defines')
    custom = (config.get('custom_imports') or {}).get('imports') or ()
    listed = [name for name in ([custom] if isinstance(custom, str) else custom) if name in sys.modules]
    return ['mmseg_guard', 'mmseg.datasets', 'mmseg.models', *import_flags()[1::2], *listed, *sorted(modules)]


def _has_test_files(run: MeasuredRun) -> bool:
    """People often copy a config and never touch its test split. The scan has said so already."""
    measured = {stats.dataset for stats in run.stats if stats.total}
    datasets = run.spec.split(TEST)
    return bool(datasets) and all(dataset.pairs is None or dataset in measured for dataset in datasets)


def runner_adapter() -> Any:
    """Each of these modules imports its own framework."""
    if installed().major == 0:
        from mmseg_guard.rehearsal import v0

        return v0
    from mmseg_guard.rehearsal import v1

    return v1


def make_request(
    config: Any, run: MeasuredRun, budget: Budget, stages: Iterable[Stage] = tuple(_SPLITS)
) -> RehearsalJob:
    wanted = [stage for stage in stages if stage is not Stage.TEST or _has_test_files(run)]
    facts = {stage: split_facts(run, _SPLITS[stage]) for stage in wanted}
    return RehearsalJob(runner_adapter().RehearsedRun, config, facts, budget)


def _in_a_child(request: RehearsalJob) -> list[Any]:
    """A fork is quicker. Beside a GPU its backward pass may start a thread for that GPU, and CUDA fails in a fork."""
    seconds = request.budget.seconds_on_the_clock
    forks_first = isolation.CAN_FORK and not torch.cuda.is_available()
    events = in_fork(request, seconds) if forks_first else [CannotFork()]
    if not any(isinstance(event, CannotFork) for event in events):
        return events
    try:
        return in_new_python(request, seconds, _registering_modules(request.config))
    except CannotHandOver:
        events = in_fork(request, seconds) if isolation.CAN_FORK and not forks_first else events
        if any(isinstance(event, CannotFork) for event in events):
            raise
        return events


def run_request(request: RehearsalJob) -> list[Any]:
    try:
        return _in_a_child(request)
    except Unknown as reason:
        return [NotChecked(REHEARSAL, str(reason))]


def findings_of(events: Iterable[Any], config: Any, report: Report) -> list[Finding]:
    """One finding per cause. What passed and what was left out is noted in ``report``."""
    findings: dict[object, Finding] = {}
    for event in events:
        if isinstance(event, Passed):
            report.note_checked(event.what)
        elif isinstance(event, NotChecked):
            report.note_skipped(*event)
        elif isinstance(event, Failed):
            finding = explain_failure(event.failure, config, report)
            if event.proof is Proof.NONE or (event.proof is Proof.IF_CAUSE_IS_KNOWN and finding.code == RUN_FAILS):
                finding = dataclasses.replace(finding, severity=WARNING)
            findings.setdefault((finding.code, finding.config_keys), finding)
        else:
            findings.setdefault(event.identity, event)
    return list(findings.values())


def rehearse(config: Any, run: MeasuredRun, budget: Budget, report: Report) -> list[Finding]:
    return findings_of(run_request(make_request(config, run, budget)), config, report)


def add_findings(report: Report, findings: list[Finding], ignore: Sequence[str], fix_command: str) -> None:
    """To a finished report. An error takes the place of the warning that only suspected it."""
    new = finish(Report(findings), ignore, fix_command).findings
    proven = {(finding.code, key) for finding in new if finding.severity != WARNING for key in finding.config_keys}
    kept = [item for item in report.findings if not any((item.code, key) in proven for key in item.config_keys)]
    report.findings = sorted(without_symptoms(kept + new), key=urgency)
