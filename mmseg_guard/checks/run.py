"""From a run to a report: measure the data, run the rules, and keep one finding per cause."""

from __future__ import annotations

import dataclasses
from typing import Iterable, Sequence

from mmseg_guard.checks.causes import finish, judge_pool
from mmseg_guard.checks.custom_code import weigh_errors, with_heads_matched
from mmseg_guard.checks.images import check_images
from mmseg_guard.checks.label_help import complete_help
from mmseg_guard.checks.measure import measure_dataset
from mmseg_guard.checks.options import Options
from mmseg_guard.checks.summary import summarize_splits
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.groups import label_pixels
from mmseg_guard.data.run_stats import MaskPool, MeasuredRun
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.rules.catalog import Needs, run_checks
from mmseg_guard.rules.data.labels_unchecked import read_no_label


def diagnose(spec: RunSpec, options: Options, report: Report | None = None) -> Report:
    """Run every config and data rule. ``report`` may already hold what reading the run found."""
    report = report or Report()
    if spec.heads:
        spec = spec if spec.head_of else with_heads_matched(spec)
        run = report.run = MeasuredRun(spec, tuple(_measure(spec, spec.datasets, options, report)))
        check_images(run, options, report)
        _judge(run, options, report)
        weigh_errors(spec, [*run.stats, *_judge_more_maps(spec, options, report)], report)
        report.read_no_label = read_no_label(run) and not spec.batches_checked
        report.splits = summarize_splits(run.stats)
    return complete_help(finish(report, options.ignore, spec.fix_command))


def _measure(
    spec: RunSpec, datasets: Sequence[DatasetSpec], options: Options, report: Report
) -> Iterable[DatasetStats]:
    for dataset in datasets:
        try:
            stats = measure_dataset(spec, dataset, options, report)
        except Exception as error:
            if options.strict:
                raise
            report.note_crash(f'the masks of {dataset.key}', error)
        else:
            yield from (_without_spare_channels(stats) for stats in [stats] if stats)


def _without_spare_channels(stats: DatasetStats) -> DatasetStats:
    """A head may be larger than the class list. Where no label uses the rest, the list says what labels mean."""
    contract, listed = stats.contract, len(stats.contract.class_names)
    labels = [label for label in label_pixels(stats.groups.values()) if label != contract.ignore_index]
    if 1 < listed < contract.num_classes and not any(listed <= label < contract.num_classes for label in labels):
        stats.contract = dataclasses.replace(
            contract, num_classes=listed, num_classes_key=stats.dataset.class_names_key
        )
    return stats


def _judge(run: MeasuredRun, options: Options, report: Report) -> None:
    if run.spec.framework.has_config:
        run_checks(run, report, Needs.CONFIG)
    else:
        report.note_skipped('heads, losses and pipelines', 'a folder has no config; for those, run mmseg-guard check')
    if any(stats.total for stats in run.stats):
        run_checks(run, report, Needs.MASKS)
    for stats in run.stats:
        run_checks(stats, report)
    for pool in _pools(run.spec, run.stats):
        judge_pool(pool, report, options.ignore)


def _judge_more_maps(spec: RunSpec, options: Options, report: Report) -> list[DatasetStats]:
    """A sample's other label maps share its images and its config, so only their labels are judged."""
    others = [other for dataset in spec.datasets for other in dataset.more_maps]
    all_stats = list(_measure(spec, others, options, report))
    for pool in _pools(spec, all_stats):
        judge_pool(pool, report, options.ignore)
    return all_stats


def _pools(spec: RunSpec, all_stats: Sequence[DatasetStats]) -> Iterable[MaskPool]:
    pools: dict[object, MaskPool] = {}
    for stats in all_stats:
        if stats.groups:
            key = stats.dataset.path, stats.contract, stats.behind_custom_code
            pool = pools.setdefault(key, MaskPool(spec, stats.contract, [], []))
            pool.stats.append(stats)
            pool.groups.extend(stats.groups.values())
    return pools.values()
