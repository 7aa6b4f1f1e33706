"""Running the rules on the plan of a run, and putting the plan into the report."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import os
import re
import statistics
from typing import Any, Iterator, Sequence

from mmseg_guard.checks.failures import foreseen
from mmseg_guard.common.wording import listing
from mmseg_guard.core.config_files import COPY_OF, config_files
from mmseg_guard.core.config_tree import ConfigPart, ConfigTree
from mmseg_guard.core.dataset import TEST, TRAIN, VAL, DatasetSpec, splits_text
from mmseg_guard.core.failure import Failure, Frame, Stage
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.framework import Framework, framework_that_ran
from mmseg_guard.core.plan import PartWeights, Recipe
from mmseg_guard.core.preprocessing import ImagePath, ImagePaths, Size, steps_of
from mmseg_guard.core.report import Report
from mmseg_guard.core.schedule import ResumeWish, Schedule
from mmseg_guard.core.weights import Weights
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import checks_for, run_check
from mmseg_guard.system.log_config import settings_in

# Devices times images per device: `8xb2` in 1.x, and `_8x2_` in 0.x.
_RECIPE = re.compile(r'(?<![\da-z])(\d{1,3})(?:xb(\d{1,3})|x(\d{1,2})(?=_))(?!\d)')
_SCORE_IS_LOOKED_UP = Frame('', '', '', 'metrics[key_indicator]')


@contextlib.contextmanager
def trying(what: str, report: Report) -> Iterator[None]:
    """A missing fact, or a bug of ours, costs only this check."""
    try:
        yield
    except Unknown as reason:
        report.note_skipped(what, str(reason))
    except Exception as error:
        report.note_crash(what, error)


def _findings(facts: object, report: Report) -> list[Finding]:
    return [finding for entry in checks_for(type(facts)) for finding in run_check(entry, facts, report)]


def _recipe(config: Any) -> Recipe | None:
    for file in reversed(config_files(config)):
        copied_from = file.text.partition(COPY_OF)[2].partition('\n')[0]
        match = _RECIPE.search(copied_from or os.path.basename(file.path))
        if match:
            return Recipe(match[0], int(match[1]) * int(match[2] or match[3]))
    return None


def _missing_scores(schedule: Schedule, config: Any) -> Iterator[Finding]:
    if not (schedule.scores and schedule.validations and schedule.validations.times):
        return
    for name in schedule.best_by:
        if name != 'auto' and name not in schedule.scores:
            failure = Failure(Stage.VAL, 'KeyError', repr(name), (_SCORE_IS_LOOKED_UP,))
            found = f'validation gives {listing(schedule.scores)}'
            yield foreseen(failure, config, found, 'training starts, and then stops at the first validation')


def judge_schedule(schedule: Schedule, wishes: Sequence[ResumeWish], report: Report) -> list[Finding]:
    """``report`` has judged the config and the files of this run."""
    spec = report.run.spec
    counts = [len(dataset.pairs or ()) for dataset in spec.split(TRAIN)]
    images = sum(counts) if all(counts) else None
    report.plan = dataclasses.replace(report.plan, schedule=schedule, recipe=_recipe(spec.config), images=images)
    findings = [*_findings(schedule, report), *_missing_scores(schedule, spec.config)]
    for wish in wishes:
        findings += _findings(wish, report)
    return findings


def _part_weights(weights: Weights, part: str) -> PartWeights:
    filled = weights.filled(part)
    paths = collections.Counter(weights.file_of[tensor.name].path for tensor in filled if tensor.is_telling)
    path = next(iter(paths.most_common(1)), ('',))[0]
    is_known = bool(filled) or part not in weights.unseen_parts
    return PartWeights(part, len(weights.of(part)), len(filled), path, is_known)


def judge_weights(weights: Weights, report: Report, is_the_plan: bool = True) -> list[Finding]:
    """``is_the_plan`` is False for a checkpoint that is judged beside the run's own weights."""
    if is_the_plan:
        parts = [_part_weights(weights, part) for part in weights.parts]
        report.plan = dataclasses.replace(report.plan, weights=parts)
    findings = _findings(weights, report)
    for request in weights.requests:
        if weights.is_testing and request.file and request.file.config_text:
            findings += _against_the_checkpoint(request.file.config_text, report)
    return findings


def _preprocessor(config: ConfigTree, framework: Framework) -> ConfigPart | None:
    keys = [key for key in framework.spelling.preprocessor if config.get(key)]
    return next(config.parts(keys[0]), None) if keys else None


def _usual_size(run: MeasuredRun, dataset: DatasetSpec) -> Size | None:
    sizes = [size for stats in run.stats if stats.dataset is dataset for size in stats.size_of.values()]
    if not sizes:
        return None
    area = statistics.median_low(width * height for width, height in sizes)
    return next(size for size in sizes if size[0] * size[1] == area)


def _image_path(run: MeasuredRun, dataset: DatasetSpec) -> ImagePath:
    config, framework = ConfigTree.of(run.spec.config), run.spec.framework
    steps = steps_of(config, dataset.key, framework.dataset_key(dataset.split))
    preprocessor = _preprocessor(config, framework)
    return ImagePath(splits_text([dataset]), steps, preprocessor, _usual_size(run, dataset), dataset.custom_loading)


def judge_splits(run: MeasuredRun, report: Report) -> None:
    """Add to ``report`` where validation or the test shows its images otherwise than training does."""
    learnt = [_image_path(run, dataset) for dataset in run.spec.split(TRAIN)]
    for dataset in [*run.spec.split(VAL), *run.spec.split(TEST)]:
        if learnt:
            report.findings += _findings(ImagePaths(learnt, _image_path(run, dataset)), report)


def _against_the_checkpoint(config_text: str, report: Report) -> list[Finding]:
    """The config that it holds is read as data, and never run."""
    stored = ConfigTree(settings_in(config_text))
    framework = framework_that_ran((), stored.settings)
    key, preprocessor = framework.dataset_key(TRAIN), _preprocessor(stored, framework)
    holders = [part for part in stored.parts(key) if part.arguments.get('pipeline')]
    leaves = [part for part in holders if not any(other.key.startswith(f'{part.key}.') for other in holders)]
    learnt = [ImagePath('the checkpoint', steps_of(stored, leaf.key, key), preprocessor) for leaf in leaves]
    run = report.run
    findings = []
    for dataset in run.spec.split(TEST) or run.spec.split(VAL):
        if learnt:
            findings += _findings(ImagePaths(learnt, _image_path(run, dataset)), report)
    return findings
