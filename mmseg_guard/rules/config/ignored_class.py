"""A listed class is ignored: it is the ignore value, or a class subset leaves it out.

## What goes wrong

Forums advise `ignore_index=0` to "ignore the background". With two classes, only one is then left. The model calls
every pixel foreground, the metric skips all the others, and mIoU is 100 from the first validation on.

A class subset does the same in silence. Where the config lists fewer classes than the dataset's class does, mmseg turns
the others into ignored pixels, not into background. The model never learns that they are not one of your classes.

## How it is detected

The decode head's `ignore_index` is the id of a class. That is an error where only one class is left to train, and
otherwise a warning. A class named "unlabelled" or "void" stays quiet, and so does one that no training mask holds. For
a subset, the training pixels of the classes that it leaves out are counted: from 1% on it is a warning, and it is an
error if only one class has pixels.

## How to fix it

Set `ignore_index` back to 255 everywhere; `mmseg-guard fix --unsafe` does this where one class is left. To give a rare
class more weight, use `class_weight`. To train the left-out classes as background, use a dataset type with no class
list of its own, and map their ids with `RemapLabels`.
"""

from __future__ import annotations

import collections
from typing import Iterator

from mmseg_guard.common.values import Value
from mmseg_guard.common.wording import percent, values_text
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import OpKind
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.data.stats import DatasetStats
from mmseg_guard.relabel.dataset import OUR_STEPS
from mmseg_guard.relabel.names import may_be_ignored
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.ignoring import ignore_settings
from mmseg_guard.rules.shared.masks import class_text
from mmseg_guard.rules.shared.remedies import help_of

CODE = 'ignored-class'
_ONE_CLASS = 'no crash; the model predicts the one class everywhere, and its scores mean nothing'
# Fewer ignored pixels than this are a rare class or two, which is what a subset is for.
_NOTABLE_SHARE = 0.01


@check(MeasuredRun, 'that the ignore value is not a class', rank=4, needs=Needs.CONFIG)
def find_class_as_ignore_value(run: MeasuredRun) -> Iterator[Finding]:
    spec = run.spec
    contract = spec.contract(next(iter(spec.datasets), None))
    ignore, names = contract.ignore_index, contract.class_names
    # With 256 classes or more, 255 is only the default.
    if ignore is None or not 0 <= ignore < min(255, contract.num_classes):
        return
    one_left = contract.num_classes == 2
    pixels = run.labels(TRAIN)
    looks_intended = ignore >= len(names) or may_be_ignored(names[ignore])
    never_occurs = pixels and not pixels[ignore] and all(stats.complete for stats in run.stats)
    if not one_left and (looks_intended or never_occurs):
        return
    keys = [key for key, value in ignore_settings(spec).items() if value == ignore]
    ignored_class = class_text(contract, ignore)
    fix = Fix(f'train {ignored_class} too', False, tuple(SetValue(key, 255) for key in keys))
    found = f'{contract.ignore_key} is {ignore}'
    if pixels:
        found += f', with {percent(pixels[ignore] / sum(pixels.values()))} of the training pixels'
    message = f'the ignore value is {ignored_class}'
    if one_left:
        message += ', so only one class is left'
        severity, advice, effect = ERROR, help_of(fix), _ONE_CLASS
    else:
        severity = WARNING
        advice = f'if that class should not be trained, nothing is wrong\notherwise {help_of(fix)}'
        effect = 'no crash; that class is never predicted, and its pixels get other classes'
    yield Finding(
        CODE,
        severity,
        message,
        advice,
        config_keys=tuple(keys),
        found=found,
        expected='a value that is no class, such as 255',
        effect=effect,
        fix=fix if one_left else None,
    )


def _trains_on_a_subset(stats: DatasetStats) -> bool:
    dataset = stats.dataset
    if dataset.split != TRAIN or stats.behind_custom_code or not stats.groups:
        return False
    return any(op.operation == OpKind.REMAP and op.name not in OUR_STEPS for op in dataset.path.ops)


def _left_out(stats: DatasetStats) -> collections.Counter[Value]:
    """The pixels of each stored value that is ignored because of the subset alone."""
    unlabelled = {255}
    if stats.dataset.path.has(OpKind.REDUCE):
        unlabelled.add(0)
    pixels: collections.Counter[Value] = collections.Counter()
    for group in stats.groups.values():
        for value in group.stored_as([255]):
            if value not in unlabelled:
                pixels[value] += group.pixels[value]
    return pixels


def _one_class_is_left(run: MeasuredRun, num_classes: int) -> bool:
    """An illegal label may stand for any class, and so may a mask that was not read."""
    left = set(run.labels(TRAIN)) - {255}
    return len(left) == 1 and max(left) < num_classes and all(stats.complete for stats in run.stats)


@check(MeasuredRun, 'classes that a subset leaves out', needs=Needs.MASKS)
def find_classes_left_out(run: MeasuredRun) -> Iterator[Finding]:
    for stats in filter(_trains_on_a_subset, run.stats):
        left_out = _left_out(stats)
        total = sum(sum(group.pixels.values()) for group in stats.groups.values())
        share = sum(left_out.values()) / total
        if share < _NOTABLE_SHARE:
            continue
        key = stats.dataset.class_names_key
        if _one_class_is_left(run, stats.contract.num_classes):
            severity, effect = ERROR, _ONE_CLASS
            advice = f'list more classes in {key}, and raise num_classes'
        else:
            severity, effect = WARNING, 'no crash; the model gives these pixels one of the listed classes'
            advice = (
                'if the model will never meet these classes, nothing is wrong\n'
                f'otherwise list them in {key} too, and raise num_classes'
            )
        values = values_text(sorted(left_out, key=repr))
        yield Finding(
            CODE,
            severity,
            'the class subset turns the other classes into ignored pixels',
            advice,
            config_keys=(key,),
            found=f'{percent(share)} of the training pixels are ignored for this reason; they are stored as {values}',
            effect=effect,
        )
