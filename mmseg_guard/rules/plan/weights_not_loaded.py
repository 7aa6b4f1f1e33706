"""A checkpoint was asked for, and the part that it was meant for did not get it.

## What goes wrong

mmseg loads the tensors whose names and shapes fit, and goes on without the others. Its note that model and file "do not
match exactly" comes in good runs too. So a backbone starts from random weights, or a random classifier is scored.

| Cause | Example |
|---|---|
| The other setting | A whole model's checkpoint in the backbone's `init_cfg`, or a backbone's in `load_from` |
| A prefix, or another place in the file | Names that start with `module.encoder.`; weights under the key `model` |
| Another architecture | ResNet-18 weights for ResNet-50; a checkpoint of two classes for a head of three |

## How it is detected

We note each file of weights that the run reads. A tensor came from a file if it has the size, the least value and the
greatest value of a tensor there. So it does not matter how a backbone renames the keys.

It is an error if the part got nothing, or in testing if a tensor that predicts is missing. It is a warning if the part
got under two thirds of its numbers from a file of another architecture. A new classifier is normal in training.

In a log, `doctor` reads the keys that mmseg lists. It warns where the missing keys are the unexpected ones with
another prefix, or where many tensors of the backbone have another shape. In a test, a missing classifier is an error.

## How to fix it

Follow the help, which depends on the cause. The line `weights:` of the plan then says what each part starts from.
"""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from mmseg_guard.common.wording import count, listing, percent
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.findings import ERROR, WARNING, Finding, Severity
from mmseg_guard.core.weights import Tensor, WeightFile, WeightRequest, Weights, within
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.remedies import set_value
from mmseg_guard.rules.shared.weights import (
    ITS_OWN_CONFIG,
    Misfit,
    logged_misfit,
    names_text,
    other_architecture,
    shape_text,
    why_nothing_fits,
)
from mmseg_guard.system.training_log import LoggedLoad, LoggedRun

# ResNet-18 fills half of ResNet-34, and ResNet-50 a little more than half of ResNet-101.
_LEAST_SHARE = 2 / 3
_CLASSIFIER = 'conv_seg.weight'
_IN_TRAINING = 'no crash; it trains from random weights, and the scores stay low'
_IN_TESTING = 'no crash; the scores are those of random weights'


def _finding(
    weights: Weights, request: WeightRequest, severity: Severity, message: str, found: str, misfit: Misfit
) -> Finding:
    return Finding(
        'weights-not-loaded',
        severity,
        message,
        misfit.remedy.words,
        config_keys=tuple(dict.fromkeys([request.key, *misfit.remedy.keys])),
        found=found,
        origin=misfit.origin,
        effect=_IN_TESTING if weights.is_testing else _IN_TRAINING,
        fix=misfit.remedy.fix,
        cause=request.key,
    )


def _subject(request: WeightRequest) -> str:
    return f'the {request.part}' if request.part else 'the model'


def _got_nothing(weights: Weights, request: WeightRequest) -> Finding:
    """Custom code may also read a file in its own way, or change all its values."""
    file = request.file
    tensors = count(len(weights.of(request.part)), 'tensor')
    found = f'none of its {tensors} came from {request.source}'
    misfit = why_nothing_fits(weights, request, file) if file else None
    is_proven = bool(misfit) or request.is_built_in
    if file is None:
        if not request.source.endswith('.pth') and not request.is_built_in:
            raise Unknown(f'custom code may read {request.source} in its own way')
        is_proven = weights.saw_the_start
        advice = 'make the init_weights of that class load the file, and make sure that your script calls it'
        misfit = Misfit(f'the run never read the file; nothing obeys {request.key}', Remedy(advice))
    elif misfit is None:
        advice = 'load the file in init_weights, after the layers are initialised'
        misfit = Misfit('the file fits, so its values were not loaded, or were overwritten afterwards', Remedy(advice))
    severity = ERROR if is_proven else WARNING
    return _finding(weights, request, severity, f'{_subject(request)} got no weights from its file', found, misfit)


def _size(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.size for tensor in tensors)


def _is_of_another_architecture(weights: Weights, part: str, file: WeightFile, missing: Sequence[Tensor]) -> bool:
    """Much of the file is left over, or the part has more of the same blocks. Added layers of a new kind are normal."""
    in_model = {tensor.fingerprint for tensor in weights.tensors}
    used = [tensor for tensor in file.tensors if tensor.fingerprint in in_model]
    kinds = {re.sub(r'\d+', '', tensor.name) for tensor in weights.filled(part)}
    of_loaded_kinds = [tensor for tensor in missing if re.sub(r'\d+', '', tensor.name) in kinds]
    has_more_blocks = _size(of_loaded_kinds) > (1 - _LEAST_SHARE) * _size(weights.of(part))
    return (
        has_more_blocks or (not kinds) or _size(used) < _LEAST_SHARE * _size(within(file.tensors, part) or file.tensors)
    )


