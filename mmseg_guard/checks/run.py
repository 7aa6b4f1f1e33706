"""From a run to a report: measure the data, run the rules, and keep one finding per cause."""

from __future__ import annotations

import dataclasses
from typing import Iterable, Sequence

from mmseg_guard.checks.causes import finish, judge_pool
from mmseg_guard.checks.custom_code import (
    loads_with_custom_code,
    set_aside,
    untried_code,
    weigh_errors,
    with_heads_matched,
)
from mmseg_guard.checks.images import check_images
from mmseg_guard.checks.label_help import complete_help
from mmseg_guard.checks.measure import measure_dataset
from mmseg_guard.checks.options import Options
from mmseg_guard.checks.plan import judge_splits, trying
from mmseg_guard.checks.summary import summarize_splits
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.groups import label_pixels
from mmseg_guard.data.run_stats import MaskPool, MeasuredRun
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.rules.catalog import Needs, run_checks
from mmseg_guard.rules.data.labels_unchecked import doubtful_files, read_no_label

_ABOUT_OPENING = ('missing-mask', 'unreadable-file')


def diagnose(spec: RunSpec, options: Options, report: Report | None = None) -> Report:
    """Run every config and data rule. ``report`` may already hold what reading the run found."""
    report = report or Report()
    if spec.heads:
        spec = with_heads_matched(spec)
        run = report.run = MeasuredRun(spec, _measure(spec, spec.datasets, options, report))
        # A sample's other label maps share its images and its config, so only their labels are judged.
        others = [other for dataset in spec.datasets for other in dataset.more_maps]
        more_maps = _measure(spec, others, options, report)
        check_images(run, options, report)
        report.splits = summarize_splits(run.stats)
        _set_aside_untried(spec, [*run.stats, *more_maps], options, report)
        _judge_run(run, report)
        for stats in run.stats:
            run_checks(stats, report)
        _judge_masks(spec, run.stats, options, report)
        _judge_masks(spec, more_maps, options, report)
        weigh_errors(spec, [*run.stats, *more_maps], report)
        if read_no_label(run) and not spec.batches_checked:
            report.read_no_label = True
    return complete_help(finish(report, options.ignore, spec.fix_command))


def errors_without_custom_code(spec: RunSpec, options: Options) -> list[Finding]:
    """What the files would give if no custom code changed their labels. Nothing of the run is called."""
    heads = tuple(dataclasses.replace(head, custom_code=()) for head in spec.heads)
    datasets = tuple(
        dataclasses.replace(dataset, custom_code=(), observe=None, more_maps=())
        for dataset in spec.datasets
        if dataset.has_mask_files
    )
    plain = dataclasses.replace(spec, heads=heads, datasets=datasets, custom_predictors=(), model_input=None)
    return diagnose(plain, dataclasses.replace(options, images=0)).errors


def _measure(
    spec: RunSpec, datasets: Sequence[DatasetSpec], options: Options, report: Report
) -> tuple[DatasetStats, ...]:
    measured = []
    for dataset in datasets:
        try:
            stats = measure_dataset(spec, dataset, options, report)
        except Exception as error:
            if options.strict:
                raise
            report.note_crash(f'the masks of {dataset.key}', error)
            continue
        if stats:
            _drop_spare_channels(stats)
            stats.complete = stats.complete and not untried_code(stats)
            measured.append(stats)
    return tuple(measured)


def _drop_spare_channels(stats: DatasetStats) -> None:
    """A head may be larger than the class list. Where no label uses the rest, the list says what labels mean."""
    contract, listed = stats.contract, len(stats.contract.class_names)
    labels = [label for label in label_pixels(stats.groups.values()) if label != contract.ignore_index]
    if 1 < listed < contract.num_classes and not any(listed <= label < contract.num_classes for label in labels):
        key = stats.dataset.class_names_key
        stats.contract = dataclasses.replace(contract, num_classes=listed, num_classes_key=key)


def _set_aside_untried(spec: RunSpec, all_stats: Sequence[DatasetStats], options: Options, report: Report) -> None:
    """Files whose labels go through custom code that was not run get no error. All their doubts are one warning."""
    untried = [stats for stats in all_stats if untried_code(stats)]
    suspected = Report()
    _judge_masks(spec, untried, options, suspected)
    for stats in untried:
        if stats.trial_failure and not loads_with_custom_code(stats):
            run_checks(stats, suspected)
    report.skips += suspected.crashed
    # Where built-in code opens the files, the rules will still name those that it cannot open.
    doubts = [error for error in finish(suspected, options.ignore).errors if error.code not in _ABOUT_OPENING]
    if doubts:
        names = dict.fromkeys(name for stats in untried for name in untried_code(stats))
        report.findings.append(doubtful_files(spec, doubts, list(names)))
    for stats in untried:
        set_aside(stats)


def _judge_run(run: MeasuredRun, report: Report) -> None:
    if run.spec.framework.has_config:
        run_checks(run, report, Needs.CONFIG)
        with trying('the images of training against those that are scored', report):
            judge_splits(run, report)
    else:
        report.note_skipped('heads, losses and pipelines', 'a folder has no config; for those, run mmseg-guard check')
    if any(stats.total for stats in run.stats):
        run_checks(run, report, Needs.MASKS)


def _judge_masks(spec: RunSpec, all_stats: Sequence[DatasetStats], options: Options, report: Report) -> None:
    for pool in _pools(spec, all_stats):
        judge_pool(pool, report, options.ignore)


def _pools(spec: RunSpec, all_stats: Sequence[DatasetStats]) -> Iterable[MaskPool]:
    pools: dict[object, MaskPool] = {}
    for stats in all_stats:
        if stats.groups:
            key = stats.dataset.path, stats.contract, stats.behind_custom_code
            pool = pools.setdefault(key, MaskPool(spec, stats.contract, [], []))
            pool.stats.append(stats)
            pool.groups.extend(stats.groups.values())
    return pools.values()
