"""Loading a model's weights for real, in the sandbox. Nothing is downloaded."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Sequence

from mmseg_guard.checks.failures import explain_failure
from mmseg_guard.checks.plan import judge_weights, trying
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.failure import Failure, Stage
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.core.weights import Weights, asks_to_freeze
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.guard.file_watch import files_read, forget_files
from mmseg_guard.openmmlab.capture import capture_failure
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.plan.version import plan_reader
from mmseg_guard.openmmlab.plan.weights import init_sources, is_remote, read_weights
from mmseg_guard.openmmlab.read.segmentor import find_model
from mmseg_guard.rehearsal import refusals
from mmseg_guard.rehearsal.inconclusive import why_inconclusive
from mmseg_guard.rehearsal.sandbox import in_sandbox

# A model of a billion weights is built, initialised and loaded.
_SECONDS = 600
_METHODS_THAT_MAY_LOAD = ('before_run', 'before_train', 'before_test', 'after_load_checkpoint')


def _why_not_at_hand(source: str) -> str:
    """Empty for a remote file that is downloaded already."""
    try:
        plan_reader().read_file(source)
    except Exception as error:
        if refusals.take_reason(error) or isinstance(error, OSError):
            return f'{source} is not downloaded yet; the hook checks the real load'
        return f'{source} cannot be read here ({describe_error(error)})'
    # mmseg makes sure that the folder of downloads exists.
    refusals.take_reason()
    return ''


def _require_downloaded(sources: Sequence[str]) -> None:
    for source in filter(is_remote, sources):
        reason = _why_not_at_hand(source)
        if reason:
            raise Unknown(reason)


def _load(spec: RunSpec, checkpoint: tuple[str, str] | None, is_testing: bool) -> Weights | Failure:
    """As the runner does before training, or before testing."""
    config: Any = spec.config
    sources = [] if is_testing else [source for _, source, _ in init_sources(config['model'])]
    _require_downloaded([*sources, *(checkpoint or ())[1:]])
    forget_files()
    try:
        model = installed().build_model(config)
        # Before mmseg 0.14, building a model has initialised it.
        if sources and hasattr(model, 'init_cfg'):
            model.init_weights()
        if checkpoint:
            plan_reader().load_weights(model, checkpoint[1])
    except Exception as error:
        reason = why_inconclusive(error)
        if reason:
            raise Unknown(reason) from None
        return capture_failure(error, Stage.START)
    refusals.take_reason()
    return read_weights(spec, find_model(config['model'], model), files_read(), checkpoint, is_testing)


def _try(spec: RunSpec, checkpoint: tuple[str, str] | None, is_testing: bool, report: Report) -> list[Finding]:
    for hook in spec.parts.hooks:
        if not hook.runs_built_in(*_METHODS_THAT_MAY_LOAD):
            raise Unknown(f'{hook.name} may load or rename them; the hook checks the real load')
    outcome = in_sandbox(functools.partial(_load, spec, checkpoint, is_testing), _SECONDS)
    if isinstance(outcome, Failure):
        return [explain_failure(outcome, spec.config, report)]
    return judge_weights(outcome, report, is_the_plan=not is_testing or report.plan.schedule is None)


def try_weights(report: Report, test_checkpoint: str | None) -> list[Finding]:
    """Those that the run starts from, and then those of a checkpoint to test with."""
    spec = report.run.spec
    checkpoint = plan_reader().checkpoint_to_load(spec.config)
    only_tests = TRAIN not in installed().dataset_configs(spec.config)
    findings = []
    with trying('the weights', report):
        if checkpoint or any(init_sources(spec.config['model'])) or asks_to_freeze(spec.config['model']):
            findings += _try(spec, checkpoint, only_tests, report)
        else:
            report.plan = dataclasses.replace(report.plan, weights=())
    if test_checkpoint:
        with trying(f'the checkpoint {test_checkpoint}', report):
            findings += _try(spec, ('--checkpoint', test_checkpoint), True, report)
    return findings
