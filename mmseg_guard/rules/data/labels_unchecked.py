"""The guard is on, but it cannot see this run's labels.

## What goes wrong

Nothing is known to be wrong. But a bad label would not be found, so a quiet run proves nothing. `mmseg-guard check`
exits with 2 where it could read no label at all.

## How it is detected

- The model holds no `decode_head` with a `num_classes`, not even inside a wrapper.
- No dataset gave a label, for example because it is not an mmseg dataset.
- A training batch holds no label map under a key that we know.
- A batch holds a value that is no class, and your own loss takes it in a way that we cannot watch.

## How to fix it

Check the labels yourself, where you know the class count. In a pipeline, add
`dict(type='LabelCheck', num_classes=N)`. In your own code, call
`mmseg_guard.check_labels(labels, num_classes, ignore_index)` just before the loss. Then silence this code with
`ignore=['labels-unchecked']` on the hook.
"""

from __future__ import annotations

from typing import Iterator, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import ANY_ERROR, Needs, check

CODE = 'labels-unchecked'
_IN_THE_PIPELINE = "add dict(type='LabelCheck', num_classes=N) after LoadAnnotations, with N as your class count"
_IN_CUSTOM_CODE = 'call mmseg_guard.check_labels(labels, num_classes, ignore_index) in your code, just before the loss'
_THEN = f"then set ignore=['{CODE}'] on the hook"


def _unchecked(found: str, advice: str, files: Sequence[str] = ()) -> Finding:
    return Finding(
        CODE,
        WARNING,
        "mmseg_guard cannot see this run's labels",
        f'{advice}\n{_THEN}',
        files=tuple(files),
        found=found,
        effect='a bad label would not be found',
        cause=found,
    )


def no_head_found(model: str, has_decode_head: bool) -> Finding:
    found = f'the heads of {model} have no num_classes' if has_decode_head else f'{model} holds no decode_head'
    return _unchecked(f'{found}, so the class count is not known', f'{_IN_THE_PIPELINE}\nor {_IN_CUSTOM_CODE}')


def batch_without_labels(reason: str) -> Finding:
    return _unchecked(reason, _IN_CUSTOM_CODE)


def loss_not_watched(custom_code: Sequence[str], values: str, files: Sequence[str]) -> Finding:
    found = f'a batch holds {values}, which is no class, and we cannot follow it through {listing(custom_code)}'
    return _unchecked(found, f'if that value is a mistake, correct the masks\nor {_IN_CUSTOM_CODE}', files)


def read_no_label(run: MeasuredRun) -> bool:
    """Whether the data was asked for, and no dataset gave a label."""
    asked = run.spec.try_loss is not None or any(dataset.pairs for dataset in run.spec.datasets)
    return asked and not any(stats.groups for stats in run.stats)


@check(MeasuredRun, 'that some labels can be read', needs=Needs.CONFIG, symptom_of=[ANY_ERROR])
def find_unread_labels(run: MeasuredRun) -> Iterator[Finding]:
    # The hook still has the batches.
    if read_no_label(run) and not run.spec.batches_checked:
        advice = 'train with the hook, which checks the labels of each batch'
        yield _unchecked('no dataset gave a label; "not checked" says why', f'{advice}\nor {_IN_CUSTOM_CODE}')
