"""A CUDA error got past the checks.

## What goes wrong

After an illegal memory access or a device-side assert the process cannot use the GPU again. No batch can be skipped and
no checkpoint saved. The traceback usually shows a later line than the one at fault, since the GPU runs behind Python.

## How it is detected

The hook and `explain_cuda_errors` catch the error, report from what they kept on the CPU, and raise it again. The
report gives the iteration, the files of the last batches, whether their labels were verified, and which environment
rules were ruled out, apply, or could not be checked. Running out of memory is left alone.

Labels are ruled out only if the hook checked every batch, no error was found or silenced, and nothing after that
check can add a bad label: not padding, and not your own preprocessor, head or loss.

`mmseg-guard doctor LOG` gives this code for a CUDA error that no other rule explains.

## How to fix it

1. If the labels were not verified, do that first: `mmseg-guard check CONFIG`.
2. Run again with `CUDA_LAUNCH_BLOCKING=1`. The traceback then ends at the call that fails.
3. If that is a convolution, run with `torch.backends.cudnn.enabled = False`. If the run then passes, cuDNN is likely at
   fault for this shape on this GPU: upgrade torch, or change the batch or crop size.
4. If it is a compiled op, such as one of `mmcv.ops`, look at its inputs and rebuild it for this torch.
5. Run on another card.

`CUDNN_STATUS_NOT_INITIALIZED`, `Unable to find a valid cuDNN algorithm` and `unable to find an engine` can follow a bad
label too, and also come when the GPU is nearly full. After the labels, try a smaller batch.

mmcv's `min_area_polygons` is known to crash on particular values. A lower `nms_pre` likely only makes them rarer.
"""

from __future__ import annotations

from typing import Iterable, Iterator

from mmseg_guard.common.wording import listing
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.rules.catalog import ANY_ERROR, check
from mmseg_guard.rules.shared.cuda import KNOWN_MESSAGES, crash_text, guard_saw_the_crash, stray_accesses, was_blocking
from mmseg_guard.system.crash import Crash, CrashFacts
from mmseg_guard.system.environment import NoCudaFacts
from mmseg_guard.system.log import LogFacts

CODE = 'cuda-error'
_CONVOLUTION = r'modules/conv\.py|F\.conv(?:_transpose)?\dd'
_CODES_PER_LINE = 4

_CHECK_LABELS = 'check the labels: run mmseg-guard check CONFIG, or call mmseg_guard.check_labels on each batch'
_SMALLER_BATCH = 'try a smaller batch or crop: this error also comes when the GPU is nearly full'
_BLOCK = 'run again with CUDA_LAUNCH_BLOCKING=1 in the environment, so that the traceback ends at the failing call'
_WITHOUT_CUDNN = (
    'set torch.backends.cudnn.enabled = False and run again;\n'
    'if that passes, upgrade torch or change the batch or crop size'
)
_REBUILD = 'if it ends in a compiled op (mmcv.ops or your own), look at its inputs and rebuild it for this torch'
_OTHER_CARD = 'run on another card'
_DOCTOR = 'check the driver and the builds on that machine: mmseg-guard doctor'


def _numbered(steps: Iterable[str]) -> str:
    return '\n'.join(f'{number}. {step}'.replace('\n', '\n   ') for number, step in enumerate(steps, 1))


def _check_labels(crash: Crash) -> str:
    if crash.library_gave_up:
        return f'{_CHECK_LABELS};\na label out of range can give this error'
    return f'{_CHECK_LABELS};\na label out of range gives exactly this error'


def _search_steps(crash: Crash) -> list[str]:
    if crash.library_gave_up:
        return [_SMALLER_BATCH, _DOCTOR, _BLOCK]
    if not crash.is_stray_access:
        return [_DOCTOR, _BLOCK]
    return [_BLOCK, f'if it ends in a convolution, {_WITHOUT_CUDNN}', _REBUILD, _OTHER_CARD]


@check(NoCudaFacts, 'the GPU, its driver and the CUDA builds')
def nothing_to_check(facts: NoCudaFacts) -> Iterable[Finding]:
    raise Unknown(facts.reason)


def _evidence(facts: CrashFacts, suspects_labels: bool) -> Iterator[str]:
    yield crash_text(facts.crash)
    if facts.recent_files:
        yield 'the files above were in the last batches; they need not be at fault'
    if facts.labels_verified and facts.iteration is None:
        yield 'ruled out: bad labels (no loss has run yet)'
    elif facts.labels_verified:
        yield 'ruled out: bad labels (verified on the CPU before the loss)'
    for start in range(0, len(facts.ruled_out), _CODES_PER_LINE):
        yield 'ruled out: ' + ', '.join(facts.ruled_out[start : start + _CODES_PER_LINE])
    if suspects_labels:
        yield f'unknown: bad labels ({facts.labels_doubt or "they were not verified"})'
    for code, reason in facts.unknown:
        yield f'unknown: {code} ({reason})'


@check(CrashFacts, 'the CUDA error')
def error_in_this_process(facts: CrashFacts) -> Iterator[Finding]:
    crash = facts.crash
    suspects_labels = crash.may_be_a_label and not facts.labels_verified
    steps = []
    if suspects_labels:
        steps.append(_check_labels(crash))
    if facts.suspects:
        steps.append(f'follow the help of {listing(facts.suspects)}, below')
    when = '' if facts.iteration is None else f' at iteration {facts.iteration}'
    yield Finding(
        CODE,
        ERROR,
        f'a CUDA error stopped the run{when}',
        _numbered(steps + _search_steps(crash)),
        files=facts.recent_files,
        found='\n'.join(_evidence(facts, suspects_labels)),
        effect='this process cannot use the GPU again, so no checkpoint can be saved' if crash.is_stray_access else '',
    )


@check(LogFacts, KNOWN_MESSAGES, rank=40, symptom_of=[ANY_ERROR])
def crash_in_a_known_kernel(log: LogFacts) -> Iterator[Finding]:
    for crash in stray_accesses(log):
        if crash.ends_in('min_area_polygons'):
            message = "likely mmcv's min_area_polygons met point sets that it cannot take"
            steps = [_BLOCK, 'save the points that reach the op, to find which; a lower nms_pre only makes them rarer']
        elif crash.ends_in(_CONVOLUTION) and was_blocking(log):
            message = 'with blocking launches the run stops in a convolution, which points at cuDNN'
            steps = [_WITHOUT_CUDNN, _OTHER_CARD]
        else:
            continue
        yield Finding(CODE, ERROR, message, _numbered(steps), found=crash_text(crash))
        return


@check(LogFacts, KNOWN_MESSAGES, rank=90, symptom_of=[ANY_ERROR])
def crash_with_no_known_cause(log: LogFacts) -> Iterator[Finding]:
    if not log.crashes:
        return
    crash = log.crashes[0]
    steps = _search_steps(crash)
    if guard_saw_the_crash(log):
        steps = ['follow the help under "error[cuda-error]" in that log: it was written inside the run', _DOCTOR]
    elif crash.is_stray_access:
        steps.insert(0, _DOCTOR)
        if was_blocking(log):
            steps.remove(_BLOCK)
    message = 'the log shows a CUDA error, but not its cause'
    yield Finding(CODE, ERROR, message, _numbered(steps), found=crash_text(crash))


def diagnosis_failed(error: Exception) -> Finding:
    """The finding for a CUDA error whose diagnosis raised ``error``."""
    found = f'the diagnosis failed ({describe_error(error)})'
    advice = 'save the output of the run, then:\n  mmseg-guard doctor LOG'
    return Finding(CODE, ERROR, 'a CUDA error stopped the run', advice, found=found)
