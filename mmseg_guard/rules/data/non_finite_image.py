"""NaN or infinity reaches the model.

## What goes wrong

Float images often mark missing data with NaN. One such pixel makes the loss NaN, and then every weight. Training goes
on, and learns nothing from there. A step that divides by zero or takes the logarithm of 0 does the same.

## How it is detected

Every decoded image is searched: a sample by default, and all with `--deep`. One that holds such a value then goes
through the real pipeline, so a step that replaces the value keeps this quiet. If the model or its data preprocessor is
your own class, which may replace it too, the finding is a warning.

During training, the hook searches the images of each batch whose loss is not finite. If one holds such a value, the
hook names it and halts.

## How to fix it

Replace the values in the files, or in a step after the loader. Give the labels of those pixels the ignore value. Run
`mmseg-guard check --deep` to list every such file. If training has already met one, resume from an earlier checkpoint.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

from mmseg_guard.common.wording import count
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.data.image_stats import ReceivedImages
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.images import fit_to_images

_MESSAGE = 'NaN or infinity reaches the model'
_REPLACE = (
    'replace these values in the files, or in a transform of your own after the loader:\n'
    "  results['img'] = np.nan_to_num(results['img'], posinf=0, neginf=0)"
)


class NonFiniteBatch(NamedTuple):
    """A batch in which the hook has found NaN or infinity."""

    iteration: int
    # Per image that has any: its path, which may be empty, and how many such values it holds.
    images: tuple[tuple[str, int], ...]


@check(ReceivedImages, 'NaN and infinity in the images')
def find_non_finite_values(images: ReceivedImages) -> Iterator[Finding]:
    trace = next((trace for trace in images.traces if trace.received and trace.received.non_finite), None)
    if trace is None:
        return
    finite = [position for position, stage in enumerate(trace.stages) if stage.bands and not stage.bands.non_finite]
    files = [trace.path]
    if finite:
        # The step from which on the values stay.
        stage = trace.stages[finite[-1] + 1]
        origin = f'{stage.name} ({stage.key})'
        divides_by_zero = stage.normalization and 0 in stage.normalization.std
        advice = fit_to_images(images).words if divides_by_zero else f'make {origin} give finite values'
    else:
        stage, origin = trace.stages[0], 'the file'
        advice = f'{_REPLACE}\nto list every such file, run mmseg-guard check with --deep'
        for sample in images.samples:
            files += [entry.pair.image or '' for entry, pixels in sample.measured if pixels.loaded.non_finite]
    assert stage.bands
    yield Finding(
        'non-finite-image',
        WARNING if images.model.custom_code else ERROR,
        _MESSAGE,
        advice,
        tuple(dict.fromkeys(files)),
        found=f'{count(stage.bands.non_finite, "value")} in the first file',
        origin=origin,
        effect='the loss or the prediction is NaN at such an image; in training, so is every weight after it',
    )


@check(NonFiniteBatch, 'NaN and infinity in the images')
def describe_batch(batch: NonFiniteBatch) -> Iterator[Finding]:
    yield Finding(
        'non-finite-image',
        ERROR,
        _MESSAGE,
        f'{_REPLACE}\nto list every such file, run mmseg-guard check with --deep\n'
        f'then start again, or resume from a checkpoint older than iteration {batch.iteration}',
        tuple(dict.fromkeys(path for path, _ in batch.images if path)),
        found=f'{count(sum(number for _, number in batch.images), "value")} at iteration {batch.iteration}',
        effect='the loss is not finite, and the weights are NaN from here on',
    )
