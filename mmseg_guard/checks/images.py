"""Checking the images of a run: a decoded sample, its way to the model, and the splits against each other."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from typing import Iterator, Sequence

from mmseg_guard.checks.options import Options
from mmseg_guard.common.isolation import in_child
from mmseg_guard.common.sampling import spread
from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import TRAIN, DatasetSpec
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
_USUAL_PIXELS, _FEWEST_DECODED = 2048 * 1024, 4
_TRACED_EVENLY, _MOST_KINDS, _SECONDS_TRACING = 4, 6, 20
_RECEIVED = 'the images as the model receives them'


def check_images(run: MeasuredRun, options: Options, report: Report) -> None:
    """Add to ``report`` what the rules on images, pairs and whole datasets find."""
    if options.partial:
        return
    spec, listed = run.spec, [stats for stats in run.stats if stats.total]
    with _never_fatal('the order of the classes', report):
        if spec.framework.has_config:
            run_checks(ClassLists(spec.datasets, _checkpoint(spec, report) if listed else None), report)
    with _never_fatal('files that a dataset leaves out', report):
        if any(lists_its_folders(stats.dataset) for stats in listed):
            run_checks(find_unused(spec.datasets), report)
    samples: list[ImageSample] = []
    with _never_fatal('the pixels of the images', report):
        samples = [sample for sample in (_decode(stats, options, report) for stats in listed) if sample.decoded]
        _check_fit(samples, report)
    with _never_fatal('images that several splits share', report):
        if len({stats.dataset.split == TRAIN for stats in listed}) == 2:
            run_checks(find_overlaps(listed, samples), report)
    with _never_fatal(_RECEIVED, report):
        if spec.model_input and samples:
            _check_received(spec, spec.model_input(), samples, report)


@contextlib.contextmanager
def _never_fatal(what: str, report: Report) -> Iterator[None]:
    try:
        yield
    except Unknown as reason:
        report.note_skipped(what, str(reason))
    except Exception as error:
        report.note_crash(what, error)


def _checkpoint(spec: RunSpec, report: Report) -> Checkpoint | None:
    key = next((key for key in ('resume_from', 'load_from') if spec.config.get(key)), '')
    with _never_fatal(f'the class names in {key}', report):
        if key and not os.path.isfile(spec.config[key]):
            raise Unknown(f'{spec.config[key]} is not a file on this machine')
        return Checkpoint(key, str(spec.config[key]), read_class_names(spec.config[key])) if key else None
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


def _decode(stats: DatasetStats, options: Options, report: Report) -> ImageSample:
    dataset, pairs, indexes = stats.dataset, stats.dataset.pairs or (), _chosen(stats, options)
    what = f'the pixels of the images of {dataset.key}'
    if indexes and options.images == 0:
        report.note_skipped(what, 'no image was decoded')
    if not indexes or options.images == 0:
        return ImageSample(stats)
    masks = [[pairs[near].mask if 0 <= near < len(pairs) else '' for near in (at - 1, at + 1)] for at in indexes]
    files = [(pairs[index].image or '', pairs[index].mask, *around) for index, around in zip(indexes, masks)]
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


def _check_received(spec: RunSpec, model: ModelInput, samples: Sequence[ImageSample], report: Report) -> None:
    chosen = []
    for sample in samples:
        # A dataset or a wrapper of the user's may change an image after its pipeline.
        others = set(sample.dataset.custom_code) - {*model.custom_code, *(step.name for step in sample.dataset.steps)}
        if others or sample.dataset.tracer is None:
            reason = f'{listing(sorted(others)) or "it"} fetches samples in its own way'
            report.note_skipped(f'{_RECEIVED}, for {sample.dataset.key}', reason)
        elif any(pixels.is_the_mask for _, pixels in sample.measured):
            report.note_skipped(f'{_RECEIVED}, for {sample.dataset.key}', 'its images are its masks')
        else:
            chosen += [(sample, entry) for entry in _worth_tracing(sample)]
    if not chosen:
        return
    traced = in_child(functools.partial(_trace_all, model, [(sample.dataset, entry.index) for sample, entry in chosen]))
    for (sample, entry), stages in zip(chosen, traced):
        if stages:
            sample.traces.append(Trace(sample.dataset, entry.pair.image or '', entry.pixels, stages))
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
            received = ReceivedImages(spec, model, received.samples, in_child(model.first_layer))
    run_checks(received, report)


def _trace_all(model: ModelInput, chosen: Sequence[tuple[DatasetSpec, int]]) -> list[tuple[ImageStep, ...]]:
    """Once time is up, a dataset gets only its first sample."""
    deadline, traces, last = time.monotonic() + _SECONDS_TRACING, [], None
    for dataset, index in chosen:
        traces.append(model.trace(dataset, index) if dataset is not last or time.monotonic() < deadline else ())
        last = dataset
    return traces
