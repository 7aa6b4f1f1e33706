"""After labels have failed a test: find the step that made them, and name the cause.

The sample is loaded again, through custom code only if the run is halting anyway.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import time
from typing import Any, Callable, Sequence

import numpy as np

from mmseg_guard.checks.options import Options
from mmseg_guard.checks.run import errors_without_custom_code
from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.core.dataset import TRAIN, DatasetSpec, Pair, Split
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.model import Contract, Head, LossInput
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.scan import scan_files
from mmseg_guard.guard.batches import BatchChecker, whole_labels
from mmseg_guard.hook import HookSettings
from mmseg_guard.labels.validity import bad_values, has_channels, invalid_pixels
from mmseg_guard.openmmlab.callers import calling_pipeline
from mmseg_guard.openmmlab.framework import of_sample
from mmseg_guard.openmmlab.label_maps import BatchLabels, as_plane, labels_in
from mmseg_guard.openmmlab.read.pipeline import custom_steps, label_path, pipeline_parts, read_step
from mmseg_guard.openmmlab.read.tracing import Tracer
from mmseg_guard.openmmlab.samples import Results, pair_of, restarted
from mmseg_guard.rules.samples import BadSample

# Steps draw random numbers, so the sample is loaded until the fault happens again, within these bounds.
_MOST_ATTEMPTS = 300
_MOST_SECONDS = 3.0
# The file held the value, and this many crops of it did not.
_ATTEMPTS_TO_BLAME_THE_FILE = 10


def _find_maker(tracer: Tracer, index: int, is_bad: Callable[[np.ndarray], bool]) -> TransformSpec | None:
    """The step from which on the labels are bad."""
    deadline = time.monotonic() + _MOST_SECONDS
    maker = loader = None
    for attempt in range(_MOST_ATTEMPTS):
        with borrowed_randomness(attempt), contextlib.suppress(Exception):
            for step, results in tracer.run(index, lambda step: step.role == Role.PACK):
                labels = labels_in(results, tracer.map_name)
                if labels is None or not is_bad(labels):
                    maker = None
                elif maker is None:
                    maker = step
                if step.role == Role.LOAD_LABELS:
                    loader = maker
        if maker or time.monotonic() > deadline or (loader and attempt >= _ATTEMPTS_TO_BLAME_THE_FILE):
            break
    return maker or loader


def _maker_of(sample: BadSample, dataset: DatasetSpec, index: int) -> TransformSpec | None:
    if has_channels(sample.labels):
        return _find_maker(dataset.tracer, index, has_channels)
    values = list(bad_values(sample.labels, sample.contract))

    def holds_them(candidate: np.ndarray) -> bool:
        return bool(np.isin(candidate, values).any() or np.isin(as_plane(candidate), values).any())

    return _find_maker(dataset.tracer, index, holds_them)


@dataclasses.dataclass(frozen=True)
class _Search:
    """For the origin of bad labels in one run."""

    spec: RunSpec
    ignore: Sequence[str]
    is_halting: bool

    def findings(self, sample: BadSample, dataset: DatasetSpec, index: int) -> list[Finding]:
        """Bad labels are reported even where their origin cannot be."""
        if dataset.custom_loading and not dataset.bypasses_pipeline and not self.is_halting:
            return [sample.not_loaded_again(dataset)]
        try:
            return self._trace(sample, dataset, index)
        except Exception as error:
            return [sample.untraced(error)]

    def _trace(self, sample: BadSample, dataset: DatasetSpec, index: int) -> list[Finding]:
        pairs = dataset.pairs or ()
        maker = None if dataset.bypasses_pipeline else _maker_of(sample, dataset, index)
        if dataset.bypasses_pipeline or (maker and (maker.role == Role.LOAD_LABELS or maker.op)):
            return self._about_files(sample, dataset, [pairs[index]]) or [sample.in_the_file(maker)]
        if not dataset.custom_code and any(step.name == 'RandomMosaic' for step in dataset.steps):
            # The sample names one of four files, and the bad one may be any in the dataset.
            found = self._about_files(sample, dataset, pairs)
            if found:
                return found
        return [sample.made_by(maker, self.ignore) if maker else sample.not_seen_again(dataset)]

    def _about_files(self, sample: BadSample, dataset: DatasetSpec, pairs: Sequence[Pair]) -> list[Finding]:
        """What the rules on masks say of these files, as far as it was seen to be true."""
        narrowed = dataclasses.replace(self.spec, datasets=(dataclasses.replace(dataset, pairs=pairs, more_maps=()),))
        # This may run in a loader worker, which should start no processes of its own.
        scan = functools.partial(scan_files, jobs=1 if len(pairs) == 1 else None)
        errors = errors_without_custom_code(narrowed, Options(tuple(self.ignore), partial=True, scan=scan))
        errors = [finding for finding in errors if finding.files and finding.code != 'size-mismatch']
        if dataset.custom_code or self.spec.custom_code:
            return [finding for finding in errors if sample.confirms(finding)]
        return errors


class BadBatch:
    """Words the findings for a sample of a batch whose labels are proven wrong."""

    def __init__(self, checker: BatchChecker, settings: HookSettings) -> None:
        self._checker, self._settings = checker, settings

    def _file_of(self, sample: BatchLabels) -> str:
        return next(iter(self._checker.mask_names([sample.pair])), '')

    def _locate(self, sample: BatchLabels, split: Split) -> tuple[DatasetSpec, int] | None:
        """Its dataset, and its index there. 0.x names only the image."""
        mask, image = sample.pair
        maps = [member for dataset in self._checker.spec.datasets for member in (dataset, *dataset.more_maps)]
        for dataset in sorted(maps, key=lambda dataset: dataset.split != split):
            if dataset.map_name != sample.map_name:
                continue
            for index, listed in enumerate(dataset.pairs or ()):
                if (mask and listed.mask == mask) or (not mask and image and listed.image == image):
                    return dataset, index
        return None

    def _findings(self, bad: BadSample, sample: BatchLabels, split: Split) -> list[Finding]:
        located = self._locate(sample, split)
        if located is None:
            return [bad.untraced()]
        return _Search(self._checker.spec, self._settings.ignore, self._settings.halts).findings(bad, *located)

    def in_the_batch(self, sample: BatchLabels, split: Split) -> list[Finding]:
        """Only built-in code is still to get these labels."""
        contract = self._checker.contracts(split)[0]
        return self._findings(BadSample(whole_labels(sample.labels), contract, self._file_of(sample)), sample, split)

    def at_the_loss(
        self, sample: BatchLabels, planes: Sequence[np.ndarray], channel: int, seen: LossInput
    ) -> list[Finding]:
        """``seen`` has got illegal values that this channel of the sample holds."""
        plane, contract = planes[channel], seen.contract
        # Custom code has corrected the others.
        is_harmless = invalid_pixels(plane, contract.num_classes, contract.ignore_index) & ~np.isin(plane, seen.illegal)
        bad = BadSample(np.where(is_harmless, 0, plane), contract, self._file_of(sample))
        if len(planes) > 1:
            return [bad.in_channel(channel, len(planes))]
        if all(map(self._checker.contracts(TRAIN)[0].allows, seen.illegal)):
            return [bad.legal_for_the_head(seen, self._checker.spec.custom_in_step)]
        return self._findings(bad, sample, TRAIN)


def diagnose_in_pipeline(
    check: Any, results: Results, labels: np.ndarray, contract: Contract, is_halting: bool
) -> list[Finding]:
    """The findings for a sample that failed ``check``, a step that knows only the pipeline that it runs in."""
    pair, framework = pair_of(results), of_sample(results)
    sample = BadSample(labels, contract, pair.mask or pair.image or '')
    transforms = calling_pipeline(check)
    if not pair.mask or not transforms:
        return [sample.untraced()]
    try:
        earlier = transforms[: [step is check for step in transforms].index(True)]
        steps = tuple(read_step(part) for part in pipeline_parts('pipeline', None, earlier))
        path = label_path(framework, steps, results)
    except Exception as error:
        return [sample.untraced(error)]
    names = tuple(custom_steps(earlier))
    tracer = Tracer(steps, earlier, lambda _: restarted(results))
    dataset = DatasetSpec(
        TRAIN, 'pipeline', steps=steps, path=path, pairs=[pair], tracer=tracer, custom_code=names, custom_loading=names
    )
    head = Head('LabelCheck', 'LabelCheck', contract.num_classes, max(2, contract.num_classes), contract.ignore_index)
    return _Search(RunSpec(framework, (head,)), (), is_halting).findings(sample, dataset, 0)
