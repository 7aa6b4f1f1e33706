"""The guard is on, but it cannot see this run's labels, or cannot yet tell whether they are right.

## What goes wrong

Nothing is known to be wrong. But a bad label may not be found, so a quiet start proves little. `mmseg-guard check`
exits with 2 where it could read no label at all.

## How it is detected

- Masks look wrong, and custom code gets them before the loss or the metric does. The hook never runs that code for a
  trial, and `check` could not. Each batch is still checked.
- The model holds no head with a `num_classes`, not even inside a wrapper.
- No dataset gave a label.
- A training batch holds no label map under a key that we know.
- A batch holds a value that is no class, and a custom loss takes it without indexing.

## How to fix it

For doubtful masks, run `mmseg-guard check CONFIG`, which tries your code on them.

Otherwise check the labels yourself, where you know the class count. In a pipeline, add
`dict(type='LabelCheck', num_classes=N)`. In your own code, call
`mmseg_guard.check_labels(labels, num_classes, ignore_index)` just before the loss. Then silence this code with
`ignore=['labels-unchecked']` on the hook.
"""

from __future__ import annotations

from typing import Iterator, Sequence

from mmseg_guard.common.wording import listing, value_text
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.run import RunSpec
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


def loss_not_seen(spec: RunSpec, values: Sequence[float], files: Sequence[str]) -> Finding:
    """For a watched step in which no operation indexed with the labels."""
    shown = listing(map(value_text, values), 6)
    found = f'a batch holds {shown}, which is no class, and we cannot follow it through {listing(spec.custom_in_step)}'
    return _unchecked(found, f'if that value is a mistake, correct the masks\nor {_IN_CUSTOM_CODE}', files)


def doubtful_files(spec: RunSpec, doubts: Sequence[Finding], custom_code: Sequence[str]) -> Finding:
    """``doubts`` are the errors that the files would give if ``custom_code`` left their labels as they are."""
    names = listing(custom_code, 3)
    advice = 'train with the hook, which checks the labels of each batch'
    effect = f'not known: {names} could not be tried; "not checked" says why'
    if spec.batches_checked:
        advice = f'to find out now, run:\n  {spec.check_command or "mmseg-guard check"}'
        effect = f'not known yet: the hook does not run {names} for a trial. It halts if a step misuses these labels'
    return Finding(
        CODE,
        WARNING,
        'some masks look wrong, but custom code may correct them',
        f"{advice}\nif your code expects such masks, set ignore=['{CODE}'] on the hook",
        files=tuple(dict.fromkeys(path for doubt in doubts for path in doubt.files)),
        found='\n'.join(f'{doubt.code}: {doubt.found or doubt.message}' for doubt in doubts),
        expected=doubts[0].expected,
        effect=effect,
        files_checked=max(doubt.files_checked for doubt in doubts),
        examples=doubts[0].examples,
        cause='doubtful files',
    )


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
