"""A step fills labels with something other than the ignore value.

## What goes wrong

Padding, rotation, mosaic and cut-out write a value into the label map. If it is out of range, the loss crashes though
every file is clean. If it is a class, empty borders are trained as that class.

`seg_pad_val=-100`, a common piece of forum advice, does both. Masks are uint8, so OpenCV clamps it to 0 and 0.x trains
the padding as class 0, while `RandomMosaic` wraps it to 156. The 1.x preprocessor keeps -100, which the loss rejects.

## How it is detected

Each fill value is followed as it is really written, and through any later `BinarizeMask` or `RemapLabels`, and is
compared with the head's `ignore_index`. It is an error where some sample is really filled: the smallest masks are
followed through the resizes and the crop. If none is known to be, it is a warning, and the hook halts at the first
batch that is. An albumentations default is a warning, and so is a cut-out that is filled with a class. In 0.x, mmcv
pads batches of unequal size with class 0; the hook catches that in the batch.

## How to fix it

Set the fill to the ignore value, 255 unless you changed it. `mmseg-guard fix` does this. For an ignore value that
uint8 cannot hold, use `SafePad`, which widens the labels.
"""

from __future__ import annotations

import contextlib
from typing import Any, Collection, Iterator, Sequence

import numpy as np

from mmseg_guard.core.dataset import TRAIN, DatasetSpec
from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.model import Contract
from mmseg_guard.core.pipeline import Fill, OpKind, Overflow, Role, TransformSpec
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import Unknown
from mmseg_guard.labels.ops import UnfitMask
from mmseg_guard.labels.predict import apply_op
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.masks import CRASH, class_text
from mmseg_guard.rules.shared.padding import fillers, only_pads
from mmseg_guard.rules.shared.remedies import settings_text

_MESSAGE = 'fills labels with something other than the ignore value'


def _widens(step: TransformSpec) -> bool:
    written = [fill.value for fill in step.fills if fill.overflow == Overflow.EXACT]
    if step.op and step.op.operation in (OpKind.REMAP, OpKind.RECOLOR):
        written += [new for _, new in step.op.arguments]
    return any(value not in range(256) for value in written)


def _written(fill: Fill, earlier: Sequence[TransformSpec]) -> int:
    if fill.overflow == Overflow.EXACT or any(_widens(step) or step.role == Role.CUSTOM for step in earlier):
        return fill.value
    return fill.value % 256 if fill.overflow == Overflow.WRAP else min(max(fill.value, 0), 255)


def _after(value: int, later: Sequence[TransformSpec]) -> tuple[int, TransformSpec | None]:
    changer = None
    for step in later:
        if step.op:
            with contextlib.suppress(UnfitMask):
                new = int(apply_op(np.array([[0, value]]), step.op)[0, 1])
                value, changer = new, step if new != value else changer
    return value, changer


def _edit(spec: RunSpec, step: TransformSpec, fill: Fill, ignore: int, holds_it: bool) -> SetValue | None:
    if holds_it and fill.siblings is not None:
        key, _, name = fill.key.rpartition('.')
        return SetValue(key, {**fill.siblings, name: ignore})
    if holds_it:
        return SetValue(fill.key, ignore)
    if step.name != 'Pad' or step.arguments.get('pad_to_square'):
        return None
    size, image = step.arguments.get('size'), step.arguments.get('pad_val', 0)
    safe_pad: dict[str, Any] = {'type': 'SafePad'}
    if size:
        safe_pad['size'] = tuple(size)[::-1] if spec.framework.pads_width_first else tuple(size)
    else:
        safe_pad['size_divisor'] = step.arguments['size_divisor']
    safe_pad.update(pad_val=image.get('img', 0) if isinstance(image, dict) else image, ignore_index=ignore)
    return SetValue(step.key, safe_pad)


def _judge(
    spec: RunSpec, contract: Contract, steps: Sequence[TransformSpec], index: int, fill: Fill, filling: Collection[str]
) -> Finding | None:
    """``filling`` has the keys of the steps that are sure to write their value into some sample."""
    step, earlier, later = steps[index], steps[:index], steps[index + 1 :]
    ignore, written = contract.ignore_index, _written(fill, earlier)
    final, changer = _after(written, later)
    if ignore is None or final == ignore:
        return None
    found = f'{fill.key} is {fill.value}'
    if written != fill.value:
        found += f', which uint8 labels {"wrap" if fill.overflow == "wrap" else "clamp"} to {written}'
    holds_it = _written(Fill(fill.key, ignore, fill.overflow), earlier) == ignore
    edit = _edit(spec, step, fill, ignore, holds_it)
    cannot_write = f'{step.name} cannot write {ignore} into uint8 labels: use ignore_index=255 everywhere'
    advice = settings_text([edit]) if edit else cannot_write
    if changer:
        found += f', and {changer} then turns it into {final}'
        advice, edit = f'move {changer.name} to just after LoadAnnotations', None
    is_class = 0 <= final < contract.num_classes
    # A custom step further on may well put it right.
    certain = fill.certain and not any(item.role == Role.CUSTOM for item in later)
    # A hole that is cut out may be meant as background.
    proven = certain and not (step.name == 'RandomCutOut' and is_class)
    if only_pads(step) and step.key not in filling:
        proven, found = False, f'{found}; no sample is known to be padded'
    return Finding(
        'pad-value-mismatch',
        ERROR if proven else WARNING,
        f'{step.name} {_MESSAGE}',
        advice,
        config_keys=(fill.key, contract.ignore_key),
        found=found,
        expected=f'{ignore} ({contract.ignore_key})',
        effect=f'no crash; the filled area is trained as {class_text(contract, final)}' if is_class else CRASH,
        fix=Fix(f'fill with {ignore} in {step.name}', certain, (edit,)) if edit else None,
        labels=(final,),
        cause=step.name,
    )


def wrong_padding(spec: RunSpec, dataset: DatasetSpec | None, key: str) -> Finding | None:
    """For the step with this key, which pads a sample of the batch at hand."""
    steps = (*(dataset.label_steps if dataset else ()), *filter(None, [spec.preprocessor]))
    found = (
        _judge(spec, spec.contract(), steps, index, fill, [key])
        for index, step in enumerate(steps)
        for fill in step.fills
        if step.key == key
    )
    return next((finding for finding in found if finding and finding.severity == ERROR), None)


@check(
    MeasuredRun,
    'fill values of padding, rotation, mosaic and cut-out',
    needs=Needs.CONFIG,
    symptom_of=['ignored-class'],
)
def find_wrong_fills(run: MeasuredRun) -> Iterator[Finding]:
    spec = run.spec
    for dataset in spec.datasets:
        steps = dataset.label_steps
        if dataset.split == TRAIN and spec.preprocessor:
            steps += (spec.preprocessor,)
        filling = {key for stats in run.stats if stats.dataset is dataset for key in fillers(stats)}
        for index, step in enumerate(steps):
            findings = (_judge(spec, spec.contract(dataset), steps, index, fill, filling) for fill in step.fills)
            yield from filter(None, findings)
    if spec.preprocessor and spec.preprocessor.role == Role.CUSTOM:
        raise Unknown(f'those of the pipelines were checked, but {spec.preprocessor.name} pads in its own way')
