"""Measuring the files of one dataset."""

from __future__ import annotations

from mmseg_guard.checks.options import Options
from mmseg_guard.checks.sampling import observe_pipeline, observe_samples
from mmseg_guard.common.sampling import spread
from mmseg_guard.common.wording import count
from mmseg_guard.core.dataset import TEST, DatasetSpec
from mmseg_guard.core.pipeline import Role
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.decode import ProblemKind
from mmseg_guard.data.decoders import image_decoder, mask_decoder
from mmseg_guard.data.pairing import explain_empty, explain_missing
from mmseg_guard.data.scan import ScanRequest
from mmseg_guard.data.stats import DatasetStats


def measure_dataset(spec: RunSpec, dataset: DatasetSpec, options: Options, report: Report) -> DatasetStats | None:
    """None where there are no labels to judge."""
    if dataset.pairs is None:
        return None
    stats = DatasetStats(spec, dataset)
    local = dataset.read_mask is None and dataset.read_image is None
    if not dataset.pairs:
        if local:
            stats.hints = explain_empty(dataset.layout)
        return stats
    if options.limit == 0:
        report.note_skipped('the mask files', 'the scan is turned off')
        return None
    if dataset.custom_code and not dataset.has_mask_files:
        observe_samples(stats, report)
        return stats
    indexes = spread(len(dataset.pairs), options.limit or len(dataset.pairs))
    stats.complete = len(indexes) == len(dataset.pairs) and not options.partial
    pairs = dataset.pairs if len(indexes) == len(dataset.pairs) else [dataset.pairs[index] for index in indexes]
    with_images = not spec.framework.has_config or dataset.step(Role.LOAD_IMAGE) is not None
    decoders = mask_decoder(dataset), image_decoder(dataset)
    results = options.scan(ScanRequest(pairs, with_images, dataset.read_mask, dataset.read_image, *decoders))
    for position, (mask, image) in enumerate(options.progress(results, len(pairs), f'{dataset.split} masks')):
        stats.add(pairs[position], mask, image)
    if dataset.observe:
        observe_pipeline(stats, report)
    masks = [pair.mask for pair, problem in stats.bad_masks if problem.kind == ProblemKind.MISSING]
    images = [pair.image or '' for pair, problem in stats.bad_images if problem.kind == ProblemKind.MISSING]
    if (masks or images) and local:
        stats.hints = explain_missing(dataset.layout, pairs, masks, images)
    if dataset.split == TEST and len(masks) == stats.total and not stats.hints.mask_suffix:
        report.note_skipped(f'the labels of {dataset.key}', 'this test split has none')
        return None
    if len(pairs) < len(dataset.pairs):
        unread = count(len(dataset.pairs) - len(pairs), 'mask')
        report.note_skipped(f'{unread} of {dataset.key}', f'the scan was limited to {len(pairs):,} files')
    report.note_checked(f'{count(stats.total, "mask")} of {dataset.key}')
    return stats
