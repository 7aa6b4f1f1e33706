"""Explaining the exception that ends a run."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from mmseg_guard.checks.failures import explain_failure
from mmseg_guard.core.failure import Stage
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.errors import GuardError
from mmseg_guard.openmmlab.capture import capture_failure
from mmseg_guard.pytorch.cuda_errors import diagnose_cuda_error, is_cuda_error
from mmseg_guard.rules.catalog import checks_for
from mmseg_guard.rules.failures.run_fails import RUN_FAILS, is_aftermath
from mmseg_guard.system.environment import EnvFacts

# Most faults in the masks end in one of these.
_SYMPTOMS = (RUN_FAILS, 'label-out-of-range', 'size-mismatch', 'mixed-image-sizes')


class LastMoments(NamedTuple):
    """What the hook knows when an exception leaves the runner's loop."""

    spec: RunSpec
    environment: Any
    # None before the first one.
    iteration: int | None
    # The masks of the last batches, newest first.
    recent_files: tuple[str, ...]
    labels_verified: bool
    # The errors that were told before. There are some only where the hook was asked not to halt.
    errors_told: Sequence[Finding] = ()


def batch_check_is_proof(spec: RunSpec, report: Report, silenced: Sequence[str]) -> bool:
    """Whether labels that pass the hook's check of a batch are also valid where each loss gets them."""
    about_the_machine = {entry.code for entry in checks_for(EnvFacts)}
    in_doubt = {*silenced, *(finding.code for finding in report.errors)} - about_the_machine
    if in_doubt or report.crashed or spec.custom_in_step:
        return False
    contract = spec.contract()
    # The preprocessor pads after the batch was checked.
    fills = spec.preprocessor.fills if spec.preprocessor else ()
    if not all(contract.allows(fill.value) for fill in fills):
        return False
    return all(
        head.num_labels >= contract.num_classes
        and head.ignore_index == contract.ignore_index
        and all(loss.is_built_in and loss.own_ignore in (None, head.ignore_index) for loss in head.losses)
        for head in spec.heads
    )


def explain_crash(error: Exception, moments: LastMoments) -> list[Finding]:
    """Empty where there is nothing new to say."""
    if isinstance(error, GuardError):
        # One of our transforms raised it, perhaps in a worker.
        return list(error.findings)
    if is_cuda_error(error):
        return diagnose_cuda_error(
            error, moments.environment, moments.iteration, moments.recent_files, moments.labels_verified
        )
    failure = capture_failure(error)
    if is_aftermath(failure):
        return []
    finding = explain_failure(failure, moments.spec.config)
    told = {item.code for item in moments.errors_told}
    is_old_news = finding.code in told or (bool(told) and finding.code in _SYMPTOMS)
    return [] if is_old_news else [finding]


def explain_early_crash(error: Exception, config: Any) -> list[Finding]:
    """For an exception that came before any hook ran. Empty for one that has nothing to do with a run."""
    failure = capture_failure(error)
    finding = explain_failure(failure, config)
    unrelated = finding.code == RUN_FAILS and failure.stage is Stage.UNKNOWN
    return [] if unrelated or is_aftermath(failure) else [finding]
