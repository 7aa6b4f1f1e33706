"""A log fits a fault in the labels.

## What goes wrong

A label that is neither a class nor the ignore value makes cross-entropy read and write outside its tensor. Up to torch
2.2 the GPU kernel that MMSegmentation uses has no range check, so the result is an illegal memory access, or silent
garbage. From 2.3 it is a device-side assert. On the CPU it is `Target N is out of bounds`.

The GPU runs behind Python, so the traceback shows the next line that waits for it: `loss.item()`, the indexing in
`accuracy`, or OHEM's threshold mask. That line is not at fault. Nor does a run that survives with a smaller batch prove
the labels right.

## How it is detected

Only by `mmseg-guard doctor LOG`, from three kinds of evidence, strongest first:

1. A message that names the fault: a target out of bounds, the assert on `n_classes`, or a shape error from a mask with
   colour channels or of another size than its image.
2. A CUDA error whose traceback ends in a loss, or in one of the lines above.
3. Any other illegal access or device-side assert, or an error of cuDNN or cuBLAS that can follow one, such as
   `CUDNN_STATUS_EXECUTION_FAILED`. This is a warning: labels are simply the first thing to rule out.

## How to fix it

A log cannot tell which file or setting is wrong. This can, and needs no GPU:

    mmseg-guard check CONFIG

Without an MMSegmentation config, use `mmseg-guard scan MASK_DIR --num-classes N`.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import command_line
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.cuda import KNOWN_MESSAGES, crash_text, guard_saw_the_crash, stray_accesses, was_blocking
from mmseg_guard.rules.shared.logged import logged_config_path
from mmseg_guard.rules.strays import OUT_OF_RANGE
from mmseg_guard.system.crash import Crash
from mmseg_guard.system.log import LogFacts

CODE = 'labels-suspected'
_CHANNELS = 'the masks likely have colour channels, where the loss needs one class id per pixel'
_SIZE = 'a mask likely differs in size from its image, or has colour channels'
_LOSS_FILES = ('cross_entropy_loss.py', 'ohem_pixel_sampler.py', 'ohem_cross_entropy_loss.py')
_METRIC_FILES = ('intersect_and_union', 'accuracy.py')
_SHAPE = r'\[[\d, ]{1,40}\]'
# The message, what follows it, what it means, and words of which the log must hold one if the message is a common one.
_MESSAGES: tuple[tuple[str, str, str, tuple[str, ...]], ...] = (
    ('t >= 0 && t < n_classes', '', OUT_OF_RANGE, ()),
    ('cur_target >= 0 && cur_target < n_classes', '', OUT_OF_RANGE, ()),
    ('Class values must be ', '(?:smaller than num_classes|non-negative)', OUT_OF_RANGE, ()),
    ('its label must have at most 2 classes', '', 'a head with one output channel met a label above 1', ()),
    (
        'only batches of spatial targets supported (3D tensors)',
        r'(?: but got targets of dimension: \d)?',
        _CHANNELS,
        (),
    ),
    ('Input is 2D, size is 3', '', _CHANNELS, ()),
    (
        'spatial dimensions of [',
        r'\d{1,6}, \d{1,6}\] and output size of [^\[]{0,12}\[\d{1,6}, \d{1,6}, \d\]',
        _CHANNELS,
        (),
    ),
    ("input and target batch or spatial sizes don't match", '', _SIZE, ()),
    ('size mismatch (got input: ', _SHAPE + ' ?, target: ' + _SHAPE, _SIZE, ()),
    ('The shape of the mask ', _SHAPE + r' at index \d does not match', _SIZE, _METRIC_FILES),
    ('too many indices for tensor of dimension 2', '', _CHANNELS, _METRIC_FILES),
    ('index ', r'-?\d{1,6} is out of bounds for dimension \d with size \d{1,6}', OUT_OF_RANGE, _LOSS_FILES),
)
_WAITING_LINES = (
    (r'accuracy\.py|\baccuracy[ (]', 'accuracy'),
    (r'(?i:ohem)\w*\.py|\[\w+ ?[<>] ?(?:self\.)?thresh', "OHEM's threshold mask"),
    (r'(?i:loss)\S{0,40}\.item\(\)|_?parse_losses|message_hub\.py', 'reading the loss value'),
)
# The table of failures tells these from the same messages, where the log shows enough.
_NAMED_CAUSES = ('validation-labels-resized', 'size-mismatch', 'class-weight-with-ignore')
_LOSS_CALL = r'nll_loss|cross_entropy|/losses/\w+_loss\.py'


def _help(log: LogFacts) -> str:
    path = logged_config_path(log)
    if path or log.find_any('mmseg', 'MMSeg'):
        config = command_line(path or 'CONFIG')
        return f'find the file or setting; this needs no GPU:\n  mmseg-guard check {config}'
    return (
        'find the file; this needs no GPU (with an MMSegmentation config: mmseg-guard check CONFIG):\n'
        '  mmseg-guard scan MASK_DIR --num-classes N\n'
        'if your code remaps or pads labels, also call mmseg_guard.check_labels on each batch'
    )


@check(LogFacts, KNOWN_MESSAGES, rank=11, symptom_of=_NAMED_CAUSES)
def message_names_a_label(log: LogFacts) -> Iterator[Finding]:
    target = log.find('Target ', r'(-?\d{1,20}) is out of bounds')
    if target:
        message = f'the label {target.groups[0]} reached the loss, and is neither a class nor its ignore value'
        yield Finding(CODE, ERROR, message, _help(log), found=str(target))
        return
    for literal, then, message, context in _MESSAGES:
        if context and not log.find_any(*context):
            continue
        quote = log.find(literal, then)
        if quote:
            if quote.text.startswith('index 255 ') and log.find('class_weight['):
                message = 'the weighted loss looked up a class weight for 255, likely the ignore value'
            yield Finding(CODE, ERROR, message, _help(log), found=str(quote))
            return


def _why_not_this_line(crash: Crash) -> str:
    """Empty unless the traceback ends in one of the first lines that wait for the loss."""
    for pattern, name in _WAITING_LINES:
        if crash.ends_in(pattern):
            return f'likely the loss and not this line: {name} is just where Python waits for the GPU'
    return ''


@check(LogFacts, KNOWN_MESSAGES, rank=30)
def crash_just_after_the_loss(log: LogFacts) -> Iterator[Finding]:
    crashes = stray_accesses(log)
    if not crashes or guard_saw_the_crash(log):
        return
    for crash in crashes:
        origin = _why_not_this_line(crash)
        if origin or crash.ends_in(_LOSS_CALL):
            message = 'a label is likely neither a class nor the ignore value'
            yield Finding(CODE, ERROR, message, _help(log), found=crash_text(crash), origin=origin)
            return


@check(LogFacts, KNOWN_MESSAGES, rank=60)
def crash_anywhere_else(log: LogFacts) -> Iterator[Finding]:
    crashes = [crash for crash in log.crashes if crash.may_be_a_label]
    if not crashes or guard_saw_the_crash(log):
        return
    # A blocking run stops at the failing call. The loss's own backward hides behind any call of backward().
    if crashes[0].frames and was_blocking(log) and not any(crash.ends_in('backward') for crash in crashes):
        return
    message = 'a label out of range can give this error at any later line, so rule that out'
    yield Finding(CODE, WARNING, message, _help(log), found=crash_text(crashes[0]))
