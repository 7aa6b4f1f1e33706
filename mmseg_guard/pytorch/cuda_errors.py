"""Explaining a CUDA error from inside the process that it broke. Nothing here touches a CUDA tensor."""

from __future__ import annotations

import contextlib
import sys
import traceback
from dataclasses import replace
from typing import Any, Iterator, NamedTuple, Sequence

from mmseg_guard.checks.log import rank_causes
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.errors import GuardError, describe_error, exception_chain
from mmseg_guard.pytorch.datasets import labels_were_checked, recent_sources
from mmseg_guard.pytorch.environment import collect_environment, validate_arguments
from mmseg_guard.render.text import render_findings
from mmseg_guard.rules.catalog import checks_for, run_check, run_checks
from mmseg_guard.rules.system.cuda_error import diagnosis_failed
from mmseg_guard.system.crash import Crash, CrashFacts
from mmseg_guard.system.environment import EnvFacts, NoCudaFacts
from mmseg_guard.system.log import parse_log
from mmseg_guard.system.probes import probe_xids
from mmseg_guard.system.tracebacks import frames_of

# The guard knows more about these two than a traceback can tell.
_NOT_FROM_THE_TRACEBACK = ('labels-suspected', 'cuda-error')
_NOT_AT_THE_LOSS = 'those that were checked passed; padding or remapping after that check is not seen'


class _Outcomes(NamedTuple):
    """What the environment rules say."""

    suspects: list[Finding]
    # The codes that pass.
    ruled_out: list[str]
    # The codes that cannot be told, each with the reason.
    unknown: list[tuple[str, str]]


def _first_cuda_error(error: BaseException) -> BaseException | None:
    """The earliest in the chain: clean-up code that touches the GPU raises again, and hides the first."""
    for link in reversed(exception_chain(error)):
        if not isinstance(link, RuntimeError) or isinstance(link, GuardError):
            continue
        # The text of a custom exception may itself raise.
        with contextlib.suppress(Exception):
            if parse_log(str(link)).crashes:
                return link
    return None


def is_cuda_error(error: BaseException) -> bool:
    """Whether a CUDA error, other than running out of memory, is behind this exception."""
    return isinstance(error, Exception) and not isinstance(error, GuardError) and _first_cuda_error(error) is not None


def diagnose_cuda_error(
    error: BaseException,
    environment: EnvFacts | None,
    iteration: int | None,
    recent_files: Sequence[str],
    labels_verified: bool,
    labels_doubt: str = '',
) -> list[Finding]:
    """The `cuda-error` finding, and then any environment finding that applies now. Never raises.

    Args:
        environment: The facts collected when the run began.
    """
    try:
        first = _first_cuda_error(error) or error
        return _diagnose(first, environment, iteration, recent_files, labels_verified, labels_doubt)
    except Exception as failure:
        return [diagnosis_failed(failure)]


def _diagnose(
    error: BaseException,
    environment: EnvFacts | None,
    iteration: int | None,
    recent_files: Sequence[str],
    labels_verified: bool,
    labels_doubt: str,
) -> list[Finding]:
    suspects, ruled_out, unknown = _apply_environment_rules(environment)
    taken = {*_NOT_FROM_THE_TRACEBACK, *(finding.code for finding in suspects)}
    suspects += [finding for finding in _causes_in_traceback(error, environment) if finding.code not in taken]
    codes = tuple(dict.fromkeys(finding.code for finding in suspects))
    facts = CrashFacts(
        _crash_of(error),
        iteration,
        recent_files=tuple(dict.fromkeys(map(str, recent_files))),
        labels_verified=labels_verified,
        ruled_out=tuple(code for code in ruled_out if code not in codes),
        suspects=codes,
        unknown=tuple((code, reason) for code, reason in unknown if code not in codes),
        labels_doubt=labels_doubt,
    )
    report = Report()
    run_checks(facts, report)
    return [report.findings[0], *suspects]


def _causes_in_traceback(error: BaseException, environment: EnvFacts | None) -> list[Finding]:
    """What `doctor` would say of a log with this traceback and these versions."""
    # Formatting a traceback shows source lines and no variables, so no tensor is printed.
    text = ''.join(traceback.format_exception(type(error), error, error.__traceback__, chain=False))
    if environment and environment.torch_cuda:
        text += f' CUDA Runtime {environment.torch_cuda} MMCV: {environment.mmcv_version}'
    return rank_causes(parse_log(text)).findings


def _apply_environment_rules(environment: EnvFacts | None) -> _Outcomes:
    if isinstance(environment, NoCudaFacts):
        return _Outcomes([], [], [('the GPU rules', environment.reason)])
    facts = replace(environment or EnvFacts(), xids=probe_xids())
    outcomes = _Outcomes([], [], [])
    for entry in checks_for(EnvFacts):
        report = Report()
        outcomes.suspects.extend(run_check(entry, facts, report))
        if report.skips:
            outcomes.unknown.append((entry.code, report.skips[0].reason))
        else:
            outcomes.ruled_out.append(entry.code)
    return outcomes


def _crash_of(error: BaseException) -> Crash:
    crashes = parse_log(str(error)).crashes
    message = crashes[0].message if crashes else describe_error(error)
    return Crash(message, frames_of(error))


@contextlib.contextmanager
def explain_cuda_errors(model: Any = None, logits_shape: Sequence[int] | None = None) -> Iterator[None]:
    """Around a training loop: on a CUDA error, print a diagnosis to standard error and let the error go on.

    Args:
        model: The torch module that is trained.
        logits_shape: (N, C, H, W) of the logits at label size, for `tensor-too-large`.
    """
    validate_arguments(model, logits_shape)
    environment = collect_environment(model, logits_shape)
    try:
        yield
    except Exception as error:
        # Whatever goes wrong here, the user's error is the one to raise.
        with contextlib.suppress(Exception):
            if is_cuda_error(error):
                if not environment.gpus_in_use:
                    # A trainer moves the model and starts CUDA inside the block.
                    now = collect_environment(model, logits_shape)
                    environment = replace(now, earlier_xids=environment.earlier_xids)
                _print_diagnosis(error, environment)
        raise


def _print_diagnosis(error: Exception, environment: EnvFacts) -> None:
    doubt = _NOT_AT_THE_LOSS if labels_were_checked() else ''
    findings = diagnose_cuda_error(
        error, environment, iteration=None, recent_files=recent_sources(), labels_verified=False, labels_doubt=doubt
    )
    # Flushed now: freeing a CUDA tensor on the way out can abort the process.
    print(f'\n{render_findings(findings)}\n', file=sys.stderr, flush=True)
