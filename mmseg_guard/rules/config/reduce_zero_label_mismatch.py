"""`reduce_zero_label` differs between loader, dataset or splits, or drops a class that is listed.

## What goes wrong

The flag turns 0 into 255 and lowers every other id by one. In 0.x the loader's flag governs training and the dataset's
governs evaluation, and nothing compares them: the model is scored against shifted labels. In 1.x a disagreement is an
AssertionError. Where 0 is a real background class, the flag ignores it, shifts every name, and leaves the last class
without pixels.

## How it is detected

The flags that take effect are compared across the splits. A dropped class is told from the data: the stored ids stop at
N-1, much of the image is 0, and the first class is named as background or only one class would be left (a warning
otherwise).

## How to fix it

Use the flag only when 0 means "unlabelled" and the classes are 1..N, and then set it alike on every dataset and, in
0.x, on `LoadAnnotations`. `mmseg-guard fix` sets it everywhere when you give it `--reduce-zero-label` or
`--no-reduce-zero-label`.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import listing, percent
from mmseg_guard.core.dataset import splits_text
from mmseg_guard.core.edits import RELABEL, Fix, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import OpKind
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.relabel.zero import disagreement, dropped_class, flags_of, zeros_of
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.masks import class_text
from mmseg_guard.rules.shared.remedies import help_of

CODE = 'reduce-zero-label-mismatch'


def _set_all(flags: dict[str, bool], wanted: bool) -> Fix:
    edits = tuple(SetValue(key, wanted) for key, flag in flags.items() if flag != wanted)
    return Fix(f'set reduce_zero_label={wanted} everywhere', True, edits)


@check(MeasuredRun, 'reduce_zero_label flags', rank=10, needs=Needs.CONFIG)
def find_disagreeing_flags(run: MeasuredRun) -> Iterator[Finding]:
    dispute = disagreement(run.spec)
    if not dispute:
        return
    flags, zeros = dispute.flags, zeros_of(run)
    found = [
        f'True: {listing(key for key in flags if flags[key])}',
        f'False: {listing(key for key in flags if not flags[key])}',
    ]
    if zeros:
        classes = run.spec.contract(run.spec.datasets[0]).num_classes
        found.append(
            f'the masks hold ids up to {zeros.highest:g}, for {classes} classes; '
            f'{percent(zeros.share)} of the pixels are 0'
        )
    if dispute.crashes:
        effect = 'an AssertionError on the first sample'
    elif dispute.certain:
        effect = 'no crash; the model is scored against labels that are shifted by one'
    else:
        effect = 'none if the masks differ in the same way; otherwise labels are shifted by one'
    if dispute.certain and any(stats.groups for stats in run.stats):
        # The masks were read, so the planner words the help.
        advice, fix = '', RELABEL
    else:
        on, off = help_of(_set_all(flags, True)), help_of(_set_all(flags, False))
        advice, fix = f'if 0 means "unlabelled" in your masks, {on}\nif 0 is a class, {off}', None
    yield Finding(
        CODE,
        ERROR if dispute.certain else WARNING,
        'reduce_zero_label is not the same everywhere',
        advice,
        config_keys=tuple(flags),
        found='\n'.join(found),
        effect=effect,
        fix=fix,
    )


@check(MeasuredRun, 'reduce_zero_label flags', rank=11, needs=Needs.CONFIG)
def find_reduction_before_binarizing(run: MeasuredRun) -> Iterator[Finding]:
    datasets = run.spec.datasets
    binarizing = [one for one in datasets if one.path.has(OpKind.REDUCE) and one.path.has(OpKind.BINARIZE)]
    if binarizing:
        fix = _set_all(flags_of(datasets), False)
        yield Finding(
            CODE,
            ERROR,
            'reduce_zero_label turns the background into 255 before BinarizeMask sees it',
            help_of(fix),
            config_keys=tuple(flags_of(binarizing)),
            effect='background and foreground can no longer be told apart',
            fix=fix,
        )


@check(MeasuredRun, 'classes dropped by reduce_zero_label', rank=11, needs=Needs.MASKS)
def find_dropped_class(run: MeasuredRun) -> Iterator[Finding]:
    spec, dropped = run.spec, dropped_class(run)
    if not dropped:
        return
    zeros, certain = dropped
    contract = spec.contract(spec.datasets[0])
    held = f'ids stop at {zeros.highest:g}' if zeros.highest else 'values are only 0 and 255'
    last = class_text(contract, contract.num_classes - 1)
    severity, drops = (ERROR, 'drops') if certain else (WARNING, 'may drop')
    if spec.framework.has_config:
        advice, keys = '', [key for key, flag in flags_of(spec.datasets).items() if flag]
    else:
        advice, keys = 'if 0 is a class, leave out --reduce-zero-label, and the flag in your config', []
    yield Finding(
        CODE,
        severity,
        f'reduce_zero_label=True {drops} {class_text(contract, 0)}',
        advice,
        config_keys=tuple(keys),
        found=f'the stored {held} for {contract.num_classes} classes, and {percent(zeros.share)} of the '
        f'pixels are 0, in {splits_text(spec.datasets)}',
        effect=f'no crash; 0 is ignored, each id gets the name before its own, and {last} is nan',
        fix=RELABEL,
    )
