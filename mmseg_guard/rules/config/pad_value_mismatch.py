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

Where class 0 is the background, a fill of 0 is not reported for a rotation, or for padding that no sample is known to
get.

## How to fix it

Set the fill to the ignore value, 255 unless you changed it. `mmseg-guard fix` does this. For an ignore value that
uint8 cannot hold, use `SafePad`, which widens the labels.
"""

from __future__ import annotations

import contextlib
from typing import Any, Collection, Iterator, Sequence

import numpy as np

from mmseg_guard.core.dataset import TRAIN, DatasetSpec
from mmseg_guard.core.edits import Fix, Remedy, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.model import Contract
from mmseg_guard.core.pipeline import Fill, OpKind, Overflow, Role, TransformSpec
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import Unknown
from mmseg_guard.labels.ops import UnfitMask
from mmseg_guard.labels.predict import apply_op
from mmseg_guard.relabel.names import starts_with_background
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.masks import CRASH, class_text
from mmseg_guard.rules.shared.padding import fillers, label_steps, only_pads
from mmseg_guard.rules.shared.remedies import settings_text


def _widens(step: TransformSpec) -> bool:
    """Whether labels are wider than uint8 after this step."""
    written = [fill.value for fill in step.fills if fill.overflow == Overflow.EXACT]
    if step.op and step.op.operation in (OpKind.REMAP, OpKind.RECOLOR):
        written += [new for _, new in step.op.arguments]
    return any(value not in range(256) for value in written)


def _written(value: int, overflow: Overflow, earlier: Sequence[TransformSpec]) -> int:
    """What a step really writes when it is given ``value``."""
    if overflow == Overflow.EXACT or any(_widens(step) or step.role == Role.CUSTOM for step in earlier):
        return value
    if overflow == Overflow.WRAP:
        return value % 256
    return min(max(value, 0), 255)


def _after(value: int, later: Sequence[TransformSpec]) -> tuple[int, TransformSpec | None]:
    """What the later steps make of ``value``, and the last one that changes it."""
    changer = None
    for step in later:
        if step.op:
            with contextlib.suppress(UnfitMask):
                new = int(apply_op(np.array([[0, value]]), step.op)[0, 1])
                if new != value:
                    value, changer = new, step
    return value, changer


def _set_fill(fill: Fill, ignore: int) -> SetValue:
    if fill.siblings is None:
        return SetValue(fill.key, ignore)
    holder, _, name = fill.key.rpartition('.')
    return SetValue(holder, {**fill.siblings, name: ignore})


def _use_safe_pad(spec: RunSpec, pad: TransformSpec, ignore: int) -> SetValue:
    safe_pad: dict[str, Any] = {'type': 'SafePad'}
    size = pad.arguments.get('size')
    if not size:
        safe_pad['size_divisor'] = pad.arguments['size_divisor']
    elif spec.framework.pads_width_first:
        safe_pad['size'] = tuple(size)[::-1]
    else:
        safe_pad['size'] = tuple(size)
    image_fill = pad.arguments.get('pad_val', 0)
    if isinstance(image_fill, dict):
        image_fill = image_fill.get('img', 0)
    safe_pad.update(pad_val=image_fill, ignore_index=ignore)
    return SetValue(pad.key, safe_pad)


def _remedy(spec: RunSpec, step: TransformSpec, fill: Fill, ignore: int, *, can_write: bool, safe: bool) -> Remedy:
    """``can_write`` is false where the step would clamp or wrap the ignore value."""
    if can_write:
        edit = _set_fill(fill, ignore)
    elif step.name == 'Pad' and not step.arguments.get('pad_to_square'):
        edit = _use_safe_pad(spec, step, ignore)
    else:
        return Remedy(f'{step.name} cannot write {ignore} into uint8 labels: use ignore_index=255 everywhere')
    return Remedy(settings_text([edit]), fix=Fix(f'fill with {ignore} in {step.name}', safe, (edit,)))


def _asks_for_the_background(fill: Fill, final: int, contract: Contract) -> bool:
    """As configs for scans do, whose empty borders are background."""
    return fill.value == final == 0 and (not contract.class_names or starts_with_background(contract.class_names))


def _judge(
    spec: RunSpec, contract: Contract, steps: Sequence[TransformSpec], index: int, filling: Collection[str]
) -> Iterator[Finding]:
    """The wrong fills of the step at ``index``. ``filling`` has the keys of the steps that are sure to fill."""
    step, earlier, later = steps[index], steps[:index], steps[index + 1 :]
    ignore = contract.ignore_index
    if ignore is None:
        return
    for fill in step.fills:
        written = _written(fill.value, fill.overflow, earlier)
        final, changer = _after(written, later)
        if final == ignore:
            continue
        # A custom step further on may well put it right.
        certain = fill.certain and not any(other.role == Role.CUSTOM for other in later)
        found = f'{fill.key} is {fill.value}'
        if written != fill.value:
            found += f', which uint8 labels {fill.overflow} to {written}'
        if changer:
            found += f', and {changer} then turns it into {final}'
            remedy = Remedy(f'move {changer.name} to just after LoadAnnotations')
        else:
            can_write = _written(ignore, fill.overflow, earlier) == ignore
            remedy = _remedy(spec, step, fill, ignore, can_write=can_write, safe=certain)
        may_never_pad = only_pads(step) and step.key not in filling
        if may_never_pad:
            found += '; no sample is known to be padded'
        is_class = 0 <= final < contract.num_classes
        # A hole that is cut out may be meant as background.
        may_be_intended = step.name == 'RandomCutOut' and is_class
        is_proven = certain and not may_be_intended and not may_never_pad
        if _asks_for_the_background(fill, final, contract) and ('Rot' in step.name or may_never_pad):
            continue
        yield Finding(
            'pad-value-mismatch',
            ERROR if is_proven else WARNING,
            f'{step.name} fills labels with something other than the ignore value',
            remedy.words,
            config_keys=(fill.key, contract.ignore_key),
            found=found,
            expected=f'{ignore} ({contract.ignore_key})',
            effect=f'no crash; the filled area is trained as {class_text(contract, final)}' if is_class else CRASH,
            fix=remedy.fix,
            labels=(final,),
            cause=step.name,
        )


def wrong_padding(spec: RunSpec, dataset: DatasetSpec | None, key: str) -> Finding | None:
    """The error, if any, of the step with this key, which pads a sample of the batch at hand."""
    steps = label_steps(spec, dataset)
    for index, step in enumerate(steps):
        if step.key != key:
            continue
        for finding in _judge(spec, spec.contract(), steps, index, [key]):
            if finding.severity == ERROR:
                return finding
    return None


@check(
    MeasuredRun,
    'fill values of padding, rotation, mosaic and cut-out',
    needs=Needs.CONFIG,
    symptom_of=['ignored-class'],
)
def find_wrong_fills(run: MeasuredRun) -> Iterator[Finding]:
    spec = run.spec
    for dataset in spec.datasets:
        # The data preprocessor pads labels only in training.
        steps = label_steps(spec, dataset) if dataset.split == TRAIN else dataset.label_steps
        filling = {key for stats in run.stats if stats.dataset is dataset for key in fillers(stats)}
        for index in range(len(steps)):
            yield from _judge(spec, spec.contract(dataset), steps, index, filling)
    if spec.preprocessor and spec.preprocessor.role == Role.CUSTOM:
        raise Unknown(f'those of the pipelines were checked, but {spec.preprocessor.name} pads in its own way')
