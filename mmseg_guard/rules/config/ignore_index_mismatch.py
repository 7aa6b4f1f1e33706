"""Heads, losses, metric or data disagree on the ignore value.

## What goes wrong

mmseg keeps the ignore value in many places, each 255 by default: every head, some losses (0.x Dice, Tversky,
`OhemCrossEntropy.ignore_label`), and the metric (`IoUMetric` in 1.x, the dataset in 0.x). Change one, and the others
crash on the value, train it as a class, or score it. In 1.x the dataset's `ignore_index` has no effect at all.

## How it is detected

Every such value is compared with the decode head's. A difference is an error where the part with the other value really
gets ignored pixels, from the masks or from padding. Otherwise it is a warning, and so is a metric that leaves out a
class. The data disagrees when its only value out of range is 255 and the head ignores something else;
`reduce_zero_label` and class subsets always write 255.

## How to fix it

Use one value everywhere. 255 is the simplest, because labels are uint8. `mmseg-guard fix` copies the decode head's
value to the places that were left at their default, unless that value is a class.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import listing, pixels_text
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import RELABEL, Fix, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.data.run_stats import MaskPool, MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.ignoring import ignore_settings, pixels_reaching
from mmseg_guard.rules.shared.masks import (
    CRASH,
    about_masks,
    expected_text,
    illegal_labels,
    origin_text,
)
from mmseg_guard.rules.shared.remedies import help_of

CODE = 'ignore-index-mismatch'


def _differing(run: MeasuredRun, wanted: int) -> Iterator[Finding]:
    contract = run.spec.contract()
    others = {key: value for key, value in ignore_settings(run.spec).items() if value != wanted}
    if not others:
        return
    classes = range(contract.num_classes)
    metrics = {dataset.metric_ignore_key for dataset in run.spec.datasets}
    # A metric may leave out a class on purpose, and any part can take the id of a class.
    reached = {
        key: pixels_reaching(run, key, wanted)
        for key, value in others.items()
        if wanted not in classes and not (key in metrics and value in classes)
    }
    proof = next(filter(None, reached.values()), '')
    fix = Fix(
        f'ignore {wanted} everywhere',
        bool(proof) and all(others[key] == 255 for key in reached),
        tuple(SetValue(key, wanted) for key in reached or others),
    )
    advice = help_of(fix) + (f'\nor go back to 255 in {contract.ignore_key}' if set(others.values()) == {255} else '')
    yield Finding(
        CODE,
        ERROR if proof else WARNING,
        'the ignore value is not the same everywhere',
        advice if reached else 'if a class is left out on purpose, nothing is wrong\notherwise set all of these to 255',
        config_keys=(*others, contract.ignore_key),
        found='\n'.join([*(f'{key} is {value}' for key, value in others.items()), *filter(None, [proof])]),
        expected=f'{wanted} ({contract.ignore_key})',
        effect='pixels that one part ignores crash another, or are trained or scored as a class'
        if proof
        else 'none as long as no pixel is ignored; after that, a crash or wrong scores'
        if reached
        else 'training and the scores do not cover the same classes',
        fix=fix if reached else None,
    )


@check(MeasuredRun, 'ignore values of heads, losses and metric', needs=Needs.CONFIG, symptom_of=['ignored-class'])
def find_disagreeing_settings(run: MeasuredRun) -> Iterator[Finding]:
    spec, contract = run.spec, run.spec.contract()
    wanted, wanted_key = contract.ignore_index, contract.ignore_key
    if wanted is None:
        return
    yield from _differing(run, wanted)
    deaf = [
        loss
        for head in spec.heads
        for loss in head.losses
        if loss.own_ignore not in (None, wanted) and not loss.own_ignore_argument
    ]
    if deaf:
        yield Finding(
            CODE,
            ERROR if run.labels(TRAIN)[wanted] else WARNING,
            'this head never passes its ignore value on to its cross-entropy',
            f"replace {listing(loss.key for loss in deaf)} with dict(type='OhemCrossEntropy', ignore_label={wanted})",
            config_keys=tuple(loss.key for loss in deaf),
            found=f'the loss falls back to {deaf[0].own_ignore}',
            expected=f'{wanted} ({wanted_key})',
            effect='a crash in the loss at the first ignored or padded pixel',
            cause='not-passed-on',
        )
    inert = [s for s in spec.datasets if s.own_ignore not in (None, 255, wanted)]
    if inert and spec.framework.drops_dataset_ignore_index:
        yield Finding(
            CODE,
            WARNING,
            "the dataset's ignore_index has no effect in mmseg 1.x",
            f'to ignore {inert[0].own_ignore}, set it as ignore_index on every head and on the evaluator, and as the '
            'pad value; otherwise remove it from the dataset',
            config_keys=tuple(f'{dataset.key}.ignore_index' for dataset in inert),
            found=f'{inert[0].key}.ignore_index is {inert[0].own_ignore}, and {wanted_key} is {wanted}',
            cause='no-effect',
        )


@check(MaskPool, 'the ignore value in the data', rank=50, symptom_of=['ignored-class'])
def find_unignored_255(pool: MaskPool) -> Iterator[Finding]:
    contract, groups = pool.contract, pool.offenders
    illegal = illegal_labels(pool, groups)
    if list(illegal) != [255] or contract.ignore_index is None:
        return
    finding = Finding(
        CODE,
        ERROR,
        f'the masks mark pixels with 255, but the model ignores {contract.ignore_index}',
        'or use 255 as the ignore value everywhere',
        config_keys=(contract.ignore_key,),
        found=pixels_text(illegal),
        origin=origin_text(groups, illegal),
        expected=expected_text(contract),
        effect=CRASH,
        fix=RELABEL,
    )
    yield about_masks(finding, pool, groups, lambda group: group.stored_as([255]))
