"""Checking the images of a run: a decoded sample, its way to the model, and the splits against each other."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from typing import Sequence

from mmseg_guard.checks.options import Options
from mmseg_guard.checks.plan import trying
from mmseg_guard.common.sampling import spread
from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import TRAIN, DatasetSpec, Pair
from mmseg_guard.core.images import ImageStep, ModelInput
from mmseg_guard.core.pipeline import Role
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.checkpoint import Checkpoint, ClassLists, read_class_names
from mmseg_guard.data.decode import ProblemKind
from mmseg_guard.data.decoders import image_decoder
from mmseg_guard.data.image_stats import Decoded, DecodedPairs, ImageSample, ReceivedImages, Trace
from mmseg_guard.data.measure import Problem
from mmseg_guard.data.overlap import find_overlaps
from mmseg_guard.data.pixels import Pixels
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.data.scan import PairRequest
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.data.unused import find_unused, lists_its_folders
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import run_checks

# A sample of larger images is smaller in proportion, so that it takes no longer.
_USUAL_PIXELS = 2048 * 1024
_FEWEST_DECODED = 4
# Per dataset, the real pipeline is run on a few ordinary images, and on one of each format, depth and band count.
_TRACED_EVENLY = 4
_MOST_KINDS = 6
_SECONDS_TRACING = 7
_RECEIVED = 'the images as the model receives them'


def check_images(run: MeasuredRun, options: Options, report: Report) -> None:
    """Add to ``report`` what the rules on images, pairs and whole datasets find."""
    if options.partial:
        return
    spec, listed = run.spec, [stats for stats in run.stats if stats.total]
    with trying('the order of the classes', report):
        if spec.framework.has_config:
            run_checks(ClassLists(spec.datasets, _checkpoint(spec, report) if listed else None), report)
    with trying('files that a dataset leaves out', report):
        if any(lists_its_folders(stats.dataset) for stats in listed):
            run_checks(find_unused(spec.datasets), report)
    samples: list[ImageSample] = []
    with trying('the pixels of the images', report):
        samples = [sample for sample in (_decode(stats, options, report) for stats in listed) if sample.decoded]
        _check_fit(samples, report)
    with trying('images that several splits share', report):
        if len({stats.dataset.split == TRAIN for stats in listed}) == 2:
            run_checks(find_overlaps(listed, samples), report)
    with trying(_RECEIVED, report):
        if spec.model_input and samples:
            _check_received(spec, spec.model_input(), samples, report)


def _checkpoint(spec: RunSpec, report: Report) -> Checkpoint | None:
    key = next((key for key in ('resume_from', 'load_from') if spec.config.get(key)), '')
    if not key:
        return None
    with trying(f'the class names in {key}', report):
        if not os.path.isfile(spec.config[key]):
            raise Unknown(f'{spec.config[key]} is not a file on this machine')
        return Checkpoint(key, str(spec.config[key]), read_class_names(spec.config[key]))
    return None


def _chosen(stats: DatasetStats, options: Options) -> list[int]:
    """An even sample, and one file of each kind, since a single grey or deep image can end a run."""
    pairs = stats.dataset.pairs or ()
    wanted = min(len(pairs), options.limit or len(pairs))
    if options.images is not None:
        largest = max((width * height for width, height in stats.sizes), default=1)
        affordable = max(_FEWEST_DECODED, options.images * _USUAL_PIXELS // max(1, largest))
        wanted = min(wanted, options.images, affordable)
    indexes = {*spread(len(pairs), wanted), *map(pairs.index, list(stats.image_kinds.values())[:_MOST_KINDS])}
    broken = {pair for pair, _ in stats.bad_images}
    return [index for index in sorted(indexes) if pairs[index].image and pairs[index] not in broken]


def _mask_at(pairs: Sequence[Pair], index: int) -> str:
    return pairs[index].mask if 0 <= index < len(pairs) else ''


def _decode(stats: DatasetStats, options: Options, report: Report) -> ImageSample:
    dataset, pairs, indexes = stats.dataset, stats.dataset.pairs or (), _chosen(stats, options)
    what = f'the pixels of the images of {dataset.key}'
    if indexes and options.images == 0:
        report.note_skipped(what, 'no image was decoded')
    if not indexes or options.images == 0:
        return ImageSample(stats)
    # With the masks before and after its own, to see whether one of those fits an image better.
    files = [
        (pairs[at].image or '', pairs[at].mask, _mask_at(pairs, at - 1), _mask_at(pairs, at + 1)) for at in indexes
    ]
    decoder = image_decoder(dataset) if dataset.steps else None
    results = options.scan(PairRequest(files, dataset.read_mask, dataset.read_image, decoder))
    sample, failure = ImageSample(stats), ''
    for position, result in enumerate(options.progress(results, len(files), f'{dataset.split} images')):
        index, (image, _, before, after) = indexes[position], files[position]
        sample.decoded.append(Decoded(index, pairs[index], (before, after), result if type(result) is Pixels else None))
        if isinstance(result, Problem):
            failure = failure or f'{image}: {result.detail}'
            if decoder and result.kind in (ProblemKind.REFUSED, ProblemKind.TRUNCATED):
                stats.bad_images.append((pairs[index], result))
    done, total = len(sample.measured), sum(pair.image is not None for pair in pairs) - len(stats.bad_images)
    if done:
        report.note_checked(f'the pixels of {count(done, "image")} of {dataset.key}')
    if done < total:
        reason = failure or 'only a sample is decoded; mmseg-guard check --deep and scan --deep decode all'
        report.note_skipped(f'the pixels of {count(total - done, "image")} of {dataset.key}', reason)
    return sample


def _check_fit(samples: Sequence[ImageSample], report: Report) -> None:
    comparable = []
    for sample in samples:
        dataset = sample.dataset
        has_built_in_loaders = dataset.step(Role.LOAD_IMAGE) and (
            dataset.step(Role.LOAD_LABELS) or dataset.bypasses_pipeline
        )
        what = f'how the masks of {dataset.key} fit their images'
        if dataset.steps and not has_built_in_loaders:
            report.note_skipped(what, f'{listing(dataset.custom_code) or "its pipeline"} loads them in its own way')
        elif any(pixels.fit or pixels.is_the_mask for _, pixels in sample.measured):
            comparable.append(sample)
        elif sample.measured:
            report.note_skipped(what, 'no decoded pair has both enough outline and matching shapes')
    if comparable:
        run_checks(DecodedPairs(tuple(comparable)), report)


def _worth_tracing(sample: ImageSample) -> list[Decoded]:
    kinds: dict[object, Decoded] = {}
    for entry, pixels in sample.measured:
        kinds.setdefault(
            (pixels.bands, pixels.loaded.channels, pixels.loaded.dtype, not pixels.loaded.non_finite), entry
        )
    evenly = [sample.decoded[position] for position in spread(len(sample.decoded), _TRACED_EVENLY)]
    # The pipeline loads the mask too, and would wait for ever on a named pipe.
    broken = {pair for pair, _ in sample.stats.bad_masks}
    chosen = [entry for entry in [*list(kinds.values())[:_MOST_KINDS], *evenly] if entry.pair not in broken]
    return list({entry.index: entry for entry in chosen}.values())


def _trace_sample(spec: RunSpec, model: ModelInput, sample: ImageSample) -> None:
    """Run the real pipeline on a few of its images. Raises ``Unknown`` where that cannot be done, or tells nothing."""
    dataset = sample.dataset
    # A custom dataset, wrapper or hook may change an image after its pipeline.
    others = set(dataset.custom_code) - {*model.custom_code, *(step.name for step in dataset.steps)}
    if others:
        raise Unknown(f'{listing(sorted(others))} may change them after the pipeline')
    if dataset.tracer is None:
        raise Unknown('it has no pipeline')
    if any(pixels.is_the_mask for _, pixels in sample.measured):
        raise Unknown('its images are its masks')
    chosen = _worth_tracing(sample)
    trace_all = functools.partial(_trace_all, model, dataset, [entry.index for entry in chosen])
    for entry, steps in zip(chosen, spec.try_out(trace_all, dataset.custom_loading)):
        if steps:
            sample.traces.append(Trace(dataset, entry.pair.image or '', entry.pixels, steps))


def _check_received(spec: RunSpec, model: ModelInput, samples: Sequence[ImageSample], report: Report) -> None:
    any_was_traced = False
    for sample in samples:
        try:
            _trace_sample(spec, model, sample)
            any_was_traced = True
        except Unknown as reason:
            report.note_skipped(f'{_RECEIVED}, for {sample.dataset.key}', str(reason))
    if not any_was_traced:
        return
    received = ReceivedImages(spec, model, tuple(sample for sample in samples if sample.traces))
    channels = {trace.received.channels for trace in received.traces if trace.received}
    if not received.samples:
        raise Unknown('no pipeline gave an image')
    if model.custom_code:
        report.note_skipped(
            'the normalisation and the channels of the model', f'{listing(model.custom_code)} is not known'
        )
    elif model.first_layer and channels - {model.channels or 3}:
        with contextlib.suppress(Exception):
            received = ReceivedImages(
                spec, model, received.samples, spec.try_out(model.first_layer, model.custom_backbone)
            )
    run_checks(received, report)


def _trace_all(model: ModelInput, dataset: DatasetSpec, indexes: Sequence[int]) -> list[tuple[ImageStep, ...]]:
    """As many as time allows, and at least the first."""
    deadline = time.monotonic() + _SECONDS_TRACING
    traces = []
    for index in indexes:
        traces.append(model.trace(dataset, index))
        if time.monotonic() > deadline:
            break
    return traces