def _got_little(weights: Weights, request: WeightRequest, file: WeightFile) -> Iterator[Finding]:
    # A checkpoint of a whole model may well have another head.
    part = request.part or 'backbone'
    missing = weights.unfilled(part)
    share = 1 - _size(missing) / max(1, _size(weights.of(part)))
    if share >= _LEAST_SHARE or part in weights.unseen_parts:
        return
    if not _is_of_another_architecture(weights, part, file, missing):
        return
    wanted = within(missing, request.part)
    misfit = other_architecture(wanted, file, f'{weights.key}.{part}')
    found = f'{percent(share)} of its numbers came from {request.source}; {names_text(missing)} did not'
    yield _finding(weights, request, WARNING, f'the {part} got only some of its weights', found, misfit)


def _other_classes(weights: Weights, missing: Sequence[Tensor], file: WeightFile) -> Misfit | None:
    in_file = {tensor.name: tensor for tensor in file.tensors}
    for tensor in missing:
        other = in_file.get(tensor.name)
        if other and tensor.name.endswith(_CLASSIFIER) and other.shape[1:] == tensor.shape[1:]:
            key = f'{weights.key}.{tensor.name[: -len(_CLASSIFIER)]}num_classes'
            origin = f'the checkpoint has {count(other.shape[0], "class")}, and the config has {tensor.shape[0]}'
            words = f'{ITS_OWN_CONFIG}\nor {set_value(key, other.shape[0]).words}, and list those classes'
            return Misfit(f'{origin}: {tensor.name} is {shape_text(other)} there', Remedy(words, (key,)))
    return None


def _lacks_in_testing(weights: Weights, request: WeightRequest, file: WeightFile) -> Iterator[Finding]:
    """A tensor that fits the file in name and shape was loaded, even if it was fused with another afterwards."""
    fitting = {(re.sub(r'^module\.', '', tensor.name), tensor.shape) for tensor in file.tensors}
    missing = [
        tensor
        for tensor in weights.unfilled('')
        if (tensor.name, tensor.shape) not in fitting and not tensor.name.startswith('auxiliary_head.')
    ]
    missing = [
        tensor
        for tensor in missing
        if tensor.name.partition('.')[0] not in weights.unseen_parts or tensor.name.endswith(_CLASSIFIER)
    ]
    if not missing:
        return
    # A custom part may have tensors that it does not predict with.
    is_proven = any(
        tensor.name.endswith(_CLASSIFIER) or tensor.name.partition('.')[0] not in weights.custom_parts
        for tensor in missing
    )
    misfit = _other_classes(weights, missing, file)
    if misfit is None and not within(file.tensors, 'decode_head'):
        misfit = why_nothing_fits(weights, request, file)
    misfit = misfit or other_architecture(missing, file, weights.key)
    found = f'{names_text(missing)} did not come from {request.source}'
    yield _finding(
        weights, request, ERROR if is_proven else WARNING, 'the test would score random weights', found, misfit
    )


def _is_reached(weights: Weights, request: WeightRequest) -> bool:
    """A later file may have taken the place of an earlier one, but none comes after the runner's."""
    if not request.is_for_the_runner:
        return bool(weights.filled(request.part))
    if request.file is None:
        raise Unknown(f'{request.source} was not seen to be read')
    return any(tensor.is_telling and tensor.fingerprint in request.file.fingerprints for tensor in weights.tensors)


@check(Weights, 'that each file of weights reaches its part', rank=10)
def find_unloaded_parts(weights: Weights) -> Iterator[Finding]:
    for request in weights.requests:
        if not weights.of(request.part):
            continue
        if not _is_reached(weights, request):
            yield _got_nothing(weights, request)
        elif request.file and weights.is_testing:
            yield from _lacks_in_testing(weights, request, request.file)
        elif request.file:
            yield from _got_little(weights, request, request.file)


def _is_of_a_whole_model(load: LoggedLoad) -> bool:
    return any(name.startswith(('backbone.', 'decode_head.')) for name in (*load.missing, *load.other_shapes))


@check(LoggedRun, 'the keys that each load has missed', rank=10)
def find_logged_misfits(run: LoggedRun) -> Iterator[Finding]:
    # A test first fills the backbone, in some releases, and then loads its checkpoint.
    loads = [load for load in run.loads if not run.is_a_test or _is_of_a_whole_model(load)]
    for load in loads:
        misfit = logged_misfit(load, run.is_a_test)
        if misfit:
            unfilled = [*load.missing, *load.other_shapes]
            yield Finding(
                'weights-not-loaded',
                ERROR if run.is_a_test and f'decode_head.{_CLASSIFIER}' in unfilled else WARNING,
                'the test scored random weights' if run.is_a_test else 'a file of weights did not reach the model',
                misfit.remedy.words,
                found=f'{count(len(unfilled), "tensor")} did not come from {load.source}: {listing(unfilled, 2)}',
                origin=misfit.origin,
                effect=_IN_TESTING if run.is_a_test else _IN_TRAINING,
            )
            return
