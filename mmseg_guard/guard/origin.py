"""After labels have failed the quick test: find the step that made them, and name the cause."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import time
from typing import Any, Callable, Sequence

import numpy as np

from mmseg_guard.checks.options import Options
from mmseg_guard.checks.run import diagnose
from mmseg_guard.common.isolation import in_child
from mmseg_guard.core.dataset import TRAIN, DatasetSpec, Pair
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.model import Contract, Head
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.scan import scan_files
from mmseg_guard.labels.validity import bad_values, has_channels
from mmseg_guard.openmmlab.callers import calling_pipeline
from mmseg_guard.openmmlab.framework import of_sample
from mmseg_guard.openmmlab.label_maps import labels_in
from mmseg_guard.openmmlab.read.pipeline import label_path, pipeline_parts, read_step
from mmseg_guard.openmmlab.read.tracing import Tracer, as_plane, borrowed_randomness
from mmseg_guard.openmmlab.samples import Results, pair_of, restarted
from mmseg_guard.rules.samples import BadSample

_ATTEMPTS = 300
_ATTEMPTS_TO_CLEAR_A_FILE = 10
_SECONDS = 3.0


def _find_maker(tracer: Tracer, index: int, is_bad: Callable[[np.ndarray], bool]) -> int | None:
    """The position of the step. Steps draw random numbers, so the sample is loaded until the fault happens again."""
    deadline, in_the_file = time.monotonic() + _SECONDS, None
    maker: TransformSpec | None = None
    for attempt in range(_ATTEMPTS):
        with borrowed_randomness(attempt), contextlib.suppress(Exception):
            for step, results in tracer.run(index, lambda step: step.role == Role.PACK):
                labels = labels_in(results, tracer.map_name)
                maker = (maker or step) if labels is not None and is_bad(labels) else None
                in_the_file = maker if step.role == Role.LOAD_LABELS else in_the_file
        if maker or time.monotonic() > deadline or (in_the_file and attempt >= _ATTEMPTS_TO_CLEAR_A_FILE):
            break
    maker = maker or in_the_file
    return next((position for position, step in enumerate(tracer.steps) if step is maker), None)


def _file_findings(spec: RunSpec, dataset: DatasetSpec, pairs: Sequence[Pair], ignore: Sequence[str]) -> list[Finding]:
    """What the data rules say of these files."""
    narrowed = dataclasses.replace(dataset, pairs=pairs, observe=None)
    # This may run in a loader worker, which should start no processes of its own.
    scan = functools.partial(scan_files, jobs=1 if len(pairs) == 1 else None)
    report = diagnose(dataclasses.replace(spec, datasets=(narrowed,)), Options(tuple(ignore), partial=True, scan=scan))
    return [finding for finding in report.errors if finding.files and finding.code != 'size-mismatch']


def diagnose_sample(
    sample: BadSample, spec: RunSpec, located: tuple[DatasetSpec, int] | None, ignore: Sequence[str] = ()
) -> list[Finding]:
    """``located`` is the sample's dataset and index. Bad labels are reported even where their origin cannot be."""
    if located is None:
        return [sample.untraced()]
    try:
        return _trace(sample, spec, *located, ignore)
    except Exception as error:
        return [sample.untraced(error)]


def _maker_of(sample: BadSample, dataset: DatasetSpec, index: int) -> TransformSpec | None:
    values = list(bad_values(sample.labels, sample.contract))

    def is_bad(candidate: np.ndarray) -> bool:
        if has_channels(sample.labels):
            return has_channels(candidate)
        return bool(np.isin(candidate, values).any() or np.isin(as_plane(candidate), values).any())

    position = in_child(functools.partial(_find_maker, dataset.tracer, index, is_bad))
    return None if position is None else dataset.steps[position]


def _trace(sample: BadSample, spec: RunSpec, dataset: DatasetSpec, index: int, ignore: Sequence[str]) -> list[Finding]:
    pairs = dataset.pairs or ()
    maker = None if dataset.bypasses_pipeline else _maker_of(sample, dataset, index)
    if dataset.bypasses_pipeline or (maker and (maker.role == Role.LOAD_LABELS or maker.op)):
        return _file_findings(spec, dataset, [pairs[index]], ignore) or [sample.in_the_file(maker)]
    if not dataset.custom_code and any(step.name == 'RandomMosaic' for step in dataset.steps):
        # The sample names one of four files, and the bad one may be any in the dataset.
        found = _file_findings(spec, dataset, pairs, ignore)
        if found:
            return found
    return [sample.made_by(maker, ignore) if maker else sample.not_seen_again(dataset)]


def diagnose_in_pipeline(check: Any, results: Results, labels: np.ndarray, contract: Contract) -> list[Finding]:
    """The findings for a sample that failed ``check``, a step that knows only the pipeline that it runs in."""
    pair, framework, located = pair_of(results), of_sample(results), None
    head = Head('LabelCheck', 'LabelCheck', contract.num_classes, max(2, contract.num_classes), contract.ignore_index)
    with contextlib.suppress(Exception):
        transforms = calling_pipeline(check)
        earlier = transforms[: next(index for index, step in enumerate(transforms) if step is check)]
        steps = tuple(read_step(part) for part in pipeline_parts('pipeline', None, earlier))
        tracer, path = Tracer(steps, earlier, lambda _: restarted(results)), label_path(framework, steps, results)
        dataset = DatasetSpec(TRAIN, 'pipeline', steps=steps, path=path, pairs=[pair], tracer=tracer)
        located = (dataset, 0) if pair.mask else None
    return diagnose_sample(
        BadSample(labels, contract, pair.mask or pair.image or ''), RunSpec(framework, (head,)), located
    )
