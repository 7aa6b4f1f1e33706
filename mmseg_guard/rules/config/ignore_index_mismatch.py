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

from typing import Iterator, Mapping

from mmseg_guard.common.wording import listing, pixels_text
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import RELABEL, Fix, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.data.run_stats import MaskPool, MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.ignoring import ignore_settings, pixels_reaching
from mmseg_guard.rules.shared.masks import CRASH, about_masks, expected_text, illegal_labels, origin_text
from mmseg_guard.rules.shared.remedies import help_of

CODE = 'ignore-index-mismatch'


def _at_risk(run: MeasuredRun, others: Mapping[str, int], wanted: int) -> list[str]:
    """The keys of the parts that an ignored pixel would harm.

    Any part can take the id of a class, and a metric may leave out a class on purpose.
    """
    classes = range(run.spec.contract().num_classes)
    if wanted in classes:
        return []
    metrics = {dataset.metric_ignore_key for dataset in run.spec.datasets}
    return [key for key, value in others.items() if not (key in metrics and value in classes)]


def _differing(run: MeasuredRun, wanted: int) -> Iterator[Finding]:
    wanted_key = run.spec.contract().ignore_key
    others = {key: value for key, value in ignore_settings(run.spec).items() if value != wanted}
    if not others:
        return
    found = [f'{key} is {value}' for key, value in others.items()]
    at_risk = _at_risk(run, others, wanted)
    proof = pixels_reaching(run, at_risk, wanted)
    if proof:
        found.append(proof)
        effect = 'pixels that one part ignores crash another, or are trained or scored as a class'
    elif at_risk:
        effect = 'none as long as no pixel is ignored; after that, a crash or wrong scores'
    else:
        effect = 'training and the scores do not cover the same classes'
    fix = None
    advice = 'if a class is left out on purpose, nothing is wrong\notherwise set all of these to 255'
    if at_risk:
        left_at_default = all(others[key] == 255 for key in at_risk)
        edits = tuple(SetValue(key, wanted) for key in at_risk)
        fix = Fix(f'ignore {wanted} everywhere', bool(proof) and left_at_default, edits)
        advice = help_of(fix)
        if set(others.values()) == {255}:
            advice += f'\nor go back to 255 in {wanted_key}'
    yield Finding(
        CODE,
        ERROR if proof else WARNING,
        'the ignore value is not the same everywhere',
        advice,
        config_keys=(*others, wanted_key),
        found='\n'.join(found),
        expected=f'{wanted} ({wanted_key})',
        effect=effect,
        fix=fix,
    )


def _not_passed_on(run: MeasuredRun, wanted: int) -> Iterator[Finding]:
    """Losses that fall back to another value, and have no argument to change it."""
    all_losses = [loss for head in run.spec.heads for loss in head.losses]
    losses = [loss for loss in all_losses if loss.own_ignore not in (None, wanted) and not loss.own_ignore_argument]
    if not losses:
        return
    keys = tuple(loss.key for loss in losses)
    yield Finding(
        CODE,
        ERROR if run.labels(TRAIN)[wanted] else WARNING,
        'this head never passes its ignore value on to its cross-entropy',
        f"replace {listing(keys)} with dict(type='OhemCrossEntropy', ignore_label={wanted})",
        config_keys=keys,
        found=f'the loss falls back to {losses[0].own_ignore}',
        expected=f'{wanted} ({run.spec.contract().ignore_key})',
        effect='a crash in the loss at the first ignored or padded pixel',
        cause='not-passed-on',
    )


def _without_effect(run: MeasuredRun, wanted: int) -> Iterator[Finding]:
    spec = run.spec
    datasets = [dataset for dataset in spec.datasets if dataset.own_ignore not in (None, 255, wanted)]
    if not datasets or not spec.framework.drops_dataset_ignore_index:
        return
    first = datasets[0]
    yield Finding(
        CODE,
        WARNING,
        "the dataset's ignore_index has no effect in mmseg 1.x",
        f'to ignore {first.own_ignore}, set it as ignore_index on every head and on the evaluator, and as the '
        'pad value; otherwise remove it from the dataset',
        config_keys=tuple(f'{dataset.key}.ignore_index' for dataset in datasets),
        found=f'{first.key}.ignore_index is {first.own_ignore}, and {spec.contract().ignore_key} is {wanted}',
        cause='no-effect',
    )


@check(MeasuredRun, 'ignore values of heads, losses and metric', needs=Needs.CONFIG, symptom_of=['ignored-class'])
def find_disagreeing_settings(run: MeasuredRun) -> Iterator[Finding]:
    wanted = run.spec.contract().ignore_index
    if wanted is None:
        return
    yield from _differing(run, wanted)
    yield from _not_passed_on(run, wanted)
    yield from _without_effect(run, wanted)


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
