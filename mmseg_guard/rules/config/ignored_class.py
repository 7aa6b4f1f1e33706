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

from typing import Iterator

from mmseg_guard.common.wording import percent, values_text
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import OpKind
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.relabel.dataset import OUR_STEPS
from mmseg_guard.relabel.names import may_be_ignored
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.ignoring import ignore_settings
from mmseg_guard.rules.shared.masks import class_text
from mmseg_guard.rules.shared.remedies import help_of

CODE = 'ignored-class'
_ONE_CLASS = 'no crash; the model predicts the one class everywhere, and its scores mean nothing'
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
    if not one_left and (ignore >= len(names) or may_be_ignored(names[ignore])):
        return
    pixels = run.labels(TRAIN)
    if not one_left and pixels and not pixels[ignore] and all(stats.complete for stats in run.stats):
        return
    keys = [key for key, value in ignore_settings(spec).items() if value == ignore]
    fix = Fix(f'train {class_text(contract, ignore)} too', False, tuple(SetValue(key, 255) for key in keys))
    share = f', with {percent(pixels[ignore] / sum(pixels.values()))} of the training pixels' if pixels else ''
    yield Finding(
        CODE,
        ERROR if one_left else WARNING,
        f'the ignore value is {class_text(contract, ignore)}' + (', so only one class is left' if one_left else ''),
        help_of(fix)
        if one_left
        else f'if that class should not be trained, nothing is wrong\notherwise {help_of(fix)}',
        config_keys=tuple(keys),
        found=f'{contract.ignore_key} is {ignore}{share}',
        expected='a value that is no class, such as 255',
        effect=_ONE_CLASS if one_left else 'no crash; that class is never predicted, and its pixels get other classes',
        fix=fix if one_left else None,
    )


@check(MeasuredRun, 'classes that a subset leaves out', needs=Needs.MASKS)
def find_classes_left_out(run: MeasuredRun) -> Iterator[Finding]:
    for stats in run.stats:
        dataset, pixels = stats.dataset, run.labels(TRAIN)
        subsets = [op for op in dataset.path.ops if op.operation == OpKind.REMAP and op.name not in OUR_STEPS]
        if dataset.split != TRAIN or not subsets or stats.behind_custom_code or not stats.groups:
            continue
        # With the flag, 0 is unlabelled with or without the subset.
        unlabelled = (255, 0) if dataset.path.has(OpKind.REDUCE) else (255,)
        left_out = [
            (one, value) for one in stats.groups.values() for value in one.stored_as([255]) if value not in unlabelled
        ]
        total = sum(sum(group.pixels.values()) for group in stats.groups.values())
        share = sum(group.pixels[value] for group, value in left_out) / total
        left = set(pixels) - {255}
        # An illegal label may stand for any class.
        one_left = len(left) == 1 and max(left) < stats.contract.num_classes
        one_left = one_left and all(other.complete for other in run.stats)
        if share >= _NOTABLE_SHARE:
            yield Finding(
                CODE,
                ERROR if one_left else WARNING,
                'the class subset turns the other classes into ignored pixels',
                'if the model will never meet these classes, nothing is wrong\n'
                f'otherwise list them in {dataset.class_names_key} too, and raise num_classes'
                if not one_left
                else f'list more classes in {dataset.class_names_key}, and raise num_classes',
                config_keys=(dataset.class_names_key,),
                found=f'{percent(share)} of the training pixels are ignored for this reason; they are stored as '
                + values_text(sorted({value for _, value in left_out}, key=repr)),
                effect=_ONE_CLASS if one_left else 'no crash; the model gives these pixels one of the listed classes',
            )
